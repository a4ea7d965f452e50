//! Instructions that compute.

mod arithmetic;
mod lanes;

use rocr_debug_emulate::instruction::{Assign, Comparison, Op, Place, Reg, Source};
use smallvec::SmallVec;

use self::arithmetic::operate;
use super::inputs::is_bit;
use super::state::{Home, State};
use super::values::{Cases, CellId, Leaf, Tag, only};
use super::{Base, Pointer, Thread};
use crate::algebra::{Condition, Form};
use crate::formula::Formula;
use crate::graph::Step;
use crate::launch::Words;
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
