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

use rocr_debug_snapshot::Missing;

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

fn stuck(what: &str) -> Missing {
    Missing::new(
        what,
        "a thread of the program is stopped while updating them",
    )
}
