//! Limits on work. They count steps and not time, so that a core file gives the same report as
//! the live process.

use std::cell::Cell;

/// The steps that are left.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    /// False once nothing is left.
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    /// Runs one method on a budget of its own, and charges what it spends.
    pub fn share<T>(&self, steps: usize, method: impl FnOnce(&Self) -> T) -> T {
        let share = Self::new(steps);
        let result = method(&share);
        self.spend(steps - share.0.get());
        result
    }
}
