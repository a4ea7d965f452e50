//! Finds a wave's first bad access by a replay, however far the wave ran on.

use rocr_debug_emulate::trace::Trace;

use super::{Fault, Verdict};
use crate::diagnose::budget::Budget;
use crate::diagnose::emulated_wave::EmulatedWave;
use crate::diagnose::replay::{Ending, Manner, Replay};
use crate::wave::Reasons;

/// The replay up to the fault's access, and a little beyond.
fn trace<'m>(
    emulated: &'m EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    manner: Manner,
) -> Option<(Trace<'m>, Ending)> {
    let goal = &|trace: &mut Trace| {
        let access = trace.last_access().filter(|_| !fault.recent_only);
        access.is_some_and(|access| fault.lanes_hit(emulated, &access) & access.exec.ones != 0)
    };
    let replay = Replay {
        emulated,
        budget,
        manner,
        goal,
    };
    replay.run()
}

pub fn from_launch(
    emulated: &EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    manner: Manner,
) -> Result<Verdict, Ending> {
    let (trace, ending) = trace(emulated, fault, budget, manner).ok_or(Ending::Lost)?;
    let verdict = fault.judge(emulated, &trace, &[]);
    let is_credible = match ending {
        Ending::AtStop => true,
        Ending::Finished => emulated.is_hypothetical(),
        // Having no stop before it, the wave got as far as any hit. A value read again is checked
        // by the page that it leads to, or else by the wave's own flag.
        Ending::Lost | Ending::TooLong => {
            let is_checked =
                fault.page.is_some() || emulated.wave.reasons.intersects(Reasons::MEMORY);
            verdict.hit.is_some() && !fault.recent_only && (!manner.reread || is_checked)
        }
    };
    let is_whole = matches!(ending, Ending::AtStop | Ending::Finished) && !trace.has_gaps();
    is_credible
        .then_some(Verdict {
            complete: is_whole && !manner.reread,
            ..verdict
        })
        .ok_or(ending)
}
