//! What a replay of a spinning wave tells: the name of the word that it waits on, or the word
//! that it read once before a loop that reads nothing.

use std::cell::Cell;

use rocr_debug_emulate::expression::Expression;
use rocr_debug_emulate::instruction::{Flow, Instruction};
use rocr_debug_emulate::memory::{Memory, Space};
use rocr_debug_emulate::trace::Trace;

use super::spin::{Polled, Spin};
use crate::diagnose::budget::Budget;
use crate::diagnose::buffers::Buffers;
use crate::diagnose::emulated_wave::EmulatedWave;
use crate::diagnose::names::{Names, place_name};
use crate::diagnose::replay::{Manner, Replay};

/// How far a branch may be from the loop that it leads into.
const MAX_STRAIGHT: usize = 16;

/// The wave from its launch, up to the first step that meets the goal; and that step.
fn replay<'m>(
    emulated: &'m EmulatedWave,
    budget: &Budget,
    is_goal: impl Fn(&Instruction) -> bool,
) -> Option<(Trace<'m>, usize)> {
    let found = Cell::new(None);
    let goal = &|trace: &mut Trace| {
        let last = trace.steps().len() - 1;
        found.set(Some(last).filter(|_| is_goal(&trace.steps()[last].instruction)));
        found.get().is_some()
    };
    let replay = Replay {
        emulated,
        budget,
        manner: Manner::REREADING.with_sure_goal(),
        goal,
    };
    let (trace, _) = replay.run()?;
    Some((trace, found.get()?))
}

/// Such as `locks[7]`: a variable, or an element of the array that the address was computed from.
pub fn name(
    emulated: &EmulatedWave,
    buffers: &Buffers,
    budget: &Budget,
    poll: &Polled,
) -> Option<String> {
    let Space::Global(address) = poll.space else {
        return None;
    };
    let mut expression = Expression::default();
    let traced = replay(emulated, budget, |it| it.address == poll.pc).and_then(|(trace, step)| {
        emulated.slice((&trace, &[]), poll.lane, &mut expression, |it| {
            it.address(step)
        })
    });
    let names = Names::new(emulated, &expression, buffers);
    // The replay ends in the first of what may be many passes, each with another pointer.
    let holder = |at| buffers.live(at).map(|it| it.address);
    let pointer = (traced.and_then(|it| names.pointer(it)))
        .filter(|it| holder(it.value) == holder(address))
        .or_else(|| names.argument_equal_to(address));
    let size = poll.size.into();
    (names.whole_variable(address, size)).or_else(|| place_name(&pointer?, address, size))
}

/// The last word of global memory that decided on a loop which itself reads none, and the pc of
/// the branch that tested it. A compiler makes such a loop of one that waits on a plain word.
pub fn read_once(emulated: &EmulatedWave, budget: &Budget, spin: &Spin) -> Option<(Polled, u64)> {
    let is_test =
        |it: &Instruction| matches!(it.flow, Flow::Branch { condition, .. } if condition.is_some());
    let is_own_test = |it: &Instruction| is_test(it) && spin.pcs.contains(&it.address);
    let leads_in = |it: &Instruction| match it.flow {
        Flow::Branch { target, .. } if is_test(it) && !is_own_test(it) => [target, it.next]
            .iter()
            .any(|&pc| runs_into(emulated, pc, spin)),
        _ => false,
    };
    let tests: [&dyn Fn(&Instruction) -> bool; 2] = [&is_own_test, &leads_in];
    tests.into_iter().find_map(|is_goal| {
        let (trace, test) = replay(emulated, budget, is_goal)?;
        let feeding = trace.steps_behind(|step| step == test);
        let mut loads = trace.accesses().rev().filter(|it| feeding[it.step]);
        let is_variable =
            |it: &Polled| matches!(it.space, Space::Global(at) if !emulated.is_constant(at));
        let word = loads.find_map(|it| Polled::by(emulated, &it).filter(is_variable))?;
        Some((word, trace.steps()[test].instruction.address))
    })
}

/// Whether the code at a pc goes to the loop with no choice on the way.
fn runs_into(emulated: &EmulatedWave, pc: u64, spin: &Spin) -> bool {
    let next = |&pc: &u64| {
        let instruction = emulated.program.at(pc)?;
        match instruction.flow {
            Flow::Next => Some(instruction.next),
            Flow::Branch { target, condition } => condition.is_none().then_some(target),
            _ => None,
        }
    };
    let mut way = std::iter::successors(Some(pc), next).take(MAX_STRAIGHT);
    way.any(|pc| spin.pcs.contains(&pc))
}
