//! Hooks on the calls that begin PC sampling, which put the runtime's trap handler back.
#![allow(unsafe_code)]

use super::intercept::intercept;
use crate::hsa::Table;
use crate::hsa::slots::{self, Opaque};
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_agent_t as Agent, hsa_status_t as Status};
use crate::sys::boundary::aside;
use crate::trap_handler::sampling;

pub fn install(table: &Table) {
    sampling::reset();
    intercept!(
        table,
        slots::PCS_CREATE,
        |forward,
         agent: Agent,
         method: u32,
         units: u32,
         interval: u64,
         latency: u64,
         size: u64,
         callback: Opaque,
         data: Opaque,
         session: Opaque| {
            note(
                agent,
                forward(
                    agent, method, units, interval, latency, size, callback, data, session,
                ),
            )
        }
    );
    intercept!(
        table,
        slots::PCS_CREATE_FROM_ID,
        |forward,
         id: u32,
         agent: Agent,
         method: u32,
         units: u32,
         interval: u64,
         latency: u64,
         size: u64,
         callback: Opaque,
         data: Opaque,
         session: Opaque| {
            note(
                agent,
                forward(
                    id, agent, method, units, interval, latency, size, callback, data, session,
                ),
            )
        }
    );
}

fn note(agent: Agent, status: Status) -> Status {
    if status == HSA_STATUS_SUCCESS {
        aside(|| sampling::note(agent.handle));
    }
    status
}
