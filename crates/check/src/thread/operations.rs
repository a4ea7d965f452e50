//! Instructions that compute.

use rocr_debug_emulate::instruction::{
    Assign, Comparison, Op, PRIVATE_APERTURE, Place, Reg, Source,
};
use smallvec::SmallVec;

use super::inputs::{bits_of, is_bit};
use super::state::{Home, Location, Part, State};
use super::values::{Cases, CellId, Leaf, Tag, Values, only};
use super::{Base, Pointer, Thread};
use crate::algebra::{AND, Algebra, Condition, Form, OR};
use crate::formula::{Formula, HIGH_HALF, Number};
use crate::graph::Step;
use crate::launch::Words;
use crate::span::{Int, Span};
use crate::unknown::{Doubt, Reason};

/// The threads that one instruction is for.
#[derive(Clone, Copy)]
pub struct Lanes {
    /// Those that come to it.
    pub path: Condition,
    /// Whether one of those is active.
    pub exec: Condition,
    /// Both.
    pub active: Condition,
}

/// One result in the making.
struct Work<'s> {
    pc: u64,
    assign: &'s Assign,
    formula: Formula,
    care: Condition,
    lanes: Lanes,
}

impl Thread<'_> {
    pub(super) fn active_lanes(&mut self, state: &State) -> Lanes {
        let exec = self.mask(state, Reg::EXEC, state.path);
        let exec = self.values.algebra.given(exec, state.path);
        self.matters |= std::mem::take(&mut self.values.rests_on);
        Lanes {
            path: state.path,
            exec,
            active: self.values.algebra.and(state.path, exec),
        }
    }

    pub(super) fn compute(&mut self, step: &Step, state: &mut State, lanes: Lanes) {
        let instruction = &*step.instruction;
        let is_wanted = |it: &&Assign| !step.is_scc_dead || it.to != Place::Word(Reg::SCC);
        let is_vector = !instruction.text.starts_with("s_");
        let (mut results, mut unknowns) = (SmallVec::<[_; 4]>::new(), [None; 2]);
        for (assign, &formula) in instruction.assigns.iter().zip(&step.formulas) {
            if !is_wanted(&assign) || matches!(assign.op, Op::NonZero) {
                continue;
            }
            let work = Work {
                pc: instruction.address,
                assign,
                formula,
                care: if is_vector { lanes.active } else { lanes.path },
                lanes,
            };
            self.values.rests_on = Words::default();
            self.values.algebra.assume(work.care);
            match assign.op {
                Op::WriteLane => return self.write_lane(state, assign),
                Op::Copy if instruction.text.starts_with("s_getpc") => {
                    self.last_pc = instruction.next;
                    let address = Leaf::Number(Form::constant(instruction.next.into()), Tag::CODE);
                    results.push((assign, self.cells(&work, only(address))));
                }
                _ => results.push((assign, self.result(state, &work, &mut unknowns))),
            }
        }
        for (assign, cells) in results {
            self.write(state, assign, cells, lanes);
            if is_within_exec(assign) {
                self.masks_of.insert(cells[0], lanes.active);
            }
        }
        let last = instruction.assigns.last().filter(is_wanted);
        if let Some(Assign {
            op: Op::NonZero,
            from,
            ..
        }) = last
        {
            self.values.rests_on = Words::default();
            let is_set = self.differs_from_zero(state, from[0], lanes);
            state.set(Reg::SCC, self.values.leaf(Leaf::Mask(is_set)));
        }
    }

    fn write(&mut self, state: &mut State, assign: &Assign, cells: [CellId; 2], lanes: Lanes) {
        let (first, count) = assign.to.registers(self.plan.code.program.dialect);
        for (register, cell) in (0..count).map(|it| first.plus(it)).zip(cells) {
            if !register.is_vector() {
                state.set(register, cell);
                continue;
            }
            let exec = if matches!(assign.op, Op::UnknownEverywhere) {
                Condition::TRUE
            } else {
                lanes.exec
            };
            state.set(
                register,
                self.values.choice(exec, cell, state.get(register)),
            );
            if !state.others.is_empty() {
                let lanes = match (assign.op, assign.from[0]) {
                    (Op::Copy, Source::Place(Place::Word(from))) => {
                        state.lanes(Home::Register(from))
                    }
                    _ => Vec::new(),
                };
                state.replace_lanes(Home::Register(register), lanes);
            }
        }
    }

    /// The cells for a result's registers.
    fn cells(&mut self, work: &Work, cases: Cases) -> [CellId; 2] {
        match work.assign.to {
            Place::Pair(_) => [0, 1].map(|half| {
                let cases = self.values.each([&cases], work.care, |values, [leaf]| {
                    values.halves(leaf)[half]
                });
                self.values.store(&cases)
            }),
            Place::Word(_) => [self.values.store(&cases); 2],
            // An inactive lane's bit is cleared.
            Place::Mask(_) => {
                // It is the same bit however often it is read.
                let cases = match cases.iter().any(|it| matches!(it.1, Leaf::Unknown(_))) {
                    true => only(Leaf::Mask(self.values.bit(&cases, &mut None))),
                    false => cases,
                };
                let (own, clear) = (
                    self.values.store(&cases),
                    self.values.leaf(Leaf::Mask(Condition::FALSE)),
                );
                [self.values.choice(work.lanes.exec, own, clear); 2]
            }
        }
    }

    fn result(
        &mut self,
        state: &State,
        work: &Work,
        unknowns: &mut [Option<Condition>; 2],
    ) -> [CellId; 2] {
        let Assign { op, from, to } = *work.assign;
        let cases = match op {
            Op::ReadLane => return [self.read_lane(state, work); 2],
            _ if work.care == Condition::FALSE => only(Leaf::Unknown(Reason::OtherThreads.into())),
            Op::Copy if matches!(to, Place::Word(_)) => {
                return [self.operand(state, from[0], work.care); 2];
            }
            Op::Copy => self.input(state, from[0], work.care),
            Op::Select => return [self.select(state, work); 2],
            Op::ReadFirstLane => self.first_lane(state, work),
            Op::Gather => only(Leaf::Unknown(Reason::OtherThreads.into())),
            Op::Unknown | Op::UnknownEverywhere => only(Leaf::Unknown(Reason::Instruction.into())),
            Op::CountLanes { high } => self.count_lanes(state, work, high),
            Op::Compare(comparison) if self.is_mask(state, from[0], work.care) => {
                only(self.compare_mask(state, work, comparison))
            }
            _ => {
                let inputs = from.map(|source| self.partial_input(state, source, work.care));
                match op {
                    Op::Bitwise(table)
                        if inputs.iter().flatten().any(|it| it.1.is_mask()) && !to_vector(to) =>
                    {
                        only(self.logic(table, &inputs, unknowns))
                    }
                    _ => self.arithmetic(work, &inputs),
                }
            }
        };
        self.cells(work, cases)
    }

    fn operand(&mut self, state: &State, source: Source, care: Condition) -> CellId {
        match source {
            Source::Place(Place::Word(register)) if !is_bit(source) => state.get(register),
            _ => {
                let cases = self.input(state, source, care);
                self.values.store(&cases)
            }
        }
    }

    fn select(&mut self, state: &State, work: &Work) -> CellId {
        let [otherwise, then, test] = work.assign.from;
        let test = match test {
            Source::Place(Place::Mask(first) | Place::Word(first)) => {
                self.mask(state, first, work.care)
            }
            Source::Constant(value) => (value != 0).into(),
            _ => return self.values.unknown(Reason::Instruction),
        };
        let test = self.values.algebra.given(test, work.care);
        let [then, otherwise] = [then, otherwise].map(|it| self.operand(state, it, work.care));
        let doubt = self.values.algebra.uses_of(test).doubt;
        // A scalar one may be making a mask, which is of use even so.
        if doubt != Doubt::NONE && to_vector(work.assign.to) {
            let arms = [then, otherwise].map(|it| self.values.read(it, work.care));
            let doubts = arms
                .iter()
                .flatten()
                .filter_map(|it| it.1.as_number().err());
            return self.values.unknown(doubts.fold(doubt, |all, it| all | it));
        }
        if self.values.algebra.as_bit(test).is_some()
            && let [[(_, Leaf::Number(a, tag))], [(_, Leaf::Number(b, its))]] = [then, otherwise]
                .map(|it| self.values.read(it, work.care))
                .each_ref()
                .map(|it| &it[..])
            && (a.node, a.scale, tag) == (b.node, b.scale, its)
        {
            let step = self
                .values
                .algebra
                .signed(Form::constant(a.offset - b.offset), 32);
            let form = self.values.algebra.select(test, b.plus(step.offset), *b);
            return self.values.leaf(Leaf::Number(form, *tag));
        }
        self.values.selection(test, then, otherwise)
    }

    fn logic(
        &mut self,
        table: u8,
        inputs: &[Cases; 3],
        unknowns: &mut [Option<Condition>; 2],
    ) -> Leaf {
        let [a, b] = [0, 1].map(|index| self.values.bit(&inputs[index], &mut unknowns[index]));
        let row = |number: u8| Condition::from(table >> number & 1 != 0);
        let algebra = &mut self.values.algebra;
        let [clear, set] = [0, 2].map(|first| algebra.choose(b, row(first + 1), row(first)));
        Leaf::Mask(algebra.choose(a, set, clear))
    }

    fn is_mask(&mut self, state: &State, source: Source, care: Condition) -> bool {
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

    fn differs_from_zero(&mut self, state: &State, source: Source, lanes: Lanes) -> Condition {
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

    fn compare_mask(&mut self, state: &State, work: &Work, comparison: Comparison) -> Leaf {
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

    fn count_lanes(&mut self, state: &State, work: &Work, high: bool) -> Cases {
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

    fn write_lane(&mut self, state: &mut State, assign: &Assign) {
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

    fn read_lane(&mut self, state: &State, work: &Work) -> CellId {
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

    fn first_lane(&mut self, state: &State, work: &Work) -> Cases {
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

    fn arithmetic(&mut self, work: &Work, inputs: &[Cases; 3]) -> Cases {
        let is_refined = self.plan.refined.covers(Doubt::site(work.pc));
        let cases = self
            .values
            .each(inputs.each_ref(), work.care, |values, leaves| {
                operate(values, work, leaves, is_refined)
            });
        match cases[..] {
            // The offset of a variable or of a function from the code.
            [(_, Leaf::Number(form, Tag::CODE))] => {
                let offset = (form.offset as u32).wrapping_sub(self.last_pc as u32) as i32;
                let value = self.last_pc.wrapping_add_signed(offset.into());
                let tag = Tag::of(!value);
                self.bases.insert(
                    tag,
                    Base::One(Pointer {
                        value,
                        source: None,
                    }),
                );
                only(Leaf::Number(form, tag))
            }
            _ => cases,
        }
    }
}

const UNEQUAL: u8 = Comparison::BELOW | Comparison::ABOVE;

/// Whether a result is a mask in which no inactive lane has its bit set.
fn is_within_exec(assign: &Assign) -> bool {
    let is_exec = |index: usize| assign.from[index] == Source::Place(Place::Word(Reg::EXEC));
    match (assign.to, assign.op) {
        (Place::Mask(_), _) => true,
        (_, Op::Bitwise(table)) => {
            is_exec(0) && table & 0b0011 == 0 || is_exec(1) && table & 0b0101 == 0
        }
        _ => false,
    }
}

fn to_vector(to: Place) -> bool {
    matches!(to, Place::Word(first) | Place::Pair(first) if first.is_vector())
}

fn operate(values: &mut Values, work: &Work, mut leaves: [Leaf; 3], is_refined: bool) -> Leaf {
    let Assign { op, from, to } = *work.assign;
    let algebra = &mut values.algebra;
    let compared = match op {
        Op::Compare(comparison) => {
            Number::compared(comparison.kind, comparison.bits).map(|it| (comparison, it))
        }
        _ => None,
    };
    if let (Formula::Half(_), [Leaf::Number(..), Leaf::Number(..), Leaf::Unknown(doubt)]) =
        (work.formula, leaves)
    {
        let high = algebra.unknown(HIGH_HALF, doubt);
        leaves[2] = Leaf::number(algebra.times(high, 1 << 16));
    }
    let site = Doubt::site(work.pc);
    let numbers = leaves.map(Leaf::as_number);
    let [Ok(a), Ok(b), Ok(c)] = numbers else {
        let is_stack = |it: &(Form, Tag)| it.0.value() == Some((PRIVATE_APERTURE >> 32).into());
        let own = match work.formula == Formula::None && compared.is_none() {
            true => site,
            false if numbers.iter().flatten().any(is_stack) => Doubt::STACK,
            false => {
                let tags = numbers
                    .iter()
                    .flatten()
                    .map(|it| it.1)
                    .filter(|&it| it != Tag::NONE);
                tags.fold(Doubt::NONE, |all, it| all | it.as_doubt())
            }
        };
        return Leaf::Unknown(
            numbers
                .iter()
                .filter_map(|it| it.err())
                .fold(own, |all, it| all | it),
        );
    };
    if (compared.is_some() || work.formula == Formula::Subtract) && a.1 != b.1 {
        values
            .related
            .extend(Some([a.1, b.1]).filter(|it| !it.contains(&Tag::NONE)));
    }
    let (forms, bits) = (
        [a.0, b.0, c.0],
        if matches!(to, Place::Pair(_)) { 64 } else { 32 },
    );
    let unsigned =
        |algebra: &mut Algebra| [0, 1, 2].map(|it| algebra.unsigned(forms[it], bits_of(from[it])));
    let form = if forms.iter().all(|it| it.value().is_some()) {
        match op.apply(0, unsigned(algebra).map(|it| it.offset as u64)) {
            Some(value) => Form::constant(value.into()),
            None => return Leaf::Unknown(Reason::Instruction.into()),
        }
    } else if let Some((comparison, number)) = compared {
        return Leaf::Mask(compare(algebra, comparison.outcomes, number, a.0, b.0));
    } else if let Some(form) = algebra.attempt(|it| {
        let form = work.formula.apply(it, forms, bits)?;
        Some(it.congruent(form, bits))
    }) {
        form
    } else if is_refined {
        let inputs = unsigned(algebra);
        algebra.function(op, inputs, if is_bit(Source::Place(to)) { 1 } else { bits })
    } else {
        return Leaf::Unknown(site);
    };
    match is_bit(Source::Place(to)) {
        true if compared.is_some() => Leaf::Mask((form != Form::ZERO).into()),
        true => Leaf::Carry(form),
        false => Leaf::Number(
            algebra.congruent(form, bits),
            tag(algebra, work.formula, [a, b, c]),
        ),
    }
}

/// An offset leaves a pointer one, and so does its alignment.
fn tag(algebra: &Algebra, formula: Formula, [a, b, c]: [(Form, Tag); 3]) -> Tag {
    let rest = b.1.0.wrapping_add(c.1.0);
    let is_small = |form: Form| algebra.span(form).is_within(Span::new(-(1 << 16), 1 << 16));
    let aligns = |form: Form| form.value().is_some_and(|it| it as u32 >> 16 == 0xffff);
    match formula {
        Formula::Add => Tag(a.1.0.wrapping_add(rest)),
        Formula::Subtract => Tag(a.1.0.wrapping_sub(rest)),
        Formula::Bitwise(OR) if is_small(a.0) || is_small(b.0) => Tag(a.1.0 ^ b.1.0),
        Formula::Bitwise(AND) if aligns(a.0) || aligns(b.0) => Tag(a.1.0 ^ b.1.0),
        Formula::Multiply
        | Formula::MultiplyOf(_)
        | Formula::ShiftLeft(_)
        | Formula::ShiftBy(_)
        | Formula::XorThenAdd => c.1,
        _ => Tag::NONE,
    }
}

fn compare(algebra: &mut Algebra, outcomes: u8, number: Number, a: Form, b: Form) -> Condition {
    let outcomes = outcomes & (UNEQUAL | Comparison::EQUAL);
    let difference = if matches!(outcomes, Comparison::EQUAL | UNEQUAL) {
        let difference = algebra.subtract(a, b);
        let difference = algebra.congruent(difference, number.0);
        algebra.signed(difference, number.0)
    } else {
        let [a, b] = [a, b].map(|it| number.of(algebra, it));
        algebra.subtract(a, b)
    };
    let [below, equal, above] =
        [Comparison::BELOW, Comparison::EQUAL, Comparison::ABOVE].map(|it| outcomes & it != 0);
    let mut from =
        |threshold: Int, under: bool, over: Condition| match Condition::from(under) == over {
            true => over,
            false => {
                let test = algebra.at_least_zero(difference.plus(-threshold));
                algebra.choose(test, over, under.into())
            }
        };
    let not_below = from(1, equal, above.into());
    from(0, below, not_below)
}
