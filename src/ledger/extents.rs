//! Live ranges by address, for `--check`, which looks up every pointer of every launch.
//!
//! Where ranges overlap it keeps only the newest. That is enough to show an access sound; a finding
//! is held against the whole ledger.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rocr_debug_snapshot::AllocationKind;

static ARE_KEPT: AtomicBool = AtomicBool::new(false);

static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Counts the changes to all the lists.
pub fn changes() -> u64 {
    CHANGES.load(Ordering::Relaxed)
}

/// Whether the ledgers keep these lists.
#[inline]
pub fn are_kept() -> bool {
    ARE_KEPT.load(Ordering::Relaxed)
}

pub fn keep(are_kept: bool) {
    ARE_KEPT.store(are_kept, Ordering::Relaxed);
}

#[derive(Clone)]
pub struct Listed {
    pub range: Range<u64>,
    pub kind: AllocationKind,
    /// Whether an allocator has handed out blocks of it, so that the rest may be freed ones.
    pub is_cut: bool,
}

/// By their start.
#[derive(Default)]
pub struct Extents(BTreeMap<u64, Listed>);

impl Extents {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    #[inline]
    pub fn add(&mut self, address: u64, size: u64, kind: AllocationKind) {
        if are_kept() && size != 0 && kind != AllocationKind::Reserved {
            self.insert(address..address.saturating_add(size), kind);
        }
    }

    #[cold]
    fn insert(&mut self, range: Range<u64>, kind: AllocationKind) {
        CHANGES.fetch_add(1, Ordering::Relaxed);
        while let Some((&start, _)) =
            (self.0.range(..range.end).next_back()).filter(|it| it.1.range.end > range.start)
        {
            self.0.remove(&start);
        }
        self.0.insert(
            range.start,
            Listed {
                range,
                kind,
                is_cut: false,
            },
        );
    }

    #[inline]
    pub fn remove(&mut self, address: u64) {
        if !self.0.is_empty() {
            CHANGES.fetch_add(1, Ordering::Relaxed);
            self.0.remove(&address);
        }
    }

    /// Notes that a block has been made at an address.
    pub fn cut(&mut self, address: u64) {
        if let Some((_, listed)) = self.0.range_mut(..=address).next_back() {
            listed.is_cut |= listed.range.contains(&address);
        }
    }

    fn one_at(&self, address: u64) -> Option<&Listed> {
        let (_, listed) = self.0.range(..=address).next_back()?;
        listed.range.contains(&address).then_some(listed)
    }

    /// Chunks that are mapped end to end count as one.
    pub fn at(&self, address: u64) -> Option<Listed> {
        let mut whole = self.one_at(address)?.clone();
        let is_chunk = |it: &&Listed| {
            it.kind == AllocationKind::Mapped && whole.kind == it.kind && !whole.is_cut
        };
        let mut range = whole.range.clone();
        while let Some(next) = self.one_at(range.end).filter(is_chunk) {
            range.end = next.range.end;
        }
        while let Some(previous) = self.one_at(range.start.wrapping_sub(1)).filter(is_chunk) {
            range.start = previous.range.start;
        }
        whole.range = range;
        Some(whole)
    }
}

/// Fills in the range at each address for which none has been found. The last list comes first.
pub fn look_up(lists: &[Extents], addresses: &[u64], found: &mut [Option<Listed>]) {
    for (&address, found) in addresses.iter().zip(found).filter(|it| it.1.is_none()) {
        *found = lists.iter().rev().find_map(|list| list.at(address));
    }
}
