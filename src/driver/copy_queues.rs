//! The copy engines' queues, as the runtime's ioctls describe them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use rocr_debug_host::ioctl::CreateQueue;

use crate::sys::process_memory;
use crate::sys::wait::lock;

/// `KFD_IOC_QUEUE_TYPE_SDMA`, `SDMA_XGMI` and `SDMA_BY_ENG_ID`.
const KINDS: [u32; 3] = [1, 3, 4];

static QUEUES: Mutex<BTreeMap<u32, CreateQueue>> = Mutex::new(BTreeMap::new());

/// Forgets the queues of an earlier runtime.
pub fn reset() {
    lock(&QUEUES).clear();
}

/// Notes a queue that the driver has made.
pub fn note_creation(created: &CreateQueue) {
    if KINDS.contains(&created.kind) {
        lock(&QUEUES).insert(created.id, *created);
    }
}

/// Takes out a queue that is about to be destroyed.
pub fn remove(id: u32) {
    lock(&QUEUES).remove(&id);
}

/// Each queue with the bytes that its engine has yet to finish, which are not wrapped to the ring.
pub fn all() -> impl Iterator<Item = (CreateQueue, Range<u64>)> {
    let queues: Vec<_> = lock(&QUEUES).values().copied().collect();
    queues.into_iter().filter_map(|queue| {
        let read = process_memory::value(queue.read_pointer)?;
        Some((queue, read..process_memory::value(queue.write_pointer)?))
    })
}
