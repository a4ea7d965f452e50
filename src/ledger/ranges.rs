//! The live ranges, and a bounded memory of the freed ones.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::hint::black_box;
use std::ops::Range;

use rocr_debug_snapshot::AllocationKind::{Mapped, Pooled};
use rocr_debug_snapshot::{Allocation, AllocationKind, HostEvent};
use rustc_hash::FxHashMap;

use super::extents::Extents;
use crate::sys::allocator::{self, OutOfMemory};

/// How many freed ranges of each [`Class`] are remembered.
pub const REMEMBERED: usize = 4096;
/// The runtime unmaps a larger buffer when it is freed, so that its use faults.
const LARGEST_PACKED: u64 = 2 << 20;

/// Freed ranges are forgotten class by class, so that a stream of small buffers, or of pins made
/// for copies, does not push out the large buffer that a kernel is about to fault on.
enum Class {
    Pin,
    PoolBlock,
    Small,
    Large,
}

impl Class {
    fn of(range: &Allocation) -> Self {
        match range.kind {
            AllocationKind::Pinned => Self::Pin,
            Pooled => Self::PoolBlock,
            _ if range.size <= LARGEST_PACKED => Self::Small,
            _ => Self::Large,
        }
    }
}

/// How the program names a range when it lets go of it.
#[derive(Clone, Copy)]
pub enum Name {
    /// A buffer of a memory pool, by its address.
    Buffer(u64),
    /// Any other range, by its kind and address. A pin goes by its address on the host.
    Other(AllocationKind, u64),
}

impl Name {
    /// A buffer counts as host memory until its pool is known.
    pub fn kind(self) -> AllocationKind {
        match self {
            Self::Buffer(_) => AllocationKind::Host,
            Self::Other(kind, _) => kind,
        }
    }

    pub fn host_address(self) -> Option<u64> {
        match self {
            Self::Other(AllocationKind::Pinned, host) => Some(host),
            _ => None,
        }
    }
}

/// Access that GPUs have to a range: bit n stands for GPU n.
#[derive(Clone, Copy, Default)]
pub struct Grant {
    /// The GPUs whose access changes.
    pub gpus: u64,
    pub readable: u64,
    pub writable: u64,
}

/// The live pool buffers. The records lie apart from the index, which is probed at random and so
/// must stay small, and apart from the runtime's own nodes, which they would thin out in the cache.
#[derive(Default)]
struct Buffers {
    places: FxHashMap<u64, u32>,
    records: Vec<Option<Allocation>>,
    vacant: Vec<u32>,
}

impl Buffers {
    fn insert(&mut self, address: u64, range: Allocation) {
        let place = *self.places.entry(address).or_insert_with(|| {
            self.vacant.pop().unwrap_or_else(|| {
                self.records.push(None);
                self.records.len() as u32 - 1
            })
        });
        self.records[place as usize] = Some(range);
    }

    fn remove(&mut self, address: u64) -> Option<Allocation> {
        let place = self.places.remove(&address)?;
        self.vacant.push(place);
        self.records[place as usize].take()
    }

    /// Starts to bring a buffer's place and record into the cache.
    fn touch(&self, address: u64) {
        let record = self
            .places
            .get(&address)
            .and_then(|&place| self.records[place as usize].as_ref());
        black_box(record.map(|record| (record.size, record.allocated.time_ns, record.kind)));
    }

    fn get_mut(&mut self, address: u64) -> Option<&mut Allocation> {
        self.records[*self.places.get(&address)? as usize].as_mut()
    }
}

#[derive(Default)]
pub struct Ranges {
    buffers: Buffers,
    /// By kind, address and age: one address may be pinned or imported several times.
    others: BTreeMap<(u8, u64, u64), Allocation>,
    others_added: u64,
    freed: [VecDeque<Allocation>; 4],
    /// The runtime's ranges, and then the blocks of its pools.
    pub extents: [Extents; 2],
}

/// How many changes wait in a [`Journal`] at most.
const BATCH: usize = 64;

enum Change {
    Add(Name, Allocation),
    Free(Name, HostEvent),
}

/// [`Ranges`], with additions and releases applied in batches. Among many buffers each change misses
/// the cache several times, and only in a batch can the processor overlap those misses.
#[derive(Default)]
pub struct Journal {
    ranges: Ranges,
    changes: Vec<Change>,
}

