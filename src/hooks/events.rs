//! The runtime's system events: memory faults and hardware exceptions.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use rocr_debug_snapshot::Incident;

use crate::agent;
use crate::checker;
use crate::hsa::Table;
use crate::hsa::slots::{self, Event};
use crate::hsa::sys::{HSA_STATUS_ERROR, hsa_status_t};
use crate::reporter::INBOX;
use crate::sys::boundary::contain;

const MEMORY_FAULT: u32 = 0;
const HARDWARE_EXCEPTION: u32 = 1;

/// Registers our handler, ahead of any of the program's.
pub fn install(table: &Table) {
    if let Some(register) = table.get(slots::REGISTER_SYSTEM_EVENT_HANDLER) {
        // SAFETY: the handler is never unloaded, and uses no data.
        unsafe { register(on_event, ptr::null_mut()) };
    }
}

unsafe extern "C" fn on_event(event: *const Event, _: *mut c_void) -> hsa_status_t {
    contain(|| {
        // SAFETY: the runtime passes a whole `hsa_amd_event_t`, and each field is read only for a
        // kind of event that sets it.
        let incident = unsafe {
            let gpu = || agent::current()?.gpu_of_agent((*event).agent);
            match (*event).kind {
                MEMORY_FAULT => {
                    Incident::of_memory_event(gpu(), (*event).detail, (*event).fault_reasons)
                }
                HARDWARE_EXCEPTION => Incident::HardwareException {
                    gpu: gpu(),
                    cause: ((*event).detail >> 32) as u32,
                },
                _ => return,
            }
        };
        INBOX.report(incident);
        checker::catch_up();
    });
    // Success would keep the runtime from printing its message and aborting.
    HSA_STATUS_ERROR
}
