//! Copies what the copy engines have yet to do. They are not stopped for it.

use std::ops::Range;

use rocr_debug_host::ioctl::CreateQueue;
use rocr_debug_snapshot::CopyQueue;

use crate::agent::Agent;
use crate::driver::copy_queues;
use crate::sys::{allocator, process_memory};

/// Room for the packets of as many copies as are remembered.
const MAX_UNREAD: u64 = 256 << 10;

/// How far each engine has got, by KFD's id of its queue.
pub(super) fn positions() -> Vec<(u32, u64)> {
    let position = |(queue, unread): (CreateQueue, Range<u64>)| (queue.id, unread.start);
    copy_queues::all().map(position).collect()
}

pub(super) fn read(agent: &Agent, earlier: &[(u32, u64)]) -> Vec<CopyQueue> {
    let describe = |(queue, unread): (CreateQueue, Range<u64>)| CopyQueue {
        driver_id: queue.id,
        gpu: agent.gpu_of_driver_id(queue.gpu_id),
        read_index: unread.start,
        earlier_read_index: earlier.iter().find(|it| it.0 == queue.id).map(|it| it.1),
        stalled_ms: None,
        unread: packets(&queue, unread).unwrap_or_default(),
    };
    copy_queues::all().map(describe).collect()
}

fn packets(queue: &CreateQueue, unread: Range<u64>) -> Option<Vec<u8>> {
    let ring_size = u64::from(queue.ring_size);
    let start = unread.start.checked_rem(ring_size)?;
    let size = (unread.end.checked_sub(unread.start)?).min(ring_size.min(MAX_UNREAD));
    let mut bytes = allocator::zeroed(size as usize).ok()?;
    let (head, wrapped) = bytes.split_at_mut(size.min(ring_size - start) as usize);
    let read =
        process_memory::read(queue.ring + start, head) + process_memory::read(queue.ring, wrapped);
    (read as u64 == size).then_some(bytes)
}
