//! What the agent offers to gdb and to tracers.

mod layout;
pub mod lists;
pub mod mailbox;
pub mod probes;
mod script;

use std::mem::offset_of;

use crate::helper::{Helper, Task};
use crate::sys::loader::Library;
use crate::sys::{process_memory, thread};

/// Whether a debugger, or another user of ptrace, is attached to the calling thread.
pub fn is_attached() -> bool {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let mut lines = status.lines();
    let tracer = lines.find_map(|line| line.strip_prefix("TracerPid:"));
    tracer.is_some_and(|pid| pid.trim() != "0")
}

/// Whether a copy of the agent, perhaps from another installation, lists a GPU.
pub fn has_running_agent() -> bool {
    let may_be_agent = |it: &Library| {
        let name = it.path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("librocr_debug_agent") || name.starts_with("librocm-debug-agent")
    };
    let mut agents = Library::all().into_iter().filter(may_be_agent);
    agents.any(|agent| {
        // AMD's earlier agent has the list, but no mailbox.
        let info = agent
            .symbol(c"_r_rocm_debug_mailbox")
            .and(agent.symbol(c"_r_rocm_debug_info"));
        let gpus = info.map(|it| (it + offset_of!(layout::DebugInfo, gpus)) as u64);
        gpus.and_then(process_memory::value::<u64>)
            .is_some_and(|first| first != 0)
    })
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
