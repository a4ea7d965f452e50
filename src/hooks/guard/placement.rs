//! Where a buffer lies within its mapping.

use std::ops::Range;

/// What `hipMalloc` promises.
pub const ALIGNMENT: u64 = 256;

#[derive(Clone, Copy)]
pub struct Placement {
    /// The address that the runtime knows the buffer by.
    pub base: u64,
    /// The size that the runtime was asked for.
    pub mapped: u64,
    /// The size that the program asked for.
    pub size: u64,
}

impl Placement {
    pub fn mapping(&self) -> Range<u64> {
        self.base..self.base + self.mapped
    }

    /// The address that the program knows the buffer by.
    pub fn address(&self) -> u64 {
        self.base + (self.mapped - self.size) / ALIGNMENT * ALIGNMENT
    }
}
