//! Finds the holder of a lock among the lanes of the wave that waits for it.
//!
//! A lane that wins the lock leaves the loop, and is then kept inactive until the others have left
//! it too. So it never comes to release the lock.

use std::collections::HashSet;

use rocr_debug_emulate::instruction::{Access, Flow, Instruction, Op, Place, Reg, Source};
use rocr_debug_emulate::trace::Trace;
use rocr_debug_emulate::value::{Bits, Value, lanes_of};

use super::spin::{self, Polled, Spin};
use crate::diagnose::emulated_wave::EmulatedWave;

const AND_NOT: u8 = 0b0100;
const MAX_INSTRUCTIONS: usize = 200;

/// The one lane that has left the loop by putting in the lock what it holds now.
pub fn lane(emulated: &EmulatedWave, spin: &Spin) -> Option<usize> {
    let [poll] = &spin.polls[..] else { return None };
    let atomic = emulated.program.at(poll.pc)?;
    let op = (atomic.memory.as_ref()).filter(|it| it.access == Access::Atomic)?;
    let (left, exit) = lanes_that_left(emulated)?;
    if writes_more(emulated, poll, exit)? {
        return None;
    }

    // Those lanes' registers are as their last attempt left them.
    let exec = |half: u16| Value::Scalar(Bits::exactly(left >> (32 * half) & 0xffff_ffff));
    let halves = (0..emulated.wave.lanes as u16 / 32).map(|it| (Reg::EXEC.plus(it), exec(it)));
    let halves: Vec<_> = halves.collect();
    let mut trace = spin::from_stop(emulated, &halves);
    let found = trace.register(op.result?.0).clone();
    trace.execute(&atomic);
    trace.demand_address(0);
    let same_lock = (trace.access(0)?.addresses).matching(|it| it == poll.address);
    let word = poll.value & 0xffff_ffff;
    let has_won = |&lane: &usize| {
        found.in_lane(lane).is_some_and(|it| it != word)
            && (0..op.stored().count()).any(|it| trace.stored_word(0, it, lane) == Some(word))
    };
    let mut winners = lanes_of(left & same_lock).filter(has_won);
    winners.next().filter(|_| winners.next().is_none())
}

/// The mask that an instruction takes out of exec.
fn removed_mask(instruction: &Instruction) -> Option<Reg> {
    let first = |(Place::Word(it) | Place::Pair(it) | Place::Mask(it))| it;
    let assign = instruction.assigns.first()?;
    let (Op::Bitwise(AND_NOT), [Source::Place(old), Source::Place(mask), _]) =
        (assign.op, assign.from)
    else {
        return None;
    };
    (first(assign.to) == Reg::EXEC && first(old) == Reg::EXEC).then(|| first(mask))
}

/// The lanes that the loop has let go, and where the wave goes once that is all of them.
fn lanes_that_left(emulated: &EmulatedWave) -> Option<(u64, u64)> {
    let (mut trace, mut pc) = (spin::from_stop(emulated, &[]), emulated.wave.pc);
    let mut left = None;
    for _ in 0..MAX_INSTRUCTIONS {
        let instruction = emulated.program.at(pc)?;
        pc = trace.execute(&instruction)?;
        if let Some(mask) = removed_mask(&instruction) {
            left = Some(mask_in(&mut trace, mask, emulated.wave.lanes)?);
        } else if let (Some(left), Flow::Branch { target, .. }) = (left, instruction.flow) {
            let exit = if pc == target {
                instruction.next
            } else {
                target
            };
            return Some((left, exit));
        }
    }
    None
}

fn mask_in(trace: &mut Trace, first: Reg, lanes: u32) -> Option<u64> {
    if lanes == 64 {
        return trace.pair(first);
    }
    trace.work_out(first);
    trace.register(first).in_lane(0)
}

/// Whether any way round the loop writes anything else, by which a lane could release the lock.
fn writes_more(emulated: &EmulatedWave, poll: &Polled, exit: u64) -> Option<bool> {
    let (mut open, mut seen) = (vec![poll.pc], HashSet::from([exit]));
    while let Some(pc) = open.pop() {
        if !seen.insert(pc) {
            continue;
        }
        let instruction = (emulated.program.at(pc)).filter(|_| seen.len() < MAX_INSTRUCTIONS)?;
        if pc != poll.pc
            && (instruction.memory.as_ref()).is_some_and(|it| it.access != Access::Read)
        {
            return Some(true);
        }
        match instruction.flow {
            Flow::Next => open.push(instruction.next),
            Flow::Branch { target, condition } => {
                open.extend(
                    condition
                        .map(|_| instruction.next)
                        .into_iter()
                        .chain([target]),
                );
            }
            _ => return None,
        }
    }
    Some(false)
}
