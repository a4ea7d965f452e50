//! Running forwards. Only what a branch or an address depends on is worked out, so a kernel's
//! arithmetic costs little, and its data is neither read nor held against the saved registers.

use super::{Id, Node, Term, Trace};
use crate::instruction::{Addressing, Condition, Flow, Instruction, Op, Place, Reg};
use crate::memory::Space;
use crate::value::Bits;
use std::rc::Rc;

const ALL: u64 = u64::MAX;

impl Trace<'_> {
    /// Appends an instruction, and gives the address of the next if that is known.
    pub fn execute(&mut self, instruction: &Rc<Instruction>) -> Option<u64> {
        let next = match instruction.flow {
            Flow::Next => Some(instruction.next),
            Flow::Branch { target, condition } => self
                .holds(condition)
                .map(|taken| if taken { target } else { instruction.next }),
            Flow::Call(pair) | Flow::Jump(pair) => self.pair(pair),
            Flow::End | Flow::Opaque => None,
        };
        self.append(instruction, next);
        if instruction.memory.is_some() {
            self.locate(self.steps.len() - 1);
        }
        next
    }

    /// Works out a register after the last step.
    pub fn work_out(&mut self, register: Reg) {
        self.demand(&[self.id(register)], ALL);
    }

    /// The value of a scalar register pair after the last step.
    pub fn pair(&mut self, first: Reg) -> Option<u64> {
        let term = self.place(Place::Pair(first));
        self.demand(term.ids(), ALL);
        self.bits(term).value()
    }

    /// The lanes that were active at a step.
    pub fn exec_at(&mut self, step: usize) -> Bits {
        let exec = self.steps[step].exec;
        self.demand(exec.ids(), ALL);
        self.bits(exec)
    }

    fn holds(&mut self, condition: Option<Condition>) -> Option<bool> {
        let Some(condition) = condition else {
            return Some(true);
        };
        let term = self.place(condition.place);
        self.demand(term.ids(), ALL);
        Some(self.bits(term).is_set()? == condition.taken_if_set)
    }

    /// Works out the addresses of an access. One to the stack is done at once, to keep its order.
    fn locate(&mut self, step: usize) {
        let exec = self.steps[step].exec;
        self.demand(exec.ids(), ALL);
        let (lanes, op) = (!self.bits(exec).zeros, &self.steps[step].instruction.memory);
        let (Some(op), Some(node)) = (op, self.steps[step].nodes.last()) else {
            return;
        };
        let addressing = op.addressing;
        // Shared memory cannot fault, so its addresses can wait until its values are needed.
        if addressing == Addressing::Shared && !self.stack.looks_ahead() {
            return;
        }
        self.demand(&address_ids(node), lanes);
        let may_use_stack = !matches!(addressing, Addressing::Global | Addressing::Scalar)
            && self.access(step).is_some_and(|access| {
                let is_private = |address| matches!(Space::of(address), Space::Private(_));
                access.is_local
                    || access.addresses.matching(is_private) != 0
                    || addressing == Addressing::Flat && access.unknown_lanes() != 0
            });
        if may_use_stack {
            self.evaluate(vec![(step, ALL)]);
        }
    }

    /// Works out some lanes of these values.
    pub(super) fn demand(&mut self, ids: &[Id], lanes: u64) {
        let mut open = Vec::new();
        self.add_unevaluated(ids, lanes, self.steps.len(), &mut open);
        self.evaluate(open);
    }

    /// Adds the steps before `reader` that have yet to work out these lanes of `ids`.
    fn add_unevaluated(&self, ids: &[Id], lanes: u64, reader: usize, open: &mut Vec<(usize, u64)>) {
        for &id in ids {
            let Some(birth) = id.checked_sub(Reg::COUNT).map(|index| self.births[index]) else {
                continue;
            };
            if !birth.is_skipped && birth.step < reader {
                // A scalar needs no lane but the active ones, which every evaluation covers.
                let evaluated = self.steps[birth.step].evaluated;
                let lanes = match birth.register.is_vector() {
                    true => lanes & self.dialect.all_lanes() & !evaluated,
                    false if evaluated == 0 => 1,
                    false => 0,
                };
                open.extend((lanes != 0).then_some((birth.step, lanes)));
            }
        }
    }

    fn evaluate(&mut self, mut open: Vec<(usize, u64)>) {
        while let Some(&(step, lanes)) = open.last() {
            let waiting = open.len();
            if lanes & !self.steps[step].evaluated != 0 {
                self.add_inputs(step, lanes, &mut open);
                if open.len() > waiting {
                    continue;
                }
                self.forward(step);
                self.steps[step].evaluated |= lanes | self.bits(self.steps[step].exec).ones;
            }
            open.pop();
        }
    }

    fn add_inputs(&self, step: usize, lanes: u64, open: &mut Vec<(usize, u64)>) {
        let (waiting, exec) = (open.len(), self.steps[step].exec);
        self.add_unevaluated(exec.ids(), ALL, step, open);
        if open.len() > waiting {
            return;
        }
        let exec = self.bits(exec);
        let (active, idle) = (!exec.zeros, lanes & !exec.ones);
        let mut add = |ids: &[Id], lanes| self.add_unevaluated(ids, lanes, step, open);
        let mut add_old = Vec::new();
        for node in &self.steps[step].nodes {
            match node {
                Node::Assign {
                    op, from, before, ..
                } => {
                    let read = match (op, self.bits(from[1]).value()) {
                        (Op::ReadLane, Some(lane)) => 1 << (lane % u64::from(self.dialect.lanes)),
                        (Op::ReadLane | Op::ReadFirstLane, _) => ALL,
                        _ => active,
                    };
                    from.iter().for_each(|term| add(term.ids(), read));
                    match op {
                        Op::UnknownEverywhere => {}
                        Op::WriteLane => add_old.push((before.ids(), lanes | active)),
                        _ => add_old.push((before.ids(), idle)),
                    }
                }
                Node::Access { data, before, .. } => {
                    add(&address_ids(node), active);
                    add(data, active);
                    add_old.push((before, idle));
                }
                Node::Test { term, .. } => add(term.ids(), ALL),
            }
        }
        for (ids, lanes) in add_old {
            if ids.first().is_some_and(|&id| self.values[id].is_vector()) {
                add(ids, lanes);
            }
        }
    }

    /// Works out one lane of a word that a step stores.
    pub fn stored_word(&mut self, step: usize, word: usize, lane: usize) -> Option<u64> {
        let Node::Access { data, .. } = self.steps[step].nodes.last()? else {
            return None;
        };
        let id = *data.get(word)?;
        self.demand(&[id], 1 << lane);
        self.values[id].in_lane(lane)
    }

    /// Works out the addresses of a step's access, which waits if that is to shared memory.
    pub fn demand_address(&mut self, step: usize) {
        let exec = self.steps[step].exec;
        self.demand(exec.ids(), ALL);
        if let Some(node) = self.steps[step].nodes.last() {
            self.demand(&address_ids(node), !self.bits(exec).zeros);
        }
    }
}

fn address_ids(node: &Node) -> Vec<Id> {
    let Node::Access {
        parts, descriptor, ..
    } = node
    else {
        return Vec::new();
    };
    let parts = parts.iter().flat_map(Term::ids);
    parts.chain(descriptor.iter().flatten()).copied().collect()
}
