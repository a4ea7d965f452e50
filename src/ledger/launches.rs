//! The live queues' logs, found by doorbell without a lock.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rocr_debug_snapshot::{self as snapshot, Allocation, Dispatch, Missing};

use super::aql_queue::Queue;
use super::launch_log::LaunchLog;
use super::{arguments, clock};
use crate::hsa::sys::hsa_queue_t;
use crate::sys::allocator;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

const PLACE_BITS: u32 = 13;
const PLACES: usize = 1 << PLACE_BITS;
/// Keeps the table sparse. KFD gives a process 1,024 queues (`KFD_MAX_NUM_OF_QUEUES_PER_PROCESS`).
const MAX_QUEUES: usize = PLACES / 4;

const EMPTY: u64 = 0;
/// Marks a place that a search must pass. No signal has so low a handle.
const VACATED: u64 = 1;

/// An open-addressed table of signal handles, written under the lock of [`QUEUES`].
static HANDLES: [AtomicU64; PLACES] = [const { AtomicU64::new(EMPTY) }; PLACES];
static LOGS: [AtomicPtr<LaunchLog>; PLACES] = [const { AtomicPtr::new(ptr::null_mut()) }; PLACES];
static QUEUES: Mutex<Vec<Registered>> = Mutex::new(Vec::new());

struct Registered {
    log: Arc<LaunchLog>,
    place: usize,
    /// Every request for a GPU's cooperative queue gets the same one.
    creations: usize,
}

#[inline]
fn first_place(handle: u64) -> usize {
    (handle.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - PLACE_BITS)) as usize
}

/// Whether a signal may be a doorbell. Nearly all others fail this test.
#[inline]
pub fn may_be_doorbell(handle: u64) -> bool {
    HANDLES[first_place(handle)].load(Ordering::Relaxed) != EMPTY
}

/// The log of the queue whose doorbell this is.
///
/// # Safety
/// The signal stays valid while the result is in use.
#[inline]
pub unsafe fn log_of<'a>(handle: u64) -> Option<&'a LaunchLog> {
    let first = first_place(handle);
    for place in (first..first + PLACES).map(|place| place % PLACES) {
        match HANDLES[place].load(Ordering::Acquire) {
            EMPTY => break,
            found if found == handle => {
                // SAFETY: the log is dropped only when its queue, and so this signal, is destroyed.
                return unsafe { LOGS[place].load(Ordering::Relaxed).as_ref() };
            }
            _ => {}
        }
    }
    None
}

/// Starts a log for a new queue.
///
/// # Safety
/// The queue is the runtime's, and stays valid until [`queue_destroyed`] or [`reset`].
pub unsafe fn queue_created(queue: usize, id: u64, is_hips: bool) {
    // SAFETY: the log, which holds the `Queue`, is dropped by either of those calls.
    let Some(queue) = (unsafe { Queue::new(queue as *const hsa_queue_t) }) else {
        return;
    };
    let (address, handle) = (queue.address(), queue.doorbell);
    let Ok(log) = LaunchLog::new(queue, id, is_hips).map(Arc::new) else {
        return;
    };
    let mut queues = lock(&QUEUES);
    if let Some(known) = queues
        .iter_mut()
        .find(|known| known.log.queue.address() == address)
    {
        known.creations += 1;
    } else if queues.len() < MAX_QUEUES && handle > VACATED {
        let mut place = first_place(handle);
        while HANDLES[place].load(Ordering::Relaxed) > VACATED {
            place = (place + 1) % PLACES;
        }
        LOGS[place].store(Arc::as_ptr(&log).cast_mut(), Ordering::Relaxed);
        HANDLES[place].store(handle, Ordering::Release);
        queues.push(Registered {
            log,
            place,
            creations: 1,
        });
    }
}

/// Drops the log of a queue that is about to be destroyed.
pub fn queue_destroyed(queue: usize) {
    let mut queues = lock(&QUEUES);
    let Some(position) = queues
        .iter()
        .position(|known| known.log.queue.address() == queue)
    else {
        return;
    };
    queues[position].creations -= 1;
    if queues[position].creations == 0 {
        vacate(queues[position].place);
        queues.remove(position);
    }
}

fn vacate(mut place: usize) {
    HANDLES[place].store(VACATED, Ordering::Relaxed);
    LOGS[place].store(ptr::null_mut(), Ordering::Relaxed);
    // No search needs to pass a vacated place that an empty one follows.
    while HANDLES[place].load(Ordering::Relaxed) == VACATED
        && HANDLES[(place + 1) % PLACES].load(Ordering::Relaxed) == EMPTY
    {
        HANDLES[place].store(EMPTY, Ordering::Relaxed);
        place = (place + PLACES - 1) % PLACES;
    }
}

pub fn reset() {
    lock(&QUEUES)
        .drain(..)
        .for_each(|queue| vacate(queue.place));
}

/// The recent and the pending launches of all queues, oldest first. One whose doorbell has not
/// rung yet has thread 0, no stack, and the time of the packet before it.
///
/// `allocations` and `stopped` are those of the same report.
pub fn dispatches(
    allocations: &[Allocation],
    stopped: &[snapshot::Queue],
) -> Result<Vec<Dispatch>, Missing> {
    let pending = |log: &Arc<LaunchLog>| {
        let queue = stopped.iter().find(|queue| queue.id == log.id);
        queue.map_or(0, |queue| queue.state.pending().count() as u64)
    };
    // Holding the lock keeps the queues from being destroyed while their rings are read.
    let queues = lock_within(&QUEUES, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck("launches"))?;
    let mut dispatches = allocator::collect(
        queues
            .iter()
            .flat_map(|queue| queue.log.dispatches(pending(&queue.log))),
    )
    .map_err(|why| Missing::new("launches", why.to_string()))?;
    let logs: Vec<_> = queues.iter().map(|queue| &*queue.log).collect();
    // Without memory for that, the launches are still of use.
    _ = arguments::complete(&mut dispatches, &logs, allocations);
    // A stable sort would allocate.
    dispatches.sort_unstable_by_key(|it| (it.launched.time_ns, it.queue, it.packet_index));
    let nanoseconds = clock::to_nanoseconds();
    for Dispatch { launched, .. } in &mut dispatches {
        launched.time_ns = nanoseconds(launched.time_ns);
    }
    Ok(dispatches)
}
