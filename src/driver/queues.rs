//! Each AQL queue that the runtime has made, its own included, as its ioctls describe it.
//!
//! Without a debug session no call tells where a queue's save area is, and none at all reads back
//! its priority or whether the runtime has stopped it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rocr_debug_host::ioctl::{CreateQueue, UpdateQueue};
use rocr_debug_snapshot::amd_queue;
use rocr_debug_snapshot::kfd::{AQL_QUEUE, QueueEntry};

use crate::sys::wait::lock;

/// What the thunk sends for a running queue of normal priority.
const RUNNING: u32 = 100;
const NORMAL_PRIORITY: u32 = 7;

static QUEUES: Mutex<BTreeMap<u32, DriverQueue>> = Mutex::new(BTreeMap::new());

/// An AQL queue as the driver knows it.
#[derive(Clone, Copy, Debug)]
pub struct DriverQueue {
    /// KFD's id, which it reuses.
    pub id: u32,
    /// The GPU.
    pub gpu_id: u32,
    /// The packet ring.
    pub ring: u64,
    /// Its size in bytes.
    pub ring_size: u32,
    /// The `amd_queue_t`.
    pub descriptor: u64,
    /// The first context save area.
    pub save_area: u64,
    /// The size of one.
    pub save_area_size: u32,
    /// The room for the header and the control stack, if we saw the queue made.
    pub control_stack_size: Option<u32>,
    /// 0 once the runtime has stopped it.
    pub percentage: u32,
    /// As last set by the runtime.
    pub priority: u32,
    /// The session's view of its exceptions.
    pub exception_status: u64,
}

impl From<&QueueEntry> for DriverQueue {
    fn from(entry: &QueueEntry) -> Self {
        let watched = lock(&QUEUES).get(&entry.id).copied();
        let queue = watched
            .filter(|queue| queue.ring == entry.ring)
            .unwrap_or(Self {
                id: entry.id,
                gpu_id: entry.gpu_id,
                ring: entry.ring,
                ring_size: entry.ring_size,
                descriptor: entry
                    .read_pointer
                    .wrapping_sub(amd_queue::READ_INDEX as u64),
                save_area: entry.save_area,
                save_area_size: entry.save_area_size,
                control_stack_size: None,
                percentage: RUNNING,
                priority: NORMAL_PRIORITY,
                exception_status: 0,
            });
        Self {
            exception_status: entry.exception_status,
            ..queue
        }
    }
}

/// Forgets the queues of an earlier runtime.
pub fn reset() {
    lock(&QUEUES).clear();
}

/// The queues that exist now.
pub fn all() -> Vec<DriverQueue> {
    lock(&QUEUES).values().copied().collect()
}

/// Whether `test` holds for a queue. Allocates nothing.
pub fn any(test: impl FnMut(&DriverQueue) -> bool) -> bool {
    lock(&QUEUES).values().any(test)
}

/// A queue as it is now; `None` if we saw it destroyed.
pub fn refreshed(queue: DriverQueue) -> Option<DriverQueue> {
    match queue.control_stack_size {
        Some(_) => lock(&QUEUES)
            .get(&queue.id)
            .copied()
            .filter(|now| now.ring == queue.ring),
        None => Some(queue),
    }
}

/// Takes out a queue that is about to be destroyed.
pub fn remove(id: u32) -> Option<DriverQueue> {
    lock(&QUEUES).remove(&id)
}

/// Adds a queue.
pub fn insert(queue: DriverQueue) {
    lock(&QUEUES).insert(queue.id, queue);
}

/// Notes what the runtime is about to change.
pub fn note_update(update: &UpdateQueue) {
    if let Some(queue) = lock(&QUEUES).get_mut(&update.id) {
        (queue.percentage, queue.priority) = (update.percentage, update.priority);
    }
}

/// Notes a queue that the driver has made.
pub fn note_creation(created: &CreateQueue) {
    if created.kind != AQL_QUEUE {
        return;
    }
    let queue = DriverQueue {
        id: created.id,
        gpu_id: created.gpu_id,
        ring: created.ring,
        ring_size: created.ring_size,
        descriptor: created
            .read_pointer
            .wrapping_sub(amd_queue::READ_INDEX as u64),
        save_area: created.save_area,
        save_area_size: created.save_area_size,
        control_stack_size: Some(created.control_stack_size),
        percentage: created.percentage,
        priority: created.priority,
        exception_status: 0,
    };
    insert(queue);
}
