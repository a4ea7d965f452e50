//! Gets a replay past a loop that is too long, or whose end cannot be decided.

use std::collections::HashSet;
use std::ops::Range;

use rocr_debug_emulate::instruction::{Access, Addressing, Flow, Instruction, Place, Reg, Source};
use rocr_debug_emulate::trace::Trace;
use rocr_debug_emulate::value::{Bits, Value};

use crate::diagnose::emulated_wave::EmulatedWave;

/// Leaves the loop that `branch` closes, forgetting all that it writes, and gives its one exit.
/// It must be a loop that the wave did leave, with the stack that it has now.
pub fn rest_of_loop(
    emulated: &EmulatedWave,
    trace: &mut Trace,
    branch: &Instruction,
) -> Option<u64> {
    let Flow::Branch {
        target: start,
        condition,
    } = branch.flow
    else {
        return None;
    };
    let range = start..branch.next;
    if range.contains(&emulated.wave.pc) {
        return None;
    }
    let (mut written, mut exits) = effects(emulated, start..branch.address)?;
    exits.retain(|exit| !range.contains(exit));
    exits.extend(condition.map(|_| branch.next));
    let exit = *exits.iter().next().filter(|_| exits.len() == 1)?;
    if condition.is_some_and(|test| test.place == Place::Mask(Reg::EXEC)) {
        return leave_lane_by_lane(emulated, trace, range, written).map(|()| exit);
    }
    // An `if` in the loop has given its lanes back by the last branch, but not by an earlier exit.
    let changes_exec = written.remove(&Reg::EXEC) | written.remove(&Reg::EXEC.plus(1));
    (!changes_exec || exit == branch.next).then(|| trace.skip_steps(written, exit))?;
    Some(exit)
}

/// The registers that some code writes and the targets of its branches, unless it may write the
/// stack or go anywhere else.
fn effects(emulated: &EmulatedWave, code: Range<u64>) -> Option<(HashSet<Reg>, HashSet<u64>)> {
    let (mut written, mut targets, mut pc) = (HashSet::new(), HashSet::new(), code.start);
    while pc < code.end {
        let instruction = emulated.program.at(pc)?;
        match instruction.flow {
            Flow::Branch { target, .. } => _ = targets.insert(target),
            Flow::Next => {}
            _ => return None,
        }
        let store = instruction
            .memory
            .as_ref()
            .filter(|it| it.access != Access::Read);
        if store.is_some_and(|it| !matches!(it.addressing, Addressing::Global | Addressing::Shared))
        {
            return None;
        }
        written.extend(instruction.writes(emulated.program.dialect));
        pc = instruction.next;
    }
    Some((written, targets))
}

/// Such a loop moves lanes from exec to a mask, until all that entered are there (LLVM's
/// `SILowerControlFlow::emitLoop`).
fn leave_lane_by_lane(
    emulated: &EmulatedWave,
    trace: &mut Trace,
    range: Range<u64>,
    written: HashSet<Reg>,
) -> Option<()> {
    let steps = trace.steps();
    let removal = &steps[steps.len().checked_sub(2)?].instruction;
    let removes = ["s_andn2_b", "s_and_not1_b"]
        .iter()
        .any(|it| removal.text.starts_with(it));
    let first = removal
        .assigns
        .first()
        .filter(|it| removes && it.to == Place::Word(Reg::EXEC))?;
    let [
        Source::Place(Place::Word(Reg::EXEC)),
        Source::Place(Place::Word(done)),
        _,
    ] = first.from
    else {
        return None;
    };
    let entry = steps
        .iter()
        .rposition(|it| !range.contains(&it.instruction.address))?
        + 1;
    let entered = trace.exec_at(entry);
    trace.skip_steps(written, range.end);
    for half in 0..emulated.program.dialect.lanes as u16 / 32 {
        trace.assume_at_end(Reg::EXEC.plus(half), &Value::Scalar(Bits::exactly(0)));
        trace.assume_at_end(done.plus(half), &Value::Scalar(entered.word(half.into())));
    }
    Some(())
}
