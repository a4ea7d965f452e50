//! The allocation ledger, asked by address.

use std::cmp::Reverse;

use rocr_debug_snapshot::{Allocation, AllocationKind, HostMapping, Snapshot};

use crate::model::{Address, Buffer};

/// The runtime rounds device memory up to this, so an overrun may cross as much before it faults.
pub const BLOCK_SIZE: u64 = 2 << 20;

pub struct Buffers<'s> {
    snapshot: &'s Snapshot,
    /// By address, each with the highest end so far, since ranges overlap.
    sorted: Vec<(&'s Allocation, u64)>,
}

pub fn end(allocation: &Allocation) -> u64 {
    allocation.address.saturating_add(allocation.size)
}

pub fn holds(allocation: &Allocation, address: u64) -> bool {
    (allocation.address..end(allocation)).contains(&address)
}

/// Whether a GPU has its bit in one of an allocation's masks.
pub fn has_gpu(mask: u64, gpu: usize) -> bool {
    gpu < 64 && mask >> gpu & 1 != 0
}

/// Whether it is the memory of another GPU, which `gpu` was not given access to.
pub fn is_foreign(allocation: &Allocation, gpu: usize) -> bool {
    allocation.gpu.is_some_and(|owner| owner as usize != gpu)
        && !has_gpu(allocation.accessible_by, gpu)
}

impl<'s> Buffers<'s> {
    pub fn new(snapshot: &'s Snapshot) -> Self {
        Self::of(snapshot, snapshot.allocations.iter())
    }

    /// With these blocks, and no others.
    pub fn with_blocks(snapshot: &'s Snapshot, blocks: &'s [Allocation]) -> Self {
        let whole = (snapshot.allocations.iter()).filter(|it| !it.kind.is_block());
        Self::of(snapshot, whole.chain(blocks))
    }

    fn of(snapshot: &'s Snapshot, all: impl Iterator<Item = &'s Allocation>) -> Self {
        let mut sorted: Vec<_> = all.map(|allocation| (allocation, 0)).collect();
        sorted.sort_by_key(|entry| entry.0.address);
        let mut highest = 0;
        for (allocation, reach) in &mut sorted {
            highest = highest.max(end(allocation));
            *reach = highest;
        }
        Self { snapshot, sorted }
    }

