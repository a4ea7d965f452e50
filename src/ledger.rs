//! What the program allocated, loaded and launched, noted as it happens and read when a report
//! needs it.

mod aql_queue;
mod argument_log;
mod arguments;
pub mod blocks;
pub mod buffers;
pub mod calls;
mod clock;
pub mod code_objects;
pub mod extents;
pub mod graphs;
pub mod host_buffers;
mod launch_log;
pub mod launches;
mod probes;
pub mod queues;
pub mod ranges;
mod reservations;
pub mod spans;
pub mod thread;
pub mod waits;

use rocr_debug_snapshot::{HostEvent, Missing};

pub use launch_log::LaunchLog;

use crate::hsa::Gpu;
use crate::stack;

/// Starts the ledgers, before any hook can write to them.
pub fn open(gpus: &[Gpu]) {
    clock::start();
    stack::prepare();
    buffers::open(gpus);
    waits::reset();
    calls::reset();
}

/// Forgets a runtime that has shut down.
pub fn reset() {
    queues::reset();
    launches::reset();
    buffers::reset();
    host_buffers::reset();
    blocks::reset();
    graphs::reset();
    calls::reset();
    waits::reset();
    code_objects::reset();
}

/// An event of the ledgers', with its time as a report has it.
pub fn in_nanoseconds(event: &HostEvent) -> HostEvent {
    HostEvent {
        time_ns: clock::to_nanoseconds()(event.time_ns),
        ..event.clone()
    }
}

fn stuck(what: &str) -> Missing {
    Missing::new(
        what,
        "a thread of the program is stopped while updating them",
    )
}
