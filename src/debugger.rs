//! What the agent offers to gdb and to tracers.

mod layout;
pub mod lists;
pub mod mailbox;
pub mod probes;
mod script;

use crate::helper::{Helper, Task};
use crate::sys::thread;

/// Whether a debugger, or another user of ptrace, is attached to the calling thread.
pub fn is_attached() -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let mut lines = status.lines();
    let tracer = lines.find_map(|line| line.strip_prefix("TracerPid:"));
    tracer.is_some_and(|pid| pid.trim() != "0")
}

/// Passes a `probe` with a `note` for gdb to print, and answers what gdb asks while it stops there.
pub fn offer(helper: &mut Helper, note: impl FnOnce(&mut Helper) -> Vec<u8>, probe: impl FnOnce()) {
    let text = if is_attached() {
        note(helper)
    } else {
        Vec::new()
    };
    mailbox::show(&text, probe);
    answer(helper);
}

/// Answers gdb's questions, all from one capture, so that waves keep their numbers.
pub fn answer(helper: &mut Helper) {
    mailbox::answer_all(|question| thread::alone(|| helper.bytes(&Task::Answer(question.into()))));
}
