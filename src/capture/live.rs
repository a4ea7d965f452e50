//! Answers the diagnosis's questions from the live process.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use rocr_debug_snapshot::target::{SharedBytes, Target};
use rocr_debug_snapshot::{Allocation, AllocationKind, CodeObject, HostMapping, Missing, Region};

use crate::ledger::code_objects::Entry;
use crate::sys::{allocator, maps, process_memory};

/// This process, as it was when the GPUs were stopped.
pub struct LiveProcess {
    /// In order of id.
    pub(super) objects: Vec<Arc<Entry>>,
    /// From [`placeholders`].
    pub(super) placeholders: Vec<Range<u64>>,
    /// Stand for the memory that they were taken from.
    pub(super) copies: Vec<Region>,
}

impl LiveProcess {
    pub(super) fn code_objects(&self) -> Result<Vec<CodeObject>, Missing> {
        allocator::collect(self.objects.iter().map(|entry| entry.object.clone()))
            .map_err(|why| Missing::new("code objects", why.to_string()))
    }

    /// Makes some more ranges unreadable, each given by its start and its size.
    pub(super) fn hide(&mut self, more: Vec<(u64, u64)>) {
        self.placeholders.extend(
            more.into_iter()
                .map(|(start, size)| start..start.saturating_add(size)),
        );
        self.placeholders.sort_unstable_by_key(|it| it.start);
        self.placeholders.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps {
                kept.end.max(next.end)
            } else {
                kept.end
            };
            overlaps
        });
    }

    /// The code object with this id.
    pub fn entry(&self, id: u64) -> Result<&Entry, String> {
        let index = self
            .objects
            .binary_search_by_key(&id, |entry| entry.object.id);
        Ok(&self.objects[index.map_err(|_| "it is not loaded")?])
    }
}

impl Target for LiveProcess {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        let end = address.saturating_add(buffer.len() as u64);
        let overlaps =
            |it: &&Region| it.address < end && address < it.address + it.bytes.len() as u64;
        // What lies before a copy is another launch's, or has changed since.
        if let Some(copy) = self.copies.iter().find(overlaps) {
            let offset = address.checked_sub(copy.address);
            let mut rest = offset.map_or(&[][..], |it| &copy.bytes[it as usize..]);
            return rest.read(buffer).unwrap_or(0);
        }
        let next = self.placeholders.partition_point(|it| it.end <= address);
        let room =
            (self.placeholders.get(next)).map_or(u64::MAX, |it| it.start.saturating_sub(address));
        let size = room.min(buffer.len() as u64) as usize;
        process_memory::read(address, &mut buffer[..size])
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        let file = self.entry(object.id)?.storage.read_all()?;
        Ok(Arc::new(
            allocator::copy(&file).map_err(|why| why.to_string())?,
        ))
    }
}

/// The ranges of which the host has only a placeholder, by address. `/proc/self/mem` gives zeros for
/// them, whatever a GPU has there. ROCr 6 maps no chunk of `hipMemMap` and no dma-buf for the host,
/// and may even leave the placeholder readable.
pub(super) fn placeholders(allocations: &[Allocation]) -> Result<Vec<Range<u64>>, Missing> {
    let lacking = |why| Missing::new("host mappings", why);
    let all = maps::read().map_err(|error| lacking(format!("{}: {error}", maps::PATH)))?;
    let is_gpus = |it: &&Allocation| {
        it.freed.is_none() && matches!(it.kind, AllocationKind::Mapped | AllocationKind::Ipc)
    };
    let gpus = allocator::collect(allocations.iter().filter(is_gpus));
    let gpus = gpus.map_err(|why| lacking(why.to_string()))?;
    let anonymous = all.filter(|it| !it.name.is_absolute());
    let placeholders = anonymous.flat_map(
        |maps::Mapping {
             range, is_readable, ..
         }| {
            let whole = (!is_readable).then(|| range.clone());
            let first = gpus.partition_point(|it| it.address + it.size <= range.start);
            let within = gpus[first..]
                .iter()
                .take_while(move |it| is_readable && it.address < range.end);
            let parts = within
                .map(move |it| it.address.max(range.start)..(it.address + it.size).min(range.end));
            whole.into_iter().chain(parts)
        },
    );
    allocator::collect(placeholders).map_err(|why| lacking(why.to_string()))
}

/// The mappings that the host can read, which tell ordinary host memory from a wild address.
pub(super) fn host_mappings() -> Result<Vec<HostMapping>, Missing> {
    let lacking = |why| Missing::new("host mappings", why);
    let all = maps::read().map_err(|error| lacking(format!("{}: {error}", maps::PATH)))?;
    let readable = all.filter(|it| it.is_readable).map(|it| HostMapping {
        start: it.range.start,
        end: it.range.end,
        name: it.name.to_string_lossy().into_owned(),
        is_read_only: !it.is_writable,
    });
    allocator::collect(readable).map_err(|why| lacking(why.to_string()))
}
