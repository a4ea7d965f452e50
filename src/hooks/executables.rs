//! Hooks on the loading, freezing and destruction of executables.
#![allow(unsafe_code)]

use std::ffi::c_char;
use std::{ptr, slice};

use rocr_debug_snapshot::CodeObject;

use crate::agent::{self, Agent};
use crate::debugger::{self, lists};
use crate::hsa::image::host_copy;
use crate::hsa::sys::*;
use crate::hsa::table::core_slot;
use crate::hsa::{Hook, LoadedObject, Table};
use crate::ledger::code_objects::{self, Image, Storage};
use crate::ledger::thread;
use crate::log::log;
use crate::reporter::{INBOX, saved_objects};
use crate::sys::allocator;
use crate::sys::boundary::{aside, contain};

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
pub fn install(table: &Table) {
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
        aside(|| {
            allocator::check().ok()?;
            let agent = agent::current()?;
            let loaded = agent.runtime.loaded_objects(executable)?.pop()?;
            if loaded.storage_base != 0 && !code_objects::is_known(loaded.load_base) {
                let start = ptr::with_exposed_provenance(loaded.storage_base as usize);
                // SAFETY: the loader has just read this very range, by the caller's promise.
                let file = unsafe { slice::from_raw_parts(start, loaded.storage_size as usize) };
                let image = || {
                    // A debugger's script may read the file at the address that it is given.
                    let copy = host_copy(&loaded).filter(|_| !debugger::is_attached())?;
                    let copy = ptr::with_exposed_provenance(copy as usize);
                    // SAFETY: the copy has the loaded range's size, and lasts as long as the executable.
                    let bytes = unsafe { slice::from_raw_parts(copy, loaded.load_size as usize) };
                    let start = loaded.load_base.wrapping_sub(loaded.load_delta);
                    Some(Image { bytes, start })
                };
                let storage =
                    Storage::new(&loaded.uri, file, agent.settings.options.loading, image);
                add(&agent, executable.handle, loaded, file, storage);
            }
            Some(())
        });
    }
    status
}

fn add(agent: &Agent, executable: u64, loaded: LoadedObject, file: &[u8], storage: Storage) {
    let object = CodeObject {
        id: code_objects::new_id(),
        gpu: agent.gpu_of_agent(loaded.agent),
        uri: loaded.uri,
        load_base: loaded.load_base,
        load_size: loaded.load_size,
        load_delta: loaded.load_delta,
    };
    log!(
        Verbose,
        "code object {} loaded from {}",
        object.id,
        object.uri
    );
    let saved = saved_objects::save_at_load(&agent.settings, &object, file);
    code_objects::add(executable, object, storage, saved);
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    // SAFETY: the caller's own call.
    let status = unsafe { FREEZE.previous()(executable, options) };
    if status == HSA_STATUS_SUCCESS {
        aside(|| {
            allocator::check().ok()?;
            let objects = code_objects::of(executable.handle);
            lists::add_executable(&*agent::current()?, executable.handle, &objects);
            Some(())
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    aside(|| lists::remove_executable(executable.handle));
    contain(|| {
        let event = thread::event();
        INBOX.between_reports(|| aside(|| code_objects::remove(executable.handle, event)))
    });
    // SAFETY: the caller's own call.
    unsafe { DESTROY.previous()(executable) }
}
