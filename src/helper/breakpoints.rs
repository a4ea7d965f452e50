//! Works out how the waves that stand at `s_trap 3` can go on.

use rocr_debug_report::Context;
use rocr_debug_report::wave::{Reasons, Wave};
use rocr_debug_snapshot::kfd::exception;

use super::protocol::{Resumption, WaveEvent};

/// What the runtime's handler reports as a wave trap, beside `s_trap 3`.
const OTHER_TRAPS: Reasons = Reasons::TRAP
    .union(Reasons::BREAKPOINT)
    .union(Reasons::WATCHPOINT);

/// The `failed` queues will never go on.
pub fn resumption(context: &Context, events: &[WaveEvent], failed: &[u64]) -> Resumption {
    let (waves, mut failure) = (context.waves(), None);
    let left_of = |&(driver_id, exceptions): &WaveEvent| {
        let mut queues = context.snapshot().queues.iter();
        let queue = queues.find(|queue| queue.driver_id == driver_id);
        let Some(queue) = queue.filter(|queue| !failed.contains(&queue.id)) else {
            return 0;
        };
        let has_other_trap = |wave: &Wave| {
            wave.reasons.intersects(OTHER_TRAPS)
                && context.queue(wave).is_some_and(|its| its.id == queue.id)
        };
        if !context.has_all_waves(queue) {
            failure = Some(format!("the waves of queue {} cannot be read", queue.id));
        } else if !waves.iter().any(has_other_trap) {
            return exceptions & !exception::WAVE_TRAP;
        }
        exceptions
    };
    let edits = waves.iter().filter_map(|wave| context.resumption(wave));
    Resumption {
        edits: edits.map(|edit| (edit.address, edit.bytes)).collect(),
        exceptions: events.iter().map(left_of).collect(),
        failure,
    }
}
