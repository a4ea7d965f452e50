//! Reads the process's memory a page at a time, keeping each page.

use std::collections::BTreeMap;

use rocr_debug_snapshot::bytes::{u32_at, u64_at};

use super::Context;

const PAGE_SIZE: u64 = 4096;

/// No question needs more; a corrupt size could ask for anything.
const MAX_READ: usize = 64 << 20;

/// By address; `None` for a page that cannot be read whole.
pub(crate) type Pages = BTreeMap<u64, Option<Box<[u8]>>>;

impl Context<'_> {
    /// Memory of the GPU or the host, if all of it can be read.
    pub fn read(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let end = address
            .checked_add(size as u64)
            .filter(|_| size <= MAX_READ)?;
        let mut bytes = Vec::new();
        let mut pages = self.pages.borrow_mut();
        let mut next = address;
        while next < end {
            let start = (next % PAGE_SIZE) as usize;
            let count = (PAGE_SIZE as usize - start).min((end - next) as usize);
            let base = next - start as u64;
            match pages
                .entry(base)
                .or_insert_with(|| self.ask(base, PAGE_SIZE as usize))
            {
                Some(page) => bytes.extend_from_slice(&page[start..start + count]),
                // A core file may hold part of a page.
                None => bytes.extend_from_slice(&self.ask(next, count)?),
            }
            next += count as u64;
        }
        Some(bytes)
    }

    /// A 32-bit word of memory.
    pub fn read_u32(&self, address: u64) -> Option<u32> {
        u32_at(&self.read(address, 4)?, 0)
    }

    /// A 64-bit word of memory.
    pub fn read_u64(&self, address: u64) -> Option<u64> {
        u64_at(&self.read(address, 8)?, 0)
    }

    /// The pages that have been asked for.
    pub(crate) fn kept_pages(&self) -> std::cell::Ref<'_, Pages> {
        self.pages.borrow()
    }

    /// As much of a range as can be read, for a core file to store.
    pub(crate) fn read_unkept(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size.min(MAX_READ as u64) as usize];
        let count = self.target.read_memory(address, &mut bytes);
        bytes.truncate(count);
        bytes
    }

    fn ask(&self, address: u64, size: usize) -> Option<Box<[u8]>> {
        let mut bytes = vec![0; size];
        (self.target.read_memory(address, &mut bytes) == size).then(|| bytes.into())
    }
}