    fn holding(&self, address: u64) -> impl Iterator<Item = &'s Allocation> {
        let after = self
            .sorted
            .partition_point(|entry| entry.0.address <= address);
        let reaching = self.sorted[..after]
            .iter()
            .rev()
            .take_while(move |entry| entry.1 > address);
        reaching
            .map(|entry| entry.0)
            .filter(move |allocation| holds(allocation, address))
    }

    /// The live buffer at an address: a block before what it was cut from. A mere reservation is none.
    pub fn live(&self, address: u64) -> Option<&'s Allocation> {
        let live = (self.holding(address))
            .filter(|it| it.freed.is_none() && it.kind != AllocationKind::Reserved);
        live.min_by_key(|it| Reverse(it.kind.is_block().then_some(it.allocated.time_ns)))
    }

    /// The range that made an address reachable at a time.
    pub fn holder(&self, address: u64, time_ns: u64) -> Option<&'s Allocation> {
        let was_live = |it: &&Allocation| {
            it.allocated.time_ns <= time_ns
                && it.freed.as_ref().is_none_or(|it| it.time_ns > time_ns)
        };
        let ranges = self.holding(address).filter(was_live);
        (ranges.filter(|it| it.kind != AllocationKind::Reserved))
            .min_by_key(|it| it.kind == AllocationKind::Pinned)
    }

    /// The freed block that began at an address, if its allocator still keeps the memory unused.
    pub fn cached(&self, address: u64) -> Option<&'s Allocation> {
        let holder = self.live(address).filter(|it| !it.kind.is_block())?;
        let is_an_end = (self.live(address.wrapping_sub(1))).is_some_and(|it| it.kind.is_block());
        let block = self.freed(address).filter(|it| it.kind.is_block())?;
        let is_its =
            block.address == address && block.allocated.time_ns >= holder.allocated.time_ns;
        // No view of a tensor starts at its end.
        (is_its && (!is_an_end || block.kind == AllocationKind::Tensor)).then_some(block)
    }

    /// The live buffer at an address. Chunks that are mapped end to end are one, and so are pins.
    pub fn whole(&self, address: u64) -> Option<Allocation> {
        let mut range = self.live(address)?.clone();
        let (kind, reservation) = (range.kind, self.reserved(address));
        let chunk = |at: u64| {
            let is_joined = kind == AllocationKind::Pinned
                || kind == AllocationKind::Mapped && reservation.is_some_and(|it| holds(it, at));
            self.live(at).filter(|it| is_joined && it.kind == kind)
        };
        while let Some(next) = chunk(end(&range)) {
            range.size = end(next) - range.address;
        }
        while let Some(previous) = chunk(range.address.wrapping_sub(1)) {
            (range.address, range.size) = (previous.address, end(&range) - previous.address);
        }
        Some(range)
    }

    /// The freed buffer or block at an address, unless a live one has taken its place.
    pub fn stale(&self, address: u64) -> Option<&'s Allocation> {
        let is_cut_from = |freed: &Allocation, live: &Allocation| {
            freed.kind.is_block() && freed.allocated.time_ns > live.allocated.time_ns
        };
        (self.freed(address)).filter(|freed| {
            self.live(address)
                .is_none_or(|live| is_cut_from(freed, live))
        })
    }

    /// The live reservation at an address.
    pub fn reserved(&self, address: u64) -> Option<&'s Allocation> {
        self.holding(address).find(|allocation| {
            allocation.freed.is_none() && allocation.kind == AllocationKind::Reserved
        })
    }

    /// The buffer last freed at an address. A released pin of memory that is still there is none:
    /// the runtime pins the host side of every large copy.
    pub fn freed(&self, address: u64) -> Option<&'s Allocation> {
        self.last_freed(address, |it| {
            it.kind != AllocationKind::Pinned || self.host(address).is_none()
        })
    }

    /// The buffer last freed that held both addresses.
    pub fn freed_with(&self, address: u64, other: u64) -> Option<&'s Allocation> {
        self.last_freed(address, |it| {
            holds(it, other)
                && !matches!(it.kind, AllocationKind::Pinned | AllocationKind::Reserved)
        })
    }

    /// The program frees a pool's block, and the pool gives up the memory at some later trim.
    fn last_freed(
        &self,
        address: u64,
        counts: impl Fn(&Allocation) -> bool,
    ) -> Option<&'s Allocation> {
        let time = |it: &Allocation| it.freed.as_ref().map(|freed| freed.time_ns);
        let freed = || {
            self.holding(address)
                .filter(|it| it.freed.is_some() && counts(it))
        };
        let last = freed().max_by_key(|it| (it.kind != AllocationKind::Reserved, time(it)))?;
        let is_its_block =
            |it: &&Allocation| it.kind.is_block() && time(it) > Some(last.allocated.time_ns);
        freed()
            .filter(is_its_block)
            .max_by_key(|it| time(it))
            .or(Some(last))
    }

    /// Every live buffer.
    pub fn all_live(&self) -> impl Iterator<Item = &'s Allocation> {
        let all = self.sorted.iter().map(|entry| entry.0);
        all.filter(|it| it.freed.is_none() && it.kind != AllocationKind::Reserved)
    }

    /// Every live buffer that an allocator has not cut into blocks, and every live block.
    pub fn handed_out(&self) -> impl Iterator<Item = &'s Allocation> {
        let is_cut = |it: &Allocation| {
            let first = (self.sorted).partition_point(|entry| entry.0.address < it.address);
            let mut within =
                (self.sorted[first..].iter()).take_while(|entry| holds(it, entry.0.address));
            !it.kind.is_block()
                && within.any(|entry| entry.0.kind.is_block() && entry.0.freed.is_none())
        };
        self.all_live().filter(move |it| !is_cut(it))
    }

    /// The live buffers on either side of an address that none holds.
    pub fn neighbours(&self, address: u64) -> impl Iterator<Item = &'s Allocation> {
        let (below, above) = self.sorted.split_at(
            self.sorted
                .partition_point(|entry| entry.0.address <= address),
        );
        let is_live = |entry: &&(&Allocation, u64)| {
            entry.0.freed.is_none() && entry.0.kind != AllocationKind::Reserved
        };
        [below.iter().rev().find(is_live), above.iter().find(is_live)]
            .into_iter()
            .flatten()
            .map(|entry| entry.0)
    }

    /// The mapping through which the host can read an address.
    pub fn host(&self, address: u64) -> Option<&'s HostMapping> {
        let mappings = &self.snapshot.host_mappings;
        let mapping =
            mappings[..mappings.partition_point(|mapping| mapping.start <= address)].last()?;
        (address < mapping.end).then_some(mapping)
    }

    /// Whether the host's mappings are known.
    pub fn has_host_mappings(&self) -> bool {
        !self.snapshot.host_mappings.is_empty()
    }

    /// Whether an address is in no buffer that a GPU can reach, nor in the runtime's own memory.
    pub fn is_unmapped(&self, address: u64, gpu: usize) -> bool {
        match self.live(address) {
            Some(allocation) => is_foreign(allocation, gpu),
            None => self.host(address).is_none() && !self.is_code(address),
        }
    }

    /// Whether a code object is loaded at an address.
    pub fn is_code(&self, address: u64) -> bool {
        self.snapshot
            .code_objects
            .iter()
            .any(|object| address.wrapping_sub(object.load_base) < object.load_size)
    }
}

