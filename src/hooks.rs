//! All that the runtime or a signal calls.

mod allocations;
mod events;
mod executables;
pub mod guard;
mod hip;
mod intercept;
pub mod ioctl;
mod launches;
pub mod pytorch;
mod queues;
mod sampling;
pub mod signals;
mod transfers;
mod virtual_memory;
mod waits;

use crate::agent::Agent;
use crate::hsa::Gpu;

/// Hooks the runtime's table, and the signals.
pub fn install(agent: &Agent, gpus: &[Gpu]) {
    let table = &agent.runtime.table;
    sampling::install(table);
    queues::install(&agent.runtime);
    executables::install(table);
    // The guard goes in first, so that the ledger sees the pointers that the program sees.
    if agent.settings.options.guard {
        guard::install(table, gpus);
    }
    allocations::install(table);
    virtual_memory::install(table);
    transfers::install(table);
    hip::install();
    pytorch::install(agent.settings.options.guard);
    launches::install(table);
    waits::install(table);
    events::install(table);
    signals::install(&agent.settings);
}
