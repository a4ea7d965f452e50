//! Finds what a load returned from the address that came of it, when memory no longer holds that.

use std::collections::HashSet;

use super::{Expression, Made, Number, Part};
use crate::instruction::Op;
use crate::memory::Memory;

/// Each costs a copy of the expression.
const MAX_SUSPECTS: usize = 8;

impl Expression {
    /// Gives values to the loads that a known address rests on: what memory holds now if that
    /// leads to the address, or else the same for all but one, which is solved for.
    pub fn recover(&mut self, address: Number, known: u64, memory: &dyn Memory) {
        self.learn(address, known);
        self.reread(memory);
        self.learn_base(address, known);
        // Memory that has changed under some other word says nothing against these.
        let needed = self.behind(address);
        let mut bolder = self.clone();
        if bolder.fill(memory, |part| needed.contains(&part)) {
            *self = bolder;
        }
        let is_lost = |part: &Part| self.load(*part).is_some() && self[*part].value.is_none();
        let lost: Vec<_> = self.parts_of(address).into_iter().filter(is_lost).collect();
        let pairs = self.loaded_pairs(&lost, &lost);
        let solved = |&low: &Part| {
            let pair = *pairs
                .iter()
                .find(|it| it.low == low)
                .unwrap_or(&Number::new(low, None));
            (self.solved(address, pair, &needed, memory))
                .or_else(|| self.solved(address, Number::new(low, None), &needed, memory))
        };
        let mut solutions = lost.iter().take(MAX_SUSPECTS).filter_map(solved);
        let first = solutions.next();
        let values = |it: &Self| lost.iter().map(|&part| it[part].value).collect::<Vec<_>>();
        if let Some(only) = first.filter(|first| solutions.all(|it| values(&it) == values(first))) {
            *self = only;
        }
    }

    fn learn(&mut self, number: Number, known: u64) {
        for (half, part) in number.parts().enumerate() {
            self.words[part].value = Some((known >> (32 * half)) as u32);
        }
    }

    /// An access adds offsets to its base, whose value then tells which way a choice went.
    fn learn_base(&mut self, address: Number, known: u64) {
        if let Made::Computed {
            op: Op::Add,
            from: [base, one, other],
            ..
        } = self[address.low].made
            && base.high.is_some()
            && base.modifier.is_none()
            && base.parts().all(|it| self.is_choice(it))
            && let Some((one, other)) = self.value(one).zip(self.value(other))
        {
            self.learn(base, known.wrapping_sub(one).wrapping_sub(other));
        }
    }

    fn is_choice(&self, part: Part) -> bool {
        matches!(self[part].made, Made::Computed { op: Op::Select, .. })
    }

    /// The words that a number rests on, through the addresses of loads too.
    fn behind(&self, number: Number) -> HashSet<Part> {
        let (mut open, mut seen) = (number.parts().collect::<Vec<_>>(), HashSet::new());
        while let Some(part) = open.pop() {
            if seen.insert(part) {
                open.extend(self[part].operands());
                open.extend(self.load(part).iter().flat_map(|it| it.0.address.parts()));
            }
        }
        seen
    }

    fn solved(
        &self,
        address: Number,
        unknown: Number,
        needed: &HashSet<Part>,
        memory: &dyn Memory,
    ) -> Option<Self> {
        let mut bolder = self.clone();
        let is_other = |part| needed.contains(&part) && unknown.parts().all(|it| it != part);
        bolder.fill(memory, is_other);
        let words = |value: u64| unknown.parts().zip([value as u32, (value >> 32) as u32]);
        let with = |value: u64| bolder.value_if(address, &words(value).collect::<Vec<_>>());
        let (start, known) = (with(0)?, self.value(address)?);
        let scale = with(1)?.wrapping_sub(start) as i64;
        let value = (known.wrapping_sub(start) as i64).checked_div(scale)? as u64;
        (with(value)? == known).then_some(())?;
        words(value).for_each(|(part, word)| bolder.words[part].value = Some(word));
        bolder.fill(memory, is_other).then_some(bolder)
    }
}
