//! Runs a wave again from its launch, as far as its branches can be decided.
//!
//! This finds a wave's first bad access however far the wave ran on, and needs none of its saved
//! registers. Where they exist they check the replay: it must arrive at the stop holding the same.

use std::collections::HashSet;

use super::{Budget, Fault, Verdict};
use crate::diagnosis::code::{Flow, Reg};
use crate::diagnosis::subject::Subject;
use crate::diagnosis::trace::{StackAtStart, Trace};

/// A wave that ran longer is better read backwards from its stop.
const MAX_STEPS: usize = 8000;
/// How long to go on after a hit, in the hope of a check at the stop.
const MAX_STEPS_AFTER_HIT: usize = 1000;

/// Where a replay ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// At the wave's pc, with its registers.
    AtStop,
    /// At the end of the program, without having passed the stop.
    Finished,
    /// At a branch that cannot be decided.
    Lost,
    /// Out of steps.
    TooLong,
}

/// Replays from values that cannot have changed: the ids, the arguments and the wave's own stack.
/// With `reread`, loads from global memory also take what it holds now.
pub fn from_launch(
    subject: &Subject,
    fault: &Fault,
    budget: &Budget,
    reread: bool,
) -> Result<Verdict, Ending> {
    let (mut trace, mut ending) =
        run(subject, fault, budget, reread.then(HashSet::new)).ok_or(Ending::Lost)?;
    let rewritten = if reread {
        trace.rewritten_words()
    } else {
        HashSet::new()
    };
    if !rewritten.is_empty() {
        (trace, ending) =
            run(subject, fault, budget, Some(rewritten.clone())).ok_or(Ending::Lost)?;
        if !trace.rewritten_words().is_subset(&rewritten) {
            return Err(Ending::Lost);
        }
    }
    let verdict = fault.judge(subject, &trace, &[]);
    let is_credible = match ending {
        Ending::AtStop => true,
        Ending::Finished => subject.is_hypothetical(),
        // Having no stop before it, the wave got as far as any hit. A value read again is checked
        // by the page that it leads to, but any garbage lies outside the apertures.
        Ending::Lost | Ending::TooLong => {
            verdict.hit.is_some() && !fault.recent_only && (!reread || fault.page.is_some())
        }
    };
    let complete = matches!(ending, Ending::AtStop | Ending::Finished) && !reread;
    is_credible
        .then_some(Verdict {
            complete,
            ..verdict
        })
        .ok_or(ending)
}

fn run<'m>(
    subject: &'m Subject,
    fault: &Fault,
    budget: &Budget,
    reread: Option<HashSet<u64>>,
) -> Option<(Trace<'m>, Ending)> {
    subject.threads()?;
    let mut trace = Trace::new(subject.program.dialect, subject, StackAtStart::Unknown);
    for (register, value) in subject.at_launch() {
        trace.assume_at_start(register, &value);
    }
    if let Some(changed) = reread {
        trace.reread_memory(changed);
    }
    let (mut pc, mut limit, mut has_hit) = (subject.entry()?, MAX_STEPS, false);
    while trace.steps().len() < limit && budget.spend(1) {
        let Some(instruction) = subject.program.at(pc) else {
            return Some((trace, Ending::Lost));
        };
        trace.arrive(pc);
        let ends = instruction.flow == Flow::End;
        // Without registers, one turn of a loop looks like any other: take the turn with the fault.
        let can_tell = has_hit || ends || subject.wave.registers.is_some();
        if pc == subject.wave.pc
            && can_tell
            && !subject.is_hypothetical()
            && agrees(subject, &trace)
        {
            return Some((trace, Ending::AtStop));
        } else if ends {
            return Some((trace, Ending::Finished));
        }
        let Some(next) = trace.execute(&instruction).or_else(|| trace.fall_through()) else {
            return Some((trace, Ending::Lost));
        };
        let access = trace
            .access(trace.steps().len() - 1)
            .filter(|_| !has_hit && !fault.recent_only);
        if access.is_some_and(|access| fault.lanes_hit(subject, &access) & access.exec.ones != 0) {
            (has_hit, limit) = (true, trace.steps().len() + MAX_STEPS_AFTER_HIT);
        }
        pc = next;
    }
    Some((trace, Ending::TooLong))
}

/// Whether the replay's registers are the saved ones. A load's may not have arrived, and the trap
/// handler borrows m0 and scc.
fn agrees(subject: &Subject, trace: &Trace) -> bool {
    subject.saved().iter().all(|(register, saved)| {
        let loaded = trace
            .writer(*register)
            .and_then(|step| trace.steps().get(step))
            .is_some_and(|step| step.instruction.memory.is_some());
        loaded
            || matches!(*register, Reg::M0 | Reg::SCC)
            || trace.register(*register).agrees_with(saved)
    })
}
