//! A finding of `--check`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// An access that a thread will make, and should not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadAccess {
    /// The instruction's address.
    pub pc: u64,
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in its block.
    pub thread: [u32; 3],
    /// Whether it is sure to be the first thread that does so.
    pub is_first: bool,
    /// The first byte; in shared memory, its offset.
    pub address: u64,
    /// The pointer that the address is computed from, and where that was read.
    pub pointer: Option<(u64, Option<u64>)>,
    /// What is wrong with it.
    pub wrong: Wrong,
}

/// What is wrong with an address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wrong {
    /// It is not within this buffer.
    Outside(Range<u64>),
    /// It is not within the block's shared memory.
    OutsideShared,
    /// It is in a buffer that had been freed.
    Freed,
    /// It is in host memory that the GPU cannot reach.
    Host,
    /// It is an offset from a null pointer.
    Null,
    /// Nothing is there, and its pointer has no buffer.
    Wild,
}
