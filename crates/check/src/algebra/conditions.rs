//! Conditions, as ordered decision diagrams whose tests are thresholds (Bryant, 1986).
//!
//! They are canonical, so an exec mask that is split and joined again is the one that it was.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Algebra, Form, Id, Kind, Uses};
use crate::span::{Int, Span, ceiling, floor};

const MAX_STEPS: usize = 1 << 18;
/// A comparison is taken apart by the carries and signs in it, if there are no more than this.
const MAX_FLAGS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Condition(u32);

impl Condition {
    pub const FALSE: Self = Self(0);
    pub const TRUE: Self = Self(1);

    pub fn value(self) -> Option<bool> {
        (self.0 < 2).then_some(self == Self::TRUE)
    }
}

impl From<bool> for Condition {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

/// Tests a [`Kind::Step`]. Its outcomes test only older ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Decision {
    step: Id,
    outcomes: [Condition; 2],
}

/// The ranges that a condition confines some nodes to.
#[derive(Clone, Default)]
pub struct Facts(Rc<[(Id, Span)]>);

impl std::ops::Deref for Facts {
    type Target = [(Id, Span)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Facts {
    fn of(&self, id: Id) -> Option<Span> {
        self.iter().find(|it| it.0 == id).map(|it| it.1)
    }

    pub(super) fn span(&self, algebra: &Algebra, form: Form) -> Span {
        let whole = algebra[form.node].span;
        form.span(
            self.of(form.node)
                .and_then(|it| it.meet(whole))
                .unwrap_or(whole),
        )
    }

    fn with(&self, id: Id, span: Span) -> Option<Self> {
        let span = self.of(id).map_or(Some(span), |it| it.meet(span))?;
        let others = self.iter().copied().filter(|it| it.0 != id);
        Some(Self(others.chain([(id, span)]).collect()))
    }

    fn or(&self, other: &Self) -> Self {
        let common = (self.iter()).filter_map(|&(id, span)| Some((id, other.of(id)?.hull(span))));
        Self(common.collect())
    }
}

pub(super) struct Diagram {
    decisions: Vec<(Decision, Uses)>,
    known: FxHashMap<Decision, Condition>,
    choices: FxHashMap<[Condition; 3], Condition>,
    restrictions: FxHashMap<[Condition; 2], Condition>,
    facts: FxHashMap<Condition, Option<Facts>>,
}

impl Diagram {
    pub fn new() -> Self {
        let end = |value| Decision {
            step: Id::FIRST,
            outcomes: [value; 2],
        };
        let ends = [Condition::FALSE, Condition::TRUE];
        Self {
            decisions: ends.map(|it| (end(it), Uses::default())).into(),
            known: FxHashMap::default(),
            choices: FxHashMap::default(),
            restrictions: FxHashMap::default(),
            facts: [(ends[0], None), (ends[1], Some(Facts::default()))]
                .into_iter()
                .collect(),
        }
    }
}

impl Algebra {
    /// Whether most of the work that conditions may take is still to be had.
    pub fn has_work_to_spare(&self) -> bool {
        self.diagram.choices.len() < MAX_STEPS / 8
    }

    fn top(&self, condition: Condition) -> Decision {
        self.diagram.decisions[condition.0 as usize].0
    }

    pub fn uses_of(&self, condition: Condition) -> Uses {
        self.diagram.decisions[condition.0 as usize].1
    }

    fn threshold(&self, step: Id) -> (Id, Int) {
        match self[step].kind {
            Kind::Step(id, threshold) => (id, threshold),
            _ => unreachable!("a decision tests a step"),
        }
    }

    /// The first test, and what is left if it fails and if it holds.
    pub fn first_test(&self, condition: Condition) -> Option<((Id, Int), [Condition; 2])> {
        let Decision { step, outcomes } = self.top(condition);
        (condition.value().is_none()).then(|| (self.threshold(step), outcomes))
    }

    fn decision(&mut self, step: Id, outcomes: [Condition; 2]) -> Condition {
        if outcomes[0] == outcomes[1] {
            return outcomes[0];
        }
        let decision = Decision { step, outcomes };
        let uses = (outcomes.iter()).fold(self[step].uses, |all, &it| all.and(self.uses_of(it)));
        let Diagram {
            decisions, known, ..
        } = &mut self.diagram;
        *known.entry(decision).or_insert_with(|| {
            decisions.push((decision, uses));
            Condition(decisions.len() as u32 - 1)
        })
    }

    fn outcome(&self, condition: Condition, step: Id, side: usize) -> Condition {
        let top = self.top(condition);
        if top.step == step {
            top.outcomes[side]
        } else {
            condition
        }
    }

    pub fn choose(&mut self, test: Condition, then: Condition, otherwise: Condition) -> Condition {
        let key = [test, then, otherwise];
        match test.value() {
            Some(holds) => return if holds { then } else { otherwise },
            None if then == otherwise => return then,
            None if (then, otherwise) == (Condition::TRUE, Condition::FALSE) => return test,
            None => {}
        }
        if let Some(&known) = self.diagram.choices.get(&key) {
            return known;
        } else if self.diagram.choices.len() > MAX_STEPS {
            (self.is_spent, self.has_overflowed) = (true, false);
            return Condition::FALSE;
        }
        let step = key
            .iter()
            .fold(Id::FIRST, |newest, &it| newest.max(self.top(it).step));
        let outcomes = [0, 1].map(|side| {
            let [test, then, otherwise] = key.map(|it| self.outcome(it, step, side));
            self.choose(test, then, otherwise)
        });
        let result = self.decision(step, outcomes);
        self.diagram.choices.insert(key, result);
        result
    }

    pub fn and(&mut self, a: Condition, b: Condition) -> Condition {
        if a == b {
            a
        } else {
            self.choose(a, b, Condition::FALSE)
        }
    }

    pub fn or(&mut self, a: Condition, b: Condition) -> Condition {
        self.choose(a, Condition::TRUE, b)
    }

    pub fn not(&mut self, a: Condition) -> Condition {
        self.choose(a, Condition::FALSE, Condition::TRUE)
    }

    /// `a`, and not `b`.
    pub fn unless(&mut self, a: Condition, b: Condition) -> Condition {
        self.choose(b, Condition::FALSE, a)
    }

    /// A simpler condition that is the same wherever `care` holds (Coudert and Madre, 1990).
    pub fn given(&mut self, condition: Condition, care: Condition) -> Condition {
        if condition.value().is_some() || care.value().is_some() {
            return condition;
        } else if condition == care {
            return Condition::TRUE;
        } else if let Some(&known) = self.diagram.restrictions.get(&[condition, care]) {
            return known;
        }
        let (own, cares) = (self.top(condition), self.top(care));
        let result = if cares.step > own.step {
            let either = self.or(cares.outcomes[0], cares.outcomes[1]);
            self.given(condition, either)
        } else {
            match [0, 1].map(|side| self.outcome(care, own.step, side)) {
                [Condition::FALSE, care] => self.given(own.outcomes[1], care),
                [care, Condition::FALSE] => self.given(own.outcomes[0], care),
                cares => {
                    let outcomes = [0, 1].map(|side| self.given(own.outcomes[side], cares[side]));
                    self.decision(own.step, outcomes)
                }
            }
        };
        self.diagram.restrictions.insert([condition, care], result);
        result
    }

    /// None if it contradicts itself.
    pub fn facts(&mut self, condition: Condition) -> Option<Facts> {
        if let Some(known) = self.diagram.facts.get(&condition) {
            return known.clone();
        }
        let ((id, threshold), outcomes) = self.first_test(condition)?;
        let [below, above] = [false, true].map(|is_above| {
            let side = Span::side(threshold, is_above).meet(self[id].span)?;
            self.facts(outcomes[usize::from(is_above)])?.with(id, side)
        });
        let facts = match (below, above) {
            (Some(below), Some(above)) => Some(below.or(&above)),
            (below, above) => below.or(above),
        };
        self.diagram.facts.insert(condition, facts.clone());
        facts
    }

    /// False only if it is sure never to hold.
    pub fn may_hold(&mut self, condition: Condition) -> bool {
        (condition.value()).unwrap_or_else(|| self.facts(condition).is_some())
    }

    /// Makes the next results right only where a condition holds, and so simpler.
    pub fn assume(&mut self, condition: Condition) {
        if self.assumed.0 != condition {
            self.assumed = (condition, self.facts(condition).unwrap_or_default());
        }
    }

    /// Each node that it tests, with the threshold.
    pub fn tested(&self, condition: Condition) -> Vec<(Id, Int)> {
        let (mut open, mut seen, mut tests) = (vec![condition], FxHashSet::default(), Vec::new());
        while let Some(next) = open.pop() {
            if let Some((test, outcomes)) = self.first_test(next).filter(|_| seen.insert(next)) {
                tests.push(test);
                open.extend(outcomes);
            }
        }
        tests.sort_unstable();
        tests.dedup();
        tests
    }

    /// It with each test made anew by `join`, from the test and what follows on either outcome.
    pub fn rebuilt(
        &mut self,
        condition: Condition,
        join: &mut impl FnMut(&mut Self, (Id, Int), [Condition; 2]) -> Condition,
        done: &mut FxHashMap<Condition, Condition>,
    ) -> Condition {
        let Some((test, outcomes)) = self.first_test(condition) else {
            return condition;
        };
        if let Some(&known) = done.get(&condition) {
            return known;
        }
        let outcomes = outcomes.map(|it| self.rebuilt(it, join, done));
        let result = join(self, test, outcomes);
        done.insert(condition, result);
        result
    }

    /// Whether it holds for some outcome of the tests of the `free` nodes, or else for all.
    pub fn quantified(
        &mut self,
        condition: Condition,
        for_all: bool,
        free: &impl Fn(&Self, Id) -> bool,
    ) -> Condition {
        let mut join = |algebra: &mut Self, (id, threshold), [below, above]: [Condition; 2]| match (
            free(algebra, id),
            for_all,
        ) {
            (true, true) => algebra.and(below, above),
            (true, false) => algebra.or(below, above),
            (false, _) => {
                let test = algebra.test(id, threshold);
                algebra.choose(test, above, below)
            }
        };
        self.rebuilt(condition, &mut join, &mut FxHashMap::default())
    }

    /// Whether a node is at least so much.
    pub fn test(&mut self, id: Id, threshold: Int) -> Condition {
        let step = self.node(Kind::Step(id, threshold), Span::BIT);
        self.decision(step, [Condition::FALSE, Condition::TRUE])
    }

    /// 1 where a form is not negative, else 0.
    pub(super) fn step(&mut self, form: Form) -> Form {
        if let Some(holds) = self.span(form).reaches(0) {
            return Form::constant(holds.into());
        }
        let (threshold, is_above) = side_of(form);
        let above = match self[form.node].span == Span::BIT {
            true => Form::of(form.node),
            false => self.atom(Kind::Step(form.node, threshold), Span::BIT),
        };
        if is_above {
            above
        } else {
            self.subtract(Form::constant(1), above)
        }
    }

    /// The number that a condition is, if it only tests a node that is 0 or 1.
    pub fn as_bit(&mut self, condition: Condition) -> Option<Form> {
        let ((id, _), outcomes) = self.first_test(condition)?;
        let [below, above] = outcomes.map(|it| it.value().map(Int::from));
        let (below, above) = (below?, above?);
        (self[id].span == Span::BIT)
            .then(|| self.add_times(Form::constant(below), Form::of(id), above - below))
    }

    /// Whether a form is not negative.
    pub fn at_least_zero(&mut self, form: Form) -> Condition {
        if let Some(holds) = self.span(form).reaches(0) {
            return holds.into();
        }
        let terms = self.terms(form);
        let is_flag =
            |it: &&(Id, Int)| matches!(self[it.0].kind, Kind::Step(..) | Kind::Shortfall(_));
        let flags: Vec<_> = terms.iter().filter(is_flag).copied().collect();
        let has_flags = |id| self.terms(Form::of(id)).iter().any(|it| is_flag(&it));
        let is_nested =
            |it: &(Id, Int)| matches!(self[it.0].kind, Kind::Step(id, _) if has_flags(id));
        let is_simple = flags.len() <= MAX_FLAGS && !flags.iter().any(is_nested);
        if let Some(&(flag, times)) = flags.last().filter(|_| is_simple) {
            let test = match self[flag].kind {
                Kind::Step(id, threshold) => self.at_least_zero(Form::of(id).plus(-threshold)),
                _ => self.test(flag, 1),
            };
            let without = self.add_times(form, Form::of(flag), -times);
            let [clear, set] = [0, times].map(|value| self.at_least_zero(without.plus(value)));
            return self.choose(test, set, clear);
        }
        let unit = form.scale.abs();
        let form = Form {
            scale: form.scale / unit,
            offset: floor(form.offset, unit),
            ..form
        };
        if let Some((id, dividend, divisor, sign @ (1 | -1))) = self.lone_quotient(form)
            && self.can_multiply(form, Form::constant(divisor))
        {
            let rest = self.add_times(form, Form::of(id), -sign);
            let rest = self
                .times(rest, divisor)
                .plus(if sign < 0 { divisor - 1 } else { 0 });
            let undivided = self.add_times(rest, dividend, sign);
            return self.at_least_zero(undivided);
        }
        let (threshold, is_above) = side_of(form);
        let above = self.test(form.node, threshold);
        if is_above { above } else { self.not(above) }
    }

    pub fn at_least(&mut self, a: Form, b: Form) -> Condition {
        let difference = self.subtract(a, b);
        self.at_least_zero(difference)
    }

    pub fn equal(&mut self, a: Form, b: Form) -> Condition {
        let (above, below) = (self.at_least(a, b), self.at_least(b, a));
        self.and(above, below)
    }
}

/// The threshold for its node at which a form changes sign, and whether it is not negative above.
fn side_of(form: Form) -> (Int, bool) {
    match form.scale > 0 {
        true => (ceiling(-form.offset, form.scale), true),
        false => (floor(form.offset, -form.scale) + 1, false),
    }
}
