//! Getting the runtime to give a buffer a mapping of its own.
//!
//! It packs device buffers into 2 MiB blocks, and keeps freed blocks mapped (ROCr
//! `simple_heap.h`). Which means of stopping that work depends on its version and on what its
//! environment held when it started, so we try them.
#![allow(unsafe_code)]

use std::cell::Cell;

use crate::hsa::Table;
use crate::hsa::slots::{self, POOL_EXECUTABLE};
use crate::hsa::sys::HSA_STATUS_SUCCESS;

/// Switches packing off, if it is set before the runtime starts.
const SETTING: &str = "HSA_DISABLE_FRAGMENT_ALLOCATOR=1";

pub const PAGE: u64 = 4096;
const BLOCK: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    Off,
    /// A runtime that honours the flag for executable memory does not pack such buffers.
    AvoidedByFlag,
    On,
}

/// What to ask the runtime for.
#[derive(Clone, Copy)]
pub struct Request {
    pub mapped: u64,
    pub extra_flags: u32,
}

impl Packing {
    /// Sees whether two small buffers come out side by side.
    pub fn observe(table: &Table, device_pools: &[u64]) -> Self {
        let calls = table
            .get(slots::MEMORY_POOL_ALLOCATE)
            .zip(table.get(slots::MEMORY_POOL_FREE));
        let Some((allocate, free)) = calls else {
            return Self::On;
        };
        let apart = |pool, flags| {
            let pair = [(); 2].map(|()| {
                let address = Cell::new(0);
                // SAFETY: the pool is the runtime's own.
                let status = unsafe { allocate(pool, PAGE, flags, Some(&address)) };
                (status == HSA_STATUS_SUCCESS).then(|| address.get())
            });
            for address in pair.into_iter().flatten() {
                // SAFETY: nobody else knows of the buffer.
                unsafe { free(address) };
            }
            Some(pair[0]?.abs_diff(pair[1]?) > PAGE)
        };
        // Some pools, such as LDS, cannot be allocated from.
        let apart = |flags| device_pools.iter().find_map(|&pool| apart(pool, flags));
        match apart(0) {
            None | Some(true) => Self::Off,
            Some(false) if apart(POOL_EXECUTABLE) == Some(true) => Self::AvoidedByFlag,
            Some(false) => Self::On,
        }
    }

    /// What the user should know at load.
    pub fn limit(self) -> Option<String> {
        (self == Self::On).then(|| {
            format!(
                "--guard cannot guard device buffers of 2 MiB or less, because the runtime has \
                 started with them packed; use `rocr-debug run --guard`, or set {SETTING}"
            )
        })
    }

    /// `None` for a buffer that cannot be guarded.
    pub fn request(self, size: u64) -> Option<Request> {
        let (unit, extra_flags) = match self {
            _ if size == 0 => return None,
            Self::Off => (PAGE, 0),
            Self::AvoidedByFlag => (PAGE, POOL_EXECUTABLE),
            // Several whole blocks are never shared, and are unmapped when freed.
            Self::On if size > BLOCK => (BLOCK, 0),
            Self::On => return None,
        };
        Some(Request {
            mapped: size.checked_next_multiple_of(unit)?,
            extra_flags,
        })
    }
}
