//! Runs a loop once for all its turns.
//!
//! A survey finds what a turn changes, and how. Whatever grows by a fixed step is then written in
//! terms of the turn's number, and the body is run with that as a variable.

use std::collections::BTreeMap;

use rocr_debug_emulate::instruction::PRIVATE_APERTURE;

use super::Thread;
use super::control::{Pending, Turn};
use super::state::{Location, State};
use super::turns::Turns;
use super::values::{Cases, CellId, Leaf, Tag, Values, only};
use crate::algebra::{Condition, Form, Id, Kind, Substitution};
use crate::graph::Graph;
use crate::launch::Words;
use crate::span::Span;
use crate::unknown::Doubt;

/// Enough for a value that is doubled or halved.
const MAX_UNROLLED: usize = 66;
const MAX_SURVEYS: usize = 8;

/// How a value goes from turn to turn.
#[derive(Clone)]
enum Course {
    Lost,
    /// From one of these, by a step. It is a pair's high half, if the width is 64.
    Steady {
        start: Cases,
        step: Form,
        bits: u32,
    },
    /// It is what the turn before has computed from the steady ones.
    Trailing {
        start: Cases,
        next: Leaf,
    },
}

/// A location that a turn changes.
#[derive(Clone)]
struct Carried {
    /// Stands for it in the survey, if it starts as a number.
    variable: Option<(Form, Tag)>,
    course: Course,
    rests_on: Words,
}

/// One loop, entered in one state.
pub struct Loop {
    entry: State,
    /// Whether the thread is active there.
    exec: Condition,
    pub site: Doubt,
    /// What is as new as this differs from turn to turn.
    pub mark: Id,
    carried: BTreeMap<Location, Carried>,
}

impl Thread<'_> {
    /// The states in which the loop is left.
    pub(super) fn run_loop(&mut self, graph: &Graph, header: usize, state: State) -> Pending {
        let (site, mut exits) = (Doubt::site(graph.0[header].address), Pending::default());
        let outer = (self.loops, self.carries_stack_pointer);
        let is_unrolled = self.plan.replay.is_some() || self.plan.refined.covers(site);
        let mut state = Some(state);
        for _ in 0..if is_unrolled { MAX_UNROLLED } else { 0 } {
            let Some(entry) = state.take_if(|_| self.has_steps_to_spare()) else {
                break;
            };
            let doubt = self.values.algebra.uses_of(entry.path).doubt;
            let turn = self.region(graph, Some(header), entry);
            (turn.exits.0.into_iter())
                .for_each(|(block, state)| self.add(&mut exits, block, state));
            state = turn.again;
            if state
                .as_ref()
                .is_none_or(|it| self.values.algebra.uses_of(it.path).doubt != doubt)
            {
                break;
            }
        }
        self.loops |= site;
        let rest = state
            .map(|it| self.summarise(graph, header, it))
            .unwrap_or_default();
        (self.loops, self.carries_stack_pointer) = outer;
        (rest.0.into_iter()).for_each(|(block, state)| self.add(&mut exits, block, state));
        exits
    }

    fn summarise(&mut self, graph: &Graph, header: usize, entry: State) -> Pending {
        let (address, touches) = (graph.0[header].address, self.touches.len());
        let mut this = Loop {
            exec: self.active_lanes(&entry).exec,
            site: Doubt::site(address),
            mark: self.values.algebra.mark(),
            carried: BTreeMap::new(),
            entry,
        };
        for _ in 0..MAX_SURVEYS {
            let start = this.surveyed(&mut self.values);
            let Turn { again, exits } = self.region(graph, Some(header), start.clone());
            let again = match again {
                None if this.carried.is_empty() => return exits,
                _ if self.is_spent() => break,
                None => break,
                Some(again) => again,
            };
            self.touches.truncate(touches);
            if self.add_changes(&mut this, &start, &again) {
                continue;
            }
            this.find_courses(&mut self.values, &again);
            let goes_on = self.values.algebra.given(again.path, this.entry.path);
            self.matters |= this.arguments_behind(&self.values, &[], &[goes_on]);
            let turns = Turns::of(&mut self.values, &this, this.entry.path, goes_on);
            let start = this.at(&mut self.values, turns.counter, turns.is_reached);
            let turn = self.region(graph, Some(header), start.clone());
            if let Some(beyond) = turns.beyond.filter(|_| this.has_steady()) {
                self.lose(address, beyond, turns.doubt | this.site);
            }
            return turns.leave(&mut self.values, &this.entry, start.path, turn);
        }
        self.lose(
            address,
            this.entry.path,
            crate::unknown::Reason::Effort.into(),
        );
        Pending::default()
    }

    /// Says whether a turn changes anything that is not known to be carried.
    fn add_changes(&mut self, this: &mut Loop, start: &State, again: &State) -> bool {
        let count = this.carried.len();
        for location in start.differences(again) {
            let before = start.at(location);
            if this.carried.contains_key(&location)
                || matches!(self.values.as_leaf(before), Some(Leaf::Unknown(_)))
            {
                continue;
            }
            let care = this.care(&mut self.values, location, again.path);
            self.values.rests_on = Words::default();
            let [before, after] = [before, again.at(location)].map(|it| self.values.read(it, care));
            if is_same(&mut self.values, &before, &after, care) {
                // With other arguments it might have changed.
                self.matters |= self.values.rests_on;
                continue;
            }
            let care = this.care(&mut self.values, location, this.entry.path);
            let first = self.values.read(start.at(location), care);
            let is_number = |cases: &Cases| cases.iter().all(|it| matches!(it.1, Leaf::Number(..)));
            let stack = Leaf::number(Form::constant((PRIVATE_APERTURE >> 32).into()));
            self.carries_stack_pointer |= first.iter().any(|it| it.1 == stack);
            let variable = (is_number(&first) && is_number(&after)).then(|| {
                let form = self
                    .values
                    .algebra
                    .variable(Span::unsigned(32), location.is_per_lane());
                (form, Tag::of(1 << 62 | form.node.index() as u64))
            });
            let carried = Carried {
                variable,
                course: Course::Lost,
                rests_on: Words::default(),
            };
            this.carried.insert(location, carried);
        }
        this.carried.len() > count
    }
}

