//! The calls that the agent itself makes into the runtime.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use super::sys::{
    HSA_STATUS_ERROR_INVALID_ARGUMENT, HSA_STATUS_SUCCESS, hsa_agent_t, hsa_amd_memory_pool_t,
    hsa_status_t,
};
use super::table::core_slot;
use super::{Gpu, Slot, Table};
use crate::libraries::Library;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Status {
    /// The table has no such slot.
    #[error("this runtime lacks a function that it needs")]
    Unavailable,
    /// The call's `hsa_status_t`.
    #[error("the runtime answered with status {0:#x}")]
    Failed(hsa_status_t),
}

pub(super) fn check(status: hsa_status_t) -> Result<(), Status> {
    match status {
        HSA_STATUS_SUCCESS => Ok(()),
        _ => Err(Status::Failed(status)),
    }
}

/// Appends each item that the runtime iterates over to the `Vec<T>` behind `list`.
pub(super) unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: every caller passes a `Vec<T>` that it holds exclusively for the iteration.
    unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
    HSA_STATUS_SUCCESS
}

type Allocate =
    unsafe extern "C" fn(hsa_amd_memory_pool_t, usize, u32, *mut *mut c_void) -> hsa_status_t;
type Free = unsafe extern "C" fn(*mut c_void) -> hsa_status_t;
type AllowAccess =
    unsafe extern "C" fn(u32, *const hsa_agent_t, *const u32, *const c_void) -> hsa_status_t;

/// `HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG`. Runtimes that refuse it make all memory executable.
const EXECUTABLE: u32 = 4;

/// One initialised runtime.
pub struct Runtime {
    /// Its API table.
    pub table: Table,
    /// Its library, which the program may have opened privately.
    pub library: Option<Library>,
    /// Taken before our own hooks go in, which must not see the agent's memory.
    free: Option<Free>,
}

impl Runtime {
    /// Wraps a table that has none of our hooks yet.
    pub fn new(table: Table) -> Self {
        // SAFETY: slot 14 is hsa_amd_memory_pool_free.
        let free = table.get(unsafe { Slot::<Free>::amd(14) });
        Self {
            table,
            library: Library::containing(table.address()),
            free,
        }
    }

    /// The runtime's text for a status.
    pub fn status_text(&self, status: hsa_status_t) -> Option<String> {
        let describe = self.table.get(core_slot!(hsa_status_string_fn))?;
        let mut text = ptr::null();
        // SAFETY: `text` is a valid out-pointer, and on success points to a static C string.
        unsafe {
            check(describe(status, &mut text)).ok()?;
            Some(CStr::from_ptr(text).to_string_lossy().into_owned())
        }
    }

    /// Allocates host memory that a GPU can read, write and execute.
    pub fn allocate_for(&self, gpu: &Gpu, size: usize) -> Result<NonNull<u8>, Status> {
        // SAFETY: these are hsa_amd_memory_pool_allocate and hsa_amd_agents_allow_access.
        let (allocate, allow) =
            unsafe { (Slot::<Allocate>::amd(13), Slot::<AllowAccess>::amd(19)) };
        let allocate = self.table.get(allocate).ok_or(Status::Unavailable)?;
        let allow = self.table.get(allow).ok_or(Status::Unavailable)?;
        let pool = self.kernarg_pool().ok_or(Status::Unavailable)?;

        let mut memory = ptr::null_mut();
        // SAFETY: the pool and the agent are the runtime's own, and the pointers outlive the calls.
        unsafe {
            check(match allocate(pool, size, EXECUTABLE, &mut memory) {
                HSA_STATUS_ERROR_INVALID_ARGUMENT => allocate(pool, size, 0, &mut memory),
                status => status,
            })?;
            check(allow(1, &gpu.agent, ptr::null(), memory))
                .inspect_err(|_| self.free(memory.cast()))?;
        }
        NonNull::new(memory.cast()).ok_or(Status::Unavailable)
    }

    /// Frees what [`Runtime::allocate_for`] gave.
    ///
    /// # Safety
    /// Neither the host nor a GPU uses the memory any more.
    pub unsafe fn free(&self, memory: *mut u8) {
        if let Some(free) = self.free {
            // SAFETY: the caller gives up a pool allocation.
            unsafe { free(memory.cast()) };
        }
    }
}
