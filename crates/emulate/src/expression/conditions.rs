//! The comparisons that decided a lane's bit of exec, or a branch.

use std::collections::HashSet;

use super::{Expression, Made, Number, Part};
use crate::instruction::{Comparison, Op};

/// A comparison that a lane made.
#[derive(Clone, Copy, Debug)]
pub struct Compared {
    /// Its result.
    pub part: Part,
    /// What is true of the two sides: the instruction's test, or its opposite.
    pub relation: Comparison,
    /// The two sides.
    pub sides: [Number; 2],
}

impl Expression {
    /// The comparisons that gave some truth values what they are, the latest first. They end
    /// where something else, which could not be followed, had a say.
    pub fn deciding(&self, truths: &[Part]) -> Vec<Compared> {
        let (mut open, mut seen, mut found) = (truths.to_vec(), HashSet::new(), Vec::new());
        let mut last_opaque = 0;
        while let Some(part) = open.pop() {
            if !seen.insert(part) {
                continue;
            }
            let Made::Computed { op, from, .. } = self[part].made else {
                match self.choices(part).collect::<Vec<_>>()[..] {
                    [only] => open.push(only),
                    _ => last_opaque = last_opaque.max(self[part].step),
                }
                continue;
            };
            let [a, b, c] = from.map(|it| it.low);
            match (op, self[part].value) {
                (Op::Copy | Op::NonZero, _) => open.push(a),
                (Op::Select, _) => {
                    let chosen = self[c].value.map(|it| if it == 0 { a } else { b });
                    open.extend(chosen.map(|it| if self.is_constant(it) { c } else { it }));
                }
                (Op::Bitwise(_), _) => {
                    let with = |a: u64, b: u64| op.apply(0, [a, b, 0]).map(|it| it & 1);
                    let bit = |it: Part| self[it].value.map(|value| u64::from(value & 1));
                    match (bit(a), bit(b)) {
                        (Some(bit), _) if with(bit, 0) == with(bit, 1) => open.push(a),
                        (_, Some(bit)) if with(0, bit) == with(1, bit) => open.push(b),
                        _ => open.extend([a, b]),
                    }
                }
                // The compiler moves a truth value between a mask and a register by these.
                (Op::Compare(_), _) if self.is_constant(a) && self.is_truth(b) => open.push(b),
                (Op::Compare(_), _) if self.is_constant(b) && self.is_truth(a) => open.push(a),
                (Op::Compare(test), Some(result)) => found.push(Compared {
                    part,
                    relation: Comparison {
                        outcomes: test.outcomes ^ if result == 0 { 0b1111 } else { 0 },
                        ..test
                    },
                    sides: [from[0], from[1]],
                }),
                _ => last_opaque = last_opaque.max(self[part].step),
            }
        }
        found.retain(|it| self[it.part].step >= last_opaque);
        found.sort_by_key(|it| std::cmp::Reverse(self[it.part].step));
        found
    }

    /// Whether a word stands in the code.
    pub fn is_constant(&self, part: Part) -> bool {
        matches!(self[self.original(part)].made, Made::Constant)
    }

    /// Whether a word is a choice between two constants, perhaps masked.
    fn is_truth(&self, mut part: Part) -> bool {
        const MAX_DEPTH: usize = 8;
        for _ in 0..MAX_DEPTH {
            part = match &self[part].made {
                Made::OneOf(parts) if parts.len() == 1 => parts[0],
                Made::Computed { op, from, .. } => {
                    let [a, b, _] = from.map(|it| it.low);
                    match op {
                        Op::Select => return self.is_constant(a) && self.is_constant(b),
                        Op::Bitwise(_) if matches!(self[a].made, Made::Constant) => b,
                        Op::Copy | Op::Bitwise(_) => a,
                        _ => return false,
                    }
                }
                _ => return false,
            }
        }
        false
    }
}
