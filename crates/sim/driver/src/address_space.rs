//! One GPU's page table. Every access that the device makes goes through it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::{Errno, Result};
use crate::host::{self, PAGE, Span};
use crate::memory::Pages;

/// An access that the page table refused.
#[derive(Clone, Copy, Debug)]
pub struct PageFault {
    pub address: u64,
    pub is_write: bool,
    /// The page is mapped, but not for this kind of access.
    pub is_present: bool,
}

pub type Access<T = ()> = std::result::Result<T, PageFault>;

#[derive(Clone, Copy)]
pub struct Permissions {
    pub writable: bool,
    pub executable: bool,
    pub is_vram: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    span: Span,
    permissions: Permissions,
}

impl Entry {
    fn end(&self) -> u64 {
        self.start + self.span.size
    }

    /// The part that lies in `range`, which must overlap it.
    fn within(self, range: Range<u64>) -> Self {
        let start = range.start.max(self.start);
        let span = self.span.part(start - self.start, range.end - start);
        Self {
            start,
            span,
            ..self
        }
    }

    fn covers(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.span.size
    }
}

#[derive(Default)]
pub struct AddressSpace {
    /// By start address; each entry keeps its pages alive.
    entries: BTreeMap<u64, (Entry, Arc<Pages>)>,
    /// The program's own pages (SVM), each with the last round in which they were found mapped.
    shared: BTreeMap<u64, (Entry, Cell<u64>)>,
    round: Cell<u64>,
    /// The lanes of a wave mostly touch one buffer.
    last_used: Cell<Option<Entry>>,
    has_xnack: Cell<bool>,
    /// With XNACK: the program's mappings, read at a round's first miss.
    retried: RefCell<Option<Vec<Entry>>>,
}

impl AddressSpace {
    pub fn map(
        &mut self,
        start: u64,
        pages: &Arc<Pages>,
        part: Range<u64>,
        permissions: Permissions,
    ) -> Result {
        let invalid = Errno(libc::EINVAL);
        if part.is_empty() || part.end > pages.span().size || !start.is_multiple_of(PAGE) {
            return Err(invalid);
        }
        let span = pages.span().part(part.start, part.end - part.start);
        let end = start.checked_add(span.size).ok_or(invalid)?;
        if self.has_buffer_in(&(start..end)) {
            return Err(invalid);
        }
        self.entries.insert(
            start,
            (
                Entry {
                    start,
                    span,
                    permissions,
                },
                pages.clone(),
            ),
        );
        Ok(())
    }

    pub fn unmap(&mut self, start: u64) {
        self.entries.remove(&start);
        self.last_used.set(None);
    }

    pub fn has_buffer_in(&self, range: &Range<u64>) -> bool {
        let below_end = self.entries.range(..range.end).next_back();
        below_end.is_some_and(|(_, (entry, _))| entry.end() > range.start)
    }

    /// Maps the program's own pages at their own address.
    pub fn share(&mut self, range: Range<u64>, permissions: Permissions) -> Result {
        self.unshare(&range);
        self.insert_shared(Entry {
            start: range.start,
            span: Span::user(range.start, range.end - range.start)?,
            permissions,
        });
        Ok(())
    }

    fn insert_shared(&mut self, entry: Entry) {
        self.shared.insert(entry.start, (entry, u64::MAX.into()));
    }

    pub fn unshare(&mut self, range: &Range<u64>) {
        while let Some((_, &(entry, _))) = self.shared.range(..range.end).next_back()
            && entry.end() > range.start
        {
            self.shared.remove(&entry.start);
            if entry.start < range.start {
                self.insert_shared(entry.within(0..range.start));
            }
            if entry.end() > range.end {
                self.insert_shared(entry.within(range.end..u64::MAX));
            }
        }
        self.last_used.set(None);
    }

    /// glibc unmaps pages without the driver's hearing, so shared ones are checked once a round.
    pub fn begin_round(&self, has_xnack: bool) {
        self.has_xnack.set(has_xnack);
        self.retried.take();
        self.round.update(|round| round + 1);
        self.last_used.set(None);
    }