/// An allocation for the report, without its stacks.
pub fn summary(allocation: &Allocation) -> Buffer {
    Buffer {
        address: Address(allocation.address),
        size: allocation.size,
        kind: format!("{:?}", allocation.kind).to_lowercase(),
        name: allocation.label.as_deref().map(str::to_owned),
        gpu: allocation.gpu,
        freed: allocation.freed.is_some(),
        allocation_stack: Vec::new(),
        free_stack: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixtures::{buffer, freed_at};

    #[test]
    fn an_address_is_looked_up_through_ranges_that_overlap() {
        let reserved = Allocation {
            kind: AllocationKind::Reserved,
            ..buffer(0x1000, 0x9000)
        };
        let snapshot = Snapshot {
            allocations: vec![
                buffer(0x2000, 16),
                freed_at(9, buffer(0x3000, 64)),
                freed_at(5, buffer(0x3010, 8)),
                reserved,
            ],
            ..Snapshot::default()
        };
        let buffers = Buffers::new(&snapshot);
        let start = |found: Option<&Allocation>| found.map(|it| it.address);
        assert_eq!(
            [0x200f, 0x2010].map(|at| start(buffers.live(at))),
            [Some(0x2000), None]
        );
        assert_eq!(start(buffers.reserved(0x8000)), Some(0x1000));
        assert_eq!(start(buffers.freed(0x3010)), Some(0x3000));
        assert_eq!(
            [0, 1].map(|gpu| buffers.is_unmapped(0x2000, gpu)),
            [false, true]
        );
    }

    #[test]
    fn a_released_pin_is_no_freed_buffer_while_the_host_has_the_memory() {
        let pin = Allocation {
            kind: AllocationKind::Pinned,
            ..buffer(0x1000, 0x2000)
        };
        let snapshot = Snapshot {
            allocations: vec![freed_at(1, pin)],
            host_mappings: vec![HostMapping {
                start: 0x1000,
                end: 0x2000,
                ..HostMapping::default()
            }],
            ..Snapshot::default()
        };
        let buffers = Buffers::new(&snapshot);
        assert!(buffers.freed(0x1fff).is_none() && buffers.freed(0x2000).is_some());
    }
}
