//! Following values back to where they came from.

use std::collections::{BTreeSet, HashSet};

use super::{Id, Node, Term, Trace};
use crate::instruction::Op;

/// A 64-bit value that an address is an offset from: its pointer, if it is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The value.
    pub value: u64,
    /// Where it was loaded from; none if it was in registers before the trace began.
    pub loaded_from: Option<u64>,
}

impl Trace<'_> {
    /// The loaded or initial values that the address of one lane's access was summed from.
    pub fn origins(&self, step: usize, lane: usize) -> Vec<Origin> {
        let Some(Node::Access { parts, .. }) = self.steps[step].nodes.last() else {
            return Vec::new();
        };
        let Term::Pair([low, high]) = parts[0] else {
            return Vec::new();
        };
        let high_words = self.summands(high, lane);
        let pairs = self.summands(low, lane).into_iter().filter(|&low| {
            high_words.contains(&(low + 1)) && self.writer_of(low) == self.writer_of(low + 1)
        });
        let origin = |low: Id| {
            let value = self.column(Term::Pair([low, low + 1])).get(lane)?;
            let Some(writer) = self.writer_of(low) else {
                return Some(Origin {
                    value,
                    loaded_from: None,
                });
            };
            let Node::Access { result, .. } = self.steps.get(writer)?.nodes.last()? else {
                return None;
            };
            let address = self.access(writer)?.addresses.get(lane);
            Some(Origin {
                value,
                loaded_from: address.map(|start| start.wrapping_add(4 * (low - result) as u64)),
            })
        };
        pairs.filter_map(origin).collect()
    }

    /// The words that reach `id` in one lane through nothing but copies and sums.
    fn summands(&self, id: Id, lane: usize) -> BTreeSet<Id> {
        let (mut leaves, mut seen, mut open) = (BTreeSet::new(), HashSet::new(), vec![(id, lane)]);
        while let Some((id, lane)) = open.pop() {
            if !seen.insert((id, lane)) {
                continue;
            }
            match self.added_into(id, lane) {
                Some(earlier) => open.extend(earlier),
                None => _ = leaves.insert(id),
            }
        }
        leaves
    }

    fn added_into(&self, id: Id, lane: usize) -> Option<Vec<(Id, usize)>> {
        let step = self.steps.get(self.writer_of(id)?)?;
        let inactive = self.values[id].is_vector() && self.bits(step.exec).zeros >> lane & 1 != 0;
        let lane_in =
            |term: Term| Some(self.bits(term).value()? as usize % self.dialect.lanes as usize);
        step.nodes.iter().find_map(|node| match node {
            Node::Access { result, before, .. } if inactive => {
                Some(vec![(*before.get(id.checked_sub(*result)?)?, lane)])
            }
            Node::Access { .. } => Some(vec![(*self.reloaded.get(&id)?, lane)]),
            &Node::Assign {
                op,
                from,
                to,
                before,
            } => {
                let half = to.ids().iter().position(|&written| written == id)?;
                let (terms, lane): (&[Term], usize) = match op {
                    Op::WriteLane if lane_in(from[1])? == lane => (&from[..1], lane),
                    Op::WriteLane => (&[before], lane),
                    _ if inactive => (&[before], lane),
                    Op::ReadLane => (&from[..1], lane_in(from[1])?),
                    Op::Copy | Op::Subtract | Op::ReadFirstLane => (&from[..1], lane),
                    Op::Add => (&from, lane),
                    Op::Accumulate(_) => (&from[2..], lane),
                    Op::Select => (&[from[self.column(from[2]).get(lane)? as usize & 1]], lane),
                    _ => return None,
                };
                let words = terms
                    .iter()
                    .filter(|term| matches!(term, Term::Word(_) | Term::Pair(_)));
                Some(
                    words
                        .filter_map(|term| Some((*term.ids().get(half)?, lane)))
                        .collect(),
                )
            }
            Node::Test { .. } => None,
        })
    }

    /// For each step, whether a branch depends on it.
    pub fn steering_steps(&self) -> Vec<bool> {
        let mut steering = vec![false; self.steps.len()];
        let mut needed = vec![false; self.values.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            for node in step.nodes.iter().rev() {
                let mut inputs: Vec<Id> = Vec::new();
                match node {
                    Node::Test { term, .. } => inputs.extend(term.ids()),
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
                        result,
                        before,
                        ..
                    } => {
                        let words = (*result..result + before.len()).filter(|&id| needed[id]);
                        for word in words {
                            inputs.extend(
                                parts
                                    .iter()
                                    .flat_map(Term::ids)
                                    .chain(self.reloaded.get(&word)),
                            );
                            steering[index] = true;
                        }
                    }
                    Node::Assign { .. } => {}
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
            let start = self.writers.partition_point(|&writer| writer < step);
            let end = self.writers.partition_point(|&writer| writer <= step);
            &self.values[super::Reg::COUNT..][start..end]
        };
        results(first)
            .iter()
            .zip(results(second))
            .all(|(a, b)| a.agrees_with(b))
    }
}
