//! Follows a value that a thread read from shared memory back to the thread that put it there.

use rocr_debug_emulate::expression::{Expression, Number, Part};
use rocr_debug_emulate::instruction::{Access, Addressing};
use rocr_debug_emulate::memory::Space;
use rocr_debug_emulate::trace::Trace;
use rocr_debug_emulate::value::lanes_of;

use super::budget::Budget;
use super::emulated_wave::EmulatedWave;
use super::replay::{Manner, Replay};

const MAX_VALUES: usize = 4;
/// For the replays of all the waves of the block.
const MAX_STEPS: usize = 100_000;
/// A block has at most 1,024 threads.
const MAX_WAVES: u32 = 32;

/// A word of shared memory, as it was read.
#[derive(Clone, Copy)]
struct Sought {
    address: u64,
    size: u32,
    value: u64,
}

/// Ties the words that `number` takes from shared memory to the stores of the same values there.
pub fn follow(emulated: &EmulatedWave, expression: &mut Expression, number: Number) {
    let budget = Budget::new(MAX_STEPS);
    let sought = |part: Part| {
        let (load, address) = expression.load(part)?;
        let sought = Sought {
            address: address.filter(|&it| matches!(Space::of(it), Space::Shared(_)))?,
            size: load.size,
            value: expression[part].value?.into(),
        };
        (!load.is_atomic).then_some((part, sought))
    };
    let parts = expression.parts_of(number).into_iter();
    for (part, sought) in parts
        .filter_map(sought)
        .take(MAX_VALUES)
        .collect::<Vec<_>>()
    {
        let siblings = (0..MAX_WAVES).map(|number| emulated.sibling(number));
        let mut siblings =
            siblings.take_while(|it| it.threads().and_then(|it| it.in_lane(0)).is_some());
        if let Some(stored) = siblings.find_map(|it| stored_by(&it, sought, &budget, expression)) {
            expression.tie(part, stored);
            expression.settle(emulated);
        }
    }
}

fn stored_by(
    sibling: &EmulatedWave,
    sought: Sought,
    budget: &Budget,
    expression: &mut Expression,
) -> Option<Part> {
    let found = std::cell::Cell::new(None);
    let goal = &|trace: &mut Trace| {
        found.set(stores(trace, sought));
        found.get().is_some()
    };
    let replay = Replay {
        emulated: sibling,
        budget,
        manner: Manner::REREADING,
        goal,
    };
    let (trace, _) = replay.run()?;
    let (step, word, lane) = found.get()?;
    sibling.slice((&trace, &[]), lane, expression, |slicer| {
        slicer.stored(step, word)
    })
}

/// The last step, with the word and the lane, if it stores the value there.
fn stores(trace: &mut Trace, sought: Sought) -> Option<(usize, usize, usize)> {
    let step = trace.steps().len() - 1;
    let op = trace.steps()[step].instruction.memory.clone()?;
    let fits = matches!(op.addressing, Addressing::Shared | Addressing::Flat)
        && op.size.min(4) == sought.size;
    if !fits || op.access != Access::Write || !op.plain {
        return None;
    }
    trace.demand_address(step);
    let access = trace.access(step)?;
    let (active, addresses) = (access.exec.ones, access.addresses);
    let unused = 64 - 8 * sought.size;
    (0..op.stored().count()).find_map(|word| {
        let start = sought.address.wrapping_sub(op.distance(word as u32) as u64);
        let lane = lanes_of(active & addresses.matching(|it| it == start)).next()?;
        let value = trace.stored_word(step, word, lane)?;
        (value << unused == sought.value << unused).then_some((step, word, lane))
    })
}
