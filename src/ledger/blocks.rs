//! The blocks that allocators hand out of the runtime's buffers: tensors, and declared ones.
//!
//! They come and go a million times a second, so this only lists them. The report works out which
//! buffer each lies in, and which were alive at a launch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rocr_debug_snapshot::{Allocation, AllocationKind, Blocks, HostEvent, Missing};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::extents::{self, Extents, Listed};
use super::{buffers, clock, graphs, thread};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::boundary::{aside, contain};
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

/// How many freed blocks are remembered. The host may run 1,024 launches ahead of a queue.
const REMEMBERED: usize = 1 << 14;
/// And how many that were freed during a capture, which each replay of that graph uses.
const REMEMBERED_FOR_GRAPHS: usize = 1 << 16;
/// An allocator may declare blocks and never release them.
const MAX_LIVE: usize = 1 << 20;

static BOOK: Mutex<Result<Book, Full>> = Mutex::new(Ok(Book::new()));

#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Full {
    #[error("more than 1,048,576 were alive at once")]
    Limit,
    #[error(transparent)]
    Memory(#[from] OutOfMemory),
}

/// Who hands a block out. One may start where one of the other's does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    PyTorch,
    Program,
}

struct Block {
    address: u64,
    size: u64,
    kind: AllocationKind,
    label: Option<Arc<str>>,
    allocated: HostEvent,
    is_for_graphs: bool,
}

struct Book {
    live: FxHashMap<(u64, Owner), Block>,
    /// Oldest first, and those of captures apart.
    freed: [VecDeque<(Block, HostEvent)>; 2],
    forgotten: u64,
    /// By [`Owner`].
    extents: [Extents; 2],
}

impl Book {
    const fn new() -> Self {
        Self {
            live: FxHashMap::with_hasher(FxBuildHasher),
            freed: [VecDeque::new(), VecDeque::new()],
            forgotten: 0,
            extents: [Extents::new(), Extents::new()],
        }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.live.len() < self.live.capacity().min(MAX_LIVE)
            && self.freed.iter().all(|it| it.len() < it.capacity())
    }

    #[cold]
    fn make_room(&mut self) -> Result<(), Full> {
        if self.live.len() == MAX_LIVE {
            return Err(Full::Limit);
        }
        allocator::check()?;
        let [ordinary, captured] = &mut self.freed;
        (self.live.try_reserve(1))
            .and_then(|()| ordinary.try_reserve(1))
            .and_then(|()| captured.try_reserve(1))
            .map_err(|_| OutOfMemory.into())
    }

    /// Returns the block that it replaces.
    #[inline]
    fn add(&mut self, owner: Owner, block: Block) -> Option<Block> {
        self.extents[owner as usize].add(block.address, block.size, block.kind);
        self.live.insert((block.address, owner), block)
    }

    #[inline]
    fn remember(&mut self, block: Block, event: HostEvent, is_captured: bool) {
        let freed = &mut self.freed[usize::from(is_captured)];
        freed.push_back((block, event));
        if freed.len() == [REMEMBERED, REMEMBERED_FOR_GRAPHS][usize::from(is_captured)]
            && let Some((_, event)) = freed.pop_front()
        {
            self.forgotten = self.forgotten.max(event.time_ns);
        }
    }

