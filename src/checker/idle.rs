//! Whether the GPUs have finished all that was asked of them before a launch.

use std::sync::Mutex;
use std::time::Duration;

use crate::capture::QueueIndices;
use crate::driver::{copy_queues, queues};
use crate::log::log;
use crate::sys::wait::{self, lock};

/// Earlier work may never end, or may wait for this very launch.
const LIMIT: Duration = Duration::from_secs(10);

/// The packets whose threads are waiting here, by queue. Nobody waits for those.
static HELD: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());
/// Where each queue stood that did not finish in time. It is not waited for again until it moves.
static STUCK: Mutex<Vec<(Queue, u64)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq, Eq)]
enum Queue {
    Compute(u64),
    Copy(u32),
}

/// Each queue that has work, how far it has got, and how far it has to go.
fn busy(own: (u64, u64)) -> Vec<(Queue, u64, u64)> {
    let held: Vec<_> = lock(&HELD).iter().copied().chain([own]).collect();
    let all = queues::all();
    let compute = all.iter().filter_map(QueueIndices::read).map(|it| {
        let held = held
            .iter()
            .filter(|held| held.0 == it.id)
            .map(|held| held.1);
        (
            Queue::Compute(it.id),
            it.read_index,
            held.fold(it.write_index, u64::min),
        )
    });
    let copy =
        copy_queues::all().map(|(queue, unread)| (Queue::Copy(queue.id), unread.start, unread.end));
    compute.chain(copy).filter(|it| it.1 < it.2).collect()
}

pub fn is_now(queue: u64, index: u64) -> bool {
    busy((queue, index)).is_empty()
}

/// Says whether they finished within the limit.
pub fn wait(queue: u64, index: u64) -> bool {
    let own = (queue, index);
    let earlier = busy(own);
    if earlier
        .iter()
        .any(|it| lock(&STUCK).contains(&(it.0, it.1)))
    {
        return false;
    }
    let left = || {
        let mut now = busy(own);
        now.retain(|it| earlier.iter().any(|then| then.0 == it.0 && it.1 < then.2));
        now
    };
    lock(&HELD).push(own);
    let has_finished = earlier.is_empty() || wait::until(LIMIT, || left().is_empty());
    lock(&HELD).retain(|it| *it != own);
    if !has_finished {
        log!(
            Warning,
            "--check=all goes on without data, since earlier work has not finished in {} s",
            LIMIT.as_secs()
        );
        *lock(&STUCK) = left().into_iter().map(|it| (it.0, it.1)).collect();
    }
    // Another thread's packet may lie before this one, and have been held too.
    has_finished
        && (queues::all().iter().filter_map(QueueIndices::read))
            .all(|it| it.id != queue || it.read_index >= index)
}
