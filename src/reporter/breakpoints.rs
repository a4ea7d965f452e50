//! `--breakpoints`: waves that stop at `s_trap 3` are shown to gdb, and then go on.
//!
//! The driver has one exception for every trap but an abort, so the held session gets the others
//! too. Those go to the runtime, as they would have without the session.

use std::collections::BTreeSet;

use rocr_debug_report::wave::{Reasons, Wave};
use rocr_debug_report::{Context, write_breakpoints};

use crate::debugger::{self, probes};
use crate::driver::{QueueEvent, Session, exception};
use crate::log::log;
use crate::memory::Memory;

/// What the runtime's handler reports as a wave trap, beside `s_trap 3`.
const OTHER_TRAPS: Reasons = Reasons::TRAP
    .with(Reasons::BREAKPOINT)
    .with(Reasons::WATCHPOINT);

/// Lets gdb stop, if any wave is at a breakpoint. An event may come after its waves have gone on,
/// together with those of an earlier one.
pub fn announce(context: &Context) {
    if context.waves().iter().any(Wave::at_debug_trap) {
        let note = || {
            let mut note = Vec::new();
            let _ = write_breakpoints(context, &mut note);
            note
        };
        debugger::offer(context, note, probes::gpu_user_breakpoint);
    }
}

/// Makes the waves at breakpoints go on once their queues do, and takes them out of `events`.
/// The `failed` queues will never go on.
pub fn resume(
    context: &Context,
    events: &mut [QueueEvent],
    failed: &BTreeSet<u64>,
) -> Result<(), String> {
    let waves = context.waves();
    for edit in waves.iter().filter_map(|wave| context.resumption(wave)) {
        Memory::write(edit.address, &edit.bytes)
            .map_err(|error| format!("cannot write to a save area: {error}"))?;
    }
    let mut outcome = Ok(());
    for event in events {
        let mut queues = context.snapshot().queues.iter();
        let queue = queues.find(|queue| queue.driver_id == event.queue);
        let Some(queue) = queue.filter(|queue| !failed.contains(&queue.id)) else {
            event.exceptions = 0;
            continue;
        };
        let has_other_trap = |wave: &Wave| {
            wave.reasons.intersects(OTHER_TRAPS)
                && context.queue(wave).is_some_and(|its| its.id == queue.id)
        };
        if !context.has_all_waves(queue) {
            outcome = Err(format!("the waves of queue {} cannot be read", queue.id));
        } else if !waves.iter().any(has_other_trap) {
            event.exceptions &= !exception::WAVE_TRAP;
        }
    }
    outcome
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
