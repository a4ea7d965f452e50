//! What the agent offers to gdb and to tracers.

mod layout;
pub mod lists;
pub mod mailbox;
pub mod probes;
mod questions;
mod script;

use rocr_debug_report::Context;

use crate::patience;

/// Whether a debugger, or another user of ptrace, is attached to the calling thread.
pub fn is_attached() -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let mut lines = status.lines();
    let tracer = lines.find_map(|line| line.strip_prefix("TracerPid:"));
    tracer.is_some_and(|pid| pid.trim() != "0")
}

/// Passes a `probe` with a `note` for gdb to print, and answers what gdb asks while it stops there.
pub fn offer(context: &Context, note: impl FnOnce() -> Vec<u8>, probe: impl FnOnce()) {
    mailbox::show(&is_attached().then(note).unwrap_or_default(), probe);
    answer(context);
}

/// Answers gdb's questions, all from one capture, so that waves keep their numbers.
pub fn answer(context: &Context) {
    mailbox::answer_all(|question| {
        patience::on_this_thread(|| questions::answer(context, question))
    });
}
