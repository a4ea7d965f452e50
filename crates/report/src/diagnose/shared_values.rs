//! Follows a value that a thread read from shared memory back to the thread that put it there.

use std::cell::Cell;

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

/// A smaller value may well be stored in several places.
const MIN_TELLING: u64 = 1 << 20;

/// A word of shared memory, as it was read.
#[derive(Clone, Copy)]
struct Sought {
    /// None if the load overwrote it.
    address: Option<u64>,
    size: u32,
    value: u64,
}

/// Ties the words that `number` takes from shared memory to the stores of the same values there.
pub fn follow(emulated: &EmulatedWave, expression: &mut Expression, number: Number) {
    let budget = Budget::new(MAX_STEPS);
    let mut parts = expression.parts_of(number);
    parts.retain(|&part| sought(emulated, expression, part).is_some());
    let pairs = expression.loaded_pairs(&parts, &parts);
    for &part in parts.iter().take(MAX_VALUES) {
        // Once a pair's low word is tied, so is its high one.
        let telling = |it: &Sought| it.address.is_some() || it.value >= MIN_TELLING;
        let Some(sought) = sought(emulated, expression, part).filter(telling) else {
            continue;
        };
        let words = *pairs
            .iter()
            .find(|it| it.low == part)
            .unwrap_or(&Number::new(part, None));
        let siblings = (0..MAX_WAVES).map(|number| emulated.sibling(number));
        let mut siblings =
            siblings.take_while(|it| it.threads().and_then(|it| it.in_lane(0)).is_some());
        let stored = siblings.find_map(|it| stored_by(&it, (sought, words), &budget, expression));
        for (own, stored) in words.parts().zip(stored.into_iter().flatten()) {
            if expression[own].value == expression[stored].value || own == part {
                expression.tie(own, stored);
            }
        }
        expression.settle(emulated);
    }
}

fn sought(emulated: &EmulatedWave, expression: &Expression, part: Part) -> Option<Sought> {
    let (load, address) = expression.load(part).filter(|it| !it.0.is_atomic)?;
    let addressing = emulated
        .program
        .at(expression[part].pc?)?
        .memory
        .as_ref()?
        .addressing;
    let is_shared = address.map_or(addressing == Addressing::Shared, |it| {
        matches!(Space::of(it), Space::Shared(_))
    });
    is_shared.then_some(Sought {
        address,
        size: load.size,
        value: expression[part].value?.into(),
    })
}

/// The words that a wave stored, from the one sought on, for as many as `words` has.
fn stored_by(
    sibling: &EmulatedWave,
    (sought, words): (Sought, Number),
    budget: &Budget,
    expression: &mut Expression,
) -> Option<Vec<Part>> {
    let found = Cell::new(None);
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
    let (mut trace, _) = replay.run()?;
    let (step, first, lane) = found.get()?;
    let stored = first..first + words.parts().count();
    (stored.clone()).for_each(|word| _ = trace.stored_word(step, word, lane));
    Some(sibling.slice((&trace, &[]), lane, expression, |slicer| {
        stored.map_while(|word| slicer.stored(step, word)).collect()
    }))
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
        let is_there = |start: u64| {
            let place = start.wrapping_add_signed(op.distance(word as u32));
            sought.address.is_none_or(|it| it == place)
        };
        let has_value = |&lane: &usize| {
            let value = trace.stored_word(step, word, lane);
            value.is_some_and(|it| it << unused == sought.value << unused)
        };
        let lane = lanes_of(active & addresses.matching(is_there)).find(has_value)?;
        Some((step, word, lane))
    })
}
