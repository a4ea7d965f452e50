//! Values that rest on `v_rcp` and its kin, whose last bits differ from GPU to GPU.
//!
//! Such a value is worked out three times: with every approximation too low, exact, and too high.
//! It counts as known only where the three agree, as they do once an integer division has made its
//! corrections. So an approximation can never contradict the saved registers.

use std::mem;

use super::{Id, Node, Term, Trace};
use crate::instruction::{Op, Reg};
use crate::value::Value;

const ERRORS: [i64; 3] = [-1, 0, 1];

impl Trace<'_> {
    /// Evaluates one node again for each error, if it approximates or reads an estimate.
    pub(super) fn estimate(&mut self, step: usize, node: usize) {
        let Node::Assign {
            op,
            from,
            to,
            before,
        } = self.steps[step].nodes[node]
        else {
            return;
        };
        self.estimate_leftovers(op, &from, before);
        let approximates = matches!(op, Op::Approximate(..));
        if !approximates && self.estimates.is_empty() {
            return;
        }
        let kept = Some(&before).filter(|_| self.is_vector(before));
        let read = from.iter().chain(kept).flat_map(|term| term.ids());
        let mut inputs: Vec<Id> = (read.copied())
            .filter(|id| self.estimates.contains_key(id))
            .collect();
        if !approximates && inputs.is_empty() {
            return;
        }
        let mut outputs = to.ids().to_vec();
        inputs.sort_unstable();
        inputs.dedup();
        outputs.dedup();

        let progress = self.progress;
        let known = self.take_values(&outputs);
        let mut results = [0, 1, 2].map(|world| {
            self.error = Some(ERRORS[world]);
            self.swap_estimates(&inputs, world);
            self.forward_node(step, node);
            self.swap_estimates(&inputs, world);
            self.take_values(&outputs).into_iter()
        });
        (self.error, self.progress) = (None, progress);
        for (id, known) in outputs.into_iter().zip(known) {
            self.values[id] = known;
            if let [Some(low), Some(exact), Some(high)] = results.each_mut().map(Iterator::next) {
                self.assume(id, &low.common(&exact).common(&high));
                if low != exact || exact != high {
                    self.estimates.insert(id, [low, exact, high]);
                }
            }
        }
    }

    /// An operation on half of a VGPR keeps the other half. At first that holds what the last wave
    /// left there, on which nothing may depend, so it is estimated too.
    fn estimate_leftovers(&mut self, op: Op, from: &[Term; 3], before: Term) {
        let (true, Op::Function(_), Term::Word(id)) = (self.starts_at_launch, op, before) else {
            return;
        };
        let is_kept = from.iter().any(|term| term.ids() == [id]);
        if is_kept && id < Reg::COUNT && self.values[id] == Value::unknown(true) {
            let filled = |word| Value::Vector {
                known: u64::MAX,
                words: vec![word; 64],
            };
            self.estimates
                .insert(id, [0, 0x5555_5555, u32::MAX].map(filled));
        }
    }

    fn take_values(&mut self, ids: &[Id]) -> Vec<Value> {
        let take = |&id: &Id| {
            let unknown = Value::unknown(self.values[id].is_vector());
            mem::replace(&mut self.values[id], unknown)
        };
        ids.iter().map(take).collect()
    }

    fn swap_estimates(&mut self, ids: &[Id], world: usize) {
        for &id in ids {
            if let Some(estimates) = self.estimates.get_mut(&id) {
                mem::swap(&mut self.values[id], &mut estimates[world]);
            }
        }
    }

    /// An operation's result in one lane.
    #[inline]
    pub(super) fn apply(&self, op: Op, lane: usize, inputs: [u64; 3]) -> Option<u64> {
        match op {
            Op::Approximate(_, units) => {
                let error = self.error? * i64::from(units);
                Some(op.apply(lane, inputs)?.saturating_add_signed(error))
            }
            _ => op.apply(lane, inputs),
        }
    }
}
