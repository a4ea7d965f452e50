//! PC sampling needs the runtime's own handler and TMA, and reinstalls both when a session is
//! created (ROCr `amd_gpu_agent.cpp: UpdateTrapHandlerWithPCS`). We give way for good.
#![allow(unsafe_code)]

use std::env;
use std::ffi::c_void;
use std::sync::Mutex;

use rocr_debug_host::tool_list;

use crate::hsa::slots::{self, Opaque};
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_status_t};
use crate::hsa::{Gpu, Runtime, Table};
use crate::sys::loader::Library;
use crate::sys::wait::lock;

static SAMPLED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Forgets the sessions of an earlier runtime.
pub fn reset() {
    lock(&SAMPLED).clear();
}

/// Notes that a session has been created.
pub fn note(agent: u64) {
    lock(&SAMPLED).push(agent);
}

/// Whether a session was created on this agent.
pub fn began_on(agent: u64) -> bool {
    lock(&SAMPLED).contains(&agent)
}

/// No call tells whether a session exists. One may, if the GPU can sample and another tool has
/// had the API table before us.
pub fn may_have_begun(runtime: &Runtime, gpu: &Gpu) -> bool {
    can_sample(&runtime.table, gpu.agent) && another_tool_may_have_come_first()
}

/// rocprofiler-register serves its clients first; then come the listed tools, in order. PyTorch is
/// such a client, but none can sample unless a variable allows it (rocprofiler-sdk `pc_sampling.cpp`).
fn another_tool_may_have_come_first() -> bool {
    let ours = Library::ours();
    let mut others = Library::all();
    others.retain(|library| ours.as_ref().is_none_or(|ours| ours.base != library.base));
    let tools = env::var_os(tool_list::VARIABLE).unwrap_or_default();
    let exported = |entry| others.iter().any(|library| library.symbol(entry).is_some());
    let first = ours
        .as_ref()
        .is_some_and(|ours| tool_list::starts_with(&tools, &ours.path));
    let clients_may_sample = env::var_os("ROCPROFILER_PC_SAMPLING_BETA_ENABLED").is_some();
    (clients_may_sample && exported(c"rocprofiler_configure")) || (!first && exported(c"OnLoad"))
}

fn can_sample(table: &Table, agent: hsa_agent_t) -> bool {
    unsafe extern "C" fn found(_: *const c_void, any: Opaque) -> hsa_status_t {
        // SAFETY: `any` is the flag below.
        unsafe { any.cast::<bool>().write(true) };
        HSA_STATUS_SUCCESS
    }
    let mut any = false;
    // SAFETY: `found` gets its flag.
    unsafe {
        if let Some(iterate) = table.get(slots::PCS_ITERATE_CONFIGURATION) {
            iterate(agent, found, (&raw mut any).cast());
        }
    }
    any
}
