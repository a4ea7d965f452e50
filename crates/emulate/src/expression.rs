//! How one lane came by a value: a graph of 32-bit words, each with what it was made from.
//!
//! [`crate::trace::Slicer`] builds it. Where only the code is known, and not the way through it, a
//! word is one of several, and a loop is a cycle.

mod conditions;
mod pointers;
mod recover;
#[cfg(test)]
mod tests;
mod wrap;

use std::collections::{HashMap, HashSet};
use std::ops::Index;

pub use conditions::Compared;
pub use pointers::{Base, Bases};

use crate::instruction::{Modifier, Op, Reg, extended};
use crate::memory::{Memory, Space};

/// The index of a word.
pub type Part = usize;

/// A number of one word or of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// Its low word.
    pub low: Part,
    /// Its high word, unless that is zero.
    pub high: Option<Part>,
    /// What its reader does to it.
    pub modifier: Option<Modifier>,
}

impl Number {
    /// A number of these words.
    pub fn new(low: Part, high: Option<Part>) -> Self {
        Self {
            low,
            high,
            modifier: None,
        }
    }

    /// Its words, the low one first.
    pub fn parts(self) -> impl Iterator<Item = Part> {
        [self.low].into_iter().chain(self.high)
    }

    fn value(self, word: impl Fn(Part) -> Option<u32>) -> Option<u64> {
        let high = self.high.map_or(Some(0), &word)?;
        let value = u64::from(high) << 32 | u64::from(word(self.low)?);
        Some(self.modifier.map_or(value, |how| how.apply(value)))
    }
}

/// One word of what a load or an atomic returned.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// The flat address of the whole access.
    pub address: Number,
    /// The bytes from there to this word.
    pub distance: i64,
    /// 1, 2 or 4.
    pub size: u32,
    /// Whether a byte or a short is sign-extended.
    pub signed: bool,
    /// Whether the access also changed the word.
    pub is_atomic: bool,
}

/// What a word was made from.
#[derive(Clone, Debug)]
pub enum Made {
    /// It stands in the code.
    Constant,
    /// A register held it at the launch.
    Launch(Reg),
    /// It was in memory.
    Loaded(Load),
    /// It is a half of an operation's result.
    Computed {
        /// The operation.
        op: Op,
        /// Its inputs.
        from: [Number; 3],
        /// 1 for the high half.
        half: u8,
        /// The lane that computed it.
        lane: u8,
    },
    /// It is a copy of one of these.
    OneOf(Vec<Part>),
    /// That is not known.
    Unknown,
}

/// A word, or one lane's bit of a mask.
#[derive(Clone, Debug)]
pub struct Word {
    /// Its value, if that is known.
    pub value: Option<u32>,
    /// What it was made from.
    pub made: Made,
    /// The instruction that made it.
    pub pc: Option<u64>,
    /// Which step of a trace made it; 0 for anything earlier.
    pub step: usize,
    /// Whether it is a bit of a mask.
    pub is_bit: bool,
}

impl Word {
    /// A word that no instruction is known to have made.
    pub fn new(value: Option<u32>, made: Made) -> Self {
        Self {
            value,
            made,
            pc: None,
            step: 0,
            is_bit: false,
        }
    }

    /// The words that it is computed from. A load's address is none of them.
    fn operands(&self) -> Vec<Part> {
        match &self.made {
            Made::Computed { from, .. } => from.iter().flat_map(|it| it.parts()).collect(),
            Made::OneOf(parts) => parts.clone(),
            _ => Vec::new(),
        }
    }
}

/// See the module's description.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    pub(crate) words: Vec<Word>,
    /// Every word after those that it rests on, but for cycles.
    order: Vec<Part>,
    /// For each word that is made of constants alone, whether the pc is among them.
    fixed: Vec<Option<bool>>,
}

impl Index<Part> for Expression {
    type Output = Word;

    fn index(&self, part: Part) -> &Word {
        &self.words[part]
    }
}

