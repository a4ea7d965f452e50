//! PC sampling needs the runtime's own handler and TMA, and reinstalls both when a session is
//! created (ROCr `amd_gpu_agent.cpp: UpdateTrapHandlerWithPCS`). We give way for good.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;

use crate::boundary::contain;
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_status_t};
use crate::hsa::{Gpu, Hook, Runtime, Slot, Table};
use crate::libraries::{self, Library};
use crate::patience::lock;
use crate::tool_list;

type Opaque = *mut c_void;
type Visit = unsafe extern "C" fn(*const c_void, Opaque) -> hsa_status_t;
type Configurations = unsafe extern "C" fn(hsa_agent_t, Visit, Opaque) -> hsa_status_t;
type Create = unsafe extern "C" fn(
    hsa_agent_t,
    u32,
    u32,
    usize,
    usize,
    usize,
    Opaque,
    Opaque,
    Opaque,
) -> hsa_status_t;
type CreateFromId = unsafe extern "C" fn(
    u32,
    hsa_agent_t,
    u32,
    u32,
    usize,
    usize,
    usize,
    Opaque,
    Opaque,
    Opaque,
) -> hsa_status_t;

static CREATE: Hook<Create> = Hook::new();
static CREATE_FROM_ID: Hook<CreateFromId> = Hook::new();
static SAMPLED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Notes the sessions that are created from now on.
pub fn watch(table: &Table) {
    lock(&SAMPLED).clear();
    // SAFETY: these are hsa_ven_amd_pcs_create and hsa_ven_amd_pcs_create_from_id.
    let slots = unsafe { (Slot::pc_sampling(1), Slot::pc_sampling(2)) };
    table.hook(slots.0, &CREATE, create);
    table.hook(slots.1, &CREATE_FROM_ID, create_from_id);
}

/// Whether a session was created on this agent since [`watch`].
pub fn began_on(agent: u64) -> bool {
    lock(&SAMPLED).contains(&agent)
}

/// No call tells whether a session exists. One may, if the GPU can sample and another tool has
/// had the API table before us.
pub fn may_have_begun(runtime: &Runtime, gpu: &Gpu) -> bool {
    can_sample(&runtime.table, gpu.agent) && another_tool_may_have_come_first()
}

/// rocprofiler-register serves its clients first; then come the listed tools, in order.
fn another_tool_may_have_come_first() -> bool {
    let ours = Library::ours();
    let mut others = libraries::loaded();
    others.retain(|library| Some(library) != ours.as_ref());
    let exported = |entry| others.iter().any(|library| library.symbol(entry).is_some());
    let first = ours
        .as_ref()
        .is_some_and(|ours| tool_list::starts_with(&ours.path));
    exported(c"rocprofiler_configure") || (!first && exported(c"OnLoad"))
}

fn can_sample(table: &Table, agent: hsa_agent_t) -> bool {
    unsafe extern "C" fn found(_: *const c_void, any: Opaque) -> hsa_status_t {
        // SAFETY: `any` is the flag below.
        unsafe { any.cast::<bool>().write(true) };
        HSA_STATUS_SUCCESS
    }
    let mut any = false;
    // SAFETY: slot 0 is hsa_ven_amd_pcs_iterate_configuration, and `found` gets its flag.
    unsafe {
        if let Some(iterate) = table.get(Slot::<Configurations>::pc_sampling(0)) {
            iterate(agent, found, (&raw mut any).cast());
        }
    }
    any
}

fn note(agent: hsa_agent_t, status: hsa_status_t) -> hsa_status_t {
    if status == HSA_STATUS_SUCCESS {
        contain(|| lock(&SAMPLED).push(agent.handle));
    }
    status
}

macro_rules! noting_hook {
    ($name:ident, $hook:ident, $agent:ident, $($argument:ident: $type:ty),+) => {
        unsafe extern "C" fn $name($($argument: $type),+) -> hsa_status_t {
            // SAFETY: the caller's own call, unchanged.
            note($agent, unsafe { $hook.previous()($($argument),+) })
        }
    };
}

noting_hook!(create, CREATE, agent,
    agent: hsa_agent_t, method: u32, units: u32, interval: usize, latency: usize,
    buffer_size: usize, callback: Opaque, data: Opaque, session: Opaque);
noting_hook!(create_from_id, CREATE_FROM_ID, agent,
    id: u32, agent: hsa_agent_t, method: u32, units: u32, interval: usize, latency: usize,
    buffer_size: usize, callback: Opaque, data: Opaque, session: Opaque);