    /// The live blocks, those that were alive at one of the launches, and the last one freed at
    /// each address.
    fn telling<'e>(
        &self,
        launches: impl Iterator<Item = &'e HostEvent>,
    ) -> Result<Blocks, OutOfMemory> {
        let mut times = allocator::collect(launches.map(|it| it.time_ns))?;
        times.sort_unstable();
        let nanoseconds = clock::to_nanoseconds();
        let mut freed = allocator::collect(self.freed.iter().flatten())?;
        freed.sort_unstable_by_key(|(block, event)| (block.address, event.time_ns));
        let was_alive = |(block, event): &&&(Block, HostEvent)| {
            let next = times.partition_point(|&it| it < nanoseconds(block.allocated.time_ns));
            (times.get(next)).is_some_and(|&time| time <= nanoseconds(event.time_ns))
        };
        let freed = (freed.chunk_by(|a, b| a.0.address == b.0.address))
            .filter_map(<[_]>::split_last)
            .flat_map(|(last, earlier)| earlier.iter().filter(was_alive).chain([last]))
            .map(|(block, event)| (block, Some(event)));
        let at = |event: &HostEvent| HostEvent {
            time_ns: nanoseconds(event.time_ns),
            ..event.clone()
        };
        let live = self.live.values().map(|block| (block, None));
        let all = live.chain(freed).map(|(block, freed)| Allocation {
            address: block.address,
            size: block.size,
            kind: block.kind,
            label: block.label.clone(),
            allocated: at(&block.allocated),
            freed: freed.map(at),
            is_for_graphs: block.is_for_graphs,
            ..Allocation::default()
        });
        Ok(Blocks {
            all: allocator::collect(all)?,
            forgotten_ns: nanoseconds(self.forgotten),
        })
    }
}

/// A book that misses one change would mislead, so one that cannot grow is given up for good.
#[inline]
fn update(change: impl FnOnce(&mut Book)) {
    let mut book = lock(&BOOK);
    if book.as_ref().is_ok_and(|it| !it.has_room()) {
        aside(|| {
            if let Ok(Err(why)) = book.as_mut().map(Book::make_room) {
                *book = Err(why);
            }
        });
    }
    _ = book.as_mut().map(change);
}

pub(super) fn reset() {
    *lock(&BOOK) = Ok(Book::new());
}

/// Notes a block that PyTorch has just given to the calling thread. `size` is rounded up.
#[inline]
pub fn tensor_allocated(address: u64, size: u64) {
    contain(|| {
        let (exact, allocated) = thread::with(|it| (it.tensor_size.take(), it.python_event()))?;
        let exact = exact.filter(|&exact| exact <= size);
        let block = Block {
            address,
            size: exact.unwrap_or(size),
            kind: exact.map_or(AllocationKind::Pooled, |_| AllocationKind::Tensor),
            label: None,
            allocated,
            is_for_graphs: graphs::is_capturing(),
        };
        buffers::cut(address);
        update(|book| _ = book.add(Owner::PyTorch, block));
        Some(())
    });
}

/// Notes a block of the program's own allocator. It replaces one at the same address.
pub fn declared(address: u64, size: u64, label: Option<Arc<str>>) {
    let block = Block {
        address,
        size,
        kind: AllocationKind::Declared,
        label,
        allocated: thread::event(),
        is_for_graphs: graphs::is_capturing(),
    };
    buffers::cut(address);
    update(|book| {
        book.extents[Owner::PyTorch as usize].cut(address);
        let (event, is_captured) = (block.allocated.clone(), block.is_for_graphs);
        if let Some(replaced) = book.add(Owner::Program, block) {
            book.remember(replaced, event, is_captured);
        }
    });
}

/// Notes that a block is about to be handed out again.
#[inline]
pub fn freed(address: u64, owner: Owner) {
    contain(|| {
        let event = match owner {
            Owner::PyTorch => thread::with(|it| it.python_event()),
            Owner::Program => None,
        };
        let event = event.unwrap_or_else(thread::event);
        update(|book| {
            if let Some(block) = book.live.remove(&(address, owner)) {
                book.extents[owner as usize].remove(address);
                book.remember(block, event, graphs::is_capturing());
            }
        });
    });
}

/// Fills in the live block at each address.
pub fn look_up(addresses: &[u64], found: &mut [Option<Listed>]) {
    if let Ok(book) = &*lock(&BOOK) {
        extents::look_up(&book.extents, addresses, found);
    }
}

/// The blocks that can concern some launches.
pub fn concerning<'e>(launches: impl Iterator<Item = &'e HostEvent>) -> Result<Blocks, Missing> {
    const WHAT: &str = "tensors and declared blocks";
    let book = lock_within(&BOOK, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(WHAT))?;
    (book.as_ref().map_err(|why| *why))
        .and_then(|book| Ok(book.telling(launches)?))
        .map_err(|why| Missing::new(WHAT, why.to_string()))
}