impl Journal {
    pub fn add(&mut self, name: Name, range: Allocation) {
        self.changes.push(Change::Add(name, range));
    }

    pub fn free(&mut self, name: Name, event: HostEvent) {
        self.changes.push(Change::Free(name, event));
    }

    /// The ranges, unless a change is waiting.
    pub fn settled(&mut self) -> Option<&mut Ranges> {
        self.changes.is_empty().then_some(&mut self.ranges)
    }

    /// Whether it is time to call [`Self::ranges`].
    pub fn is_full(&self) -> bool {
        self.changes.len() >= BATCH
    }

    /// Makes sure that [`Self::ranges`] needs no large block.
    pub fn make_room(&mut self) -> Result<(), OutOfMemory> {
        let (buffers, count) = (&mut self.ranges.buffers, self.changes.len() + 1);
        allocator::check()?;
        (buffers.places.try_reserve(count))
            .and_then(|()| buffers.records.try_reserve(count))
            .and_then(|()| buffers.vacant.try_reserve(count))
            .map_err(|_| OutOfMemory)
    }

    /// The ranges, with every change applied.
    pub fn ranges(&mut self) -> &mut Ranges {
        for change in &self.changes {
            if let Change::Add(Name::Buffer(address), _) | Change::Free(Name::Buffer(address), _) =
                change
            {
                self.ranges.buffers.touch(*address);
            }
        }
        for change in self.changes.drain(..) {
            match change {
                Change::Add(Name::Other(Pooled, _), block) => self.ranges.add_pool_block(block),
                Change::Add(name, range) => self.ranges.add(name, range),
                Change::Free(name, event) => self.ranges.free(name, event),
            }
        }
        &mut self.ranges
    }
}

impl Ranges {
    fn add(&mut self, name: Name, range: Allocation) {
        self.extents[usize::from(range.kind == Pooled)].add(range.address, range.size, range.kind);
        if range.kind == Pooled {
            self.extents[0].cut(range.address);
        }
        match name {
            Name::Buffer(address) => self.buffers.insert(address, range),
            Name::Other(kind, address) => {
                self.others_added += 1;
                self.others
                    .insert((kind as u8, address, self.others_added), range);
            }
        }
    }

    /// A live range; of several by one name, the newest.
    pub fn get(&mut self, name: Name) -> Option<&Allocation> {
        match name {
            Name::Buffer(address) => self.buffers.get_mut(address).map(|range| &*range),
            Name::Other(kind, address) => self.others.get(&self.newest(kind, address)?),
        }
    }

    fn newest(&self, kind: AllocationKind, address: u64) -> Option<(u8, u64, u64)> {
        let span = address..address.saturating_add(1);
        self.starting_in(kind, span)
            .next_back()
            .map(|(&key, _)| key)
    }

    /// Marks a range freed, if it is known.
    fn free(&mut self, name: Name, event: HostEvent) {
        let range = match name {
            Name::Buffer(address) => self.buffers.remove(address),
            // A pool may have given the block to another thread before its release is noted.
            Name::Other(kind, address) => self
                .newest(kind, address)
                .filter(|key| kind != Pooled || self.others[key].allocated.time_ns <= event.time_ns)
                .and_then(|key| self.others.remove(&key)),
        };
        if let Some(range) = range {
            self.extents[usize::from(range.kind == Pooled)].remove(range.address);
            if matches!(name, Name::Buffer(_) | Name::Other(Mapped, _)) {
                let span = range.address..range.address.saturating_add(range.size);
                for block in self.addresses(Pooled, span) {
                    self.free(Name::Other(Pooled, block), event.clone());
                }
            }
            let freed = &mut self.freed[Class::of(&range) as usize];
            if freed.len() == REMEMBERED {
                freed.pop_front();
            }
            freed.push_back(Allocation {
                freed: Some(event),
                ..range
            });
        }
    }

    /// Takes back the [`Self::free`] of that time and thread, which the runtime refused.
    pub fn restore(&mut self, name: Name, (time_ns, thread): (u64, u32)) {
        let refused = |range: &Allocation| {
            range
                .freed
                .as_ref()
                .is_some_and(|it| (it.time_ns, it.thread) == (time_ns, thread))
        };
        // The pool blocks in a range went with it.
        while let Some(range) =
            (self.freed.iter_mut()).find_map(|list| list.remove(list.iter().rposition(refused)?))
        {
            let name = match range.kind {
                Pooled => Name::Other(Pooled, range.address),
                _ => name,
            };
            self.add(
                name,
                Allocation {
                    freed: None,
                    ..range
                },
            );
        }
    }

