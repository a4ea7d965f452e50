//! Bounds a form by the guards that share its atoms, as `row < rows` bounds `row * pitch + column`.

use super::node::span_of_terms;
use super::{Algebra, Facts, Form, Id, MAX_MAGNITUDE, coefficient, combine};
use crate::span::{Int, Span};

/// How many guards may take part: one for each dimension, and one for a loop.
const DEPTH: usize = 4;

impl Algebra {
    /// The range of a form where some facts hold.
    pub fn span_under(&self, form: Form, facts: &Facts) -> Span {
        let terms = self.terms(form);
        let opposite = combine(&[], &terms, -1);
        let [low, high] = [opposite, terms].map(|it| self.highest(&it, facts, DEPTH, &mut 200));
        let whole = self.whole_span(form);
        let span = Span::new(form.offset - low, form.offset + high);
        span.meet(whole).unwrap_or(whole)
    }

    /// Takes a multiple of a guarded node out of the sum, and bounds the two apart.
    fn highest(
        &self,
        terms: &[(Id, Int)],
        facts: &[(Id, Span)],
        depth: usize,
        tries: &mut u32,
    ) -> Int {
        let mut best = span_of_terms(terms, &|id| self[id].span).high;
        for (place, &(node, span)) in facts.iter().enumerate() {
            let guarded = self.terms(Form::of(node));
            let widest = guarded
                .iter()
                .max_by_key(|it| self[it.0].span.width() * it.1.abs());
            let Some(&(atom, its)) = widest.filter(|_| depth > 0 && *tries > 0) else {
                break;
            };
            let factor = coefficient(terms, atom) / its;
            let bound = span.times(factor.signum()).high;
            let is_tighter = bound < self[node].span.times(factor.signum()).high;
            if is_tighter && factor.abs() as f64 * self[node].magnitude < MAX_MAGNITUDE {
                *tries -= 1;
                let rest = combine(terms, &guarded, -factor);
                let others = [&facts[..place], &facts[place + 1..]].concat();
                best =
                    best.min(bound * factor.abs() + self.highest(&rest, &others, depth - 1, tries));
            }
        }
        best
    }
}
