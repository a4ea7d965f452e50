//! Picks the values to blame for an address: those that, had they been ordinary, would have kept it
//! in bounds.

mod item;
mod last_given;

use std::collections::HashSet;
use std::ops::Range;

use rocr_debug_emulate::expression::{Compared, Number, Part};

use super::derivation::Derivation;
use super::launch::{Launches, Packet};
use super::names::{Names, Pointer};
use crate::model::Input;
use crate::process_memory::PAGE_SIZE;
pub use item::Item;

const MAX_INPUTS: usize = 3;

pub struct Why<'w> {
    pub names: &'w Names<'w>,
    pub launches: &'w Launches<'w>,
    pub packet: Option<Packet<'w>>,
}

impl Why<'_> {
    /// The values that took an address out of `bounds`.
    pub fn of_address(&self, derivation: &Derivation, bounds: Range<u64>) -> Vec<Input> {
        let address = derivation.address;
        let items = self.items(address);
        let (arguments, loaded): (Vec<_>, Vec<_>) = (items.iter())
            .filter(|item| self.misleads(item, address, &bounds))
            .partition(|item| item.field.is_some());
        let mut inputs: Vec<Input> = Vec::new();
        for item in &loaded {
            inputs.push(self.describe(item));
            inputs.extend(self.behind_stray_load(item));
        }
        if inputs.is_empty() {
            inputs = self.sizes(derivation, &bounds, &arguments);
        }
        let mut seen = HashSet::new();
        inputs.retain(|input| seen.insert(input.name.clone()));
        inputs.truncate(MAX_INPUTS);
        inputs
    }

    /// With no bad index to blame: the bound that let the accesses run out of the buffer, and the
    /// `arguments` that took them there.
    fn sizes(
        &self,
        derivation: &Derivation,
        bounds: &Range<u64>,
        arguments: &[&Item],
    ) -> Vec<Input> {
        let known = self.names.expression.value(derivation.address);
        let is_just_past = known.is_some_and(|it| it.wrapping_sub(bounds.end) < PAGE_SIZE);
        let starts_inside = derivation
            .first
            .map_or(is_just_past, |it| bounds.contains(&it));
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
        let odd = arguments
            .iter()
            .filter(|_| !(is_just_past && starts_inside));
        (read
            .into_iter()
            .chain(odd.map(|it| self.describe(it)))
            .chain(given))
        .collect()
    }

    /// A bad pointer, if the thread loaded it.
    pub fn of_pointer(&self, pointer: &Pointer) -> Option<Input> {
        Some(self.describe(&self.pointer_item(pointer.words?)?))
    }

    fn misleads(&self, item: &Item, address: Number, bounds: &Range<u64>) -> bool {
        let neighbours = self.neighbours(item).into_iter().flatten();
        let mut ordinary = [0, item.one()].into_iter().chain(neighbours);
        !item.is_pointer()
            && ordinary.any(|it| {
                self.value_if(address, item, it)
                    .is_some_and(|it| bounds.contains(&it))
            })
    }

    /// Where a value is garbage because it was itself read out of bounds, what led there.
    fn behind_stray_load(&self, item: &Item) -> Vec<Input> {
        let Some((address, bounds)) = self.strayed_from(item) else {
            return Vec::new();
        };
        let items = self.items(address);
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
        let is_bound = |item: &Item| {
            let is_invariant = in_loop.is_none_or(|step| expression[item.words.low].step <= step);
            (is_invariant || item.field.is_some())
                && !in_address.contains(&item.words.low)
                && item.is_count()
        };
        let items = guard.sides.iter().flat_map(|&side| self.items(side));
        items.filter(is_bound).collect()
    }
}