fn is_same(values: &mut Values, before: &Cases, after: &Cases, care: Condition) -> bool {
    if before.iter().chain(after).any(|it| it.1.is_mask()) {
        let [before, after] = [before, after].map(|it| values.bit(it, &mut None));
        let opposite = values.algebra.not(after);
        let differs = values.algebra.choose(before, opposite, after);
        let differs = values.algebra.and(differs, care);
        return !values.algebra.may_hold(differs);
    }
    let pairs = values.together([before, after], care);
    pairs
        .iter()
        .all(|(_, [before, after])| before == after || matches!(before, Leaf::Unknown(_)))
}

impl Loop {
    /// An inactive lane's registers stay as they are.
    fn care(&self, values: &mut Values, location: Location, path: Condition) -> Condition {
        if location.is_per_lane() {
            values.algebra.and(path, self.exec)
        } else {
            path
        }
    }

    pub fn has_steady(&self) -> bool {
        self.carried
            .values()
            .any(|it| matches!(it.course, Course::Steady { .. }))
    }

    fn put(&self, values: &mut Values, state: &mut State, location: Location, cell: CellId) {
        let exec = if location.is_per_lane() {
            self.exec
        } else {
            Condition::TRUE
        };
        state.put(location, values.choice(exec, cell, self.entry.at(location)));
    }

    /// The state at the start of any turn, with a variable for each number that is carried.
    fn surveyed(&self, values: &mut Values) -> State {
        let mut state = self.entry.clone();
        values.rests_on = Words::default();
        for (&location, carried) in &self.carried {
            let leaf = carried
                .variable
                .map_or(Leaf::Unknown(self.site), |it| Leaf::Number(it.0, it.1));
            let cell = values.leaf(leaf);
            self.put(values, &mut state, location, cell);
        }
        state
    }

    /// The carried locations that some forms and conditions rest on; none if anything else in them
    /// differs from turn to turn.
    fn behind(
        &self,
        values: &Values,
        forms: &[Form],
        conditions: &[Condition],
    ) -> Vec<Option<Location>> {
        let below = values
            .algebra
            .below(forms, conditions, self.mark)
            .into_iter();
        let leaves =
            below.filter(|&id| matches!(values.algebra[id].kind, Kind::Variable | Kind::Unknown));
        let owner = |id| {
            self.carried
                .iter()
                .find(|it| it.1.variable.is_some_and(|it| it.0.node == id))
        };
        leaves.map(|id| owner(id).map(|it| *it.0)).collect()
    }

    fn arguments_behind(&self, values: &Values, forms: &[Form], conditions: &[Condition]) -> Words {
        let mut words = Words::default();
        (self.behind(values, forms, conditions).iter().flatten())
            .for_each(|it| words |= self.carried[it].rests_on);
        words
    }

