//! Finds a 32-bit sum or product that overflowed, and then was sign-extended into an address.

use super::{Expression, Made, Number, Part};
use crate::instruction::Op;

/// Each costs a few evaluations of the whole address.
const MAX_SUSPECTS: usize = 16;

fn signed(word: u32) -> i64 {
    (word as i32).into()
}

impl Expression {
    /// What the address would have been, for each such result, if it had had 64 bits.
    pub fn unwrapped(&self, address: Number) -> Vec<u64> {
        let ideals = self.ideals();
        let overflowed = |part: Part| {
            let (value, ideal) = (self[part].value?, ideals[part]?);
            (signed(value) != ideal).then_some((part, value, ideal))
        };
        let unwrap = |(part, value, ideal): (Part, u32, i64)| {
            let with = |word: u32| self.value_if(address, &[(part, word)]);
            let start = with(0)?;
            let scale = with(1)?.wrapping_sub(start) as i64;
            let at = |index: i64| start.wrapping_add_signed(index.wrapping_mul(scale));
            // The low half of a 64-bit product overflows too, but is not sign-extended.
            let is_extended = with(u32::MAX)? == at(-1) && with(value)? == at(signed(value));
            (scale != 0 && is_extended).then(|| at(ideal))
        };
        let suspects = self.parts_of(address).into_iter().filter_map(overflowed);
        suspects.take(MAX_SUSPECTS).filter_map(unwrap).collect()
    }

    /// Each word as it would be if sums and products had 64 bits.
    fn ideals(&self) -> Vec<Option<i64>> {
        let mut ideals: Vec<_> = self.words.iter().map(|it| it.value.map(signed)).collect();
        for &part in &self.order {
            let ideal = |number: Number| match number.modifier {
                None => Some(ideals[number.low]? as u64),
                Some(_) => Some(signed(self.value(number)? as u32) as u64),
            };
            let computed = || match self[part].made {
                Made::Computed {
                    op:
                        op @ (Op::Add
                        | Op::Subtract
                        | Op::Product(_)
                        | Op::Accumulate(_)
                        | Op::Bitwise(_)),
                    from: [a, b, c],
                    half: 0,
                    ..
                } => Some(op.apply(0, [ideal(a)?, ideal(b)?, ideal(c)?])? as i64),
                _ => ideals[self.copied(part)?],
            };
            let fits = |ideal: &i64| Some(*ideal as u32) == self[part].value;
            ideals[part] = computed().filter(fits).or(ideals[part]);
        }
        ideals
    }
}
