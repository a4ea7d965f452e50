//! Quotients and remainders, and with them the wrapping of words.

use num_integer::Integer;

use super::node::span_of_terms;
use super::{Algebra, Form, Id, Kind, Linear, MAX_MAGNITUDE, Terms, coefficient, combine};
use crate::span::{Int, Span, floor};

/// A factor this little below a multiple of 2^32 or 2^64 is taken for a negative one.
const NEGATIVE: Int = 1 << 28;
/// From this divisor on, a quotient stands for a carry or a sign, and not for an index.
const HALF_WORD: Int = 1 << 31;

/// No reciprocal is scaled by less.
const MIN_RECIPROCAL: Int = 1 << 8;

impl Algebra {
    /// Rounded down. `divisor` is positive.
    pub fn quotient(&mut self, form: Form, divisor: Int) -> Form {
        if divisor == 1 {
            return form;
        }
        let narrowings = self.narrowings.get();
        let span = self.span(form).floor(divisor);
        if let Some(value) = span.point() {
            return Form::constant(value);
        }
        if let Some(result) = self.by_reciprocal(form, divisor) {
            return result;
        }
        let is_wrap = divisor > HALF_WORD && divisor.count_ones() == 1;
        let multiples = |times: Int| match floor(times + NEGATIVE, divisor) {
            near if is_wrap && (times - near * divisor).abs() < NEGATIVE => near,
            _ if times % divisor == 0 => times / divisor,
            _ => 0,
        };
        let terms = self.terms(form);
        let whole: Terms = terms.iter().map(|it| (it.0, multiples(it.1))).collect();
        let offset = floor(form.offset, divisor);
        let rest = self.sum(
            combine(&terms, &whole, -divisor),
            form.offset - offset * divisor,
        );
        let (whole, part) = (self.sum(whole, offset), self.proper_quotient(rest, divisor));
        let result = self.add(whole, part);
        self.learn(result, span, narrowings);
        result
    }

    /// No term of `form` is a multiple of the divisor.
    fn proper_quotient(&mut self, form: Form, divisor: Int) -> Form {
        let span = self.span(form).floor(divisor);
        if let Some(value) = span.point() {
            return Form::constant(value);
        }
        if self[form.node].span == Span::BIT {
            let [clear, set] = [0, 1].map(|bit| floor(form.scale * bit + form.offset, divisor));
            return self.add_times(Form::constant(clear), Form::of(form.node), set - clear);
        }
        if divisor >= HALF_WORD && span.width() == 1 {
            return self.step(form.plus(-span.high * divisor)).plus(span.low);
        }
        let common = form.scale.gcd(&divisor);
        let divisor = divisor / common;
        let form = Form {
            scale: form.scale / common,
            offset: floor(form.offset, common),
            ..form
        };
        if let Some(result) = self.nested(form, divisor) {
            return result;
        }
        (self.by_reciprocal(form, divisor))
            .unwrap_or_else(|| self.atom(Kind::Quotient(form, divisor), Span::ALL))
    }

    /// `(x / a + y) / b` is `(x + a * y) / (a * b)`.
    fn nested(&mut self, form: Form, divisor: Int) -> Option<Form> {
        let (id, inner, first) = self
            .lone_quotient(form)
            .filter(|it| it.3 == 1)
            .map(|it| (it.0, it.1, it.2))?;
        let size = self.magnitude(form).max(divisor as f64) * first as f64;
        (size < MAX_MAGNITUDE / 4.0).then(|| {
            let rest = self.subtract(form, Form::of(id));
            let all = self.add_times(inner, rest, first);
            self.quotient(all, first * divisor)
        })
    }

    /// The one quotient among a form's terms: its id, dividend, divisor and coefficient.
    pub(super) fn lone_quotient(&self, form: Form) -> Option<(Id, Form, Int, Int)> {
        let mut quotients =
            (self.terms(form).into_iter()).filter_map(|(id, times)| match self[id].kind {
                Kind::Quotient(inner, divisor) => Some((id, inner, divisor, times)),
                _ => None,
            });
        quotients.next().filter(|_| quotients.next().is_none())
    }

    /// Compilers and libraries divide by multiplying with a rounded reciprocal. Rounded up it gives
    /// the quotient (Granlund and Montgomery, 1994). Rounded down it may fall short by one, which
    /// LLVM's expansion of `udiv` then mends.
    fn by_reciprocal(&mut self, form: Form, power: Int) -> Option<Form> {
        let (factor, span) = (form.scale.abs(), self.span(form));
        if factor < 3
            || factor > power
            || power.count_ones() != 1
            || power < MIN_RECIPROCAL
            || span.low < 0
        {
            return None;
        }
        // The offset may have lost multiples of the power, which this gives back.
        let lost = match form.offset % factor {
            0 => 0,
            rest => (-rest)
                .checked_mul(factor.extended_gcd(&power).y % factor)?
                .rem_euclid(factor),
        };
        let divisor = (power + factor / 2) / factor;
        let error = factor * divisor - power;
        if error == 0 {
            return None;
        }
        let fits = |lost: Int| {
            let offset = form.offset.checked_add(lost.checked_mul(power)?)? / factor;
            let dividend = Form {
                scale: form.scale.signum(),
                offset,
                ..form
            };
            let span = self.span(dividend);
            let drift = span.high.checked_mul(error.abs())?;
            let limit = if error < 0 { power * divisor } else { power };
            (span.low >= 0 && drift < limit).then_some((dividend, lost))
        };
        let (dividend, lost) = fits(lost).or_else(|| fits(lost - factor))?;
        let exact = self.quotient(dividend, divisor).plus(-lost);
        if error >= 0 {
            return Some(exact);
        }
        let rounded = self.atom(Kind::Quotient(form, power), Span::ALL);
        let shortfall = self.subtract(exact, rounded);
        let shortfall = self.shortfall(shortfall);
        Some(self.subtract(exact, shortfall))
    }

