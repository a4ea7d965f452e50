//! The numbers that an expression takes from memory or from the arguments.

use std::cmp::Reverse;
use std::collections::HashSet;

use rocr_debug_emulate::expression::{Number, Part};
use rocr_debug_emulate::memory::{Memory, Space};

use super::Why;
use crate::diagnose::launch::{Encoding, Field};
use crate::diagnose::names::Pointer;

/// Each costs a few evaluations of the whole expression.
const MAX_NEAR: usize = 40;
const MAX_FAR: usize = 12;

/// One number that the thread read.
#[derive(Clone, Debug)]
pub struct Item {
    pub words: Number,
    /// The argument that it is.
    pub field: Option<Field>,
    pub(super) value: u64,
    /// Its flat address.
    pub address: u64,
    pub(super) size: u64,
    pub(super) encoding: Encoding,
    /// The pointer that it was read through.
    pub(super) pointer: Option<Pointer>,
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
    pub(super) fn stride(&self) -> u64 {
        let element = self.pointer.as_ref().and_then(|it| it.element.as_ref());
        element.map_or(self.size, |element| element.size.max(self.size))
    }

    /// A number that sorts as values of its type do.
    pub(super) fn rank(&self, value: u64) -> i128 {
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
        let parts = self.likeliest_loads(number).into_iter();
        let mut seen = HashSet::new();
        let words = (parts.filter_map(|part| self.item_at(part)))
            .filter(|it| !places.contains(&it.address) && seen.insert((it.address, it.value)));
        let mut words: Vec<Item> = words.collect();
        let mut items = Vec::new();
        while !words.is_empty() {
            let word = words.remove(0);
            let other = words.iter().position(|it| it.address == word.address ^ 4);
            let pair = other.and_then(|at| self.joined(&word, &words[at], number));
            other.filter(|_| pair.is_some()).map(|at| words.remove(at));
            let parts = pair.map_or_else(|| self.split(word, number), |pair| vec![pair]);
            items.extend(parts.into_iter().map(|it| self.typed(it, number)));
        }
        items
    }

    /// The nearest of the words that were loaded, and of the others the largest.
    fn likeliest_loads(&self, number: Number) -> Vec<Part> {
        let expression = self.names.expression;
        let is_read =
            |&part: &Part| expression.load(part).is_some() && expression[part].value.is_some();
        let mut parts: Vec<_> = expression
            .parts_of(number)
            .into_iter()
            .filter(is_read)
            .collect();
        let mut far = parts.split_off(parts.len().min(MAX_NEAR));
        let pairs = expression.loaded_pairs(&far, &far);
        far.sort_by_key(|&it| Reverse(expression[it].value.map(|it| (it as i32).unsigned_abs())));
        for &part in far.iter().take(MAX_FAR) {
            let pair = pairs.iter().find(|pair| pair.parts().any(|it| it == part));
            parts.extend(pair.unwrap_or(&Number::new(part, None)).parts());
        }
        parts
    }

    /// What `whole` would be, had every read of an item given another value.
    pub(super) fn value_if(&self, whole: Number, item: &Item, value: u64) -> Option<u64> {
        let expression = self.names.expression;
        let read = |part| Some((expression.load(part)?.1?, expression[part].value?));
        let (load, start) = expression.load(item.words.low)?;
        let low = match item.size < load.size.into() {
            true => {
                let shift = 8 * item.address.wrapping_sub(start?);
                let mask = ((1 << (8 * item.size)) - 1) << shift;
                expression[item.words.low].value? & !mask | (value as u32) << shift & mask
            }
            false => value as u32,
        };
        let words = item.words.parts().zip([low, (value >> 32) as u32]);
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
            Some((member.size, member.encoding)).filter(|it| it.0 >= item.size)
        };
        (item.field.as_ref()).map_or_else(element, |field| field.declared)
    }

    /// The shorts or the bytes in a word that `whole` rests on, if the compiler merged their loads.
    fn split(&self, word: Item, whole: Number) -> Vec<Item> {
        let member = word
            .pointer
            .as_ref()
            .and_then(|it| it.member_at(word.address));
        let Some(size) = member
            .map(|it| it.size)
            .filter(|size| (1..word.size).contains(size))
        else {
            return vec![word];
        };
        let field = |offset: u64| Item {
            address: word.address.wrapping_add(offset),
            value: word.value >> (8 * offset) & ((1 << (8 * size)) - 1),
            size,
            ..word.clone()
        };
        let matters = |it: &Item| {
            self.value_if(whole, it, it.value ^ 1) != self.names.expression.value(whole)
        };
        let fields: Vec<_> = (0..word.size / size)
            .map(|index| field(index * size))
            .filter(matters)
            .collect();
        // Bytes are read as anything.
        if size == 1 && fields.len() != 1 {
            vec![word]
        } else {
            fields
        }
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

    pub(super) fn read(&self, address: u64, size: u64) -> Option<u64> {
        (self.names.emulated).read(Space::of(address), size as u32, 0)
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
}
