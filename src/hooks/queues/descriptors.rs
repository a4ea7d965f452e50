//! `hsa_amd_queue_create`, with which the newest HIP makes its queues.
//!
//! Untested: no runtime that the tests install has it. Its slot is known from
//! no release, so it is hooked only once a call of the export has been seen to arrive there.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr, slice};

use super::{created, on_error, outermost};
use crate::hsa::slots::{QUEUE_CREATE, QueueDescriptor as Descriptor};
use crate::hsa::sys::{HSA_STATUS_ERROR_INVALID_ARGUMENT, hsa_agent_t, hsa_status_t};
use crate::hsa::{Hook, Runtime};
use crate::ledger::queues::ProgramCallback;
use crate::log::log;

const VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;

type Create = unsafe extern "C" fn(hsa_agent_t, *mut Descriptor, u32) -> hsa_status_t;

static CREATE: Hook<Create> = Hook::new();
static PROVEN: AtomicBool = AtomicBool::new(false);

pub(super) fn install(runtime: &Runtime) {
    let Some(export) = runtime.symbol(c"hsa_amd_queue_create") else {
        return;
    };
    PROVEN.store(false, Ordering::Relaxed);
    if runtime.table.hook(QUEUE_CREATE, &CREATE, prove) {
        // SAFETY: the export has this signature, and refuses these arguments wherever they go.
        unsafe {
            let export: Create = mem::transmute(ptr::with_exposed_provenance::<c_void>(export));
            export(hsa_agent_t { handle: 0 }, ptr::null_mut(), 0);
        }
        runtime.table.unhook(QUEUE_CREATE, &CREATE);
    }
    if PROVEN.load(Ordering::Relaxed) {
        runtime.table.hook(QUEUE_CREATE, &CREATE, create);
    } else {
        log!(
            Warning,
            "hsa_amd_queue_create is not where this agent expects it; its queues' errors are reported only on an abort"
        );
    }
}

unsafe extern "C" fn prove(_: hsa_agent_t, _: *mut Descriptor, _: u32) -> hsa_status_t {
    PROVEN.store(true, Ordering::Relaxed);
    HSA_STATUS_ERROR_INVALID_ARGUMENT
}

unsafe extern "C" fn create(
    agent: hsa_agent_t,
    first: *mut Descriptor,
    count: u32,
) -> hsa_status_t {
    // SAFETY: the caller's own call.
    let pass_on = || unsafe { CREATE.previous()(agent, first, count) };
    // SAFETY: every version of the descriptor starts with its number.
    if first.is_null() || count == 0 || unsafe { first.cast::<u16>().read() } != VERSION {
        return pass_on();
    }
    // SAFETY: the caller lends `count` descriptors of this version; no slice is held over the call.
    let descriptors = || unsafe { slice::from_raw_parts_mut(first, count as usize) }.iter_mut();
    let wrapped = || {
        let callbacks: Vec<_> = descriptors().map(wrap).collect();
        let status = pass_on();
        for (descriptor, callback) in descriptors().zip(callbacks) {
            let Some(callback) = callback else { continue };
            (descriptor.callback, descriptor.data) = (callback.function, callback.data);
            // Some queues can be made although the call fails.
            if !descriptor.queue.is_null() {
                // SAFETY: `wrap` cleared the field, so the runtime has put a new queue there.
                unsafe { created(agent, descriptor.queue, callback) };
            }
        }
        status
    };
    outermost(wrapped).unwrap_or_else(pass_on)
}

fn wrap(descriptor: &mut Descriptor) -> Option<Box<ProgramCallback>> {
    (descriptor.version == VERSION && descriptor.engine == COMPUTE_ENGINE).then(|| {
        let callback = Box::new(ProgramCallback {
            function: descriptor.callback,
            data: descriptor.data,
        });
        descriptor.callback = Some(on_error);
        descriptor.data = (&raw const *callback).cast_mut().cast();
        descriptor.queue = ptr::null_mut();
        callback
    })
}