    pub(super) fn shortfall(&mut self, form: Form) -> Form {
        self.atom(Kind::Shortfall(form), Span::BIT)
    }

    pub fn remainder(&mut self, form: Form, divisor: Int) -> Form {
        let quotient = self.quotient(form, divisor);
        self.add_times(form, quotient, -divisor)
    }

    /// The low bits of a form, as a number without a sign.
    pub fn unsigned(&mut self, form: Form, bits: u32) -> Form {
        match form.value() {
            Some(value) => Form::constant(value & Span::unsigned(bits).high),
            None => self.remainder(form, 1 << bits),
        }
    }

    /// The same, with a sign.
    pub fn signed(&mut self, form: Form, bits: u32) -> Form {
        let half = 1 << (bits - 1);
        self.unsigned(form.plus(half), bits).plus(-half)
    }

    /// A short form with the same low bits. That is all that a register keeps.
    pub fn congruent(&mut self, form: Form, bits: u32) -> Form {
        let mask = Span::unsigned(bits).high;
        let offset = ((form.offset + NEGATIVE) & mask) - NEGATIVE;
        let mut terms = self.terms(form);
        let count = terms.len();
        terms.retain(|term| term.1 & mask != 0);
        let form = match terms.len() == count {
            true => Form { offset, ..form },
            false => self.sum(terms, offset),
        };
        match self.magnitude(form) > (1_u128 << (bits + 30)) as f64 {
            true => self.atom(Kind::Remainder(form, 1 << bits), Span::ALL),
            false => form,
        }
    }

    /// A sum with a narrower range, in which each `x - d * (x / d)` has become `x % d`.
    pub(super) fn in_fields(&mut self, terms: &[(Id, Int)]) -> Option<Linear> {
        let mut quotients: Vec<_> = (terms.iter())
            .filter_map(|&(id, _)| match self[id].kind {
                Kind::Quotient(inner, divisor) => Some((id, inner, divisor)),
                _ => None,
            })
            .collect();
        quotients.sort_unstable_by_key(|it| std::cmp::Reverse((it.1.node, it.2)));
        let (mut best, mut offset, mut has_changed) = (Terms::from_slice(terms), 0, false);
        for (place, &(id, inner, divisor)) in quotients.iter().enumerate() {
            // Of a field in the middle of a number, the dividend is itself a quotient.
            let finer = (quotients[place + 1..].iter())
                .filter(|it| it.1 == inner && divisor % it.2 == 0)
                .map(|it| (Form::of(it.0), divisor / it.2));
            for (dividend, divisor) in finer.chain([(inner, divisor)]) {
                if let Some((terms, factor)) = self.with_remainder(&best, id, dividend, divisor) {
                    (best, has_changed) = (terms, true);
                    offset -= factor * dividend.offset;
                    break;
                }
            }
        }
        has_changed.then(|| Linear {
            terms: best.to_vec(),
            offset,
        })
    }

    /// `terms`, less the best multiple of `dividend - divisor * quotient - remainder`, which is zero.
    fn with_remainder(
        &mut self,
        terms: &[(Id, Int)],
        quotient: Id,
        dividend: Form,
        divisor: Int,
    ) -> Option<(Terms, Int)> {
        let of_dividend = self.terms(dividend);
        let &(leading, times) = of_dividend.last()?;
        let zero = combine(&of_dividend, &[(quotient, -divisor)], 1);
        let width = |terms: &[(Id, Int)]| span_of_terms(terms, &|id| self[id].span).width();
        let ratios = [
            (coefficient(terms, quotient), -divisor),
            (coefficient(terms, leading), times),
        ];
        let size = self.magnitude(dividend).max(divisor as f64);
        let (narrowest, rest, factor) = (ratios.into_iter())
            .filter(|&(own, its)| own != 0 && own % its == 0)
            .map(|(own, its)| own / its)
            .filter(|factor| factor.abs() as f64 * size < MAX_MAGNITUDE)
            .map(|factor| {
                let rest = combine(terms, &zero, -factor);
                (width(&rest) + factor.abs() * (divisor - 1), rest, factor)
            })
            .min_by_key(|it| it.0)?;
        (narrowest < width(terms)).then(|| {
            let remainder = self.node(Kind::Remainder(dividend, divisor), Span::ALL);
            (combine(&rest, &[(remainder, 1)], factor), factor)
        })
    }
}
