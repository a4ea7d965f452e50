//! Looks for a thread and a turn at which a condition holds.
//!
//! It narrows the range of every node from its operands and back, and halves a variable's range
//! when that is not enough. So the work grows with the logarithm of the grid.

mod narrowing;

use rustc_hash::FxHashMap;

use crate::algebra::{Algebra, Condition, Form, Id, Kind};
use crate::span::{Int, Span, floor};
use narrowing::Ranges;

/// Evaluations of a node, for one question. Narrowing one takes about as long as so many.
const WORK_FOR_ONE: usize = 2_000_000;
const WORK_TO_NARROW: usize = 24;
/// If halving has taken this many steps, and few enough points are left, each is tried.
const STEPS_BEFORE_TRYING_ALL: usize = 24;
/// After so many threads at which the answer rests on what is not known, the rest will be alike.
const MAX_UNDECIDED: usize = 6;

/// A value for each variable. One that is absent may take any, and is given its least.
#[derive(Clone, Default)]
pub struct Point(FxHashMap<Id, Int>);

impl Point {
    /// A form's value, if this settles it.
    pub fn value(&self, algebra: &Algebra, form: Form) -> Option<Int> {
        let order = algebra.below(&[form], &[], Id::FIRST);
        let mut ranges = Ranges::whole(algebra, &order);
        ranges.move_to(algebra, |id| self.of(algebra, id));
        form.span(ranges.of(form.node)).point()
    }

    fn of(&self, algebra: &Algebra, variable: Id) -> Int {
        (self.0.get(&variable).copied()).unwrap_or(algebra[variable].span.low)
    }
}

pub enum Answer {
    /// It holds there, whatever the unknown values are.
    At(Point),
    Never,
    /// It may hold.
    Open,
}

/// The work that is left for a launch's questions.
pub struct Searcher {
    work: usize,
}

impl Searcher {
    pub fn new(work: usize) -> Self {
        Self { work }
    }

    pub fn find(&mut self, algebra: &mut Algebra, goal: Condition) -> Answer {
        if !algebra.may_hold(goal) {
            return Answer::Never;
        }
        let order = algebra.below(&[], &[goal], Id::FIRST);
        let allowed = self.work.min(WORK_FOR_ONE);
        let mut search = Search {
            algebra,
            order: &order,
            goal,
            work: allowed,
            undecided: 0,
        };
        let whole = Ranges::whole(search.algebra, &order);
        let answer = search.run(whole);
        self.work -= allowed - search.work;
        answer
    }

    /// The point at which a goal holds and a form is least, given one at which the goal holds; and
    /// whether it is sure to be the least.
    pub fn least(
        &mut self,
        algebra: &mut Algebra,
        goal: Condition,
        form: Form,
        mut best: Point,
    ) -> (Point, bool) {
        let (mut low, mut is_first_try) = (algebra.span(form).low, true);
        loop {
            let Some(high) = best.value(algebra, form) else {
                return (best, false);
            };
            if low >= high {
                return (best, true);
            }
            // The first point found is mostly the least.
            let limit = if is_first_try {
                high - 1
            } else {
                floor(low + high - 1, 2)
            };
            let is_lower = algebra.at_least(Form::constant(limit), form);
            let lower = algebra.and(goal, is_lower);
            match self.find(algebra, lower) {
                Answer::At(point) => best = point,
                Answer::Never => low = limit + 1,
                Answer::Open => return (best, false),
            }
            is_first_try = false;
        }
    }
}

struct Search<'a> {
    algebra: &'a mut Algebra,
    order: &'a [Id],
    goal: Condition,
    work: usize,
    undecided: usize,
}

impl<'a> Search<'a> {
    fn run(&mut self, whole: Ranges<'a>) -> Answer {
        let mut open = vec![(whole, self.goal)];
        let (mut steps, mut all) = (0, None);
        while let Some((mut ranges, goal)) = open.pop() {
            let Some(left) = self.work.checked_sub(WORK_TO_NARROW * self.order.len()) else {
                return Answer::Open;
            };
            self.work = left;
            let Some(rest) = ranges.narrow(self.algebra, goal) else {
                continue;
            };
            if let Some(point) = self.corner(&ranges) {
                return Answer::At(point);
            }
            let all = all.get_or_insert_with(|| ranges.clone());
            steps += 1;
            if let Some(answer) = (steps == STEPS_BEFORE_TRYING_ALL)
                .then(|| self.try_all(all))
                .flatten()
            {
                return answer;
            }
            let test = self.algebra.first_test(rest).map(|it| it.0);
            match test.or_else(|| self.cut(&ranges)) {
                Some((id, threshold)) => {
                    open.extend([true, false].into_iter().filter_map(|is_above| {
                        let mut half = ranges.clone();
                        half.confine(id, Span::side(threshold, is_above))?;
                        Some((half, rest))
                    }))
                }
                None if self.undecided == MAX_UNDECIDED => return Answer::Open,
                None => self.undecided += 1,
            }
        }
        if self.undecided == 0 {
            Answer::Never
        } else {
            Answer::Open
        }
    }

