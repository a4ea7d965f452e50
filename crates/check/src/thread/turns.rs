//! Which turns of a loop a thread makes, and the state that it leaves in.
//!
//! Whether a loop goes on is made of thresholds on the turn's number. It can change only where one
//! of those is crossed, so the last turn is the first of these few at which it fails.

use super::control::{Pending, Turn};
use super::loops::Loop;
use super::state::State;
use super::values::{Cases, Leaf, Values};
use crate::algebra::{Algebra, Condition, Form, Id, Substitution};
use crate::launch::Words;
use crate::span::{Int, Span};
use crate::unknown::Doubt;

/// No loop is followed further.
const MAX_TURNS: Int = 1 << 36;
/// For one whose end is not known.
const TURNS_IF_UNBOUNDED: Int = 1 << 16;
const MAX_CROSSINGS: usize = 6;

pub struct Turns {
    /// The turn's number, from 0.
    pub counter: Form,
    /// Whether a thread comes to that turn.
    pub is_reached: Condition,
    /// Whether it goes on past the counter's range, if any may.
    pub beyond: Option<Condition>,
    /// Why the loop may end sooner than its thresholds say.
    pub doubt: Doubt,
    /// The last turn under each of some conditions. Where none holds it is not known.
    last: Cases<Form>,
    site: Doubt,
}

/// A loop's condition, for the turns up to some number.
struct Attempt {
    counter: Form,
    /// Holds wherever the loop goes on, and has only thresholds.
    goes_on: Condition,
    doubt: Doubt,
    /// The turns at which it may first fail, each with whether it fails there.
    ends: Cases<Form>,
}

impl Attempt {
    fn new(values: &mut Values, this: &Loop, surveyed: Condition, most: Int) -> Self {
        let counter = values.algebra.variable(Span::new(0, most), false);
        let exact = this.in_turn(values, surveyed, counter);
        let algebra = &mut values.algebra;
        let is_murky = |algebra: &Algebra, id: Id| {
            let varies = |term: &(Id, Int)| {
                term.0 != counter.node && algebra[term.0].uses.newest >= this.mark
            };
            algebra.terms(Form::of(id)).iter().any(varies)
        };
        let murky = algebra
            .tested(exact)
            .into_iter()
            .filter(|it| is_murky(algebra, it.0));
        let doubts = murky.map(|it| algebra[it.0].uses.doubt);
        let doubt = doubts
            .map(|it| if it == Doubt::NONE { this.site } else { it })
            .fold(Doubt::NONE, |a, b| a | b);
        let goes_on = algebra.quantified(exact, false, &is_murky);
        let mut times = Vec::new();
        for (id, threshold) in algebra.tested(goes_on) {
            let slope = algebra.coefficient(Form::of(id), counter.node);
            if slope != 0 && times.len() < MAX_CROSSINGS {
                let rest = algebra
                    .add_times(Form::of(id), counter, -slope)
                    .plus(-threshold);
                let distance = if slope > 0 {
                    algebra.times(rest, -1).plus(-1)
                } else {
                    rest
                };
                times.push(algebra.quotient(distance, slope.abs()).plus(1));
            }
        }
        let doubt = if times.len() == MAX_CROSSINGS {
            doubt | this.site
        } else {
            doubt
        };
        let end = |time: Form| {
            let goes_on = Substitution::of([(counter.node, time)]).condition(algebra, goes_on);
            let is_due = algebra.at_least_zero(time);
            (algebra.unless(is_due, goes_on), time)
        };
        let ends = times.into_iter().chain([Form::ZERO]).map(end);
        Self {
            ends: ends.filter(|it| it.0 != Condition::FALSE).collect(),
            counter,
            goes_on,
            doubt,
        }
    }

    /// The least number of turns that no thread passes, if the thresholds give one.
    fn bound(&self, algebra: &mut Algebra, path: Condition) -> Option<Int> {
        let mut ends: Vec<_> = self
            .ends
            .iter()
            .map(|it| (algebra.span(it.1).high.max(0), it.0))
            .collect();
        ends.sort_by_key(|it| it.0);
        let mut running = path;
        ends.into_iter().find_map(|(most, fails)| {
            running = algebra.unless(running, fails);
            (!algebra.may_hold(running)).then_some(most)
        })
    }

    /// The same, for the threads that meet the nearest crossing.
    fn likely_bound(&self, algebra: &Algebra) -> Option<Int> {
        self.ends
            .iter()
            .map(|it| algebra.span(it.1).high)
            .filter(|&it| it > 0)
            .min()
    }
}

impl Turns {
    /// `surveyed` says whether the loop goes on, in terms of what it carries.
    pub fn of(values: &mut Values, this: &Loop, path: Condition, surveyed: Condition) -> Self {
        // The counter's range decides which values wrap, so it grows until it holds the last turn.
        let (mut most, mut has_shrunk) = (1, false);
        let (attempt, is_bounded) = loop {
            let attempt = Attempt::new(values, this, surveyed, most);
            let bound = attempt.bound(&mut values.algebra, path);
            let wanted = match bound.or_else(|| attempt.likely_bound(&values.algebra)) {
                Some(bound) => bound.clamp(1, MAX_TURNS),
                None if attempt.doubt != Doubt::NONE || !this.has_steady() => {
                    most.max(TURNS_IF_UNBOUNDED)
                }
                None => (2 * most).min(MAX_TURNS),
            };
            if wanted == most || has_shrunk {
                break (attempt, bound.is_some_and(|it| it <= most));
            }
            (has_shrunk, most) = (wanted < most, wanted);
        };
        Self::after(values, this, path, attempt, is_bounded)
    }

