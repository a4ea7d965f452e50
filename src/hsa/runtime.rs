//! The calls that the agent itself makes into the runtime.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr::{self, NonNull};

use super::slots::{self, POOL_EXECUTABLE};
use super::sys::{
    HSA_AMD_SYSTEM_INFO_BUILD_VERSION, HSA_STATUS_ERROR_INVALID_ARGUMENT, HSA_STATUS_SUCCESS,
    hsa_status_t,
};
use super::table::core_slot;
use super::{Gpu, Table};
use crate::sys::loader::Library;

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

/// One initialised runtime.
pub struct Runtime {
    /// Its API table.
    pub table: Table,
    /// Its library, which the program may have opened privately.
    library: Option<Library>,
    /// The address of its `_amdgpu_r_debug`.
    pub r_debug: Option<u64>,
    /// Taken before our own hooks go in, which must not see the agent's memory.
    free: Option<unsafe extern "C" fn(u64) -> hsa_status_t>,
}

impl Runtime {
    /// Wraps a table that has none of our hooks yet.
    pub fn new(table: Table) -> Self {
        let library = Library::containing(table.address());
        let r_debug = library
            .as_ref()
            .and_then(|it| it.symbol(c"_amdgpu_r_debug"));
        Self {
            table,
            library,
            r_debug: r_debug.map(|address| address as u64),
            free: table.get(slots::MEMORY_POOL_FREE),
        }
    }

    /// The address of a symbol of the runtime or its thunk. For start-up only.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        self.library.as_ref()?.symbol(name)
    }

    /// The path of its library.
    pub fn path(&self) -> Option<&Path> {
        Some(&self.library.as_ref()?.path)
    }

    /// Its version, if its build gave it one.
    pub fn version(&self) -> Option<String> {
        let get_info = self.table.get(core_slot!(hsa_system_get_info_fn))?;
        let mut text: *const c_char = ptr::null();
        // SAFETY: this attribute is a pointer to a static C string.
        let text = unsafe {
            check(get_info(
                HSA_AMD_SYSTEM_INFO_BUILD_VERSION,
                (&raw mut text).cast(),
            ))
            .ok()?;
            CStr::from_ptr(text.as_ref()?).to_string_lossy()
        };
        // Such as `"1.14.0-rocm-rel-6.3-42-5d9e1b3"`, quotes and all.
        let number = text.trim_matches('"').split('-').next()?;
        number.contains('.').then(|| number.to_owned())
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
        let allocate = self
            .table
            .get(slots::MEMORY_POOL_ALLOCATE)
            .ok_or(Status::Unavailable)?;
        let allow = self
            .table
            .get(slots::AGENTS_ALLOW_ACCESS)
            .ok_or(Status::Unavailable)?;
        let pool = self.kernarg_pool().ok_or(Status::Unavailable)?.handle;

        let (size, address) = (size as u64, Cell::new(0));
        let memory = || ptr::with_exposed_provenance_mut(address.get() as usize);
        // SAFETY: the pool and the agent are the runtime's own, and the pointers outlive the calls.
        unsafe {
            check(
                match allocate(pool, size, POOL_EXECUTABLE, Some(&address)) {
                    HSA_STATUS_ERROR_INVALID_ARGUMENT => allocate(pool, size, 0, Some(&address)),
                    status => status,
                },
            )?;
            check(allow(1, &gpu.agent, ptr::null_mut(), address.get()))
                .inspect_err(|_| self.free(memory()))?;
        }
        NonNull::new(memory()).ok_or(Status::Unavailable)
    }

    /// False only if the runtime says that it has given no GPU the memory at an address.
    pub fn knows_memory_at(&self, address: u64) -> bool {
        let info = Cell::new(slots::PointerInfo {
            struct_size: size_of::<slots::PointerInfo>() as u32,
            kind: 0,
            agent_base: 0,
            host_base: 0,
            size: 0,
        });
        let (ask, none) = (self.table.get(slots::POINTER_INFO), ptr::null_mut());
        // SAFETY: the structure gives its size, and no list of agents is asked for.
        let status = ask.map(|ask| unsafe { ask(address, Some(&info), none, none, none) });
        status.is_none_or(|it| check(it).is_err()) || info.get().kind != 0
    }

    /// Frees what [`Runtime::allocate_for`] gave.
    ///
    /// # Safety
    /// Neither the host nor a GPU uses the memory any more.
    pub unsafe fn free(&self, memory: *mut u8) {
        if let Some(free) = self.free {
            // SAFETY: the caller gives up a pool allocation.
            unsafe { free(memory.addr() as u64) };
        }
    }
}
