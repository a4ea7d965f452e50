//! The queues that the program has made, and the callbacks that it gave for their errors.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::hsa::slots::{Opaque, QueueCallback};
use crate::sys::wait::lock;

/// By address. A GPU has one cooperative queue, which the runtime hands out again and again.
static QUEUES: Mutex<BTreeMap<usize, Queue>> = Mutex::new(BTreeMap::new());

/// The runtime may call these queues' callbacks until it is gone, so they stay allocated.
static LEFT_AT_SHUTDOWN: Mutex<BTreeMap<usize, Queue>> = Mutex::new(BTreeMap::new());

struct Queue {
    id: u64,
    /// One for each creation. The runtime holds their addresses.
    #[allow(clippy::vec_box)]
    callbacks: Vec<Box<ProgramCallback>>,
}

/// What the program asked to have called on an error.
#[derive(Clone, Copy)]
pub struct ProgramCallback {
    pub function: QueueCallback,
    pub data: Opaque,
}

// SAFETY: the program gave `data` to be used on the runtime's threads; we only pass it on.
unsafe impl Send for ProgramCallback {}

/// One creation that has been undone.
pub struct Released {
    /// `hsa_queue_t.id`.
    pub id: u64,
    /// Whether the queue goes with it.
    pub is_last: bool,
    /// It must last until the runtime can no longer call it.
    _callback: Option<Box<ProgramCallback>>,
}

/// Notes a creation, and says whether the queue is new.
pub fn add(address: usize, id: u64, callback: Box<ProgramCallback>) -> bool {
    let mut queues = lock(&QUEUES);
    let known = queues.entry(address).or_insert(Queue {
        id,
        callbacks: Vec::new(),
    });
    known.callbacks.push(callback);
    known.callbacks.len() == 1
}

/// Undoes one creation.
pub fn release(address: usize) -> Option<Released> {
    let mut queues = lock(&QUEUES);
    let known = queues.get_mut(&address)?;
    let released = Released {
        _callback: known.callbacks.pop(),
        id: known.id,
        is_last: known.callbacks.is_empty(),
    };
    if released.is_last {
        queues.remove(&address);
    }
    Some(released)
}

/// Whether the program made the queue with this id.
pub fn is_programs(id: u64) -> bool {
    lock(&QUEUES).values().any(|queue| queue.id == id)
}

pub(super) fn reset() {
    *lock(&LEFT_AT_SHUTDOWN) = std::mem::take(&mut *lock(&QUEUES));
}