impl Expression {
    /// All its words.
    pub fn parts(&self) -> std::ops::Range<Part> {
        0..self.words.len()
    }

    /// A number's value.
    pub fn value(&self, number: Number) -> Option<u64> {
        number.value(|part| self[part].value)
    }

    /// The load that a word came from, and the word's flat address if that is known.
    pub fn load(&self, part: Part) -> Option<(Load, Option<u64>)> {
        let Made::Loaded(load) = self[part].made else {
            return None;
        };
        let address = self.value(load.address);
        Some((
            load,
            address.map(|address| address.wrapping_add_signed(load.distance)),
        ))
    }

    /// States that a word is a copy of another, as when one wave loads what another stored.
    pub fn tie(&mut self, part: Part, to: Part) {
        self.words[part].made = Made::OneOf(vec![to]);
    }

    /// Works out the values that follow from the others. It must be called after any change.
    pub fn settle(&mut self, memory: &dyn Memory) {
        self.sort();
        self.fill(memory, |_| false);
        self.fixed = self.fixed_words();
    }

    /// Takes loads to have returned what memory holds now, unless a known value speaks against it.
    pub fn reread(&mut self, memory: &dyn Memory) {
        let mut bolder = self.clone();
        if bolder.fill(memory, |_| true) {
            *self = bolder;
        }
    }

    /// False if a value that follows is not the one that was known.
    fn fill(&mut self, memory: &dyn Memory, reread: impl Fn(Part) -> bool) -> bool {
        let mut agrees = true;
        for index in 0..self.order.len() {
            let part = self.order[index];
            let found = match self.load(part) {
                Some((load, Some(address))) if self[part].value.is_none() && !load.is_atomic => {
                    let space = Space::of(address);
                    let may_read = match space {
                        Space::Global(address) => reread(part) || memory.is_constant(address),
                        Space::Shared(_) => reread(part),
                        Space::Private(_) => false,
                    };
                    let read = may_read.then(|| memory.read(space, load.size, 0)).flatten();
                    read.map(|value| extended(value, load.size, load.signed) as u32)
                }
                _ => self.compute(part, |part| self[part].value),
            };
            let is_estimate = matches!(
                self[part].made,
                Made::Computed {
                    op: Op::Approximate(..),
                    ..
                }
            );
            match (self[part].value, found) {
                (None, _) => self.words[part].value = found,
                (Some(known), Some(found)) => agrees &= known == found || is_estimate,
                (Some(_), None) => {}
            }
        }
        agrees
    }

    fn sort(&mut self) {
        let mut seen = vec![false; self.words.len()];
        let mut open: Vec<_> = (0..self.words.len()).map(|part| (part, false)).collect();
        self.order.clear();
        while let Some((part, is_ready)) = open.pop() {
            if is_ready {
                self.order.push(part);
            } else if !std::mem::replace(&mut seen[part], true) {
                open.push((part, true));
                let address = self.load(part).map(|load| load.0.address.parts());
                let earlier = self[part].operands().into_iter();
                open.extend((earlier.chain(address.into_iter().flatten())).map(|it| (it, false)));
            }
        }
    }

    fn compute(&self, part: Part, word: impl Fn(Part) -> Option<u32> + Copy) -> Option<u32> {
        let value = match self[part].made {
            Made::Computed {
                op: Op::Select,
                from,
                half,
                ..
            } => from[usize::from(from[2].value(word)? != 0)].value(word)? >> (32 * half),
            Made::Computed {
                op,
                from: [a, b, c],
                half,
                lane,
            } => {
                let inputs = [a.value(word)?, b.value(word)?, c.value(word)?];
                op.apply(lane.into(), inputs)? >> (32 * half)
            }
            Made::OneOf(_) => {
                let mut values = self.choices(part).map(word);
                let first = values.next()??;
                values
                    .all(|other| other == Some(first))
                    .then_some(first)?
                    .into()
            }
            _ => return None,
        };
        Some(value as u32 & if self[part].is_bit { 1 } else { u32::MAX })
    }

