//! The ranges of the nodes of one question, and what each implies for the others.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::algebra::{Algebra, Condition, Form, Id, Kind};
use crate::span::{Int, Span};

/// Ranges that still shrink after this shrink slowly, and halving is quicker.
const MAX_ROUNDS: usize = 6;
/// For telling whether a condition with open tests holds all the same.
const MAX_DECISIONS: u32 = 64;

#[derive(Clone)]
pub struct Ranges<'a> {
    /// The nodes, operands first.
    order: &'a [Id],
    spans: Vec<Span>,
    /// Each node's place in those, by its id.
    places: Rc<[u32]>,
    has_changed: bool,
}

impl<'a> Ranges<'a> {
    pub fn whole(algebra: &Algebra, order: &'a [Id]) -> Self {
        let mut places = vec![0; order.last().map_or(1, |it| it.index() + 1)];
        (order.iter().zip(0..)).for_each(|(id, place)| places[id.index()] = place);
        Self {
            order,
            spans: order.iter().map(|&id| algebra[id].span).collect(),
            places: places.into(),
            has_changed: false,
        }
    }

    /// Makes them those of one point, given a value for each variable.
    pub fn move_to(&mut self, algebra: &Algebra, value: impl Fn(Id) -> Int) {
        for (place, &id) in self.order.iter().enumerate() {
            let node = &algebra[id];
            self.spans[place] = match node.kind {
                Kind::Variable => Span::only(value(id)),
                _ => (node
                    .kind
                    .span(&|id| self.of(id), &|it| self.decide(algebra, it)))
                .unwrap_or(node.span),
            };
        }
    }

    #[inline]
    pub fn of(&self, id: Id) -> Span {
        if id == Id::FIRST {
            Span::only(0)
        } else {
            self.spans[self.places[id.index()] as usize]
        }
    }

    /// None if nothing is left.
    pub fn confine(&mut self, id: Id, within: Span) -> Option<()> {
        let narrower = self.of(id).meet(within)?;
        if narrower != self.of(id) {
            (
                self.spans[self.places[id.index()] as usize],
                self.has_changed,
            ) = (narrower, true);
        }
        Some(())
    }

    pub fn decide(&self, algebra: &Algebra, condition: Condition) -> Option<bool> {
        self.decide_within(algebra, condition, &mut MAX_DECISIONS.clone())
    }

    fn decide_within(
        &self,
        algebra: &Algebra,
        mut condition: Condition,
        left: &mut u32,
    ) -> Option<bool> {
        while let Some(((id, threshold), outcomes)) = algebra.first_test(condition) {
            let Some(side) = self.of(id).reaches(threshold) else {
                *left = left.checked_sub(1)?;
                let below = self.decide_within(algebra, outcomes[0], left)?;
                return self
                    .decide_within(algebra, outcomes[1], left)
                    .filter(|&it| it == below);
            };
            condition = outcomes[usize::from(side)];
        }
        condition.value()
    }

    /// A node's range by its operands alone. None if they contradict each other.
    fn implied(&self, algebra: &Algebra, id: Id) -> Option<Span> {
        let (node, of) = (&algebra[id], |id| self.of(id));
        let span = node.kind.span(&of, &|it| self.decide(algebra, it));
        let span = span.map_or(Some(node.span), |it| it.meet(node.span))?;
        (node.fields.as_ref()).map_or(Some(span), |it| it.span(&of).meet(span))
    }

    /// Whether its operands allow it values that it may not have.
    pub fn is_unsettled(&self, algebra: &Algebra, id: Id) -> bool {
        let is_leaf = matches!(algebra[id].kind, Kind::Variable | Kind::Unknown);
        !is_leaf && self.implied(algebra, id) != Some(self.of(id))
    }

    /// Drops values at which a goal cannot hold, and returns what the ranges leave open of it.
    pub fn narrow(&mut self, algebra: &mut Algebra, mut goal: Condition) -> Option<Condition> {
        for _ in 0..MAX_ROUNDS {
            self.has_changed = false;
            for &(id, span) in algebra.facts(goal)?.iter() {
                self.confine(id, span)?;
            }
            for &id in self.order.iter().rev() {
                self.narrow_operands(algebra, id)?;
            }
            for &id in self.order {
                self.confine(id, self.implied(algebra, id)?)?;
            }
            let mut join =
                |algebra: &mut Algebra, (id, threshold), outcomes: [Condition; 2]| match self
                    .of(id)
                    .reaches(threshold)
                {
                    Some(side) => outcomes[usize::from(side)],
                    None => {
                        let test = algebra.test(id, threshold);
                        algebra.choose(test, outcomes[1], outcomes[0])
                    }
                };
            goal = algebra.rebuilt(goal, &mut join, &mut FxHashMap::default());
            if !self.has_changed {
                break;
            }
        }
        algebra.may_hold(goal).then_some(goal)
    }

    fn span(&self, form: Form) -> Span {
        form.span(self.of(form.node))
    }

    fn confine_form(&mut self, form: Form, within: Span) -> Option<()> {
        let within = self.span(form).meet(within)?.plus(Span::only(-form.offset));
        match form.scale {
            0 => Some(()),
            scale => self.confine(form.node, within.over(scale)),
        }
    }

    fn narrow_terms(&mut self, terms: &[(Id, Int)], total: Span) -> Option<()> {
        let all = (terms.iter()).fold(Span::only(0), |all, it| all.plus(self.of(it.0).times(it.1)));
        let (room_below, room_above) = (all.high - total.low, total.high - all.low);
        for &(id, times) in terms {
            let own = self.of(id).times(times);
            if own.width() > room_below.min(room_above) {
                let within = own.meet(Span::new(own.high - room_below, own.low + room_above))?;
                self.confine(id, within.over(times))?;
            }
        }
        Some(())
    }

    fn narrow_operands(&mut self, algebra: &Algebra, id: Id) -> Option<()> {
        let (node, own) = (&algebra[id], self.of(id));
        match node.kind {
            Kind::Sum(ref terms) => {
                if let Some(fields) = &node.fields {
                    self.narrow_terms(&fields.terms, own.plus(Span::only(-fields.offset)))?;
                }
                self.narrow_terms(terms, own)
            }
            Kind::Quotient(form, divisor) => {
                self.confine_form(form, own.times(divisor).plus(Span::new(0, divisor - 1)))
            }
            Kind::Remainder(form, divisor) => {
                let span = self.span(form);
                let [low, high] = [span.low, span.high].map(|it| it.rem_euclid(divisor));
                let is_inside = |it| (own.low..=own.high).contains(&it);
                let up = if is_inside(low) {
                    0
                } else {
                    (own.low - low).rem_euclid(divisor)
                };
                let down = if is_inside(high) {
                    0
                } else {
                    (high - own.high).rem_euclid(divisor)
                };
                self.confine_form(form, Span::new(span.low + up, span.high - down))
            }
            Kind::Step(tested, threshold) => (own.point()).map_or(Some(()), |it| {
                self.confine(tested, Span::side(threshold, it == 1))
            }),
            Kind::Select(condition, then, otherwise) => match self.decide(algebra, condition) {
                Some(holds) => self.confine_form(if holds { then } else { otherwise }, own),
                None => Some(()),
            },
            Kind::Product(a, b) => [(a, b), (b, a)].into_iter().try_for_each(|(form, other)| {
                match self.span(other).point() {
                    Some(0) | None => Some(()),
                    Some(factor) => self.confine_form(form, own.over(factor)),
                }
            }),
            _ => Some(()),
        }
    }
}
