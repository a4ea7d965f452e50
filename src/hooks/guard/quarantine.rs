//! Freed address ranges, kept from being used again. They hold no memory.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};

/// Each takes one of the process's `vm.max_map_count` mappings. The ledger remembers as many.
const MAX_RANGES: usize = 4096;
/// A 128th of the address space.
const MAX_BYTES: usize = 1 << 40;

/// Address space that is ours until it is dropped.
struct Held {
    start: usize,
    size: usize,
}

impl Held {
    /// Fails if another thread has been given part of the range meanwhile.
    fn claim(range: Range<u64>) -> Option<Self> {
        let (wanted, size) = (range.start as usize, (range.end - range.start) as usize);
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
        // SAFETY: the flags replace no mapping.
        let start = unsafe { libc::mmap(wanted as *mut c_void, size, PROT_NONE, flags, -1, 0) };
        // Before Linux 4.17 the address is only a hint.
        (start != MAP_FAILED)
            .then(|| Self {
                start: start.addr(),
                size,
            })
            .filter(|held| held.start == wanted)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: `claim` mapped the range, and nothing can be stored in it.
        unsafe { libc::munmap(self.start as *mut c_void, self.size) };
    }
}

#[derive(Default)]
pub struct Quarantine {
    ranges: VecDeque<Held>,
    bytes: usize,
}

impl Quarantine {
    /// Takes a range that the runtime has just unmapped, and lets the oldest go.
    pub fn admit(&mut self, range: Range<u64>) {
        let Some(held) = Held::claim(range) else {
            return;
        };
        self.bytes += held.size;
        self.ranges.push_back(held);
        while self.ranges.len() > MAX_RANGES || self.bytes > MAX_BYTES {
            self.bytes -= self
                .ranges
                .pop_front()
                .map_or(self.bytes, |oldest| oldest.size);
        }
    }

    /// Lets all go, and says whether there were any.
    pub fn empty(&mut self) -> bool {
        !std::mem::take(self).ranges.is_empty()
    }
}
