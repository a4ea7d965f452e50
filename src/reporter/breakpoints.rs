//! `--breakpoints`: waves that stop at `s_trap 3` are shown to gdb, and then go on.
//!
//! The driver has one exception for every trap but an abort, so the held session gets the others
//! too. Those go to the runtime, as they would have without the session.

use std::collections::BTreeSet;

use crate::debugger::{self, probes};
use crate::driver::{QueueEvent, Session};
use crate::helper::{Helper, Resumption, Task};
use crate::log::log;
use crate::sys::process_memory;

/// Makes the waves at breakpoints go on once their queues do, and takes them out of `events`.
/// The `failed` queues will never go on.
pub fn resume(
    helper: &mut Helper,
    events: &mut [QueueEvent],
    failed: &BTreeSet<u64>,
    announce: bool,
) -> Result<(), String> {
    let raised = events.iter().map(|event| (event.queue, event.exceptions));
    let task = Task::Resumption(raised.collect(), failed.iter().copied().collect());
    let Resumption {
        edits,
        exceptions,
        failure,
    } = helper.value(&task)?;
    // An event may come after its waves have gone on, together with those of an earlier one.
    if announce && !edits.is_empty() {
        let note = |helper: &mut Helper| helper.bytes(&Task::Breakpoints).unwrap_or_default();
        debugger::offer(helper, note, probes::gpu_user_breakpoint);
    }
    for (address, bytes) in edits {
        process_memory::write(address, &bytes)
            .map_err(|error| format!("cannot write to the waves' saved state: {error}"))?;
    }
    for (event, left) in events.iter_mut().zip(exceptions) {
        event.exceptions = left;
    }
    failure.map_or(Ok(()), Err)
}

/// Hands what is left of `events` to the runtime. It may have had some of that from the driver,
/// but it acts on a queue's exceptions only once (ROCr `amd_aql_queue.cpp: ExceptionHandler`).
pub fn forward(session: &Session, events: &[QueueEvent]) {
    for event in events.iter().filter(|event| event.exceptions != 0) {
        if let Err(error) = session.forward(event) {
            log!(Error, "the runtime cannot be told of a GPU trap: {error}");
        }
    }
}