    /// Replaces the GPUs that may use a buffer or a mapping. A buffer's owner always may.
    pub fn allow(&mut self, address: u64, gpus: u64) {
        match self.buffers.get_mut(address) {
            Some(buffer) => {
                let gpus = gpus | buffer.gpu.map_or(0, bit);
                buffer.accessible_by = gpus;
                let block = keys(Pooled, address..address.saturating_add(1));
                for (_, block) in self.others.range_mut(block) {
                    block.accessible_by = gpus;
                }
            }
            None => {
                let grant = Grant {
                    gpus,
                    readable: gpus,
                    writable: gpus,
                };
                self.grant(Mapped, address..address.saturating_add(1), grant);
            }
        }
    }

    /// Changes the access to the ranges of a kind that start within `span`.
    pub fn grant(&mut self, kind: AllocationKind, span: Range<u64>, grant: Grant) {
        if kind == Mapped {
            self.grant(Pooled, span.clone(), grant);
        }
        for (_, range) in self.others.range_mut(keys(kind, span)) {
            range.accessible_by =
                range.accessible_by & !grant.gpus | grant.readable | grant.writable;
            range.read_only_for =
                range.read_only_for & !grant.gpus | grant.readable & !grant.writable;
        }
    }

    /// The addresses of the ranges of a kind that start within `span`.
    pub fn addresses(&self, kind: AllocationKind, span: Range<u64>) -> Vec<u64> {
        self.starting_in(kind, span).map(|(key, _)| key.1).collect()
    }

    /// Whether a live range of a kind holds all of these bytes.
    pub fn is_within(&self, kind: AllocationKind, address: u64, size: u64) -> bool {
        let nearest = self
            .starting_in(kind, 0..address.saturating_add(1))
            .next_back();
        nearest.is_some_and(|(_, it)| (address - it.address).saturating_add(size) <= it.size)
    }

    /// One that lies in no buffer or mapping is left out: it belongs to a graph that is being
    /// captured, and comes and goes with each launch of that.
    fn add_pool_block(&mut self, block: Allocation) {
        let holder = self
            .buffers
            .get_mut(block.address)
            .map(|it| &*it)
            .or_else(|| {
                let mut below = self
                    .others
                    .range(keys(Mapped, 0..block.address.saturating_add(1)));
                let (_, mapping) = below.next_back()?;
                (block.address - mapping.address < mapping.size).then_some(mapping)
            });
        if let Some(holder) = holder {
            let block = Allocation {
                gpu: holder.gpu,
                accessible_by: holder.accessible_by,
                read_only_for: holder.read_only_for,
                ..block
            };
            self.replace_overlapped(block);
        }
    }

    /// Notes a range of a kind whose release may go unseen, so that what it overlaps must be gone.
    pub fn replace_overlapped(&mut self, range: Allocation) {
        let (kind, end) = (range.kind, range.address.saturating_add(range.size));
        let overlapped: Vec<_> = self
            .starting_in(kind, 0..end)
            .rev()
            .take_while(|(_, old)| old.address + old.size > range.address)
            .map(|(&key, _)| key)
            .collect();
        for key in overlapped {
            self.others.remove(&key);
        }
        self.add(Name::Other(kind, range.address), range);
    }

    /// Every range, in no order.
    pub fn all(&self) -> impl Iterator<Item = &Allocation> {
        let live = self
            .buffers
            .records
            .iter()
            .flatten()
            .chain(self.others.values());
        live.chain(self.freed.iter().flatten())
    }

    fn starting_in(
        &self,
        kind: AllocationKind,
        span: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (&(u8, u64, u64), &Allocation)> {
        self.others.range(keys(kind, span))
    }
}

fn keys(kind: AllocationKind, span: Range<u64>) -> Range<(u8, u64, u64)> {
    (kind as u8, span.start, 0)..(kind as u8, span.end, 0)
}

/// The bit that stands for a GPU; none beyond the 64th.
pub fn bit(gpu: u32) -> u64 {
    1u64.checked_shl(gpu).unwrap_or(0)
}
