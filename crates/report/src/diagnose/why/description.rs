//! What is said of a number that the thread read: its name, its neighbours and its history.

use std::ops::Range;

use rocr_debug_emulate::expression::Number;
use rocr_debug_emulate::memory::Space;

use super::{Item, Why};
use crate::diagnose::buffers::end;
use crate::diagnose::hoisted;
use crate::diagnose::launch::Encoding;
use crate::diagnose::names::place_name;
use crate::model::{Address, Input};
use crate::units::bytes;

const NEIGHBOURS: u64 = 8;

impl Why<'_> {
    /// The buffer or the variable at an address.
    fn extent(&self, address: u64) -> Option<Range<u64>> {
        let buffer = self.names.buffers.live(address);
        (buffer.map(|it| it.address..end(it)))
            .or_else(|| Some(self.names.emulated.code.variable_at(address)?.1))
    }

    /// The least and the greatest of the elements around one.
    pub(super) fn neighbours(&self, item: &Item) -> Option<[u64; 2]> {
        let values = self.sorted_neighbours(item)?;
        Some([*values.first()?, *values.last()?])
    }

    /// Their median, which one bad entry among them does not change.
    pub(super) fn typical(&self, item: &Item) -> Option<u64> {
        let values = self.sorted_neighbours(item)?;
        values.get(values.len() / 2).copied()
    }

    fn sorted_neighbours(&self, item: &Item) -> Option<Vec<u64>> {
        let extent = self.extent(item.address).filter(|_| item.field.is_none())?;
        let start = item
            .pointer
            .as_ref()
            .map(|it| it.value)
            .filter(|&it| it <= item.address);
        let extent = extent.start.max(start.unwrap_or(0))..=extent.end.checked_sub(item.size)?;
        let distances = (1..=NEIGHBOURS).map(|count| count.saturating_mul(item.stride()));
        let around =
            distances.flat_map(|it| [item.address.wrapping_sub(it), item.address.wrapping_add(it)]);
        let mut values: Vec<u64> = (around.filter(|it| extent.contains(it)))
            .filter_map(|address| self.read(address, item.size))
            .collect();
        values.sort_by_key(|&value| item.rank(value));
        Some(values)
    }

    /// The address of a value's load and its pointer's buffer, if the one is outside the other.
    pub(super) fn strayed_from(&self, item: &Item) -> Option<(Number, Range<u64>)> {
        let extent = self.extent(item.pointer.as_ref()?.value)?;
        let (load, _) = self.names.expression.load(item.words.low)?;
        (!extent.contains(&item.address)).then_some((load.address, extent))
    }

    fn name(&self, item: &Item) -> String {
        let named = || {
            let pointer = item.pointer.as_ref()?;
            // The low halves of 64-bit indices look like every other one of 32-bit indices.
            let is_half = |count: u64| {
                let above = self.read(item.address.wrapping_add(8 * count).wrapping_sub(4), 4);
                above.is_none_or(|it| it == 0 || it == u64::from(u32::MAX))
            };
            match self.names.whole_variable(item.address, item.size) {
                Some(name) => Some(name),
                None if pointer.element.is_none()
                    && item.size == 4
                    && item.address.is_multiple_of(8)
                    && (0..4).all(is_half) =>
                {
                    let offset = item.address.wrapping_sub(pointer.value) as i64;
                    Some(format!("byte {offset} of {}", pointer.name.as_ref()?))
                }
                None => place_name(pointer, item.address, item.size),
            }
        };
        match (&item.field, Space::of(item.address)) {
            (Some(field), _) => field.name.clone(),
            (_, Space::Shared(offset)) => format!("byte {offset} of shared memory"),
            _ => named().unwrap_or_else(|| format!("the value at {:#x}", item.address)),
        }
    }

    fn remark(&self, item: &Item) -> Option<String> {
        let (load, _) = self.names.expression.load(item.words.low)?;
        let shared = self.packet.map(|packet| packet.fields.group_segment_size);
        Some(match (Space::of(item.address), shared) {
            (Space::Shared(_), Some(0)) => {
                "as the launch gave the kernel none (its size goes in <<<grid, block, bytes>>>)"
                    .to_owned()
            }
            (Space::Shared(offset), Some(size)) if offset >= size => {
                format!("which lies past the block's {} of it", bytes(size.into()))
            }
            _ if self.strayed_from(item).is_some() => {
                "which lies outside its own buffer".to_owned()
            }
            _ if load.is_atomic => "as an atomic returned it".to_owned(),
            _ => return None,
        })
    }

    pub fn describe(&self, item: &Item) -> Input {
        let encoding = if item.is_pointer() {
            Encoding::Unsigned
        } else {
            item.encoding
        };
        let text = |value| encoding.text(value, item.size);
        let input = Input {
            name: self.name(item),
            value: text(item.value),
            ..Input::default()
        };
        if item.field.is_some() {
            return input;
        }
        let emulated = self.names.emulated;
        let pc = self.names.expression[item.words.low].pc;
        let is_global = matches!(Space::of(item.address), Space::Global(_));
        let start = item.pointer.as_ref().map_or(item.address, |it| it.value);
        Input {
            remark: self.remark(item),
            address: is_global.then_some(Address(item.address)),
            frames: pc
                .map(|pc| hoisted::frames(emulated, pc, &[]).0)
                .unwrap_or_default(),
            neighbours: (self.neighbours(item).filter(|_| {
                item.pointer
                    .as_ref()
                    .is_some_and(|it| it.name.is_some() && !it.is_opaque)
            }))
            .map(|both| both.map(text)),
            now: (self.read(item.address, item.size).map(text)).filter(|now| *now != input.value),
            last_given: is_global
                .then(|| self.last_given(start..=item.address))
                .flatten(),
            ..input
        }
    }
}
