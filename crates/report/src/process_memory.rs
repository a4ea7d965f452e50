//! Reads the process's memory a page at a time, keeping each page.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use rocr_debug_snapshot::bytes::{u32_at, u64_at};
use rocr_debug_snapshot::target::Target;

pub(crate) const PAGE_SIZE: u64 = 4096;

/// No question needs more; a corrupt size could ask for anything.
const MAX_READ: usize = 64 << 20;

/// By address; `None` for a page that cannot be read whole.
pub(crate) type Pages = BTreeMap<u64, Option<Box<[u8]>>>;

/// The memory of a live process, or as much of it as a core file holds.
pub(crate) struct ProcessMemory<'s> {
    target: &'s dyn Target,
    pages: RefCell<Pages>,
    /// For a core file, the pages that the live process could not read either.
    unreadable_live: Option<BTreeSet<u64>>,
    gaps: Cell<u64>,
    failures: Cell<u64>,
}

impl<'s> ProcessMemory<'s> {
    pub fn live(target: &'s dyn Target) -> Self {
        Self {
            target,
            pages: RefCell::default(),
            unreadable_live: None,
            gaps: Cell::new(0),
            failures: Cell::new(0),
        }
    }

    pub fn saved(core: &'s dyn Target, unreadable_live: BTreeSet<u64>) -> Self {
        Self {
            unreadable_live: Some(unreadable_live),
            ..Self::live(core)
        }
    }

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
                None => match self.ask(next, count) {
                    Some(part) => bytes.extend_from_slice(&part),
                    None => {
                        let unreadable = self.unreadable_live.as_ref();
                        let is_gap = unreadable.is_some_and(|pages| !pages.contains(&base));
                        self.gaps.update(|gaps| gaps + u64::from(is_gap));
                        self.failures.update(|failures| failures + 1);
                        return None;
                    }
                },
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

    /// How many reads have failed only because a core file lacks the memory. Such a failure says
    /// nothing about the process.
    pub fn gaps(&self) -> u64 {
        self.gaps.get()
    }

    /// How many reads have failed, for any reason.
    pub fn failures(&self) -> u64 {
        self.failures.get()
    }

    /// The pages that were asked for and could not be read.
    pub fn unreadable_pages(&self) -> BTreeSet<u64> {
        let pages = self.pages.borrow();
        let unreadable = pages.iter().filter(|page| page.1.is_none());
        unreadable.map(|page| *page.0).collect()
    }

    /// The pages that have been asked for.
    pub fn kept_pages(&self) -> Ref<'_, Pages> {
        self.pages.borrow()
    }

    /// As much of a range as can be read, for a core file to store.
    pub fn read_unkept(&self, address: u64, size: u64) -> Vec<u8> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_process::FakeProcess;

    #[test]
    fn a_read_crosses_pages_but_no_hole() {
        let process = FakeProcess::default().with(0x1000, &[0x1111_1111_2222_2222; 513]);
        let memory = ProcessMemory::live(&process);
        assert_eq!(memory.read_u64(0x1ffc), Some(0x2222_2222_1111_1111));
        assert_eq!(memory.read_u64(0x2004), None);
        assert_eq!(memory.read(u64::MAX, 2), None);
        assert_eq!(
            (memory.unreadable_pages(), memory.gaps()),
            ([0x2000].into(), 0)
        );
    }

    #[test]
    fn a_core_has_a_gap_only_where_the_process_may_have_had_memory() {
        let core = FakeProcess::default().with(0x1040, &[7]);
        let memory = ProcessMemory::saved(&core, [0x5000].into());
        assert_eq!(
            (
                memory.read_u64(0x1040),
                memory.read_u64(0x5008),
                memory.gaps()
            ),
            (Some(7), None, 0)
        );
        assert_eq!((memory.read_u64(0x1048), memory.gaps()), (None, 1));
    }
}
