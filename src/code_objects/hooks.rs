//! Hooks on the loading, freezing and destruction of executables.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::{ptr, slice};

use crate::boundary::contain;
use crate::hsa::sys::*;
use crate::hsa::table::core_slot;
use crate::hsa::{Hook, Table};
use crate::{agent, debugger, reporter};

type LoadFromReader = unsafe extern "C" fn(
    hsa_executable_t,
    hsa_agent_t,
    hsa_code_object_reader_t,
    *const c_char,
    *mut hsa_loaded_code_object_t,
) -> hsa_status_t;
type Load = unsafe extern "C" fn(
    hsa_executable_t,
    hsa_agent_t,
    hsa_code_object_t,
    *const c_char,
) -> hsa_status_t;
type Freeze = unsafe extern "C" fn(hsa_executable_t, *const c_char) -> hsa_status_t;
type Destroy = unsafe extern "C" fn(hsa_executable_t) -> hsa_status_t;

static LOAD_FROM_READER: Hook<LoadFromReader> = Hook::new();
static LOAD: Hook<Load> = Hook::new();
static FREEZE: Hook<Freeze> = Hook::new();
static DESTROY: Hook<Destroy> = Hook::new();

/// Installs the hooks.
pub fn hook(table: &Table) {
    table.hook(
        core_slot!(hsa_executable_load_agent_code_object_fn),
        &LOAD_FROM_READER,
        load_from_reader,
    );
    table.hook(core_slot!(hsa_executable_load_code_object_fn), &LOAD, load);
    table.hook(core_slot!(hsa_executable_freeze_fn), &FREEZE, freeze);
    table.hook(core_slot!(hsa_executable_destroy_fn), &DESTROY, destroy);
}

unsafe extern "C" fn load_from_reader(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    reader: hsa_code_object_reader_t,
    options: *const c_char,
    loaded: *mut hsa_loaded_code_object_t,
) -> hsa_status_t {
    // SAFETY: the caller's own call, during which it keeps the file in memory.
    unsafe {
        note_load(
            executable,
            LOAD_FROM_READER.previous()(executable, agent, reader, options, loaded),
        )
    }
}

unsafe extern "C" fn load(
    executable: hsa_executable_t,
    agent: hsa_agent_t,
    object: hsa_code_object_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: as in `load_from_reader`.
    unsafe {
        note_load(
            executable,
            LOAD.previous()(executable, agent, object, options),
        )
    }
}

/// # Safety
/// The call that loaded the executable's newest object has not returned yet. After it, the
/// program may free the file at any time.
unsafe fn note_load(executable: hsa_executable_t, status: hsa_status_t) -> hsa_status_t {
    if status == HSA_STATUS_SUCCESS {
        contain(|| {
            let agent = agent::current()?;
            let loaded = agent.runtime.loaded_objects(executable)?.pop()?;
            if loaded.storage_base != 0 && !agent.code_objects.is_known(&loaded) {
                let start = ptr::with_exposed_provenance(loaded.storage_base as usize);
                // SAFETY: the loader has just read this very range, by the caller's promise.
                let file = unsafe { slice::from_raw_parts(start, loaded.storage_size as usize) };
                agent
                    .code_objects
                    .add(&agent, executable.handle, loaded, file);
            }
            Some(())
        });
    }
    status
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    // SAFETY: the caller's own call.
    let status = unsafe { FREEZE.previous()(executable, options) };
    if status == HSA_STATUS_SUCCESS {
        contain(|| {
            let agent = agent::current()?;
            debugger::lists::add_executable(
                &agent,
                executable.handle,
                &agent.code_objects.of(executable.handle),
            );
            Some(())
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    contain(|| {
        debugger::lists::remove_executable(executable.handle);
        let agent = agent::current()?;
        Some(reporter::between_reports(|| {
            agent.code_objects.remove(executable.handle)
        }))
    });
    // SAFETY: the caller's own call.
    unsafe { DESTROY.previous()(executable) }
}
