//! The words that operations make.

use super::{Key, Slicer, Slot};
use crate::expression::{Made, Number, Word};
use crate::instruction::{Instruction, Op, Place, Reg, Source};
use crate::trace::{Point, Term};

impl Slicer<'_> {
    /// The source of a word that an instruction wrote, at a time that no trace covers.
    pub(super) fn written_at(&mut self, point: Point, register: Reg, key: Key) -> Made {
        let Some(instruction) = self.surroundings.code.instruction(point.pc) else {
            return Made::Unknown;
        };
        let dialect = self.trace.dialect;
        for assign in instruction.assigns.iter().rev() {
            let to = Term::bound(Source::Place(assign.to), dialect, |register| register);
            let Some(half) = to.ids().iter().position(|&it| it == register) else {
                continue;
            };
            let source = match (assign.op, assign.from[1]) {
                (Op::NonZero, _) => return Made::Unknown,
                (Op::ReadLane, Source::Constant(lane)) => Some((lane % 64) as u8),
                // The compiler reads the first lane of a value that all active lanes share.
                (Op::ReadFirstLane, _) => Some(key.lane),
                _ => None,
            };
            let bind = |from| Term::bound(from, dialect, |it| Slot::Before(point, it));
            let to = (matches!(assign.to, Place::Mask(_)), half);
            return self.operation(
                &instruction,
                assign.op,
                assign.from.map(bind),
                to,
                source,
                key,
            );
        }
        self.untraced_load(&instruction, point, register, key)
    }

    /// The source of one half of an operation's result, which is a mask or not.
    pub(super) fn operation(
        &mut self,
        instruction: &Instruction,
        op: Op,
        from: [Term<Slot>; 3],
        (is_mask, half): (bool, usize),
        source_lane: Option<u8>,
        key: Key,
    ) -> Made {
        let lane = key.lane;
        let computed = |op, from, half: usize| Made::Computed {
            op,
            from,
            half: half as u8,
            lane,
        };
        match op {
            Op::Unknown | Op::UnknownEverywhere => Made::Unknown,
            _ if is_mask && key.is_bit => computed(op, from.map(|it| self.number(it, lane)), 0),
            Op::Copy | Op::Bitwise(_) | Op::Select if key.is_bit => {
                let [a, b] = [from[0], from[1]].map(|it| self.bit(it, half, lane));
                computed(op, [a, b, self.number(from[2], lane)], 0)
            }
            Op::WriteLane if key.is_bit => Made::OneOf(vec![self.bit(from[0], 0, self.lane).low]),
            Op::ReadLane if key.is_bit && lane == self.lane => match (from[0], source_lane) {
                (Term::Word(slot), Some(source)) => {
                    Made::OneOf(vec![self.part(slot, source, true)])
                }
                _ => Made::Unknown,
            },
            _ if is_mask || key.is_bit => Made::Unknown,
            Op::ReadLane | Op::ReadFirstLane | Op::Gather => match source_lane {
                Some(source) => Made::OneOf(vec![self.number(from[0], source).low]),
                None => self.in_any_lane(from[0]),
            },
            Op::WriteLane => Made::OneOf(vec![self.number(from[0], lane).low]),
            Op::Copy if instruction.text.starts_with("s_getpc") => {
                let pc = self.push(Word {
                    pc: Some(instruction.address),
                    ..Word::new(
                        Some((instruction.next >> (32 * half)) as u32),
                        Made::Constant,
                    )
                });
                Made::OneOf(vec![pc])
            }
            // The low half of these rests on no high half, which may well be garbage.
            Op::Copy | Op::Add | Op::Subtract | Op::Accumulate(_) | Op::Product(_) if half == 0 => {
                let low = |term| match term {
                    Term::Pair([low, _]) => Term::Word(low),
                    other => other,
                };
                computed(op, from.map(|it| self.number(low(it), lane)), 0)
            }
            _ => computed(op, from.map(|it| self.number(it, lane)), half),
        }
    }

    /// A copy of some lane's word of a register.
    fn in_any_lane(&mut self, term: Term<Slot>) -> Made {
        let Term::Word(Slot::Traced(_)) = term else {
            return Made::Unknown;
        };
        let lanes = 0..self.trace.dialect.lanes as u8;
        Made::OneOf(lanes.map(|lane| self.number(term, lane).low).collect())
    }

    /// A lane's bit of one half of a scalar.
    fn bit(&mut self, term: Term<Slot>, half: usize, lane: u8) -> Number {
        match term {
            Term::Word(slot) => self.number(Term::Mask([slot; 2]), lane),
            Term::Pair(slots) | Term::Mask(slots) => {
                self.number(Term::Mask([slots[half]; 2]), lane)
            }
            Term::Constant(value) => {
                let bit = value >> (32 * half) >> (lane % 32) & 1;
                self.number(Term::Constant(bit), lane)
            }
            _ => self.number(Term::Unknown, lane),
        }
    }
}
