//! The runtime's system events: memory faults and hardware exceptions.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use rocr_debug_report::snapshot::Incident;

use crate::boundary::contain;
use crate::hsa::sys::{HSA_STATUS_ERROR, hsa_status_t};
use crate::hsa::{Slot, Table};
use crate::{agent, reporter};

const MEMORY_FAULT: u32 = 0;
const HARDWARE_EXCEPTION: u32 = 1;

/// `hsa_amd_event_t`, whose second kind the headers of ROCm 5 lack.
#[repr(C)]
struct Event {
    kind: u32,
    agent: u64,
    /// A fault's address; or a reset's type, and above it its cause.
    detail: u64,
    fault_reasons: u32,
}

type Handler = unsafe extern "C" fn(*const Event, *mut c_void) -> hsa_status_t;
type Register = unsafe extern "C" fn(Handler, *mut c_void) -> hsa_status_t;

/// Registers our handler, ahead of any of the program's.
pub fn listen(table: &Table) {
    // SAFETY: slot 36 is hsa_amd_register_system_event_handler.
    unsafe {
        if let Some(register) = table.get(Slot::<Register>::amd(36)) {
            register(on_event, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn on_event(event: *const Event, _: *mut c_void) -> hsa_status_t {
    contain(|| {
        // SAFETY: the runtime passes a whole `hsa_amd_event_t`, and each field is read only for a
        // kind of event that sets it.
        let incident = unsafe {
            let gpu = || agent::current()?.gpu_of_agent((*event).agent);
            match (*event).kind {
                MEMORY_FAULT => Incident::MemoryFault {
                    gpu: gpu(),
                    page: (*event).detail,
                    reasons: (*event).fault_reasons,
                },
                HARDWARE_EXCEPTION => Incident::HardwareException {
                    gpu: gpu(),
                    cause: ((*event).detail >> 32) as u32,
                },
                _ => return,
            }
        };
        reporter::report(incident);
    });
    // Success would keep the runtime from printing its message and aborting.
    HSA_STATUS_ERROR
}
