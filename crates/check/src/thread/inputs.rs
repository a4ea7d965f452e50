//! Reads an instruction's operands.

use rocr_debug_emulate::instruction::{Modifier, Place, Reg, Source};

use super::Thread;
use super::operations::Lanes;
use super::state::State;
use super::values::{Cases, Leaf, only};
use crate::algebra::{Condition, Form};
use crate::formula::Number;
use crate::span::{Int, Span};
use crate::unknown::{Doubt, Reason};

/// Whether an operand is one bit for each thread.
pub fn is_bit(source: Source) -> bool {
    matches!(
        source,
        Source::Place(Place::Mask(_) | Place::Word(Reg::SCC))
    )
}

pub fn bits_of(source: Source) -> u32 {
    match source {
        Source::Place(Place::Pair(_))
        | Source::Modified(Place::Pair(_), _)
        | Source::Constant(_) => 64,
        _ => 32,
    }
}

impl Thread<'_> {
    /// The thread's lane, if that is known.
    pub(super) fn lane(&mut self) -> Option<Form> {
        let lanes = self.lanes().into();
        Some(self.values.algebra.remainder(self.ids.number?, lanes))
    }

    /// The thread's bit of the mask in a register, and in the next if waves are that wide.
    pub(super) fn mask(&mut self, state: &State, first: Reg, care: Condition) -> Condition {
        let (low, high, mut unknown) = (state.get(first), state.get(first.plus(1)), None);
        let cases = self.values.read(low, care);
        let own = self.values.bit(&cases, &mut unknown);
        if self.lanes() == 32 || first == Reg::SCC || low == high {
            return own;
        }
        let cases = self.values.read(high, care);
        let other = self.values.bit(&cases, &mut unknown);
        if own == other {
            return own;
        }
        let is_high = match self.lane() {
            Some(lane) => self.values.algebra.at_least_zero(lane.plus(-32)),
            None => self.values.either(Reason::OtherThreads.into()),
        };
        self.values.algebra.choose(is_high, other, own)
    }

    /// Whether any lane has its bit set in a mask. The thread's own bit says so only if all lanes
    /// that can have theirs set agree.
    pub(super) fn in_any_lane(&mut self, state: &State, first: Reg, lanes: Lanes) -> Condition {
        let is_number = |it: Option<Leaf>| matches!(it, Some(Leaf::Number(..)));
        let is_of_active = first == Reg::EXEC
            || self.masks_of.get(&state.get(first)) == Some(&lanes.active)
            || is_number(self.values.as_leaf(state.get(first)));
        let own = self.mask(state, first, lanes.path);
        let own = self.values.algebra.given(own, lanes.active);
        let uses = self.values.algebra.uses_of(own);
        let is_vote = match self.plan.replay {
            Some((_, given)) => given.contains_key(&self.pc),
            None => uses.varies_by_lane || !is_of_active,
        };
        if !is_vote && uses.doubt == Doubt::NONE {
            return own;
        }
        self.first_lanes.insert(self.pc, None);
        let doubt = if uses.doubt == Doubt::NONE {
            Reason::OtherThreads.into()
        } else {
            uses.doubt
        };
        let in_others = self.values.either(doubt);
        self.values.algebra.or(own, in_others)
    }

    /// An operand. A bit is read as 0 or 1.
    pub(super) fn input(&mut self, state: &State, source: Source, care: Condition) -> Cases {
        match source {
            Source::Constant(value) => only(Leaf::number(Form::constant(value.into()))),
            Source::Unknown => only(Leaf::Unknown(Reason::Instruction.into())),
            Source::Place(Place::Mask(first) | Place::Word(first @ Reg::SCC)) => {
                self.bit_as_number(state, first, care)
            }
            Source::Place(Place::Word(register)) => self.values.read(state.get(register), care),
            Source::Place(Place::Pair(first)) => {
                let [low, high] =
                    [0, 1].map(|half| self.values.read(state.get(first.plus(half)), care));
                self.values
                    .each([&low, &high], care, |values, halves| values.pair(halves))
            }
            Source::Modified(place, modifier) => {
                let whole = self.input(state, Source::Place(place), care);
                self.values.each([&whole], care, |values, [leaf]| {
                    let form = match leaf.as_number() {
                        Ok((form, _)) => form,
                        Err(doubt) => return Leaf::Unknown(doubt),
                    };
                    let algebra = &mut values.algebra;
                    Leaf::number(match modifier {
                        Modifier::Field {
                            shift,
                            bits,
                            signed,
                        } => {
                            let field = Number((shift + bits).into(), signed).of(algebra, form);
                            algebra.quotient(field, 1 << shift)
                        }
                        Modifier::Sign {
                            bit,
                            absolute,
                            negated,
                        } => {
                            let form = if absolute {
                                algebra.unsigned(form, bit.into())
                            } else {
                                form
                            };
                            form.plus(Int::from(negated) << bit)
                        }
                    })
                })
            }
        }
    }

    /// The same, but a pair may lack a half: compilers leave one undefined if no result needs it.
    pub(super) fn partial_input(
        &mut self,
        state: &State,
        source: Source,
        care: Condition,
    ) -> Cases {
        let Source::Place(Place::Pair(first)) = source else {
            return self.input(state, source, care);
        };
        let [low, high] = [0, 1].map(|half| self.values.read(state.get(first.plus(half)), care));
        self.values.each([&low, &high], care, |values, halves| {
            let has_number = halves.iter().any(|it| it.as_number().is_ok());
            let halves = halves.map(|half| match half.as_number() {
                Err(doubt) if has_number => {
                    Leaf::number(values.algebra.unknown(Span::unsigned(32), doubt))
                }
                _ => half,
            });
            values.pair(halves)
        })
    }

    fn bit_as_number(&mut self, state: &State, first: Reg, care: Condition) -> Cases {
        let is_one_cell =
            self.lanes() == 32 || first == Reg::SCC || state.get(first) == state.get(first.plus(1));
        let mut cases = self.values.read(state.get(first), care);
        if is_one_cell
            && cases
                .iter()
                .all(|it| matches!(it.1, Leaf::Carry(_) | Leaf::Unknown(_)))
        {
            for (_, leaf) in &mut cases {
                if let Leaf::Carry(form) = *leaf {
                    *leaf = Leaf::number(form);
                }
            }
            return cases;
        }
        let is_set = self.mask(state, first, care);
        let algebra = &mut self.values.algebra;
        let is_set = algebra.given(is_set, care);
        match algebra.uses_of(is_set).doubt {
            Doubt::NONE => only(Leaf::number(algebra.select(
                is_set,
                Form::constant(1),
                Form::ZERO,
            ))),
            doubt => only(Leaf::Unknown(doubt)),
        }
    }
}
