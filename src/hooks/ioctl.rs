//! Watches the ioctls with which the runtime's thunk makes, changes and destroys queues, and
//! begins a core dump.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use rocr_debug_host::ioctl::{
    CreateQueue, DebugTrap, DestroyQueue, Operation, UpdateQueue, same_request,
};

use crate::driver::{copy_queues, queues};
use crate::hsa::Runtime;
use crate::reporter::INBOX;
use crate::sys::boundary::{aside, contain};
use crate::sys::imports;
use crate::{agent, capture};

/// Says whether the thunk's `ioctl` could be redirected.
pub fn install(runtime: &Runtime) -> bool {
    queues::reset();
    copy_queues::reset();
    // The thunk is a library of its own up to ROCm 6.2, and part of the runtime since.
    let thunk = runtime
        .symbol(c"hsaKmtCreateQueue")
        .unwrap_or(runtime.table.address());
    // SAFETY: the runtime is calling us, so it and its thunk are loaded; we are never unloaded;
    // and on x86-64 a variadic caller passes these three arguments as `ioctl` takes them.
    unsafe { imports::redirect(thunk, c"ioctl", (ioctl as *const ()).expose_provenance()) }
}

unsafe extern "C" fn ioctl(file: c_int, code: libc::Ioctl, argument: *mut c_void) -> c_int {
    // SAFETY: the thunk's own call, unchanged.
    let forward = || unsafe { libc::ioctl(file, code, argument) };
    if same_request::<DestroyQueue>(code) {
        // SAFETY: the request code states the argument's type, here and below.
        return destroy(
            unsafe { argument.cast::<DestroyQueue>().read() }.id,
            &forward,
        );
    }
    if same_request::<UpdateQueue>(code) {
        // Noted first, so that a report which ends meanwhile does not restart a stopped queue.
        // SAFETY: as above.
        aside(|| queues::note_update(&unsafe { argument.cast::<UpdateQueue>().read() }));
    }
    // SAFETY: as above.
    let operation = || unsafe { argument.cast::<DebugTrap>().read() }.operation;
    if same_request::<DebugTrap>(code) && operation() == Operation::Enable as u32 {
        report_before_core_dump();
    }
    let result = forward();
    if result == 0 && same_request::<CreateQueue>(code) {
        aside(|| {
            // SAFETY: as above.
            let created = unsafe { argument.cast::<CreateQueue>().read() };
            queues::note_creation(&created);
            copy_queues::note_creation(&created);
        });
    }
    result
}

/// After a queue's error the runtime writes all of VRAM to a file before it calls back, which a
/// job's launcher may not wait for. It opens the debug session first (ROCr `amd_core_dump.cpp`).
#[cold]
#[inline(never)]
fn report_before_core_dump() {
    let raised = aside(|| Some(capture::raised_errors(&*agent::current()?)));
    for incident in raised.into_iter().flatten().flatten() {
        contain(|| INBOX.report(incident));
    }
}

/// The thunk frees a queue's memory after destroying it, so a report must not be reading it.
#[inline(never)]
fn destroy(id: u32, forward: &dyn Fn() -> c_int) -> c_int {
    aside(|| copy_queues::remove(id));
    let removed = contain(|| INBOX.between_reports(|| aside(|| queues::remove(id))?)).flatten();
    let result = forward();
    if let Some(queue) = removed.filter(|_| result != 0) {
        aside(|| queues::insert(queue));
    }
    result
}
