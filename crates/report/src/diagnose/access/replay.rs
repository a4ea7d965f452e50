//! Runs a wave again from its launch, as far as its branches can be decided.
//!
//! This finds a wave's first bad access however far the wave ran on, and needs none of its saved
//! registers. Where they exist they check the replay: it must arrive at the stop holding the same.

use std::collections::{HashMap, HashSet};

use rocr_debug_emulate::instruction::{Access, Addressing, Flow, Instruction, Place, Reg};
use rocr_debug_emulate::trace::{StackAtStart, Trace};

use super::{Fault, Verdict};
use crate::diagnose::budget::Budget;
use crate::diagnose::emulated_wave::EmulatedWave;
use crate::wave::Reasons;

/// A wave that ran longer is better read backwards from its stop.
const MAX_STEPS: usize = 8000;
/// How long to go on after a hit, in the hope of a check at the stop.
const MAX_STEPS_AFTER_HIT: usize = 1000;

/// After so many turns of a loop, the rest are skipped if they can be.
const MAX_TURNS: u32 = 64;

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
    emulated: &EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    reread: bool,
) -> Result<Verdict, Ending> {
    let (mut trace, mut ending) =
        run(emulated, fault, budget, reread.then(HashSet::new)).ok_or(Ending::Lost)?;
    let rewritten = if reread {
        trace.rewritten_words()
    } else {
        HashSet::new()
    };
    if !rewritten.is_empty() {
        (trace, ending) =
            run(emulated, fault, budget, Some(rewritten.clone())).ok_or(Ending::Lost)?;
        if !trace.rewritten_words().is_subset(&rewritten) {
            return Err(Ending::Lost);
        }
    }
    let verdict = fault.judge(emulated, &trace, &[]);
    let is_credible = match ending {
        Ending::AtStop => true,
        Ending::Finished => emulated.is_hypothetical(),
        // Having no stop before it, the wave got as far as any hit. A value read again is checked
        // by the page that it leads to, or else by the wave's own flag.
        Ending::Lost | Ending::TooLong => {
            let is_checked =
                fault.page.is_some() || emulated.wave.reasons.intersects(Reasons::MEMORY);
            verdict.hit.is_some() && !fault.recent_only && (!reread || is_checked)
        }
    };
    let complete =
        matches!(ending, Ending::AtStop | Ending::Finished) && !reread && !trace.has_gaps();
    is_credible
        .then_some(Verdict {
            complete,
            ..verdict
        })
        .ok_or(ending)
}

fn run<'m>(
    emulated: &'m EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    reread: Option<HashSet<u64>>,
) -> Option<(Trace<'m>, Ending)> {
    emulated.threads()?;
    let mut trace = Trace::new(emulated.program.dialect, emulated, StackAtStart::Unknown);
    for (register, value) in emulated.at_launch() {
        trace.assume_at_start(register, &value);
    }
    if let Some(changed) = reread {
        trace.reread_memory(changed);
    }
    let (mut pc, mut limit, mut has_hit) = (emulated.entry()?, MAX_STEPS, false);
    let mut turns: HashMap<u64, u32> = HashMap::new();
    while trace.steps().len() < limit && budget.spend(1) {
        let Some(instruction) = emulated.program.at(pc) else {
            return Some((trace, Ending::Lost));
        };
        trace.arrive(pc);
        let ends = instruction.flow == Flow::End;
        // Without registers, one turn of a loop looks like any other: take the turn with the fault.
        let can_tell = has_hit || ends || emulated.wave.registers.is_some();
        if pc == emulated.wave.pc
            && can_tell
            && !emulated.is_hypothetical()
            && agrees(emulated, &trace)
        {
            return Some((trace, Ending::AtStop));
        } else if ends {
            return Some((trace, Ending::Finished));
        }
        let mut next = trace.execute(&instruction).or_else(|| trace.fall_through());
        if matches!(instruction.flow, Flow::Branch { target, .. } if target <= pc) {
            let turns = turns.entry(pc).or_default();
            *turns = if next == Some(instruction.next) {
                0
            } else {
                *turns + 1
            };
            if next.is_none() || *turns == MAX_TURNS {
                next = skip_loop(emulated, &mut trace, &instruction)
                    .inspect(|_| *turns = 0)
                    .or(next);
            }
        }
        let Some(next) = next else {
            return Some((trace, Ending::Lost));
        };
        let access = trace
            .access(trace.steps().len() - 1)
            .filter(|_| !has_hit && !fault.recent_only);
        if access.is_some_and(|access| fault.lanes_hit(emulated, &access) & access.exec.ones != 0) {
            (has_hit, limit) = (true, trace.steps().len() + MAX_STEPS_AFTER_HIT);
        }
        pc = next;
    }
    Some((trace, Ending::TooLong))
}

/// Leaves the loop that `branch` closes, forgetting all that it writes, and gives its one exit.
/// It must be a loop that the wave did leave, with the lanes and the stack that it has now.
fn skip_loop(emulated: &EmulatedWave, trace: &mut Trace, branch: &Instruction) -> Option<u64> {
    let Flow::Branch {
        target: start,
        condition,
    } = branch.flow
    else {
        return None;
    };
    let range = start..branch.next;
    if range.contains(&emulated.wave.pc)
        || condition.is_some_and(|test| test.place == Place::Mask(Reg::EXEC))
    {
        return None;
    }
    let mut exits: HashSet<u64> = condition.map(|_| branch.next).into_iter().collect();
    let (mut written, mut pc) = (HashSet::new(), start);
    while pc < branch.address {
        let instruction = emulated.program.at(pc)?;
        match instruction.flow {
            Flow::Branch { target, .. } if !range.contains(&target) => _ = exits.insert(target),
            Flow::Branch { .. } | Flow::Next => {}
            _ => return None,
        }
        let memory = instruction
            .memory
            .as_ref()
            .filter(|memory| memory.access != Access::Read);
        if memory.is_some_and(|store| {
            !matches!(store.addressing, Addressing::Global | Addressing::Shared)
        }) {
            return None;
        }
        written.extend(instruction.writes(emulated.program.dialect));
        pc = instruction.next;
    }
    // An `if` in the loop has given its lanes back by the last branch, but not by an earlier exit.
    let changes_exec = written.remove(&Reg::EXEC) | written.remove(&Reg::EXEC.plus(1));
    let exit = exits
        .iter()
        .next()
        .copied()
        .filter(|&exit| exits.len() == 1 && (!changes_exec || exit == branch.next))?;
    trace.skip_steps(written);
    Some(exit)
}

/// Whether the replay's registers are the saved ones. A load's may not have arrived, and the trap
/// handler borrows m0 and scc.
fn agrees(emulated: &EmulatedWave, trace: &Trace) -> bool {
    emulated.saved().iter().all(|(register, saved)| {
        let loaded = trace
            .writer(*register)
            .and_then(|step| trace.steps().get(step))
            .is_some_and(|step| step.instruction.memory.is_some());
        loaded
            || matches!(*register, Reg::M0 | Reg::SCC)
            || trace.register(*register).agrees_with(saved)
    })
}
