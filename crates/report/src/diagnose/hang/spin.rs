//! Tells a spinning wave from a busy one, by running it on from its saved registers.
//!
//! With memory held as it is, a loop whose branches see the same values on two turns will see them
//! for ever. What else it computes, such as a count of its turns, does not matter.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use rocr_debug_emulate::instruction::{Access, Reg};
use rocr_debug_emulate::memory::{Memory, Space};
use rocr_debug_emulate::trace::{StackAtStart, Trace};

use crate::diagnose::budget::Budget;
use crate::diagnose::emulated_wave::EmulatedWave;

const MAX_STEPS: usize = 4000;
/// One turn to settle, two to compare, and one for the branches that depend on those.
const TURNS: usize = 4;
/// How often one turn may pass the same pc: in a delay loop, or a function called twice.
const MAX_PASSES: usize = 32;
const MAX_POLLS: usize = 4;

/// A word that decides whether a loop ends.
pub struct Polled {
    pub pc: u64,
    pub space: Space,
    pub size: u32,
    pub value: u64,
}

/// A loop that cannot end unless memory changes.
pub struct Spin {
    pub polls: Vec<Polled>,
    /// The registers that a turn writes.
    pub scratch: BTreeSet<Reg>,
}

/// The spin that a wave is in, if it is in one.
pub fn look_ahead(emulated: &EmulatedWave, budget: &Budget) -> Option<Spin> {
    let mut trace = Trace::new(emulated.program.dialect, emulated, StackAtStart::Current);
    trace.reread_memory(HashSet::new());
    for (register, value) in emulated.saved().iter().chain(&emulated.invariant()) {
        trace.assume_at_start(*register, value);
    }
    let (mut pc, mut passes) = (emulated.wave.pc, Vec::new());
    while trace.steps().len() < MAX_STEPS && passes.len() <= TURNS * MAX_PASSES && budget.spend(1) {
        if pc == emulated.wave.pc {
            passes.push(trace.steps().len());
            let period = (passes.len() - 1) / TURNS;
            if period > 0 && (passes.len() - 1) % TURNS == 0 {
                let [first, second, third] = [1, 2, 3].map(|turn| passes[turn * period]);
                if let Some(spin) = repeats(emulated, &trace, first..second, second..third) {
                    return Some(spin);
                }
            }
        }
        pc = trace.execute(&emulated.program.at(pc)?)?;
    }
    None
}

fn repeats(
    emulated: &EmulatedWave,
    trace: &Trace,
    turn: Range<usize>,
    next: Range<usize>,
) -> Option<Spin> {
    let pcs = |steps: &Range<usize>| {
        trace.steps()[steps.clone()]
            .iter()
            .map(|step| step.instruction.address)
    };
    if !pcs(&turn).eq(pcs(&next)) {
        return None;
    }
    let steering = trace.steering_steps();
    if !turn
        .clone()
        .zip(next)
        .all(|(step, again)| !steering[step] || trace.same_results(step, again))
    {
        return None;
    }
    // The trace does not follow stores to global or shared memory, where a counter might be kept.
    let accesses = || turn.clone().filter_map(|step| trace.access(step));
    let mut polls: Vec<Polled> = Vec::new();
    for access in accesses().filter(|access| steering[access.step]) {
        let lanes = access.exec.ones & access.addresses.known;
        let lane = lanes.trailing_zeros() as usize;
        let Some(&address) = access.addresses.values.get(lane) else {
            continue;
        };
        let (space, size) = (Space::of(address), access.op.size.min(8));
        if matches!(space, Space::Private(_))
            || emulated.is_constant(address)
            || polls.iter().any(|poll| poll.space == space)
        {
            continue;
        }
        let mut changes =
            accesses().filter(|other| other.op.access != Access::Read && other.step != access.step);
        if changes.any(|other| {
            other.addresses.matching(|written| written == address) & !other.exec.zeros != 0
        }) {
            return None;
        }
        polls.extend(emulated.read(space, size, lane).map(|value| Polled {
            pc: access.pc,
            space,
            size,
            value,
        }));
    }
    polls.truncate(MAX_POLLS);
    let written = trace.steps()[turn]
        .iter()
        .flat_map(|step| step.instruction.writes(emulated.program.dialect));
    Some(Spin {
        polls,
        scratch: written.collect(),
    })
}
