//! The USDT probes of provider `rocm_gdb_agent`, but for those of the ledgers. Each is a function
//! that is never inlined, so that a probe has one site.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};

use probe::probe;

/// `OnLoad` begins.
#[inline(never)]
pub fn init_start() {
    probe!(rocm_gdb_agent, init_start);
}

/// `OnLoad` ends; the status is 0 on success.
#[inline(never)]
pub fn init_complete(success: bool) {
    probe!(rocm_gdb_agent, init_complete, i32::from(!success));
}

/// `OnUnload` begins.
#[inline(never)]
pub fn fini_start() {
    probe!(rocm_gdb_agent, fini_start);
}

/// `OnUnload` ends; the status is 0 on success.
#[inline(never)]
pub fn fini_complete(success: bool) {
    probe!(rocm_gdb_agent, fini_complete, i32::from(!success));
}

/// An executable was frozen, and is in the list.
#[inline(never)]
pub(super) fn exec_load(entry: *const c_void) {
    probe!(rocm_gdb_agent, exec_load, entry);
}

/// An executable is about to be destroyed, and is still in the list.
#[inline(never)]
pub(super) fn exec_unload(entry: *const c_void) {
    probe!(rocm_gdb_agent, exec_unload, entry);
}

/// A queue was created, and is in the list.
#[inline(never)]
pub(super) fn queue_create(entry: *const c_void) {
    probe!(rocm_gdb_agent, queue_create, entry);
}

/// A queue is about to be destroyed, and is still in the list.
#[inline(never)]
pub(super) fn queue_destroy(entry: *const c_void) {
    probe!(rocm_gdb_agent, queue_destroy, entry);
}

/// A report has been written, and the waves are still stopped.
#[inline(never)]
pub fn gpu_incident(kind: &CStr, kernel: &CStr, address: u64) {
    probe!(
        rocm_gdb_agent,
        gpu_incident,
        kind.as_ptr(),
        kernel.as_ptr(),
        address
    );
}

/// Waves stand at `s_trap 3`, and go on when this returns.
#[inline(never)]
pub fn gpu_user_breakpoint() {
    probe!(rocm_gdb_agent, gpu_user_breakpoint);
}