    /// The words that a copy can have been made of, given the values.
    fn choices(&self, part: Part) -> impl Iterator<Item = Part> {
        let parts = match &self[part].made {
            Made::OneOf(parts) => &parts[..],
            _ => &[],
        };
        let own = self[part].value.filter(|_| parts.len() > 1);
        let fits = move |&other: &Part| own.zip(self[other].value).is_none_or(|(a, b)| a == b);
        parts.iter().copied().filter(fits)
    }

    /// What `number` would be, had these words been different. Loads return what they did.
    pub fn value_if(&self, number: Number, changes: &[(Part, u32)]) -> Option<u64> {
        let mut values: Vec<_> = self.words.iter().map(|word| word.value).collect();
        let mut is_changed = vec![false; values.len()];
        for &(part, value) in changes {
            (values[part], is_changed[part]) = (Some(value), true);
        }
        for &part in &self.order {
            let reads_change = match &self[part].made {
                Made::Computed { from, .. } => {
                    (from.iter().flat_map(|it| it.parts())).any(|it| is_changed[it])
                }
                _ => self.choices(part).any(|it| is_changed[it]),
            };
            if reads_change && !is_changed[part] {
                (values[part], is_changed[part]) = (self.compute(part, |it| values[it]), true);
            }
        }
        number.value(|part| values[part])
    }

    /// The words that a number is computed from, the nearest first, and its own.
    pub fn parts_of(&self, number: Number) -> Vec<Part> {
        let mut parts: Vec<Part> = number.parts().collect();
        let mut seen: HashSet<Part> = parts.iter().copied().collect();
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            let operands = match self[part].made {
                Made::OneOf(_) => self.choices(part).collect(),
                _ => self[part].operands(),
            };
            parts.extend(operands.into_iter().filter(|&it| seen.insert(it)));
            next += 1;
        }
        parts
    }

    /// The word that this one is a plain copy of, through any number of copies.
    pub fn original(&self, part: Part) -> Part {
        let copies = std::iter::successors(Some(part), |&it| self.copied(it));
        copies.take(self.words.len()).last().unwrap_or(part)
    }

    fn copied(&self, part: Part) -> Option<Part> {
        let Made::Computed { op, from, half, .. } = self[part].made else {
            let mut choices = self.choices(part);
            return choices.next().filter(|_| choices.next().is_none());
        };
        let copied = match (op, self.value(from[2])) {
            (Op::Copy, _) => from[0],
            (Op::Select, Some(condition)) => from[usize::from(condition != 0)],
            _ => return None,
        };
        copied
            .parts()
            .nth(half.into())
            .filter(|_| copied.modifier.is_none())
    }

    /// Each of `lows` that was loaded, with the one of `highs` that lay just above it.
    pub fn loaded_pairs(&self, lows: &[Part], highs: &[Part]) -> Vec<Number> {
        // Where its address is not known, a word is told by its instruction.
        let place = |part: Part, shift: i64| {
            let (load, address) = self.load(part).filter(|it| it.0.size == 4)?;
            let own = (self[part].pc, self[part].step, load.distance + shift);
            Some(address.map(|it| it.wrapping_add_signed(shift)).ok_or(own))
        };
        let above: HashMap<_, _> = (highs.iter().rev())
            .filter_map(|&it| Some((place(it, 0)?, it)))
            .collect();
        let pair = |&low: &Part| Some(Number::new(low, Some(*above.get(&place(low, 4)?)?)));
        lows.iter().filter_map(pair).collect()
    }

    /// Whether some operation reads this word as a float, or a half of one.
    pub fn is_float(&self, part: Part) -> bool {
        self.words.iter().any(|word| match word.made {
            Made::Computed { op, from, .. } if op.reads_floats() => {
                (from.iter().flat_map(|it| it.parts())).any(|it| self.original(it) == part)
            }
            _ => false,
        })
    }
}
