//! Going on through an `if` whose lanes are not known, or past a loop that is too long to follow.
//!
//! The compiler's branch around an `if` only saves time: with no lane active, running the block
//! changes nothing that is used after it. So the block is run, with an exec that is partly unknown.

use super::{Reg, Trace};
use crate::instruction::{Condition, Flow, Place};

/// A block that the wave may have jumped over.
#[derive(Clone, Copy)]
pub(super) struct UnsureBlock {
    first_step: usize,
    end: u64,
}

impl Trace<'_> {
    /// Enters the block after the last step, if that was an undecided branch around it.
    pub fn fall_through(&mut self) -> Option<u64> {
        const NO_LANES: Condition = Condition {
            place: Place::Mask(Reg::EXEC),
            taken_if_set: false,
        };
        let branch = &self.steps.last()?.instruction;
        let Flow::Branch {
            target,
            condition: Some(NO_LANES),
        } = branch.flow
        else {
            return None;
        };
        (target > branch.next).then(|| {
            self.unsure.push(UnsureBlock {
                first_step: self.steps.len(),
                end: target,
            });
            branch.next
        })
    }

    /// Stands for steps that are left out, which wrote these registers and led to `pc`.
    pub fn skip_steps(&mut self, written: impl IntoIterator<Item = Reg>, pc: u64) {
        written
            .into_iter()
            .for_each(|register| _ = self.write(register, 1, pc, true));
        self.has_gaps = true;
    }

    /// Whether any steps were left out.
    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// Leaves any such block that ends at `pc`, and forgets the scalars that it wrote.
    pub fn arrive(&mut self, pc: u64) {
        while let Some(block) = self.unsure.pop_if(|block| block.end == pc) {
            let scalars = (0..Reg::EXEC.0).map(Reg).chain([Reg::SCC]);
            for register in scalars {
                if self
                    .writer(register)
                    .is_some_and(|step| step >= block.first_step)
                {
                    self.write(register, 1, pc, true);
                }
            }
        }
    }
}