    fn after(
        values: &mut Values,
        this: &Loop,
        path: Condition,
        attempt: Attempt,
        is_bounded: bool,
    ) -> Self {
        let Attempt {
            counter,
            goes_on,
            doubt,
            ends,
        } = attempt;
        let algebra = &mut values.algebra;
        let most = algebra[counter.node].span.high;
        let (mut is_reached, mut last) = (Condition::TRUE, Cases::new());
        for (place, &(fails, time)) in ends.iter().enumerate() {
            let mut is_last = algebra.at_least(Form::constant(most), time);
            is_last = algebra.and(is_last, fails);
            for (other, &(too, its)) in ends.iter().enumerate().filter(|it| it.0 != place) {
                let is_sooner = algebra.at_least(time, its.plus((other > place).into()));
                let comes_first = algebra.and(too, is_sooner);
                is_last = algebra.unless(is_last, comes_first);
            }
            let here = algebra.and(path, is_last);
            // One that is never the first to fail bounds nothing.
            if algebra.may_hold(here) {
                let is_past = algebra.at_least(counter, time.plus(1));
                let has_ended = algebra.and(fails, is_past);
                is_reached = algebra.unless(is_reached, has_ended);
                last.push((is_last, time));
            }
        }
        let beyond = (!is_bounded).then(|| {
            let is_at_most = algebra.at_least(counter, Form::constant(most));
            [is_reached, is_at_most, goes_on]
                .into_iter()
                .fold(path, |all, it| algebra.and(all, it))
        });
        if doubt != Doubt::NONE {
            let (is_first, goes_on) = (algebra.at_least(Form::ZERO, counter), values.either(doubt));
            let is_sure = values.algebra.or(is_first, goes_on);
            (is_reached, last) = (values.algebra.and(is_reached, is_sure), Cases::new());
        } else if let (true, [(only, _)]) = (is_bounded, &mut last[..]) {
            *only = Condition::TRUE;
        }
        Self {
            counter,
            is_reached,
            beyond,
            doubt,
            last,
            site: this.site,
        }
    }

    /// The states after the loop, given those of a turn that started on `path`.
    pub fn leave(
        &self,
        values: &mut Values,
        entry: &State,
        path: Condition,
        turn: Turn,
    ) -> Pending {
        let mut ways = turn.again.map_or(Condition::FALSE, |it| it.path);
        (turn.exits.0.values()).for_each(|it| ways = values.algebra.or(ways, it.path));
        let lost = values.algebra.unless(path, ways);
        let (count, mut left) = (
            turn.exits.0.len() + usize::from(values.algebra.may_hold(lost)),
            entry.path,
        );
        let mut exits = Pending::default();
        for (place, (block, inside)) in turn.exits.0.into_iter().enumerate() {
            let mut state = entry.clone();
            state.path = left;
            if place + 1 < count {
                let own = values.algebra.given(inside.path, path);
                let cases = self.at_last(values, &[(Condition::TRUE, Leaf::Mask(own))], left);
                let is_taken = values.bit(&cases, &mut None);
                (state.path, left) = (
                    values.algebra.and(left, is_taken),
                    values.algebra.unless(left, is_taken),
                );
            }
            for location in entry.differences(&inside) {
                values.rests_on = Words::default();
                let mut cases = values.read(inside.at(location), inside.path);
                for (condition, leaf) in &mut cases {
                    *condition = values.algebra.given(*condition, inside.path);
                    if let Leaf::Mask(own) = leaf {
                        *own = values.algebra.given(*own, inside.path);
                    }
                }
                let cases = self.at_last(values, &cases, state.path);
                state.put(location, values.store(&cases));
            }
            if values.algebra.may_hold(state.path) {
                exits.0.insert(block, state);
            }
        }
        exits
    }

    /// A value of some turn, in the last.
    fn at_last(&self, values: &mut Values, cases: &[(Condition, Leaf)], care: Condition) -> Cases {
        let algebra = &values.algebra;
        let uses = cases.iter().map(|&(condition, leaf)| match leaf {
            Leaf::Unknown(_) => algebra.uses_of(condition),
            Leaf::Number(form, _) | Leaf::Carry(form) => {
                algebra.uses_of(condition).and(algebra.uses(form))
            }
            Leaf::Mask(own) => algebra.uses_of(condition).and(algebra.uses_of(own)),
        });
        if uses.into_iter().all(|it| it.newest < self.counter.node) {
            return cases.into();
        }
        let (mut results, mut rest) = (Cases::new(), Condition::TRUE);
        for &(is_last, time) in &self.last {
            let here = values.algebra.and(care, is_last);
            values.algebra.assume(here);
            let mut last = Substitution::of([(self.counter.node, time)]);
            for &(condition, leaf) in cases {
                let algebra = &mut values.algebra;
                let leaf = match leaf {
                    Leaf::Unknown(_) => leaf,
                    Leaf::Number(form, tag) => Leaf::Number(last.form(algebra, form), tag),
                    Leaf::Carry(form) => Leaf::Carry(last.form(algebra, form)),
                    Leaf::Mask(own) => Leaf::Mask(last.condition(algebra, own)),
                };
                let condition = last.condition(algebra, condition);
                let condition = algebra.and(condition, is_last);
                values.add_case(&mut results, condition, leaf);
            }
            rest = values.algebra.unless(rest, is_last);
        }
        let unknown = values.algebra.and(care, rest);
        if values.algebra.may_hold(unknown) {
            let doubts = cases.iter().filter_map(|it| match it.1 {
                Leaf::Unknown(doubt) => Some(doubt),
                _ => None,
            });
            values.add_case(
                &mut results,
                rest,
                Leaf::Unknown(doubts.fold(self.doubt | self.site, |a, b| a | b)),
            );
        }
        results
    }
}