    fn find_shared(&self, address: u64) -> Option<Entry> {
        let (_, (entry, checked)) = self.shared.range(..=address).next_back()?;
        if !entry.covers(address) {
            return None;
        }
        if checked.get() == self.round.get() || entry.span.is_mapped() {
            checked.set(self.round.get());
            return Some(*entry);
        }
        let page = address - address % PAGE;
        Some(entry.within(page..page + PAGE)).filter(|page| page.span.is_mapped())
    }

    /// The driver serves a retried access from any ordinary mapping of the program's that allows it
    /// (`svm_range_restore_pages`).
    fn retry(&self, address: u64) -> Option<Entry> {
        if !self.has_xnack.get() {
            return None;
        }
        let mut retried = self.retried.borrow_mut();
        let entries = retried.get_or_insert_with(|| {
            let entry = |(span, writable): (Span, bool)| Entry {
                start: span.address(),
                span,
                permissions: Permissions {
                    writable,
                    executable: false,
                    is_vram: false,
                },
            };
            host::ordinary_mappings().into_iter().map(entry).collect()
        });
        // One page, since a buffer may lie in the same mapping with other permissions.
        let page = address - address % PAGE;
        let entry = entries.iter().find(|entry| entry.covers(address))?;
        Some(entry.within(page..page + PAGE)).filter(|page| page.span.is_mapped())
    }

    fn find(&self, address: u64) -> Option<Entry> {
        let covering = |entry: &Entry| entry.covers(address);
        self.last_used.get().filter(covering).or_else(|| {
            let buffer = self
                .entries
                .range(..=address)
                .next_back()
                .map(|(_, (entry, _))| *entry);
            self.last_used.set(
                buffer
                    .filter(covering)
                    .or_else(|| self.find_shared(address))
                    .or_else(|| self.retry(address)),
            );
            self.last_used.get()
        })
    }

    /// The mapping that holds `address`.
    pub fn mapping(&self, address: u64) -> Option<(Range<u64>, Permissions)> {
        let entry = self.find(address)?;
        Some((
            entry.start..entry.start + entry.span.size,
            entry.permissions,
        ))
    }

    /// As much of the range as lies in the mapping where it starts.
    fn translate(&self, address: u64, size: usize, is_write: bool) -> Access<Span> {
        match self.find(address) {
            Some(entry) if entry.permissions.writable || !is_write => {
                Ok(entry.span.part(address - entry.start, size as u64))
            }
            entry => Err(PageFault {
                address,
                is_write,
                is_present: entry.is_some(),
            }),
        }
    }

    pub fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> Access {
        while !bytes.is_empty() {
            let span = self.translate(address, bytes.len(), false)?;
            let (head, tail) = bytes.split_at_mut(span.size as usize);
            span.read(head);
            (address, bytes) = (address + span.size, tail);
        }
        Ok(())
    }

    pub fn write(&self, mut address: u64, mut bytes: &[u8]) -> Access {
        while !bytes.is_empty() {
            let span = self.translate(address, bytes.len(), true)?;
            let (head, tail) = bytes.split_at(span.size as usize);
            span.write(head);
            (address, bytes) = (address + span.size, tail);
        }
        Ok(())
    }

    pub fn load<T: FromBytes + IntoBytes>(&self, address: u64) -> Access<T> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn store<T: IntoBytes + Immutable>(&self, address: u64, value: T) -> Access {
        self.write(address, value.as_bytes())
    }

    /// Changes a word of `size` bytes and returns what it held: atomically, if it is aligned.
    pub fn update(
        &self,
        address: u64,
        size: usize,
        mut change: impl FnMut(u64) -> u64,
    ) -> Access<u64> {
        if let Some(old) = self.translate(address, size, true)?.update(&mut change) {
            return Ok(old);
        }
        let mut old = [0; 8];
        self.read(address, &mut old[..size])?;
        let old = u64::from_le_bytes(old);
        self.write(address, &change(old).to_le_bytes()[..size])?;
        Ok(old)
    }
}
