//! Which of an address's summands can be its pointer.
//!
//! An index is scaled or extended on its way into an address, and a pointer is only added. So the
//! candidates are the 64-bit numbers whose two halves both reach the address by sums alone.

use std::collections::{BTreeSet, HashSet};

use super::{Expression, Made, Number, Part};
use crate::instruction::Op;

/// The high word of an offset of up to a terabyte, either way, is no pointer's.
const SMALL_HIGH_WORD: u32 = 0x100;
/// Where nothing tells which halves belong together, so many of each are tried with one another.
const MAX_UNPAIRED: usize = 8;

/// A 64-bit summand of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// Two words that lay side by side in memory.
    Loaded(Number),
    /// An address that the code computes from its pc: a variable's.
    Fixed(u64),
    /// Two words whose source is not known. They may be a pointer that has already been advanced.
    Held(u64),
}

/// What an address may have been derived from.
#[derive(Clone, Debug, Default)]
pub struct Bases {
    /// The candidates.
    pub found: Vec<Base>,
    /// Whether a summand that could not be followed may be the pointer.
    pub is_open: bool,
    /// Whether such a summand may have stood in the place of the candidates, and not beside them.
    pub is_doubtful: bool,
    /// The known summands of the low word.
    pub low_words: Vec<u32>,
}

impl Expression {
    /// See the module's description.
    pub fn bases(&self, address: Number) -> Bases {
        let fixed = &self.fixed;
        let lows: Vec<_> = self
            .summands(address.low, fixed)
            .iter()
            .map(|it| it.0)
            .collect();
        let (highs, alternatives): (Vec<_>, Vec<_>) = (address.high.iter())
            .flat_map(|&high| self.summands(high, fixed))
            .unzip();
        let is_unknown = |part: &Part| matches!(self[*part].made, Made::Unknown);
        let values = |test: &dyn Fn(&Part) -> bool| {
            let some = |parts: &[Part]| {
                parts
                    .iter()
                    .copied()
                    .filter(test)
                    .take(MAX_UNPAIRED)
                    .collect::<Vec<_>>()
            };
            let (lows, highs) = (some(&lows), some(&highs));
            let pairs = lows
                .iter()
                .flat_map(|&low| highs.iter().map(move |&it| Number::new(low, Some(it))));
            pairs
                .filter_map(|pair| self.value(pair))
                .collect::<BTreeSet<_>>()
        };
        let loaded = self
            .loaded_pairs(&lows, &highs)
            .into_iter()
            .map(Base::Loaded);
        let variables = values(&|&it| fixed[it] == Some(true))
            .into_iter()
            .map(Base::Fixed);
        let held = values(&is_unknown).into_iter().map(Base::Held);
        let is_small = |word: u32| (word as i32).unsigned_abs() < SMALL_HIGH_WORD;
        let mut open = (highs.iter().zip(alternatives))
            .filter(|(it, _)| is_unknown(it) && !self[**it].value.is_some_and(is_small));
        Bases {
            found: loaded.chain(variables).chain(held).collect(),
            is_open: open.clone().next().is_some(),
            is_doubtful: open.any(|(_, is_alternative)| is_alternative),
            low_words: lows.iter().filter_map(|&it| self[it].value).collect(),
        }
    }

    pub(super) fn fixed_words(&self) -> Vec<Option<bool>> {
        let mut fixed = vec![None; self.words.len()];
        for &part in &self.order {
            let mut operands = self[part].operands().into_iter();
            fixed[part] = match &self[part].made {
                // Of the constants, only what `s_getpc` gives has an instruction.
                Made::Constant => Some(self[part].pc.is_some()),
                Made::Computed { .. } | Made::OneOf(_) if self[part].value.is_some() => {
                    operands.try_fold(false, |has_pc, it| Some(has_pc | fixed[it]?))
                }
                _ => None,
            };
        }
        fixed
    }

    /// The words that are added into `root` as they are, each with whether it only may be.
    fn summands(&self, root: Part, fixed: &[Option<bool>]) -> Vec<(Part, bool)> {
        let (mut open, mut seen) = (vec![(root, false)], HashSet::new());
        let mut summands = Vec::new();
        while let Some((part, is_alternative)) = open.pop() {
            if !seen.insert(part) {
                continue;
            }
            let (added, is_choice) = self.added_into(part);
            if added.is_empty() || fixed[part].is_some() && !self.advances(part, fixed) {
                summands.push((part, is_alternative));
            } else {
                open.extend(
                    added
                        .into_iter()
                        .map(|it| (it, is_alternative || is_choice)),
                );
            }
        }
        summands
    }

    /// Whether a word of constants is a variable's address plus more: the linker's sum has the pc
    /// itself for an operand, and a loop's steps come after that.
    fn advances(&self, part: Part, fixed: &[Option<bool>]) -> bool {
        let is_pc = |it: Part| matches!(self[self.original(it)].made, Made::Constant);
        let has_pc = |it: &Part| fixed[*it] == Some(true);
        let added = self.added_into(part).0;
        added.into_iter().filter(has_pc).any(|it| !is_pc(it))
    }

    /// The operands that a word is the sum of, or else one of.
    pub(crate) fn added_into(&self, part: Part) -> (Vec<Part>, bool) {
        let Made::Computed { op, from, half, .. } = self[part].made else {
            let choices: Vec<_> = self.choices(part).collect();
            let is_choice = choices.len() > 1;
            return (choices, is_choice);
        };
        const PROBE: u64 = 0x1234_5678_9abc_def0;
        // Unoptimised code takes a pointer's high word by a shift.
        if let (Op::Function(function), Some(high), Some(32), 0) =
            (op, from[0].high, self.value(from[1]), half)
            && function(PROBE, 32, 0) == PROBE >> 32
        {
            return (vec![high], false);
        }
        let inputs: &[usize] = match (op, self.value(from[1]), self.value(from[2])) {
            (Op::Copy | Op::Subtract, ..) => &[0],
            (Op::Add, ..) => &[0, 1, 2],
            // Masks align a pointer, and cut a descriptor's flags from it.
            (Op::Bitwise(_), ..) | (Op::Select, _, None) => &[0, 1],
            (Op::Select, _, Some(0)) => &[0],
            (Op::Select, ..) => &[1],
            // `v_lshl_add_u64` with no shift is the plain 64-bit sum.
            (Op::Accumulate(scale), Some(by), _) if scale(PROBE, by, 0) == PROBE => &[0, 2],
            (Op::Accumulate(_), ..) => &[2],
            _ => &[],
        };
        let word = |&input: &usize| from[input].parts().nth(half.into());
        let is_choice = matches!(op, Op::Select) && inputs.len() > 1;
        let may_be_chosen = |&it: &Part| {
            !is_choice
                || self[it]
                    .value
                    .zip(self[part].value)
                    .is_none_or(|(a, b)| a == b)
        };
        let words = inputs.iter().filter_map(word).filter(may_be_chosen);
        (words.filter(|&it| !self[it].is_bit).collect(), is_choice)
    }
}
