//! The live buffers of the runtime's host pools: memory that a hook can read at little cost.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use crate::sys::allocator;
use crate::sys::boundary::contain;

/// The end of each, by its start.
static BUFFERS: RwLock<BTreeMap<u64, u64>> = RwLock::new(BTreeMap::new());

fn change(edit: impl FnOnce(&mut BTreeMap<u64, u64>)) {
    contain(|| edit(&mut BUFFERS.write().unwrap_or_else(PoisonError::into_inner)));
}

/// Notes a buffer that has just been allocated.
pub fn add(address: u64, size: u64) {
    change(|buffers| {
        if allocator::check().is_ok() {
            buffers.insert(address, address.saturating_add(size));
        }
    });
}

/// Forgets what is about to be freed, if it is one.
pub fn remove(address: u64) {
    change(|buffers| _ = buffers.remove(&address));
}

pub(super) fn reset() {
    change(BTreeMap::clear);
}

/// While this lives, no buffer is freed.
pub struct Reader {
    buffers: RwLockReadGuard<'static, BTreeMap<u64, u64>>,
    latest: Range<u64>,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            buffers: BUFFERS.read().unwrap_or_else(PoisonError::into_inner),
            latest: 0..0,
        }
    }

    /// Copies from `address` up to the end of its buffer, and returns the count: 0 if it is in none.
    #[inline]
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> usize {
        if !self.latest.contains(&address) {
            match self.buffers.range(..=address).next_back() {
                Some((&start, &end)) if address < end => self.latest = start..end,
                _ => return 0,
            }
        }
        let count = bytes.len().min((self.latest.end - address) as usize);
        let source = ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the bytes lie in a buffer whose freeing waits in `remove` for the lock. They may be
        // changing, and are only copied.
        unsafe { source.copy_to_nonoverlapping(bytes.as_mut_ptr(), count) };
        count
    }
}
