//! Picks the values to blame for an address: those that, had they been ordinary, would have kept it
//! in bounds.

mod description;
mod item;
mod last_given;

use std::collections::HashSet;
use std::ops::Range;

use rocr_debug_emulate::expression::{Compared, Made, Number, Part};

use super::buffers::BLOCK_SIZE;
use super::derivation::Derivation;
use super::launch::{Encoding, Launches, Packet};
use super::names::{Names, Pointer};
use crate::model::Input;
use crate::process_memory::PAGE_SIZE;
pub use item::Item;

const MAX_INPUTS: usize = 3;
/// Integers that differ by more than this are no series.
const MAX_SPREAD: i128 = 1 << 20;
/// An argument that is so much smaller than another that also leads out of bounds is not named.
const DWARFED_BY: i128 = 64;

pub struct Why<'w> {
    pub names: &'w Names<'w>,
    pub launches: &'w Launches<'w>,
    pub packet: Option<Packet<'w>>,
}

impl Why<'_> {
    /// The values that took an address out of `bounds`.
    pub fn of_address(&self, derivation: &Derivation, bounds: Range<u64>) -> Vec<Input> {
        let address = derivation.address;
        let items = self.offsets(address);
        let (arguments, loaded): (Vec<_>, Vec<_>) = (items.iter())
            .filter(|item| self.misleads(item, address, &bounds))
            .partition(|item| item.field.is_some());
        // Where a loop starts is not to blame for where it ends.
        let is_sound = |it: &Number| {
            self.names
                .expression
                .value(*it)
                .is_some_and(|it| bounds.contains(&it))
        };
        let served = (derivation.first_use.own.filter(is_sound))
            .map(|it| self.offsets(it))
            .unwrap_or_default();
        let (starts, indices): (Vec<_>, Vec<_>) = (loaded.into_iter())
            .partition(|item| served.iter().any(|it| it.address == item.address));
        let (ordinary, odd): (Vec<_>, Vec<_>) =
            (indices.into_iter()).partition(|it| self.is_ordinary(it, address, &bounds));
        let mut inputs: Vec<Input> = Vec::new();
        for item in odd {
            inputs.push(self.describe(item));
            inputs.extend(self.behind_stray_load(item));
        }
        if inputs.is_empty() {
            // A factor of 0 mends any index.
            let one_mends = |it: &&Item| {
                self.value_if(address, it, it.one())
                    .is_some_and(|it| bounds.contains(&it))
            };
            let arguments = arguments
                .into_iter()
                .filter(|it| ordinary.is_empty() || one_mends(it));
            inputs = self.sizes(
                derivation,
                &bounds,
                &[largest(arguments.collect()), starts].concat(),
            );
            inputs.truncate(MAX_INPUTS - ordinary.len().min(1));
            inputs.extend(ordinary.into_iter().map(|item| {
                let mut input = self.describe(item);
                input
                    .remark
                    .get_or_insert_with(|| "which is like its neighbours".to_owned());
                input
            }));
        }
        let mut seen = HashSet::new();
        inputs.retain(|input| seen.insert(input.name.clone()));
        inputs.truncate(MAX_INPUTS);
        inputs
    }

    /// With no bad index to blame: the bound that let the accesses run out of the buffer, and those
    /// of the `strides` and offsets that are odd.
    fn sizes(&self, derivation: &Derivation, bounds: &Range<u64>, strides: &[&Item]) -> Vec<Input> {
        let address = self.names.expression.value(derivation.address);
        let is_within = |reach: u64| address.is_some_and(|it| it.wrapping_sub(bounds.end) < reach);
        let starts_inside = (derivation.first_use.at_origin)
            .map_or(is_within(BLOCK_SIZE + PAGE_SIZE), |it| bounds.contains(&it));
        let guards = derivation.guards.iter().filter(|_| starts_inside);
        let tested = guards
            .map(|it| self.bounds(derivation, it))
            .find(|items| !items.is_empty());
        let tested = tested.iter().flatten().map(|item| Input {
            remark: Some("the bound that was tested".to_owned()),
            ..self.describe(item)
        });
        let (read, given): (Vec<_>, Vec<_>) = tested.partition(|it| it.address.is_some());
        // Every stride and width is needed to get just past the end, and none is odd for that.
        let is_just_past = starts_inside && is_within(PAGE_SIZE);
        // Nor is one to blame where only the threads on an edge step off it.
        let is_at_edge = address.is_some_and(|it| it < bounds.start)
            && (derivation.first_use.off_edge).is_some_and(|it| bounds.contains(&it));
        let is_explained = !read.is_empty() || is_just_past || is_at_edge;
        let odd: Vec<_> = (strides
            .iter()
            .filter(|it| !is_explained || it.rank(it.value) < 0))
        .map(|it| self.describe(it))
        .collect();
        // A bound that is too high leads out step by step, and no further than the next page fault.
        let is_jump = !odd.is_empty() && !is_within(BLOCK_SIZE + PAGE_SIZE);
        let given = given.into_iter().filter(|_| !is_jump);
        read.into_iter().chain(odd).chain(given).collect()
    }

    /// A bad pointer, if the thread loaded it; and what led it outside the table, if that is so.
    pub fn of_pointer(&self, pointer: &Pointer) -> Vec<Input> {
        let Some(item) = pointer.words.and_then(|words| self.pointer_item(words)) else {
            return Vec::new();
        };
        [vec![self.describe(&item)], self.behind_stray_load(&item)].concat()
    }

    fn misleads(&self, item: &Item, address: Number, bounds: &Range<u64>) -> bool {
        self.mends(item, address, |it| bounds.contains(&it))
    }

    /// Whether 0, 1 or its neighbours' median in an item's place would make `whole` sound.
    pub fn mends(&self, item: &Item, whole: Number, is_sound: impl Fn(u64) -> bool) -> bool {
        let mut ordinary = [0, item.one()].into_iter().chain(self.typical(item));
        !item.is_pointer()
            && ordinary.any(|it| self.value_if(whole, item, it).is_some_and(&is_sound))
    }

    /// Whether a value fits in with its neighbours, some of which would lead out of bounds too.
    fn is_ordinary(&self, item: &Item, address: Number, bounds: &Range<u64>) -> bool {
        let Some(extremes) = self.neighbours(item) else {
            return false;
        };
        let leads_out = |&value: &u64| {
            self.value_if(address, item, value)
                .is_some_and(|it| !bounds.contains(&it))
        };
        if item.encoding == Encoding::Float {
            return extremes.iter().all(leads_out);
        }
        let [least, greatest] = extremes.map(|it| item.rank(it));
        let step = greatest - least + 1;
        let fits = item.rank(item.value) >= 0
            && step < MAX_SPREAD
            && (least - step..=greatest + step).contains(&item.rank(item.value));
        fits && extremes.iter().any(leads_out)
    }

    /// Where a value is garbage because it was itself read out of bounds, what led there.
    fn behind_stray_load(&self, item: &Item) -> Vec<Input> {
        let Some((address, bounds)) = self.strayed_from(item) else {
            return Vec::new();
        };
        let items = self.offsets(address);
        let misleading = items
            .iter()
            .filter(|it| self.misleads(it, address, &bounds));
        misleading.map(|it| self.describe(it)).collect()
    }

    /// The values that a comparison held the access's index or its loop against.
    fn bounds(&self, derivation: &Derivation, guard: &Compared) -> Vec<Item> {
        let expression = self.names.expression;
        let in_address: HashSet<Part> = expression
            .parts_of(derivation.address)
            .into_iter()
            .collect();
        let is_index = |part: &Part| {
            let is_read = self.item_at(*part).is_some_and(|it| it.field.is_none());
            in_address.contains(part) && (derivation.is_id(*part) || is_read)
        };
        let mut parts = guard
            .sides
            .iter()
            .flat_map(|&side| expression.parts_of(side));
        let in_loop = (derivation.previous_turn).filter(|&step| expression[guard.part].step > step);
        if in_loop.is_none() && !parts.any(|part| is_index(&part)) {
            return Vec::new();
        }
        // A test of a fixed value against a constant counts no turns.
        let is_fixed = |side: &Number| {
            let original = &expression[expression.original(side.low)];
            matches!(original.made, Made::Constant | Made::Loaded(_))
        };
        if guard.sides.iter().all(is_fixed)
            && guard.sides.iter().any(|it| expression.is_constant(it.low))
        {
            return Vec::new();
        }
        let offsets = self.offsets(derivation.address);
        let is_bound = |item: &Item| {
            let is_invariant = in_loop.is_none_or(|step| expression[item.words.low].step <= step);
            (is_invariant || item.field.is_some())
                && offsets.iter().all(|it| it.address != item.address)
                && item.is_count()
        };
        let items = guard.sides.iter().flat_map(|&side| self.items(side));
        items.filter(is_bound).collect()
    }
}

/// Without the integers that the largest one dwarfs.
fn largest(mut items: Vec<&Item>) -> Vec<&Item> {
    let magnitude = |it: &Item| (it.encoding != Encoding::Float).then(|| it.rank(it.value).abs());
    let most = items
        .iter()
        .filter_map(|it| magnitude(it))
        .max()
        .unwrap_or(0);
    items.retain(|it| {
        it.rank(it.value) < 0 || magnitude(it).is_none_or(|own| own * DWARFED_BY >= most)
    });
    items
}
