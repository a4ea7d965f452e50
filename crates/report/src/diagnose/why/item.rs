//! The numbers that an expression takes from memory or from the arguments, and their description.

use std::collections::HashSet;
use std::ops::Range;

use rocr_debug_emulate::expression::{Number, Part};
use rocr_debug_emulate::memory::{Memory, Space};

use super::Why;
use crate::diagnose::buffers::end;
use crate::diagnose::hoisted;
use crate::diagnose::launch::{Encoding, Field};
use crate::diagnose::names::{Pointer, place_name};
use crate::model::{Address, Input};
use crate::units::bytes;

/// Each costs a few evaluations of the whole expression.
const MAX_ITEMS: usize = 48;
const NEIGHBOURS: u64 = 8;
const MAX_SPREAD: i128 = 1 << 20;

/// One number that the thread read.
#[derive(Clone, Debug)]
pub struct Item {
    pub words: Number,
    /// The argument that it is.
    pub field: Option<Field>,
    value: u64,
    /// Its flat address.
    pub address: u64,
    size: u64,
    encoding: Encoding,
    /// The pointer that it was read through.
    pointer: Option<Pointer>,
}

impl Item {
    pub fn is_pointer(&self) -> bool {
        self.encoding == Encoding::Pointer
    }

    /// Whether it is an integer, and more than a flag.
    pub fn is_count(&self) -> bool {
        matches!(self.encoding, Encoding::Signed | Encoding::Unsigned) && self.value > 1
    }

    pub(super) fn one(&self) -> u64 {
        match (self.encoding, self.size) {
            (Encoding::Float, 4) => 1_f32.to_bits().into(),
            (Encoding::Float, _) => 1_f64.to_bits(),
            _ => 1,
        }
    }

    /// The bytes from one element to the next.
    fn stride(&self) -> u64 {
        let element = self.pointer.as_ref().and_then(|it| it.element.as_ref());
        element.map_or(self.size, |element| element.size.max(self.size))
    }

    /// A number that sorts as values of its type do.
    fn rank(&self, value: u64) -> i128 {
        let unused = 64 - 8 * self.size;
        let signed = (value << unused) as i64 >> unused;
        match self.encoding {
            Encoding::Signed => signed.into(),
            Encoding::Float if signed < 0 => (signed ^ i64::MAX).into(),
            Encoding::Float => signed.into(),
            _ => value.into(),
        }
    }
}

