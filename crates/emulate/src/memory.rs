//! Memory, as a wave addresses it.

use crate::instruction::{PRIVATE_APERTURE, SHARED_APERTURE};

/// Where a flat address leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// An address in virtual memory.
    Global(u64),
    /// An offset in the thread's stack.
    Private(u32),
    /// An offset in the block's shared memory.
    Shared(u32),
}

impl Space {
    /// Its flat address.
    pub fn flat(self) -> u64 {
        match self {
            Self::Global(address) => address,
            Self::Private(offset) => PRIVATE_APERTURE | u64::from(offset),
            Self::Shared(offset) => SHARED_APERTURE | u64::from(offset),
        }
    }

    /// Tells the three apart by their apertures.
    pub fn of(address: u64) -> Self {
        match address & !0xffff_ffff {
            PRIVATE_APERTURE => Self::Private(address as u32),
            SHARED_APERTURE => Self::Shared(address as u32),
            _ => Self::Global(address),
        }
    }
}

/// Memory as it is now.
pub trait Memory {
    /// Whether this word cannot have changed since the kernel was launched.
    fn is_constant(&self, address: u64) -> bool;

    /// At most 8 bytes as a lane sees them, zero-extended.
    fn read(&self, space: Space, size: u32, lane: usize) -> Option<u64>;
}

/// For a trace that may read nothing.
pub struct NoMemory;

impl Memory for NoMemory {
    fn is_constant(&self, _: u64) -> bool {
        false
    }

    fn read(&self, _: Space, _: u32, _: usize) -> Option<u64> {
        None
    }
}
