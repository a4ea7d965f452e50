//! Spreading knowledge through one instruction, forwards and backwards.

use super::{Bits, Column, Id, Node, Term, Trace};
use crate::instruction::Op;

impl Trace<'_> {
    /// A scalar term's bits.
    pub(super) fn bits(&self, term: Term) -> Bits {
        let word = |id: Id| self.values[id].bits();
        match term {
            Term::Word(id) => word(id),
            Term::Mask([low, _]) if self.dialect.lanes == 32 => word(low),
            Term::Pair([low, high]) | Term::Mask([low, high]) => Bits::join(word(low), word(high)),
            Term::Constant(value) => Bits::exactly(value),
            Term::ModifiedWord(..) | Term::ModifiedPair(..) => {
                let value = self.column(term).get(0);
                value.map_or(Bits::UNKNOWN, Bits::exactly)
            }
            Term::Unknown => Bits::UNKNOWN,
        }
    }

    /// A term's value in each lane.
    pub(super) fn column(&self, term: Term) -> Column {
        match term {
            Term::Word(id) => self.values[id].column(),
            Term::Pair([low, high]) => {
                let (mut column, high) = (self.values[low].column(), self.values[high].column());
                column.known &= high.known;
                column
                    .values
                    .iter_mut()
                    .zip(high.values)
                    .for_each(|(low, high)| *low |= high << 32);
                column
            }
            Term::Mask(_) => {
                let bits = self.bits(term);
                Column {
                    known: bits.ones | bits.zeros,
                    values: std::array::from_fn(|lane| bits.ones >> lane & 1),
                }
            }
            Term::ModifiedWord(id, modifier) => {
                (self.column(Term::Word(id))).map(|value| modifier.apply(value))
            }
            Term::ModifiedPair(ids, modifier) => {
                (self.column(Term::Pair(ids))).map(|value| modifier.apply(value))
            }
            Term::Constant(value) => Column::uniform(Some(value)),
            Term::Unknown => Column::UNKNOWN,
        }
    }

    fn learn_bits(&mut self, term: Term, bits: Bits) {
        let words = match term {
            Term::ModifiedWord(..) | Term::ModifiedPair(..) => 0,
            Term::Mask(_) => self.dialect.lanes as usize / 32,
            _ => 2,
        };
        for (half, &id) in term.ids().iter().enumerate().take(words) {
            let learned = self.values[id].learn_bits(bits.word(half));
            self.note(learned);
        }
    }

    pub(super) fn learn(&mut self, term: Term, column: &Column, lanes: u64) {
        if let Term::Word(_) | Term::Pair(_) = term {
            for (half, &id) in term.ids().iter().enumerate() {
                let learned = self.values[id].learn(column, lanes, half);
                self.note(learned);
            }
        }
    }

    /// Ties a destination to its old contents in the lanes that were not written.
    pub(super) fn keep(&mut self, from: Term, to: Term, lanes: u64) {
        let lanes = lanes & self.dialect.all_lanes();
        for (&from, &to) in from.ids().iter().zip(to.ids()) {
            if self.values[from].known() & lanes != 0 {
                self.learn(Term::Word(to), &self.values[from].column(), lanes);
            }
        }
    }

    pub(super) fn is_vector(&self, term: Term) -> bool {
        term.ids()
            .first()
            .is_some_and(|&id| self.values[id].is_vector())
    }

    /// The lanes that an operation writes, and those that it leaves alone.
    pub(super) fn written(&self, step: usize, op: Op, from: &[Term; 3]) -> Bits {
        match op {
            Op::UnknownEverywhere => Bits::UNKNOWN,
            Op::WriteLane => match self.bits(from[1]).value() {
                Some(lane) => Bits::exactly(1 << (lane % u64::from(self.dialect.lanes))),
                None => Bits::UNKNOWN,
            },
            _ => self.bits(self.steps[step].exec),
        }
    }

    pub(super) fn forward(&mut self, step: usize) {
        self.evaluations += 1;
        for node in 0..self.steps[step].nodes.len() {
            self.drop_shifted_out(step, node);
            self.forward_node(step, node);
            self.estimate(step, node);
        }
    }

    /// Unoptimised code shifts a word into the high half of a pair, beside garbage.
    fn drop_shifted_out(&mut self, step: usize, node: usize) {
        if let Node::Assign {
            op: Op::Product(function),
            from: [Term::Pair([low, _]), by, _],
            ..
        } = self.steps[step].nodes[node]
            && self.bits(by).value() == Some(32)
            && function(1 << 32, 32, 0) == 0
            && let Node::Assign { from, .. } = &mut self.steps[step].nodes[node]
        {
            from[0] = Term::Word(low);
        }
    }

    pub(super) fn forward_node(&mut self, step: usize, node: usize) {
        match self.steps[step].nodes[node] {
            Node::Assign {
                op,
                from,
                to: to @ Term::Mask(_),
                ..
            } => {
                // Inactive lanes get zero.
                let exec = self.bits(self.steps[step].exec);
                let result = self.compute(op, &from, !exec.zeros);
                let ones = result.matching(|bit| bit != 0);
                self.learn_bits(
                    to,
                    Bits {
                        ones: ones & exec.ones,
                        zeros: result.known & !ones | exec.zeros,
                    },
                );
            }
            Node::Assign {
                op,
                from,
                to,
                before,
            } if self.is_vector(to) => {
                let written = self.written(step, op, &from);
                self.learn(to, &self.compute(op, &from, written.ones), written.ones);
                self.keep(before, to, written.zeros);
            }
            Node::Assign { op, from, to, .. } => {
                self.learn_bits(to, self.compute_scalar(step, op, &from))
            }
            Node::Access { .. } => self.perform_access(step),
            Node::Test { term, is_set } => self.test(term, is_set),
        }
    }

    fn test(&mut self, term: Term, is_set: bool) {
        match (is_set, term) {
            (false, _) => self.learn_bits(term, Bits::exactly(0)),
            // scc is the only single word that a branch tests.
            (true, Term::Word(_)) => self.learn_bits(term, Bits::exactly(1)),
            (true, _) if self.bits(term).is_set() == Some(false) => {
                self.note(super::Learned::Conflict)
            }
            (true, _) => {}
        }
    }

    fn compute_scalar(&self, step: usize, op: Op, from: &[Term; 3]) -> Bits {
        let [a, b, c] = from.map(|term| self.bits(term));
        let in_lane = |lane: u64| {
            self.column(from[0])
                .get(lane as usize % self.dialect.lanes as usize)
        };
        let value = match op {
            Op::Copy => return a,
            Op::Bitwise(table) => return Bits::constrain(table, [a, b, Bits::UNKNOWN])[2],
            Op::Select => {
                return c
                    .is_set()
                    .map_or(Bits::UNKNOWN, |set| if set { b } else { a });
            }
            Op::NonZero => a.is_set().map(u64::from),
            Op::ReadLane => b.value().and_then(in_lane),
            Op::ReadFirstLane => {
                let exec = self.bits(self.steps[step].exec).value();
                exec.and_then(|exec| in_lane(exec.trailing_zeros().into()))
            }
            _ => a
                .value()
                .zip(b.value())
                .zip(c.value())
                .and_then(|((a, b), c)| self.apply(op, 0, [a, b, c])),
        };
        value.map_or(Bits::UNKNOWN, Bits::exactly)
    }

    fn compute(&self, op: Op, from: &[Term; 3], lanes: u64) -> Column {
        let lanes = lanes & self.dialect.all_lanes();
        match op {
            Op::Unknown | Op::UnknownEverywhere => return Column::UNKNOWN,
            Op::Copy | Op::WriteLane => return self.column(from[0]),
            _ => {}
        }
        let [a, b, c] = [
            self.column(from[0]),
            self.column(from[1]),
            self.column(from[2]),
        ];
        match op {
            Op::Gather => Column::collect(lanes & b.known & c.known, |lane| {
                let source = (b.values[lane] + c.values[lane]) / 4 % u64::from(self.dialect.lanes);
                a.get(source as usize).filter(|_| lanes >> source & 1 != 0)
            }),
            Op::Select => Column::collect(lanes & c.known, |lane| {
                if c.values[lane] == 0 { &a } else { &b }.get(lane)
            }),
            _ => Column::collect(lanes & a.known & b.known & c.known, |lane| {
                self.apply(op, lane, [a.values[lane], b.values[lane], c.values[lane]])
            }),
        }
    }

    pub(super) fn backward(&mut self, step: usize) {
        for node in (0..self.steps[step].nodes.len()).rev() {
            match self.steps[step].nodes[node] {
                Node::Assign {
                    to: to @ Term::Mask(_),
                    ..
                } => {
                    self.learn_bits(
                        self.steps[step].exec,
                        Bits {
                            ones: self.bits(to).ones,
                            zeros: 0,
                        },
                    );
                }
                Node::Assign {
                    op,
                    from,
                    to,
                    before,
                } if self.is_vector(to) => {
                    let written = self.written(step, op, &from);
                    self.keep(to, before, written.zeros);
                    self.undo(op, &from, to, written.ones & self.dialect.all_lanes());
                }
                Node::Assign { op, from, to, .. } => self.undo_scalar(op, &from, to),
                Node::Access {
                    result, ref before, ..
                } => {
                    let inactive = self.bits(self.steps[step].exec).zeros;
                    for (n, before) in before.clone().into_iter().enumerate() {
                        if self.is_vector(Term::Word(before)) {
                            self.keep(Term::Word(result + n), Term::Word(before), inactive);
                        }
                    }
                }
                Node::Test { term, is_set } => self.test(term, is_set),
            }
        }
    }

    fn undo_scalar(&mut self, op: Op, from: &[Term; 3], to: Term) {
        match op {
            Op::Copy => self.learn_bits(from[0], self.bits(to)),
            Op::Bitwise(table) => {
                let [a, b, _] = Bits::constrain(
                    table,
                    [self.bits(from[0]), self.bits(from[1]), self.bits(to)],
                );
                self.learn_bits(from[0], a);
                self.learn_bits(from[1], b);
            }
            Op::ReadLane => {
                if let Some(lane) = self.bits(from[1]).value() {
                    self.learn(
                        from[0],
                        &self.column(to),
                        1 << (lane % u64::from(self.dialect.lanes)),
                    );
                }
            }
            _ => self.undo(op, from, to, 1),
        }
    }

    /// Finds an input from the result and the other inputs.
    fn undo(&mut self, op: Op, from: &[Term; 3], to: Term, lanes: u64) {
        let unknowns: &[usize] = match op {
            Op::Copy | Op::WriteLane => &[0],
            Op::Add | Op::Subtract => &[0, 1, 2],
            Op::Accumulate(_) => &[2],
            Op::Select => &[0, 1],
            _ => return,
        };
        for &sought in unknowns {
            let term = from[sought];
            let missing = term
                .ids()
                .iter()
                .fold(0, |missing, &id| missing | !self.values[id].known());
            if lanes & missing == 0 {
                continue;
            }
            let result = self.column(to);
            let mut inputs = from.map(|term| self.column(term));
            inputs[sought] = Column::uniform(Some(0));
            let found = Column::collect(lanes & result.known, |lane| {
                let result = result.values[lane];
                if let Op::Select = op {
                    return (inputs[2].get(lane)? == sought as u64).then_some(result);
                }
                let rest = op.apply(
                    lane,
                    [
                        inputs[0].get(lane)?,
                        inputs[1].get(lane)?,
                        inputs[2].get(lane)?,
                    ],
                )?;
                let subtracted = matches!(op, Op::Subtract) && sought != 0;
                Some(if subtracted {
                    rest.wrapping_sub(result)
                } else {
                    result.wrapping_sub(rest)
                })
            });
            self.learn(term, &found, lanes);
        }
    }
}
