//! The amdgpu module's version and parameters, from sysfs.

use std::fs;
use std::time::Duration;

fn read(name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/sys/module/amdgpu/{name}")).ok()?;
    Some(text.trim().to_owned())
}

/// The version of AMD's own build. The kernel's has none.
pub fn version() -> Option<String> {
    read("version")
}

/// Whether the driver saves waves when it stops a queue. If not, it waits for them to end, and
/// enters a trap handler without that handler's TMA (KFD `kfd_process_set_trap_handler`).
pub fn has_cwsr() -> bool {
    read("parameters/cwsr_enable").is_none_or(|value| value != "0")
}

/// How long the driver waits for a GPU to give up its queues, before it resets them or the GPU.
pub fn preemption_timeout() -> Duration {
    let set = read("parameters/queue_preemption_timeout_ms").and_then(|it| it.parse().ok());
    Duration::from_millis(set.unwrap_or(9000))
}
