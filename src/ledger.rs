//! What the program allocated and launched, noted as it happens and read when a report needs it.

mod clock;
mod doorbells;
pub mod intercept;
mod launch_hooks;
mod launch_log;
mod memory_book;
mod memory_hooks;
mod probes;
mod queue;
mod ranges;
mod reservations;
mod thread;
mod virtual_memory_hooks;

use std::time::Duration;

use rocr_debug_report::options::Options;
use rocr_debug_report::snapshot::Missing;

use crate::hsa::{Gpu, Runtime};
use crate::{guard, stack};
pub use doorbells::{dispatches, queue_created, queue_destroyed};
pub use memory_book::allocations;

/// How long a report waits for a lock that a hook holds.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// Hooks the calls that allocate and launch.
pub fn install(runtime: &Runtime, gpus: &[Gpu], options: &Options) {
    let table = &runtime.table;
    clock::start();
    stack::prepare();
    // The guard goes in first, so that the ledger sees the pointers that the program sees.
    if options.guard {
        guard::install(table, gpus);
    }
    memory_book::open(gpus);
    memory_hooks::install(table);
    virtual_memory_hooks::install(table);
    launch_hooks::install(table);
}

/// Forgets a runtime that has shut down.
pub fn reset() {
    doorbells::reset();
    memory_book::reset();
    guard::reset();
}

fn stuck(what: &str) -> Missing {
    Missing::new(
        what,
        "a thread of the program is stopped while updating them",
    )
}
