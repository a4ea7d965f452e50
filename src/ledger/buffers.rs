//! The process's one ledger of ranges, and the steps that all memory hooks share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rocr_debug_snapshot::{Allocation, AllocationKind, Missing};

use super::extents::{self, Extents, Listed};
use super::ranges::{Journal, Name, bit};
use super::{clock, probes, thread};
use crate::hsa::Gpu;
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_status_t};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::boundary::{aside, contain};
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

/// The lock is never held across a call into the runtime.
static BOOK: Mutex<Result<Option<Book>, OutOfMemory>> = Mutex::new(Ok(None));

/// Spares the frees of a program that uses no pool of HIP's.
static HAS_POOL_BLOCKS: AtomicBool = AtomicBool::new(false);

pub struct Book {
    pub journal: Journal,
    pub gpus: Gpus,
}

/// Turns the runtime's handles into GPU numbers.
pub struct Gpus(Vec<Gpu>);

impl Gpus {
    /// The GPU that a pool or region belongs to; `None` for host memory.
    pub fn owner(&self, pool: u64) -> Option<u32> {
        let owns = |gpu: &Gpu| gpu.pools.iter().any(|own| own.handle == pool);
        self.0.iter().position(owns).map(|index| index as u32)
    }

    /// Whether a pool that has no [`Self::owner`] is sure to be the host's.
    pub fn has_all_pools(&self) -> bool {
        self.0.iter().all(|gpu| !gpu.pools.is_empty())
    }

    pub fn bit(&self, agent: u64) -> u64 {
        let index = self.0.iter().position(|gpu| gpu.agent.handle == agent);
        index.map_or(0, |index| bit(index as u32))
    }

    pub fn all(&self) -> u64 {
        bit(self.0.len() as u32).wrapping_sub(1)
    }

    pub fn among(&self, agents: &[hsa_agent_t]) -> u64 {
        agents
            .iter()
            .fold(0, |bits, agent| bits | self.bit(agent.handle))
    }

    /// For the calls in which an empty list of agents means all of them.
    pub fn among_or_all(&self, agents: &[hsa_agent_t]) -> u64 {
        if agents.is_empty() {
            self.all()
        } else {
            self.among(agents)
        }
    }
}

pub fn open(gpus: &[Gpu]) {
    *lock(&BOOK) = Ok(Some(Book {
        journal: Journal::default(),
        gpus: Gpus(gpus.to_vec()),
    }));
}

pub fn reset() {
    *lock(&BOOK) = Ok(None);
}

/// The live ranges and the freed ones that are remembered, in order of address.
pub fn allocations() -> Result<Vec<Allocation>, Missing> {
    let mut book =
        lock_within(&BOOK, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck("allocations"))?;
    let copy = |book: &mut Book| allocator::collect(book.journal.ranges().all().cloned());
    let mut ranges = with_room(&mut book)
        .and_then(|book| book.map_or(Ok(Vec::new()), copy))
        .map_err(|why| Missing::new("allocations", why.to_string()))?;
    drop(book);
    // A stable sort would allocate.
    ranges.sort_unstable_by_key(|range| (range.address, range.allocated.time_ns));
    let nanoseconds = clock::to_nanoseconds();
    for range in &mut ranges {
        for event in range.freed.iter_mut().chain([&mut range.allocated]) {
            event.time_ns = nanoseconds(event.time_ns);
        }
    }
    Ok(ranges)
}

/// A book that misses one change would mislead, so one that cannot grow is given up for good.
fn with_room(
    book: &mut Result<Option<Book>, OutOfMemory>,
) -> Result<Option<&mut Book>, OutOfMemory> {
    if let Ok(Some(open)) = book
        && let Err(why) = open.journal.make_room()
    {
        *book = Err(why);
    }
    book.as_mut().map(Option::as_mut).map_err(|why| *why)
}

/// Does nothing in a forked child, or after shutdown.
pub fn update<T>(change: impl FnOnce(&mut Book) -> T) -> Option<T> {
    let mut book = contain(|| lock(&BOOK))?;
    aside(|| with_room(&mut book).ok()?.map(change)).flatten()
}

/// [`update`] for short work on the lists of `--check`, which mostly needs no stack of ours.
fn with_extents(mut work: impl FnMut(&mut [Extents; 2])) {
    let at_once = contain(|| {
        work(
            &mut lock(&BOOK)
                .as_mut()
                .ok()?
                .as_mut()?
                .journal
                .settled()?
                .extents,
        );
        Some(())
    });
    if at_once.flatten().is_none() {
        update(|book| work(&mut book.journal.ranges().extents));
    }
}

/// Fills in the range at each address for which none has been found.
pub fn look_up(addresses: &[u64], found: &mut [Option<Listed>]) {
    with_extents(|lists| extents::look_up(lists, addresses, found));
}

