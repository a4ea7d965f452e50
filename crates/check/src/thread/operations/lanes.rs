//! Instructions that treat a wave's lanes together: masks, counts, and moves between lanes.

use rocr_debug_emulate::instruction::{Assign, Comparison, Place, Source};

use super::{Lanes, UNEQUAL, Work};
use crate::algebra::{Condition, Form};
use crate::span::Int;
use crate::thread::Thread;
use crate::thread::inputs::bits_of;
use crate::thread::state::{Home, Location, Part, State};
use crate::thread::values::{Cases, CellId, Leaf, only};
use crate::unknown::Reason;

impl Thread<'_> {
    pub(super) fn is_mask(&mut self, state: &State, source: Source, care: Condition) -> bool {
        let Source::Place(Place::Word(first) | Place::Pair(first)) = source else {
            return false;
        };
        !first.is_vector()
            && self
                .values
                .read(state.get(first), care)
                .iter()
                .any(|it| it.1.is_mask())
    }

    pub(super) fn differs_from_zero(
        &mut self,
        state: &State,
        source: Source,
        lanes: Lanes,
    ) -> Condition {
        if let Source::Place(Place::Word(first) | Place::Pair(first)) = source
            && self.is_mask(state, source, lanes.path)
        {
            let is_whole = bits_of(source) == self.lanes();
            return match is_whole {
                true => self.in_any_lane(state, first, lanes),
                false => self.values.either(Reason::OtherThreads.into()),
            };
        }
        let number = self.input(state, source, lanes.path);
        let cases = self
            .values
            .each([&number], lanes.path, |values, [leaf]| match leaf {
                Leaf::Number(form, _) => {
                    let form = values.algebra.signed(form, bits_of(source));
                    let is_zero = values.algebra.equal(form, Form::ZERO);
                    Leaf::Mask(values.algebra.not(is_zero))
                }
                other => other,
            });
        self.values.bit(&cases, &mut None)
    }

    pub(super) fn compare_mask(
        &mut self,
        state: &State,
        work: &Work,
        comparison: Comparison,
    ) -> Leaf {
        let [mask, other, _] = work.assign.from;
        let is_test =
            matches!(comparison.outcomes, Comparison::EQUAL | UNEQUAL) && other == Source::ZERO;
        if !is_test {
            return Leaf::Unknown(Reason::OtherThreads.into());
        }
        let any = self.differs_from_zero(state, mask, work.lanes);
        Leaf::Mask(if comparison.outcomes == UNEQUAL {
            any
        } else {
            self.values.algebra.not(any)
        })
    }

    pub(super) fn count_lanes(&mut self, state: &State, work: &Work, high: bool) -> Cases {
        let (mask, base) = (
            work.assign.from[0],
            self.input(state, work.assign.from[1], work.care),
        );
        let lane = self.lane();
        if mask != Source::Constant(u32::MAX.into()) {
            // No bit lies below the first lane. By that the compiler elects one for an atomic.
            let is_first = lane.map_or(Condition::FALSE, |it| {
                self.values.algebra.at_least(Form::ZERO, it)
            });
            let (base, other) = (
                self.values.store(&base),
                self.values.unknown(Reason::OtherThreads),
            );
            let count = self.values.selection(is_first, base, other);
            return self.values.read(count, work.care);
        }
        self.values.each([&base], work.care, |values, [base]| {
            match (lane, base.as_number()) {
                (Some(lane), Ok((base, _))) => {
                    let algebra = &mut values.algebra;
                    let (is_high, low) = (algebra.quotient(lane, 32), algebra.remainder(lane, 32));
                    let above = algebra.multiply(is_high, low);
                    let count = if high {
                        above
                    } else {
                        algebra.subtract(lane, above)
                    };
                    Leaf::number(algebra.add(base, count))
                }
                (_, base) => Leaf::Unknown(base.err().unwrap_or(Reason::OtherThreads.into())),
            }
        })
    }

    fn constant(&mut self, state: &State, source: Source) -> Option<Int> {
        match self.input(state, source, state.path)[..] {
            [(_, Leaf::Number(form, _))] => form.value(),
            _ => None,
        }
    }

    pub(super) fn write_lane(&mut self, state: &mut State, assign: &Assign) {
        let (Place::Word(to), [value, lane, _]) = (assign.to, assign.from) else {
            return;
        };
        match self.constant(state, lane) {
            Some(lane) => {
                let cell = self.operand(state, value, state.path);
                state.put(
                    Location(Home::Register(to), Part::Lane(lane as u8 & 63)),
                    cell,
                );
            }
            None => state.replace_lanes(Home::Register(to), Vec::new()),
        }
        state.set(to, self.values.unknown(Reason::OtherThreads));
    }

    pub(super) fn read_lane(&mut self, state: &State, work: &Work) -> CellId {
        let [from, lane, _] = work.assign.from;
        let spilt = match (from, self.constant(state, lane)) {
            (Source::Place(Place::Word(from)), Some(lane)) => state
                .others
                .get(&Location(Home::Register(from), Part::Lane(lane as u8 & 63))),
            _ => None,
        };
        spilt
            .copied()
            .unwrap_or_else(|| self.values.unknown(Reason::OtherThreads))
    }

    pub(super) fn first_lane(&mut self, state: &State, work: &Work) -> Cases {
        let cases = self.input(state, work.assign.from[0], work.care);
        let leaf = self.values.joined(&cases);
        let Leaf::Number(form, tag) = leaf else {
            return only(leaf);
        };
        let other = Leaf::Unknown(Reason::OtherThreads.into());
        if let Some((_, given)) = self.plan.replay {
            let known = self.first_lanes.entry(work.pc).or_insert(form.value());
            *known = known.filter(|&it| Some(it) == form.value());
            let of_first = |value: &Option<Int>| {
                value.map_or(other, |it| Leaf::Number(Form::constant(it), tag))
            };
            return given.get(&work.pc).map(of_first).map_or(cases, only);
        }
        let algebra = &mut self.values.algebra;
        if !algebra.uses(form).varies_by_lane {
            return cases;
        }
        self.first_lanes.insert(work.pc, None);
        let is_full = !algebra.uses_of(work.care).varies_by_lane;
        let first =
            (self.ids.to_first_lane().filter(|_| is_full)).map(|mut it| it.form(algebra, form));
        let first = first.filter(|&it| !algebra.uses(it).varies_by_lane);
        only(first.map_or(other, |it| Leaf::Number(it, tag)))
    }
}
