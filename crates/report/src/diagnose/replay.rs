//! Runs a wave again from its launch, as far as its branches can be decided.
//!
//! It starts from values that cannot have changed: the ids, the arguments and the wave's own stack.
//! It needs none of the saved registers. Where they exist they check the replay: it must arrive at
//! the stop holding the same.

mod skip;

use std::collections::{HashMap, HashSet};

use rocr_debug_emulate::instruction::{Flow, Reg};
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
    /// Whether the wave is known to have passed the goal, so that no earlier turn can be its last.
    is_goal_sure: bool,
}

impl Manner {
    pub const CAUTIOUS: Self = Self {
        reread: false,
        steps: 16_000,
        turns: 64,
        is_goal_sure: false,
    };
    pub const REREADING: Self = Self {
        reread: true,
        ..Self::CAUTIOUS
    };
    /// A step takes about 500 bytes.
    pub const PATIENT: Self = Self {
        steps: 120_000,
        turns: u32::MAX,
        ..Self::REREADING
    };

    pub fn with_sure_goal(self) -> Self {
        Self {
            is_goal_sure: true,
            ..self
        }
    }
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
        let (stop, stopped_on) = (emulated.next_pc(), emulated.replayed_access());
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
            let can_tell = is_past_goal
                || ends
                || emulated.wave.registers.is_some() && !self.manner.is_goal_sure;
            let last = trace.steps().last().map(|it| it.instruction.address);
            if pc == stop
                && stopped_on
                    .as_ref()
                    .is_none_or(|it| Some(it.address) == last)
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
                    next = skip::rest_of_loop(emulated, trace, &instruction)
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

/// Whether the replay's registers are the saved ones. A load's may not have arrived, and the trap
/// handler borrows m0 and scc. Vectors hold the kernel's data, so they are worked out only to tell
/// one turn of a loop from another.
fn agrees(emulated: &EmulatedWave, trace: &mut Trace, works_out_vectors: bool) -> bool {
    emulated.saved().iter().all(|&(register, ref saved)| {
        let is_pending = trace
            .writer(register)
            .is_some_and(|step| may_be_in_flight(trace, step));
        if is_pending || matches!(register, Reg::M0 | Reg::SCC) {
            return true;
        } else if works_out_vectors || !register.is_vector() {
            trace.work_out(register);
        }
        trace.register(register).agrees_with(saved)
    })
}

/// Whether a step is an access that no wait for all of its kind has followed. The last step does
/// not count: the wave may have stopped just past a wait that its access never satisfied.
fn may_be_in_flight(trace: &Trace, step: usize) -> bool {
    let steps = trace.steps();
    let Some(op) = steps
        .get(step)
        .and_then(|it| it.instruction.memory.as_ref())
    else {
        return false;
    };
    let mut later = steps[step..steps.len() - 1].iter();
    !later.any(|it| it.instruction.waits[op.counter as usize] == Some(0))
}