    fn find_courses(&mut self, values: &mut Values, again: &State) {
        let mut found = BTreeMap::new();
        for (&location, carried) in &self.carried {
            let [first, later] =
                [self.entry.path, again.path].map(|it| self.care(values, location, it));
            values.rests_on = Words::default();
            let (start, next) = (
                values.read(self.entry.at(location), first),
                values.read(again.at(location), later),
            );
            values.algebra.assume(later);
            if let (Some(variable), Leaf::Number(next, tag)) =
                (carried.variable, values.joined(&next))
            {
                found.insert(location, (variable, start, (next, tag), values.rests_on));
            }
        }
        for pass in 0..3 {
            for (location, (variable, start, next, rests_on)) in &found {
                let care = self.care(values, *location, again.path);
                values.algebra.assume(care);
                let change = values.algebra.subtract(next.0, variable.0);
                let change = values.algebra.congruent(change, 32);
                let is_steady = |it: &Option<Location>| {
                    it.is_some_and(|it| matches!(self.carried[&it].course, Course::Steady { .. }))
                };
                let course = match (pass, &self.behind(values, &[change], &[])[..]) {
                    _ if !matches!(self.carried[location].course, Course::Lost) => continue,
                    (0, []) if next.1 == variable.1 => Course::Steady {
                        start: start.clone(),
                        step: values.algebra.signed(change, 32),
                        bits: 32,
                    },
                    (1, [Some(low)]) if low != location && is_steady(&Some(*low)) => {
                        let (own, first, after, _) = &found[low];
                        let pairs = [[*own, *variable], [*after, *next]]
                            .map(|it| values.pair(it.map(|it| Leaf::number(it.0))));
                        let [Leaf::Number(before, _), Leaf::Number(after, _)] = pairs else {
                            continue;
                        };
                        let change = values.algebra.subtract(after, before);
                        let change = values.algebra.congruent(change, 64);
                        if !self.behind(values, &[change], &[]).is_empty() {
                            continue;
                        }
                        let step = values.algebra.signed(change, 64);
                        let care = self.care(values, *location, self.entry.path);
                        let start =
                            values.each([first, start], care, |values, halves| values.pair(halves));
                        Course::Steady {
                            start,
                            step,
                            bits: 64,
                        }
                    }
                    (2, _) if self.behind(values, &[next.0], &[]).iter().all(is_steady) => {
                        let source = found.values().find(|it| it.0.1 == next.1);
                        let tag = source.map(|it| {
                            values
                                .joined(&it.1)
                                .as_number()
                                .map_or(Tag::NONE, |it| it.1)
                        });
                        Course::Trailing {
                            start: start.clone(),
                            next: Leaf::Number(next.0, tag.unwrap_or(next.1)),
                        }
                    }
                    _ => continue,
                };
                let mut rests_on = *rests_on;
                rests_on |= self.arguments_behind(values, &[next.0], &[]);
                if let Some(carried) = self.carried.get_mut(location) {
                    (carried.course, carried.rests_on) = (course, rests_on);
                }
            }
        }
    }

    /// What a carried location holds at the start of a turn.
    fn value(&self, values: &mut Values, carried: &Carried, turn: Form, care: Condition) -> Cases {
        match &carried.course {
            Course::Lost => only(Leaf::Unknown(self.site)),
            &Course::Steady {
                ref start,
                step,
                bits,
            } => values.each([start], care, |values, [start]| {
                let (Leaf::Number(start, tag), true) =
                    (start, values.algebra.can_multiply(step, turn))
                else {
                    return Leaf::Unknown(self.site);
                };
                let distance = values.algebra.multiply(step, turn);
                let sum = values.algebra.add(start, distance);
                match bits {
                    64 => values.halves(Leaf::number(sum))[1],
                    _ => Leaf::Number(values.algebra.congruent(sum, 32), tag),
                }
            }),
            Course::Trailing { start, next } => {
                let is_later = values.algebra.at_least_zero(turn.plus(-1));
                let mut cases = Cases::new();
                if let Leaf::Number(next, tag) = *next {
                    let later = values.algebra.and(care, is_later);
                    let needed = self.behind(values, &[next], &[]);
                    let next = self
                        .substitution(values, &needed, turn.plus(-1), later)
                        .form(&mut values.algebra, next);
                    cases.push((
                        is_later,
                        Leaf::Number(values.algebra.congruent(next, 32), tag),
                    ));
                }
                cases.extend(
                    start
                        .iter()
                        .map(|it| (values.algebra.unless(it.0, is_later), it.1)),
                );
                cases
            }
        }
    }

    fn substitution(
        &self,
        values: &mut Values,
        needed: &[Option<Location>],
        turn: Form,
        care: Condition,
    ) -> Substitution {
        let known = needed.iter().flatten().filter_map(|location| {
            let carried = &self.carried[location];
            let cases = self.value(values, carried, turn, care);
            values.algebra.assume(care);
            let (form, _) = values.joined(&cases).as_number().ok()?;
            Some((carried.variable?.0.node, values.algebra.unsigned(form, 32)))
        });
        Substitution::of(known.collect::<Vec<_>>())
    }

    /// A condition of the survey's, in one turn.
    pub fn in_turn(&self, values: &mut Values, condition: Condition, turn: Form) -> Condition {
        let (needed, care) = (self.behind(values, &[], &[condition]), self.entry.path);
        let mut substitution = self.substitution(values, &needed, turn, care);
        values.algebra.assume(care);
        substitution.condition(&mut values.algebra, condition)
    }

    /// The state at the start of a turn.
    fn at(&self, values: &mut Values, turn: Form, is_reached: Condition) -> State {
        let mut state = self.entry.clone();
        state.path = values.algebra.and(state.path, is_reached);
        for (&location, carried) in &self.carried {
            let care = self.care(values, location, state.path);
            values.algebra.assume(care);
            let cases = self.value(values, carried, turn, care);
            values.rests_on = carried.rests_on;
            let cell = values.store(&cases);
            self.put(values, &mut state, location, cell);
        }
        state
    }
}