/// The runtime's range at an address, under any blocks.
pub fn holder(address: u64) -> Option<Listed> {
    let mut found = None;
    with_extents(|lists| found = lists[0].at(address));
    found
}

/// Notes that an allocator has made a block at an address.
#[inline]
pub(super) fn cut(address: u64) {
    if extents::are_kept() {
        with_extents(|lists| lists[0].cut(address));
    }
}

/// [`update`] for the calls that are frequent, which only add to the journal's batch.
#[inline]
fn note(change: &mut dyn FnMut(&mut Book)) -> Option<()> {
    let is_full = contain(|| {
        let mut book = lock(&BOOK);
        let book = book.as_mut().ok()?.as_mut()?;
        change(book);
        Some(book.journal.is_full())
    })??;
    if is_full {
        update(|book| _ = book.journal.ranges());
    }
    Some(())
}

/// Notes a range that the calling thread has just made. `describe` says who can use it.
#[inline]
pub fn acquired(name: Name, address: u64, size: u64, describe: impl Fn(&Gpus, &mut Allocation)) {
    let mut allocated = contain(thread::event);
    let mut announcement = None;
    let mut add = |book: &mut Book| {
        let Some(allocated) = allocated.take() else {
            return;
        };
        let mut range = Allocation {
            address,
            size,
            kind: name.kind(),
            gpu: None,
            accessible_by: 0,
            read_only_for: 0,
            host_address: name.host_address(),
            allocated,
            freed: None,
            label: None,
            is_for_graphs: false,
        };
        describe(&book.gpus, &mut range);
        announcement = Some(probes::Range::of(&range));
        match range.kind {
            AllocationKind::Managed => book.journal.ranges().replace_overlapped(range),
            _ => book.journal.add(name, range),
        }
    };
    match name.kind() {
        AllocationKind::Managed => update(add),
        _ => note(&mut add),
    };
    if let Some(range) = announcement {
        probes::memory_allocate(range);
    }
}

const fn pool_block(address: u64) -> Name {
    Name::Other(AllocationKind::Pooled, address)
}

/// Notes a block that a pool of HIP's has just given to the calling thread.
pub fn pool_block_acquired(address: u64, size: u64) {
    let Some(allocated) = contain(thread::event) else {
        return;
    };
    HAS_POOL_BLOCKS.store(true, Ordering::Relaxed);
    note(&mut |book| {
        let block = Allocation {
            address,
            size,
            kind: AllocationKind::Pooled,
            allocated: allocated.clone(),
            ..Allocation::default()
        };
        book.journal.add(pool_block(address), block);
    });
}

/// Makes a call that may give a block back to its pool. It is noted afterwards, since `hipFree`
/// first waits for the kernels that use the block.
#[inline]
pub fn releasing_pool_block(address: u64, forward: impl FnOnce() -> u32) -> u32 {
    let asked = HAS_POOL_BLOCKS
        .load(Ordering::Relaxed)
        .then(|| contain(thread::event));
    let status = forward();
    if let Some(asked) = asked.flatten().filter(|_| status == 0) {
        note(&mut |book| book.journal.free(pool_block(address), asked.clone()));
    }
    status
}

/// A release that has been noted, and that the runtime may yet refuse.
struct Release {
    name: Name,
    when: (u64, u32),
}

impl Release {
    #[inline]
    fn note(name: Name) -> Option<Self> {
        let event = contain(thread::event)?;
        let when = (event.time_ns, event.thread);
        probes::memory_free(|| announcement(name));
        note(&mut |book| book.journal.free(name, event.clone()))?;
        Some(Self { name, when })
    }

    fn take_back(self) {
        update(|book| book.journal.ranges().restore(self.name, self.when));
        if let Some(range) = announcement(self.name) {
            probes::memory_allocate(range);
        }
    }
}

fn announcement(name: Name) -> Option<probes::Range> {
    update(|book| book.journal.ranges().get(name).map(probes::Range::of))?
}

/// Notes a release before `forward` carries it out. Afterwards would be too late: another thread
/// may have been given the address, or a kernel have faulted on it.
#[inline]
pub fn releasing(name: Name, forward: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    settle(Release::note(name), forward())
}

/// [`releasing`], for a call that lets go of several ranges.
pub fn releasing_all(
    names: impl Iterator<Item = Name>,
    forward: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    settle(
        names.filter_map(Release::note).collect::<Vec<_>>(),
        forward(),
    )
}

fn settle(releases: impl IntoIterator<Item = Release>, status: hsa_status_t) -> hsa_status_t {
    if status != HSA_STATUS_SUCCESS {
        releases.into_iter().for_each(Release::take_back);
    }
    status
}
