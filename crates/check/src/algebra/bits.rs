//! Bitwise operations. Most of those in an address join or cut fields, which is arithmetic.

use std::mem;

use rocr_debug_emulate::instruction::Op;

use super::{Algebra, Condition, Form};
use crate::span::{Int, Span, ones_up_to};

/// Truth tables, as in [`Algebra::bitwise`].
pub const AND: u8 = 0b1000;
pub const OR: u8 = 0b1110;
pub const XOR: u8 = 0b0110;
/// A mask with more runs of ones is a hash's, and no field's.
const MAX_RUNS: u32 = 4;

impl Algebra {
    /// The bits of a word that may be set.
    fn possible_bits(&self, form: Form) -> u32 {
        let up_to = |high: Int| ones_up_to(high) as u32;
        let span = self.span(form);
        let aligned = u32::MAX.unbounded_shl((form.scale | form.offset).trailing_zeros());
        let coarse = aligned
            & if span.low < 0 {
                u32::MAX
            } else {
                up_to(span.high)
            };
        let (terms, offset) = match &self[form.node].fields {
            Some(fields) => {
                let scaled = fields.terms.iter().map(|it| (it.0, it.1 * form.scale));
                (scaled.collect(), form.offset + fields.offset * form.scale)
            }
            None => (self.terms(form), form.offset),
        };
        let fine = terms.iter().try_fold(offset as u32, |all, &(id, times)| {
            let span = self[id].span.times(times);
            let bits = up_to(span.high) & u32::MAX.unbounded_shl(times.trailing_zeros());
            (span.low >= 0 && all & bits == 0).then_some(all | bits)
        });
        coarse & fine.unwrap_or(u32::MAX)
    }

    /// A word, and a constant.
    pub fn masked(&mut self, form: Form, mask: u32) -> Form {
        let possible = self.possible_bits(form);
        if possible & mask == 0 {
            return Form::ZERO;
        } else if possible & !mask == 0 {
            return form;
        } else if (mask ^ mask << 1).count_ones() > 2 * MAX_RUNS {
            return self.opaque(AND, form, Form::constant(mask.into()), possible & mask);
        } else if mask >> 31 == 1 {
            let dropped = self.masked(form, !mask);
            return self.subtract(form, dropped);
        }
        let (mut result, mut left) = (Form::ZERO, mask);
        while left != 0 {
            let low = left.trailing_zeros();
            let high = low + (left >> low).trailing_ones();
            let [from, beyond] = [low, high].map(|bit| self.quotient(form, 1 << bit));
            let field = self.add_times(from, beyond, -(1 << (high - low)));
            result = self.add_times(result, field, 1 << low);
            left &= u32::MAX << high;
        }
        result
    }

    fn opaque(&mut self, table: u8, a: Form, b: Form, possible: u32) -> Form {
        let zeros = possible.trailing_zeros();
        let inputs = [a, b, Form::ZERO].map(|it| {
            let word = self.unsigned(it, 32);
            self.quotient(word, 1 << zeros)
        });
        let result = self.function(Op::Bitwise(table), inputs, 32);
        self.times(result, 1 << zeros)
    }

    /// One of `AND`, `OR` and `XOR`.
    fn plain(&mut self, table: u8, a: Form, b: Form) -> Form {
        // Each is a sum of its inputs and of a multiple of their AND.
        let both = match (a.value(), b.value()) {
            (Some(mask), _) => self.masked(b, mask as u32),
            (_, Some(mask)) => self.masked(a, mask as u32),
            _ if a == b => a,
            _ if self.is_sign(a) || self.is_sign(b) => return self.with_sign(table, a, b),
            _ => return self.of_variables(table, a, b),
        };
        let sum = self.add(a, b);
        match table {
            AND => both,
            OR => self.subtract(sum, both),
            _ => self.add_times(sum, both, -2),
        }
    }

    /// Its sum hides that `x ^ constant` has no sign, which a signed division asks. That is noted,
    /// and so the sum is made with nothing assumed.
    fn exclusive(&mut self, a: Form, b: Form) -> Form {
        let spans = [a, b].map(|it| self.whole_span(it));
        let (least, most) = (
            spans[0].low.min(spans[1].low),
            spans[0].high.max(spans[1].high),
        );
        if least < 0 || most > i32::MAX.into() || a.value().is_some() == b.value().is_some() {
            return self.plain(XOR, a, b);
        }
        let nothing = (Condition::TRUE, Default::default());
        let (assumed, narrowings) = (
            mem::replace(&mut self.assumed, nothing),
            self.narrowings.get(),
        );
        let result = self.plain(XOR, a, b);
        self.learn(result, Span::new(0, ones_up_to(most)), narrowings);
        self.assumed = assumed;
        result
    }

    /// Whether a word is 0 or -1, as a sign is when it has been extended.
    fn is_sign(&self, form: Form) -> bool {
        self.span(form) == Span::new(-1, 0)
    }

    fn with_sign(&mut self, table: u8, a: Form, b: Form) -> Form {
        let (sign, other) = if self.is_sign(a) { (a, b) } else { (b, a) };
        let is_clear = self.at_least_zero(sign);
        let [clear, set] = [0, -1].map(|it| self.plain(table, Form::constant(it), other));
        self.select(is_clear, clear, set)
    }

    fn of_variables(&mut self, table: u8, a: Form, b: Form) -> Form {
        let shared = self.possible_bits(a) & self.possible_bits(b);
        let mut result = Form::ZERO;
        let [a, b] = [a, b].map(|form| {
            let common = self.masked(form, shared);
            if table != AND {
                let own = self.subtract(form, common);
                result = self.add(result, own);
            }
            common
        });
        let common = match shared {
            0 => Form::ZERO,
            _ => self.opaque(table, a, b, shared),
        };
        self.add(result, common)
    }

    /// Bit `2a + b` of the table is the result for input bits `a` and `b`.
    pub fn bitwise(&mut self, table: u8, a: Form, b: Form) -> Form {
        let flipped = |algebra: &mut Self, form| algebra.subtract(Form::constant(-1), form);
        match table & 15 {
            0 => Form::ZERO,
            0b1100 => a,
            0b1010 => b,
            AND | OR => self.plain(table & 15, a, b),
            XOR => self.exclusive(a, b),
            0b0100 | 0b0010 => {
                let both = self.plain(AND, a, b);
                self.subtract(if table & 4 != 0 { a } else { b }, both)
            }
            _ => {
                let opposite = self.bitwise(!table, a, b);
                flipped(self, opposite)
            }
        }
    }
}
