//! Notes each AQL queue that the runtime makes, its own included, from the ioctls that it sends.
//!
//! Without a debug session no call tells where a queue's save area is, and none at all reads back
//! its priority or whether the runtime has stopped it.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use super::abi::{AQL_QUEUE, CreateQueue, DestroyQueue, QueueEntry, UpdateQueue, same_request};
use super::imports;
use crate::boundary::contain;
use crate::hsa::Runtime;
use crate::patience::lock;
use crate::reporter;

/// What the thunk sends for a running queue of normal priority.
const RUNNING: u32 = 100;
const NORMAL_PRIORITY: u32 = 7;

/// `amd_queue_t.read_dispatch_id`.
const READ_INDEX_OFFSET: u64 = 0x80;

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
                descriptor: entry.read_pointer.wrapping_sub(READ_INDEX_OFFSET),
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

/// Starts watching, and says whether the thunk's `ioctl` could be redirected.
pub fn start(runtime: &Runtime) -> bool {
    lock(&QUEUES).clear();
    // The thunk is a library of its own up to ROCm 6.2, and part of the runtime since.
    let thunk = runtime
        .library
        .as_ref()
        .and_then(|library| library.symbol(c"hsaKmtCreateQueue"));
    let thunk = thunk.unwrap_or(runtime.table.address());
    // SAFETY: the runtime is calling us, so it and its thunk are loaded; we are never unloaded;
    // and on x86-64 a variadic caller passes these three arguments as `ioctl` takes them.
    unsafe { imports::redirect(thunk, c"ioctl", (ioctl as *const ()).expose_provenance()) }
}

/// The queues that exist now.
pub fn queues() -> Vec<DriverQueue> {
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

unsafe extern "C" fn ioctl(file: c_int, code: libc::Ioctl, argument: *mut c_void) -> c_int {
    // The thunk frees a queue's memory after destroying it, so a report must not be reading it.
    let mut destroyed = None;
    if same_request::<DestroyQueue>(code) {
        // SAFETY: the request code states the argument's type, here and below.
        let id = unsafe { argument.cast::<DestroyQueue>().read() }.id;
        destroyed = contain(|| reporter::between_reports(|| lock(&QUEUES).remove(&id))).flatten();
    } else if same_request::<UpdateQueue>(code) {
        // Noted first, so that a report which ends meanwhile does not restart a stopped queue.
        // SAFETY: as above.
        let update = unsafe { argument.cast::<UpdateQueue>().read() };
        contain(|| note_update(&update));
    }

    // SAFETY: the thunk's own call, unchanged.
    let result = unsafe { libc::ioctl(file, code, argument) };

    if result == 0 && same_request::<CreateQueue>(code) {
        // SAFETY: as above.
        let created = unsafe { argument.cast::<CreateQueue>().read() };
        contain(|| note_creation(&created));
    } else if let Some(queue) = destroyed.filter(|_| result != 0) {
        // SAFETY: errno is this thread's, and the thunk is about to read it.
        unsafe {
            let errno = *libc::__errno_location();
            contain(|| lock(&QUEUES).insert(queue.id, queue));
            *libc::__errno_location() = errno;
        }
    }
    result
}

fn note_update(update: &UpdateQueue) {
    if let Some(queue) = lock(&QUEUES).get_mut(&update.id) {
        (queue.percentage, queue.priority) = (update.percentage, update.priority);
    }
}

fn note_creation(created: &CreateQueue) {
    if created.kind != AQL_QUEUE {
        return;
    }
    let queue = DriverQueue {
        id: created.id,
        gpu_id: created.gpu_id,
        ring: created.ring,
        ring_size: created.ring_size,
        descriptor: created.read_pointer.wrapping_sub(READ_INDEX_OFFSET),
        save_area: created.save_area,
        save_area_size: created.save_area_size,
        control_stack_size: Some(created.control_stack_size),
        percentage: created.percentage,
        priority: created.priority,
        exception_status: 0,
    };
    lock(&QUEUES).insert(queue.id, queue);
}
