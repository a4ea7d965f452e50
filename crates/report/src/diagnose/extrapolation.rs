//! The pointer of an access in a loop that ran too long to replay, and keeps it on the stack.
//!
//! The loop's first turns can be replayed. If they step evenly from one pointer, and the faulting
//! address lies on that line, the pointer is taken to be the same.

use rocr_debug_emulate::expression::{Expression, Number};

use super::access::BadAccess;
use super::budget::Budget;
use super::emulated_wave::EmulatedWave;
use super::replay::{Manner, Replay};

const MAX_STEPS: usize = 30_000;
const MIN_TURNS: usize = 8;
/// A stride that any address is a multiple of proves little, so the distance is bounded too.
const MAX_TURNS: i64 = 1 << 26;

/// The access's address in the last turn that was replayed.
pub fn early_address(
    emulated: &EmulatedWave,
    bad: &BadAccess,
    expression: &mut Expression,
) -> Option<Number> {
    let replay = Replay {
        emulated,
        budget: &Budget::new(MAX_STEPS),
        manner: Manner::REREADING,
        goal: &|_| false,
    };
    let (trace, _) = replay.run()?;
    let turns = trace.accesses().filter(|it| it.pc == bad.pc);
    let turns = turns.map(|it| Some((it.step, it.addresses.get(bad.address_lane)?)));
    let turns: Vec<_> = turns.collect::<Option<_>>()?;
    let mut strides = turns
        .windows(2)
        .map(|it| it[1].1.wrapping_sub(it[0].1) as i64);
    let (stride, &(step, last)) = strides.next().zip(turns.last())?;
    let ahead = bad.flat.wrapping_sub(last) as i64;
    let is_on_line = (1..MAX_TURNS).contains(&ahead.checked_div(stride)?) && ahead % stride == 0;
    (turns.len() >= MIN_TURNS && strides.all(|it| it == stride) && is_on_line).then_some(())?;
    emulated.slice((&trace, &[]), bad.address_lane, expression, |slicer| {
        slicer.address(step)
    })
}
