//! What decides the way that a wave takes.

use super::{Id, Node, Term, Trace};
use crate::instruction::Op;

impl Trace<'_> {
    /// For each step, whether a branch depends on it.
    pub fn steering_steps(&self) -> Vec<bool> {
        self.steps_behind(|step| self.steps[step].instruction.memory.is_none())
    }

    /// For each step, whether one of the chosen steps depends on it: a branch for what it tests,
    /// or a store for what it writes.
    pub fn steps_behind(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut steering = vec![false; self.steps.len()];
        let mut needed = vec![false; self.values.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            for node in step.nodes.iter().rev() {
                let mut inputs: Vec<Id> = Vec::new();
                match node {
                    Node::Test { term, .. } if is_chosen(index) => inputs.extend(term.ids()),
                    Node::Assign {
                        op,
                        from,
                        to,
                        before,
                    } if to.ids().iter().any(|&id| needed[id]) => {
                        inputs.extend(from.iter().flat_map(Term::ids));
                        if matches!(op, Op::WriteLane) {
                            inputs.extend(before.ids());
                        }
                    }
                    Node::Access {
                        parts,
                        data,
                        result,
                        before,
                        ..
                    } => {
                        inputs.extend(data.iter().filter(|_| is_chosen(index)));
                        let words = (*result..result + before.len()).filter(|&id| needed[id]);
                        for word in words {
                            let stored = self.reloaded.get(&word).into_iter().flatten();
                            inputs.extend(parts.iter().flat_map(Term::ids));
                            inputs.extend(stored.map(|source| source.0));
                            steering[index] = true;
                        }
                    }
                    Node::Test { .. } | Node::Assign { .. } => {}
                }
                steering[index] |= !inputs.is_empty();
                inputs.into_iter().for_each(|id| needed[id] = true);
            }
        }
        steering
    }

    /// Whether two executions of one instruction gave the same results, as far as they are known.
    pub fn same_results(&self, first: usize, second: usize) -> bool {
        let results = |step: usize| {
            let start = self.births.partition_point(|birth| birth.step < step);
            let end = self.births.partition_point(|birth| birth.step <= step);
            &self.values[super::Reg::COUNT..][start..end]
        };
        results(first)
            .iter()
            .zip(results(second))
            .all(|(a, b)| a.agrees_with(b))
    }
}