    fn variables(&self) -> impl Iterator<Item = Id> {
        (self.order.iter().copied()).filter(|&id| self.algebra[id].kind == Kind::Variable)
    }

    /// The lowest or the highest corner of some ranges, if the goal holds there.
    fn corner(&self, ranges: &Ranges) -> Option<Point> {
        let mut at = ranges.clone();
        [false, true].into_iter().find_map(|is_high| {
            at.move_to(self.algebra, |id| {
                if is_high {
                    ranges.of(id).high
                } else {
                    ranges.of(id).low
                }
            });
            at.decide(self.algebra, self.goal)?.then(|| self.point(&at))
        })
    }

    fn point(&self, at: &Ranges) -> Point {
        Point(self.variables().map(|id| (id, at.of(id).low)).collect())
    }

    /// None if the ranges have too many points.
    fn try_all(&mut self, ranges: &Ranges) -> Option<Answer> {
        let (mut weights, mut count) = (FxHashMap::default(), 1_usize);
        for id in self.variables() {
            weights.insert(id, count);
            count = count.checked_mul(usize::try_from(ranges.of(id).width() + 1).ok()?)?;
        }
        count
            .checked_mul(self.order.len())
            .filter(|&it| it <= self.work)?;
        let (mut at, mut answer) = (ranges.clone(), Answer::Never);
        for number in 0..count {
            let digit = |id| number / weights[&id] % (ranges.of(id).width() as usize + 1);
            at.move_to(self.algebra, |id| ranges.of(id).low + digit(id) as Int);
            self.work -= self.order.len();
            match at.decide(self.algebra, self.goal) {
                Some(true) => return Some(Answer::At(self.point(&at))),
                Some(false) => {}
                None => answer = Answer::Open,
            }
        }
        Some(answer)
    }

    /// Where to halve the ranges: in what widens a node that its operands do not yet bear out.
    fn cut(&self, ranges: &Ranges) -> Option<(Id, Int)> {
        let mut unsettled =
            (self.order.iter().rev()).filter(|&&id| ranges.is_unsettled(self.algebra, id));
        let mut seen = Vec::new();
        let any = || {
            self.variables()
                .find_map(|id| self.cut_in(ranges, id, &mut Vec::new()))
        };
        (unsettled.find_map(|&id| self.cut_in(ranges, id, &mut seen))).or_else(any)
    }

    fn cut_in(&self, ranges: &Ranges, id: Id, seen: &mut Vec<Id>) -> Option<(Id, Int)> {
        if seen.contains(&id) {
            return None;
        }
        seen.push(id);
        let (node, span) = (&self.algebra[id], ranges.of(id));
        let is_open = |&(id, threshold): &(Id, Int)| ranges.of(id).reaches(threshold).is_none();
        let mut operands: Vec<(Id, Int)> = Vec::new();
        match &node.kind {
            Kind::Variable => {
                return (span.width() > 0).then(|| (id, floor(span.low + span.high, 2) + 1));
            }
            Kind::Step(tested, threshold) if is_open(&(*tested, *threshold)) => {
                return Some((*tested, *threshold));
            }
            Kind::Shortfall(_) if span.width() > 0 => return Some((id, 1)),
            Kind::Select(condition, ..) if ranges.decide(self.algebra, *condition).is_none() => {
                return self.algebra.tested(*condition).into_iter().rfind(is_open);
            }
            Kind::Sum(terms) => {
                operands.extend(node.fields.as_ref().map_or(&terms[..], |it| &it.terms))
            }
            other => other.operands(|id| operands.push((id, 1))),
        }
        let width = |&(id, times): &(Id, Int)| ranges.of(id).width() * times.abs();
        operands.retain(|it| width(it) > 0);
        operands.sort_by_key(|it| std::cmp::Reverse(width(it)));
        operands
            .iter()
            .find_map(|it| self.cut_in(ranges, it.0, seen))
    }
}
