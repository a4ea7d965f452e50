//! Runs a wave again from its launch, as far as its branches can be decided.
//!
//! It starts from values that cannot have changed: the ids, the arguments and the wave's own stack.
//! It needs none of the saved registers. Where they exist they check the replay: it must arrive at
//! the stop holding the same.

use std::collections::{HashMap, HashSet};

use rocr_debug_emulate::instruction::{Access, Addressing, Flow, Instruction, Place, Reg};
use rocr_debug_emulate::trace::Trace;

use super::budget::Budget;
use super::emulated_wave::EmulatedWave;

/// How long to go on after the goal, in the hope of a check at the stop.
const MAX_STEPS_AFTER_GOAL: usize = 1000;
/// Appending a step costs about this much less than evaluating one.
const APPENDS_FOR_STEP: usize = 4;

/// Where a replay ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// How far a replay goes, and what it assumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manner {
    /// Whether loads from global and shared memory take what it holds now.
    pub reread: bool,
    steps: usize,
    /// After so many turns of a loop, the rest are skipped if they can be.
    turns: u32,
}

impl Manner {
    pub const CAUTIOUS: Self = Self {
        reread: false,
        steps: 16_000,
        turns: 64,
    };
    pub const REREADING: Self = Self {
        reread: true,
        ..Self::CAUTIOUS
    };
    /// A step takes about 500 bytes.
    pub const PATIENT: Self = Self {
        reread: true,
        steps: 120_000,
        turns: u32::MAX,
    };
}

/// A replay that is yet to be made.
pub struct Replay<'r, 'm> {
    pub emulated: &'m EmulatedWave<'m>,
    pub budget: &'r Budget,
    pub manner: Manner,
    /// Asked after each step, until it is true.
    pub goal: &'r dyn Fn(&mut Trace) -> bool,
}

impl<'m> Replay<'_, 'm> {
    /// None if the wave's launch is not known.
    pub fn run(&self) -> Option<(Trace<'m>, Ending)> {
        let (trace, ending) = self.run_with(self.manner.reread.then(HashSet::new))?;
        let rewritten = self.manner.reread.then(|| trace.rewritten_words());
        let Some(rewritten) = rewritten.filter(|words| !words.is_empty()) else {
            return Some((trace, ending));
        };
        drop(trace);
        self.run_with(Some(rewritten.clone()))
            .filter(|(trace, _)| trace.rewritten_words().is_subset(&rewritten))
    }

    fn run_with(&self, reread: Option<HashSet<u64>>) -> Option<(Trace<'m>, Ending)> {
        let emulated = self.emulated;
        emulated.threads()?;
        let mut trace = Trace::at_launch(emulated.program.dialect, emulated, &emulated.at_launch());
        if let Some(changed) = reread {
            trace.reread_memory(changed);
        }
        let ending = self.follow(&mut trace, emulated.entry()?);
        Some((trace, ending))
    }

    fn follow(&self, trace: &mut Trace, mut pc: u64) -> Ending {
        let emulated = self.emulated;
        let (mut limit, mut is_past_goal, mut spent) = (self.manner.steps, false, 0);
        let mut turns: HashMap<u64, u32> = HashMap::new();
        while trace.steps().len() < limit {
            let cost = trace.evaluations() + trace.steps().len() / APPENDS_FOR_STEP;
            if !self
                .budget
                .spend(cost - std::mem::replace(&mut spent, cost))
            {
                break;
            }
            let Some(instruction) = emulated.program.at(pc) else {
                return Ending::Lost;
            };
            trace.arrive(pc);
            let ends = instruction.flow == Flow::End;
            // Without registers, one turn of a loop looks like any other: take the goal's.
            let can_tell = is_past_goal || ends || emulated.wave.registers.is_some();
            if pc == emulated.wave.pc
                && can_tell
                && !emulated.is_hypothetical()
                && agrees(emulated, trace, !is_past_goal)
            {
                return Ending::AtStop;
            } else if ends {
                trace.execute(&instruction);
                _ = is_past_goal || (self.goal)(trace);
                return Ending::Finished;
            }
            let mut next = trace.execute(&instruction).or_else(|| trace.fall_through());
            if matches!(instruction.flow, Flow::Branch { target, .. } if target <= pc) {
                let turns = turns.entry(pc).or_default();
                let is_over = next == Some(instruction.next);
                *turns = if is_over { 0 } else { *turns + 1 };
                if next.is_none() || *turns == self.manner.turns {
                    next = skip_loop(emulated, trace, &instruction)
                        .inspect(|_| *turns = 0)
                        .or(next);
                }
            }
            if !is_past_goal && (self.goal)(trace) {
                (is_past_goal, limit) = (true, trace.steps().len() + MAX_STEPS_AFTER_GOAL);
            }
            let Some(next) = next else {
                return Ending::Lost;
            };
            pc = next;
        }
        Ending::TooLong
    }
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
    trace.skip_steps(written, exit);
    Some(exit)
}

/// Whether the replay's registers are the saved ones. A load's may not have arrived, and the trap
/// handler borrows m0 and scc. Vectors hold the kernel's data, so they are worked out only to tell
/// one turn of a loop from another.
fn agrees(emulated: &EmulatedWave, trace: &mut Trace, works_out_vectors: bool) -> bool {
    emulated.saved().iter().all(|&(register, ref saved)| {
        let loaded = trace
            .writer(register)
            .and_then(|step| trace.steps().get(step))
            .is_some_and(|step| step.instruction.memory.is_some());
        if loaded || matches!(register, Reg::M0 | Reg::SCC) {
            return true;
        } else if works_out_vectors || !register.is_vector() {
            trace.work_out(register);
        }
        trace.register(register).agrees_with(saved)
    })
}
