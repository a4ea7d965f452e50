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
const MAX_STEPS: usize = 12_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    /// At the wave's pc, with its registers.
    AtStop,
    /// At the end of the program, without having passed the stop.
    Finished,
    /// At a branch that cannot be decided, or out of steps.
    Lost,
}

/// Replays from values that cannot have changed: the ids, the arguments and the wave's own stack.
pub fn from_constants(subject: &Subject, fault: &Fault, budget: &Budget) -> Option<Verdict> {
    let (trace, ending) = run(subject, fault, budget, None)?;
    let verdict = Verdict {
        complete: ending != Ending::Lost,
        ..fault.judge(subject, &trace, &[])
    };
    match ending {
        Ending::AtStop => Some(verdict),
        Ending::Finished => subject.is_hypothetical().then_some(verdict),
        // Having no stop before it, the wave got as far as any hit. Nothing else is certain.
        Ending::Lost => (verdict.hit.is_some() && !fault.recent_only).then_some(verdict),
    }
}

/// Replays with what global memory holds now, and believes only a replay that arrives at the stop.
pub fn from_memory(subject: &Subject, fault: &Fault, budget: &Budget) -> Option<Verdict> {
    let (mut trace, mut ending) = run(subject, fault, budget, Some(HashSet::new()))?;
    let rewritten = trace.rewritten_words();
    if !rewritten.is_empty() {
        (trace, ending) = run(subject, fault, budget, Some(rewritten.clone()))?;
    }
    let arrived = ending == Ending::AtStop || subject.is_hypothetical();
    (arrived && trace.rewritten_words().is_subset(&rewritten))
        .then(|| fault.judge(subject, &trace, &[]))
}

fn run<'m>(
    subject: &'m Subject,
    fault: &Fault,
    budget: &Budget,
    reread: Option<HashSet<u64>>,
) -> Option<(Trace<'m>, Ending)> {
    subject.threads()?;
    let mut trace = Trace::new(subject.program.dialect, subject, StackAtStart::Unknown);
    subject
        .at_launch()
        .iter()
        .for_each(|(register, value)| trace.assume_at_start(*register, value));
    if let Some(changed) = reread {
        trace.reread_memory(changed);
    }
    let (mut pc, mut has_hit) = (subject.entry()?, false);
    // Without registers, one turn of a loop looks like any other: then take the turn with the fault.
    let mut last_visit = None;
    while trace.steps().len() < MAX_STEPS && budget.spend(1) {
        if pc == subject.wave.pc && !subject.is_hypothetical() && agrees(subject, &trace) {
            if has_hit || subject.wave.registers.is_some() {
                return Some((trace, Ending::AtStop));
            }
            last_visit = Some(trace.steps().len());
        }
        let Some(instruction) = subject.program.at(pc) else {
            break;
        };
        if instruction.flow == Flow::End {
            let ending = if last_visit == Some(trace.steps().len()) {
                Ending::AtStop
            } else {
                Ending::Finished
            };
            return Some((trace, ending));
        }
        let Some(next) = trace.execute(&instruction) else {
            break;
        };
        let access = trace
            .access(trace.steps().len() - 1)
            .filter(|_| !has_hit && subject.wave.registers.is_none());
        has_hit |=
            access.is_some_and(|access| fault.lanes_hit(subject, &access) & access.exec.ones != 0);
        pc = next;
    }
    Some((trace, Ending::Lost))
}

/// Whether the replay's registers are the saved ones. A load's may not have arrived, and the trap
/// handler borrows m0 and scc.
fn agrees(subject: &Subject, trace: &Trace) -> bool {
    subject.saved().iter().all(|(register, saved)| {
        let loaded = trace
            .writer(*register)
            .is_some_and(|step| trace.steps()[step].instruction.memory.is_some());
        loaded
            || matches!(*register, Reg::M0 | Reg::SCC)
            || trace.register(*register).agrees_with(saved)
    })
}
