//! Tells an access whose line the compiler has lost.
//!
//! LLVM takes the line of a load that it moves out of a loop away (`Instruction::updateLocationAfterHoist`), and the line table
//! then counts it to whatever came before. The sign is a row of the table that begins with an
//! instruction which has nothing to do with the load.

use std::collections::HashSet;
use std::rc::Rc;

use rocr_debug_emulate::instruction::{Access, Counter, Flow, Instruction, Reg};
use rocr_debug_emulate::program::Body;

use super::emulated_wave::EmulatedWave;
use crate::model::Frame;

/// How far after a load its loop may begin, and how long that may be, in instructions.
const MAX_DISTANCE: usize = 48;
const MAX_LOOP: usize = 2000;

/// The frames of an access and of each call that led there, given the return addresses; and
/// whether the code has lines, and this instruction has none.
pub fn frames(emulated: &EmulatedWave, pc: u64, callers: &[u64]) -> (Vec<Frame>, bool) {
    let mut frames = emulated.code.call_stack(pc, callers);
    if frames.first().is_none_or(|frame| frame.line.is_none()) {
        let rows = emulated
            .code
            .code_file(pc)
            .map(|file| file.line_rows(pc..pc.saturating_add(1)));
        return (frames, rows.is_some_and(|rows| !rows.is_empty()));
    } else if is_suspect(emulated, pc) != Some(true) {
        return (frames, false);
    }
    frames.drain(..frames.iter().take_while(|frame| frame.inlined).count());
    if let Some(frame) = frames.first_mut() {
        (frame.line, frame.column, frame.source) = (None, None, None);
    }
    (frames, true)
}

/// Whether an access follows another in an `s_clause`, and has only that one's line. LLVM makes one
/// bundle of a clause, with one row in the table.
pub fn has_line_of_clause(emulated: &EmulatedWave, pc: u64) -> Option<bool> {
    let body = emulated.program.body(pc)?;
    let rows = emulated.code.code_file(pc)?.line_rows(pc..pc + 1);
    let earlier = std::iter::successors(body.before(pc), |it| body.before(it.address));
    let (before, head) = earlier.enumerate().find(|(_, it)| it.memory.is_none())?;
    let others = u64::from_str_radix(head.text.strip_prefix("s_clause 0x")?, 16).ok()?;
    Some((1..=others).contains(&(before as u64)) && rows.first()?.range.start < pc)
}

fn is_suspect(emulated: &EmulatedWave, pc: u64) -> Option<bool> {
    let body = emulated.program.body(pc)?;
    let load = body.at(pc)?;
    let op = load
        .memory
        .as_ref()
        .filter(|op| op.access == Access::Read)?;
    let rows = emulated.code.code_file(pc)?.line_rows(pc..pc + 1);
    let start = rows.first()?.range.start;
    let earlier = std::iter::successors(body.before(pc), |it| body.before(it.address));
    let has_effect = |it: &Rc<Instruction>| !it.assigns.is_empty() || it.memory.is_some();
    let row: Vec<_> = earlier
        .take_while(|it| it.address >= start)
        .filter(has_effect)
        .collect();
    let (first, dialect) = (row.last()?, emulated.program.dialect);

    let mut needed: HashSet<Reg> = load.reads(dialect).collect();
    let mut feeds = |it: &Instruction| {
        let written: Vec<_> = it.writes(dialect).filter(|it| needed.remove(it)).collect();
        needed.extend(it.reads(dialect).filter(|_| !written.is_empty()));
        !written.is_empty()
    };
    let first_feeds = row.iter().fold(false, |_, it| feeds(it));
    let is_own = match &first.memory {
        // Unrolling repeats a load, but the arguments are loaded before any line.
        Some(other) => {
            other.access == Access::Read
                && other.counter != Counter::Scalar
                && other.counter == op.counter
        }
        None => first_feeds,
    };
    Some(!is_own && precedes_loop(&body, &load)?)
}

/// Whether a loop begins soon after a load, and the load is not in one itself that ends sooner.
fn precedes_loop(body: &Body, load: &Instruction) -> Option<bool> {
    let later = || std::iter::successors(body.at(load.next), |it| body.at(it.next));
    let start = later().take(MAX_LOOP).find_map(|it| match it.flow {
        Flow::Branch { target, .. } if target <= it.address => Some(target),
        _ => None,
    })?;
    Some(later().take(MAX_DISTANCE).any(|it| it.address == start))
}
