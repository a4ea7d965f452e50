//! Tells a spinning wave from a busy one, by running it on from its saved registers.
//!
//! With memory held as it is, a loop whose branches see the same values on two turns will see them
//! for ever. What else it computes, such as a count of its turns, does not matter.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use rocr_debug_emulate::instruction::{Access, Flow, Reg};
use rocr_debug_emulate::memory::{Memory, Space};
use rocr_debug_emulate::trace::{AccessRecord, StackAtStart, Trace};
use rocr_debug_emulate::value::{Value, lanes_of};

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
    /// The first lane that reads it.
    pub lane: usize,
    /// Its flat address.
    pub address: u64,
    pub space: Space,
    pub size: u32,
    pub value: u64,
}

impl Polled {
    /// What the first lane of an access reads, with the value that it has now.
    pub fn by(emulated: &EmulatedWave, access: &AccessRecord) -> Option<Self> {
        let (lane, address) = first_lane(access)?;
        let (space, size) = (Space::of(address), access.op.size.min(8));
        Some(Self {
            pc: access.pc,
            lane,
            address,
            space,
            size,
            value: emulated.read(space, size, lane)?,
        })
    }
}

fn first_lane(access: &AccessRecord) -> Option<(usize, u64)> {
    let lane = lanes_of(access.exec.ones & access.addresses.known).next()?;
    Some((lane, access.addresses.get(lane)?))
}

/// A loop that cannot end unless memory changes.
pub struct Spin {
    pub polls: Vec<Polled>,
    /// The words of shared memory through which it hands what it has polled to its block.
    pub relays: Vec<Space>,
    /// The instructions of a turn.
    pub pcs: BTreeSet<u64>,
    /// The registers that a turn writes.
    pub scratch: BTreeSet<Reg>,
}

/// An empty trace that starts from the saved registers, or from these in their place.
pub fn from_stop<'m>(emulated: &'m EmulatedWave, instead: &[(Reg, Value)]) -> Trace<'m> {
    let mut trace = Trace::new(emulated.program.dialect, emulated, StackAtStart::Current);
    trace.reread_memory(HashSet::new());
    let saved = (emulated.saved().iter()).filter(|it| instead.iter().all(|other| other.0 != it.0));
    for (register, value) in saved.chain(instead).chain(&emulated.invariant()) {
        trace.assume_at_start(*register, value);
    }
    trace
}

/// A wave could not be run on: its code, or what decides a branch, is not known.
pub struct Lost;

/// The spin that a wave is in, if it is in one.
pub fn look_ahead(emulated: &EmulatedWave, budget: &Budget) -> Result<Option<Spin>, Lost> {
    let mut trace = from_stop(emulated, &[]);
    let (mut pc, mut passes) = (emulated.wave.pc, Vec::new());
    while trace.steps().len() < MAX_STEPS && passes.len() <= TURNS * MAX_PASSES && budget.spend(1) {
        if pc == emulated.wave.pc {
            passes.push(trace.steps().len());
            let period = (passes.len() - 1) / TURNS;
            if period > 0 && (passes.len() - 1) % TURNS == 0 {
                (0..Reg::COUNT as u16).for_each(|number| trace.work_out(Reg(number)));
                let [first, second, third] = [1, 2, 3].map(|turn| passes[turn * period]);
                if let Some(spin) = repeats(emulated, &mut trace, first..second, second..third) {
                    return Ok(Some(spin));
                }
            }
        }
        let instruction = emulated.program.at(pc).ok_or(Lost)?;
        if instruction.flow == Flow::End {
            break;
        }
        pc = trace.execute(&instruction).ok_or(Lost)?;
    }
    Ok(None)
}

fn pcs<'t>(trace: &'t Trace, steps: &Range<usize>) -> impl Iterator<Item = u64> + use<'t> {
    let steps = trace.steps()[steps.clone()].iter();
    steps.map(|step| step.instruction.address)
}