impl Why<'_> {
    /// Those that a number is computed from, the nearest first.
    pub fn items(&self, number: Number) -> Vec<Item> {
        self.items_but(number, &[])
    }

    /// Those that an address is computed from, but for its pointer.
    pub(super) fn offsets(&self, address: Number) -> Vec<Item> {
        let pointers = self.names.pointers(address).candidates;
        let places = pointers
            .iter()
            .filter_map(|it| it.place)
            .flat_map(|it| [it, it.wrapping_add(4)]);
        self.items_but(address, &places.collect::<Vec<_>>())
    }

    fn items_but(&self, number: Number, places: &[u64]) -> Vec<Item> {
        let parts = self.names.expression.parts_of(number).into_iter();
        let mut seen = HashSet::new();
        let words = (parts.filter_map(|part| self.item_at(part)))
            .filter(|it| !places.contains(&it.address) && seen.insert((it.address, it.value)));
        let mut words: Vec<Item> = words.take(MAX_ITEMS).collect();
        let mut items = Vec::new();
        while !words.is_empty() {
            let word = words.remove(0);
            let other = words.iter().position(|it| it.address == word.address ^ 4);
            let pair = other.and_then(|at| self.joined(&word, &words[at], number));
            other.filter(|_| pair.is_some()).map(|at| words.remove(at));
            items.push(self.typed(pair.unwrap_or(word), number));
        }
        items
    }

    /// What `whole` would be, had every read of an item given another value.
    pub(super) fn value_if(&self, whole: Number, item: &Item, value: u64) -> Option<u64> {
        let expression = self.names.expression;
        let read = |part| Some((expression.load(part)?.1?, expression[part].value?));
        let words = item.words.parts().zip([value as u32, (value >> 32) as u32]);
        let changes = words.flat_map(|(own, word)| {
            let alike = expression.parts().filter(move |&it| read(it) == read(own));
            alike.map(move |part| (part, word))
        });
        expression.value_if(whole, &changes.collect::<Vec<_>>())
    }

    /// One word, if it is an explicit argument's or was read from memory.
    pub(super) fn item_at(&self, part: Part) -> Option<Item> {
        let (names, expression) = (self.names, self.names.expression);
        let (load, address) = expression.load(part)?;
        let address = address.filter(|&it| !matches!(Space::of(it), Space::Private(_)))?;
        let field = names.field(address);
        let is_variable = || names.emulated.code.variable_at(address).is_some();
        if field.is_none() && names.emulated.is_constant(address) && !is_variable() {
            return None;
        }
        Some(Item {
            words: Number::new(part, None),
            value: expression[part].value?.into(),
            address,
            size: load.size.into(),
            encoding: if load.size < 4 && !load.signed {
                Encoding::Unsigned
            } else {
                Encoding::Signed
            },
            pointer: field
                .is_none()
                .then(|| names.pointer(load.address))
                .flatten(),
            field,
        })
    }

    pub(super) fn pointer_item(&self, words: Number) -> Option<Item> {
        Some(Item {
            words,
            value: self.names.expression.value(words)?,
            size: 8,
            encoding: Encoding::Pointer,
            ..self.item_at(words.low)?
        })
    }

    /// The size and the encoding that the source gives a word's number.
    fn declared(&self, item: &Item) -> Option<(u64, Encoding)> {
        let element = || {
            let member = item.pointer.as_ref()?.member_at(item.address)?;
            // Bytes are read as anything.
            Some((member.size, member.encoding)).filter(|it| it.0 >= item.size)
        };
        (item.field.as_ref()).map_or_else(element, |field| field.declared)
    }

    /// Two words as one number, if they are declared so or count so in `whole`.
    fn joined(&self, one: &Item, other: &Item, whole: Number) -> Option<Item> {
        let (low, high) = if one.address < other.address {
            (one, other)
        } else {
            (other, one)
        };
        let expression = self.names.expression;
        let words = Number::new(low.words.low, Some(high.words.low));
        let step = |item: &Item| {
            let changed = self.value_if(whole, item, item.value + 1)?;
            Some(changed.wrapping_sub(expression.value(whole)?))
        };
        let is_one = match self.declared(low) {
            Some((size, _)) => size == 8,
            None => step(low)
                .zip(step(high))
                .is_some_and(|(low, high)| low << 32 == high),
        };
        (is_one && low.size == 4 && high.size == 4).then(|| Item {
            words,
            value: high.value << 32 | low.value,
            size: 8,
            ..low.clone()
        })
    }

    fn typed(&self, mut item: Item, whole: Number) -> Item {
        let expression = self.names.expression;
        let with = |value| self.value_if(whole, &item, value);
        let is_zero_extended = || {
            let (zero, one) = with(0).zip(with(1))?;
            let scale = one.wrapping_sub(zero);
            Some(with(u32::MAX.into())? == zero.wrapping_add(scale.wrapping_mul(u32::MAX.into())))
        };
        let declared = self.declared(&item);
        let is_typed = item.field.as_ref().is_none_or(|field| field.is_typed);
        let encoding = match declared.filter(|_| is_typed) {
            Some((_, encoding)) => encoding,
            None if expression.is_float(item.words.low) && item.size >= 4 => Encoding::Float,
            None if item.size == 4 && is_zero_extended() == Some(true) => Encoding::Unsigned,
            None => item.encoding,
        };
        // The compiler loads only the low half of a number that it then cuts to 32 bits.
        let whole = self
            .read(item.address, 8)
            .filter(|&it| it as u32 == item.value as u32);
        if let (Some((8, _)), 4, 0, Some(whole)) = (declared, item.size, item.address % 8, whole) {
            (item.size, item.value) = (8, whole);
        }
        Item { encoding, ..item }
    }

    fn read(&self, address: u64, size: u64) -> Option<u64> {
        (self.names.emulated).read(Space::of(address), size as u32, 0)
    }

    /// The buffer or the variable at an address.
    fn extent(&self, address: u64) -> Option<Range<u64>> {
        let buffer = self.names.buffers.live(address);
        (buffer.map(|it| it.address..end(it)))
            .or_else(|| Some(self.names.emulated.code.variable_at(address)?.1))
    }

    /// The least and the greatest of the elements around one.
    pub(super) fn neighbours(&self, item: &Item) -> Option<[u64; 2]> {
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
        Some([*values.first()?, *values.last()?])
    }

    pub fn is_declared_unsigned(&self, item: &Item) -> bool {
        let is_typed = item.field.as_ref().is_none_or(|field| field.is_typed);
        is_typed
            && self
                .declared(item)
                .is_some_and(|it| it.1 == Encoding::Unsigned)
    }

    /// What is added to an item to give `whole`, if nothing else is done to it.
    pub fn addend(&self, whole: Number, item: &Item) -> Option<u64> {
        let addend = self.value_if(whole, item, 0)?;
        let unused = if whole.high.is_some() { 0 } else { 32 };
        let fits = |value: u64| {
            let sum = self.value_if(whole, item, value);
            sum.is_some_and(|it| it << unused == value.wrapping_add(addend) << unused)
        };
        [1, 0x7f, item.value]
            .into_iter()
            .all(fits)
            .then_some(addend)
    }

    /// Whether a value lies among its neighbours.
    pub(super) fn is_ordinary(&self, item: &Item) -> bool {
        let ranks = self
            .neighbours(item)
            .map(|both| both.map(|it| item.rank(it)));
        let own = item.rank(item.value);
        // One other bad entry among them would make any value lie between.
        let is_close = |least: i128, greatest: i128| greatest - least < MAX_SPREAD;
        ranks.is_some_and(|[least, greatest]| {
            (least..=greatest).contains(&own) && is_close(least, greatest)
        })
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