/// The stores of a turn that put in a polled word of shared memory what it holds already, by pc.
/// That is how Triton gives the result of one thread's atomic to the whole block.
fn relays(emulated: &EmulatedWave, trace: &mut Trace, turn: &Range<usize>) -> Vec<(u64, Space)> {
    let steering = trace.steering_steps();
    let is_shared = |it: &Polled| matches!(it.space, Space::Shared(_));
    let reads = (turn.clone().filter(|&step| steering[step]))
        .filter_map(|step| Polled::by(emulated, &trace.access(step)?).filter(is_shared));
    let reads: Vec<_> = reads.collect();
    let relay = |step: usize| {
        let op = trace.steps()[step].instruction.memory.as_ref();
        op.filter(|op| op.access == Access::Write && op.plain && !reads.is_empty())?;
        trace.demand_address(step);
        let write = Polled::by(emulated, &trace.access(step)?)?;
        (reads.iter()).find(|it| (it.space, it.size) == (write.space, write.size))?;
        let mut word = |index| trace.stored_word(step, index, write.lane);
        let stored = word(0)? | if write.size == 8 { word(1)? << 32 } else { 0 };
        let unused = 64 - 8 * write.size;
        (stored << unused == write.value << unused).then_some((write.pc, write.space))
    };
    turn.clone().filter_map(relay).collect()
}

fn repeats(
    emulated: &EmulatedWave,
    trace: &mut Trace,
    turn: Range<usize>,
    next: Range<usize>,
) -> Option<Spin> {
    if !pcs(trace, &turn).eq(pcs(trace, &next)) {
        return None;
    }
    let mut relays = relays(emulated, trace, &turn);
    if relays != self::relays(emulated, trace, &next) {
        relays.clear();
    }
    let is_relay = |pc| relays.iter().any(|relay| relay.0 == pc);
    let steering = trace.steps_behind(|step| {
        let instruction = &trace.steps()[step].instruction;
        instruction.memory.is_none() || is_relay(instruction.address)
    });
    if !turn
        .clone()
        .zip(next)
        .all(|(step, again)| !steering[step] || trace.same_results(step, again))
    {
        return None;
    }
    // The trace does not follow stores to global or shared memory, where a counter might be kept.
    let accesses = || {
        let all = turn.clone().filter_map(|step| trace.access(step));
        all.filter(|access| !is_relay(access.pc))
    };
    let mut polls: Vec<Polled> = Vec::new();
    for access in accesses().filter(|access| steering[access.step]) {
        let Some((_, address)) = first_lane(&access) else {
            continue;
        };
        let space = Space::of(address);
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
        polls.extend(Polled::by(emulated, &access));
    }
    let mut relays: Vec<_> = relays.into_iter().map(|relay| relay.1).collect();
    if polls.iter().all(|poll| relays.contains(&poll.space)) {
        relays.clear();
    }
    polls.retain(|poll| !relays.contains(&poll.space));
    polls.truncate(MAX_POLLS);
    let written = trace.steps()[turn.clone()]
        .iter()
        .flat_map(|step| step.instruction.writes(emulated.program.dialect));
    Some(Spin {
        polls,
        relays,
        pcs: pcs(trace, &turn).collect(),
        scratch: written.collect(),
    })
}

#[cfg(test)]
mod tests {
    use rocr_debug_snapshot::Snapshot;

    use super::*;
    use crate::diagnose::emulator::Emulator;
    use crate::diagnose::fixtures::{Assembly, gfx908, memory_and_code, wave};
    use crate::fake_process::FakeProcess;

    /// The words that a wave spins on, in a loop that ends when the word at 0x2000 is 42.
    fn polled(memory: &[u64]) -> Option<Vec<(Space, u64)>> {
        let (process, snapshot) = (
            FakeProcess::default().with(0x2000, memory),
            Snapshot::default(),
        );
        let (memory, code) = memory_and_code(&process);
        let emulator = Emulator::new(&snapshot, &code, &memory);
        let lines = &[
            "s_mov_b64 s[0:1], 0x2000",
            "s_load_dword s2, s[0:1], 0x0",
            "s_add_i32 s3, s3, 1",
            "s_waitcnt lgkmcnt(0)",
            "s_cmp_lg_u32 s2, 42",
            "s_cbranch_scc1 65530",
            "s_endpgm",
        ];
        emulator.program_or(gfx908(), 64, Assembly(0, lines));
        let spin = look_ahead(&emulator.load(&wave()), &Budget::new(1000)).ok()??;
        Some(
            spin.polls
                .iter()
                .map(|poll| (poll.space, poll.value))
                .collect(),
        )
    }

    #[test]
    fn a_loop_spins_only_if_the_word_that_it_polls_is_known_to_keep_it_there() {
        assert_eq!(polled(&[7]), Some(vec![(Space::Global(0x2000), 7)]));
        assert_eq!(polled(&[42]), None);
        assert_eq!(polled(&[]), None);
    }
}
