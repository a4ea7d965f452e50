//! The stacks that one thread has been on, arranged so that each is recognised in one pass.
//!
//! A walk is decided by its stack pointer and the words that it reads. Two walks from one stack
//! pointer therefore read the same words until one word differs, and together they form a tree.

use std::ops::Index;
use std::sync::atomic::{AtomicUsize, Ordering};

use rocr_debug_snapshot::HostStack;
use rustc_hash::FxHashMap;

use super::modules::ModuleKey;
use super::reader::StackMemory;

/// The memory that all threads' walks may take together.
pub const SHARED_BUDGET: usize = 4 << 20;
/// What a thread may keep even when others have used up the budget.
pub const THREAD_ALLOWANCE: usize = 32 << 10;
/// A walk's share of the containers, and the allocator's headers.
const OVERHEAD: usize = 256;

static BYTES_IN_ALL_THREADS: AtomicUsize = AtomicUsize::new(0);

/// A word of the stack that a walk depended on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Check {
    pub address: u64,
    pub value: u64,
}

/// A stack, and how to tell that the thread is on it again.
pub struct Walk {
    pub sp: u64,
    pub checks: Box<[Check]>,
    /// The highest of the checks' addresses.
    pub highest_address: u64,
    /// The modules on the stack that `dlclose` could remove.
    pub unloadable: Box<[ModuleKey]>,
    pub stack: HostStack,
}

/// A place where the stack differs from a known walk.
#[derive(PartialEq, Eq, Hash)]
struct Fork {
    walk: u32,
    position: u32,
    found: u64,
}

impl Fork {
    fn new(walk: usize, position: usize, found: u64) -> Self {
        Self {
            walk: walk as u32,
            position: position as u32,
            found,
        }
    }
}

#[derive(Default)]
pub struct Walks {
    walks: Vec<Walk>,
    /// For each walk, the one that came after it last time. Programs launch in cycles.
    successors: Vec<u32>,
    latest: usize,
    by_stack_pointer: FxHashMap<u64, usize>,
    forks: FxHashMap<Fork, usize>,
    bytes: usize,
}

impl Walks {
    /// The walk that the stack matches now.
    #[inline]
    pub fn find(&mut self, sp: u64, memory: &mut StackMemory) -> Option<usize> {
        let mut index = *self.successors.get(self.latest)? as usize;
        if self[index].sp != sp || memory.first_difference(&self[index], 0).is_some() {
            index = self.search(sp, memory)?;
            self.successors[self.latest] = index as u32;
        }
        self.latest = index;
        Some(index)
    }

    #[inline(never)]
    fn search(&self, sp: u64, memory: &mut StackMemory) -> Option<usize> {
        let mut index = *self.by_stack_pointer.get(&sp)?;
        let mut agreed = 0;
        while let Some((position, found)) = memory.first_difference(&self[index], agreed) {
            index = *self.forks.get(&Fork::new(index, position, found?))?;
            agreed = position + 1;
        }
        Some(index)
    }

    /// Adds a walk that [`Self::find`] missed. Over budget, the thread starts afresh.
    pub fn insert(&mut self, walk: Walk) -> usize {
        let bytes = OVERHEAD + size_of_val(&*walk.checks) + size_of_val(&*walk.stack);
        let total = BYTES_IN_ALL_THREADS.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if total > SHARED_BUDGET && self.bytes > THREAD_ALLOWANCE {
            self.clear();
        }
        self.bytes += bytes;
        let index = self.walks.len();
        match self.fork_towards(&walk) {
            Some(fork) => self.forks.insert(fork, index),
            None => self.by_stack_pointer.insert(walk.sp, index),
        };
        self.walks.push(walk);
        self.successors.push(index as u32);
        self.latest = index;
        index
    }

    /// Where `walk` leaves the tree. `None` makes it the root: either there is no tree yet, or
    /// the tree disagrees on where to read, which only a change of code or of stack can cause.
    fn fork_towards(&self, walk: &Walk) -> Option<Fork> {
        let mut index = *self.by_stack_pointer.get(&walk.sp)?;
        loop {
            let pairs = self[index].checks.iter().zip(&walk.checks);
            let (position, (old, new)) = pairs.enumerate().find(|(_, (old, new))| old != new)?;
            if old.address != new.address {
                return None;
            }
            let fork = Fork::new(index, position, new.value);
            match self.forks.get(&fork) {
                Some(&next) => index = next,
                None => return Some(fork),
            }
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Index<usize> for Walks {
    type Output = Walk;

    fn index(&self, index: usize) -> &Walk {
        &self.walks[index]
    }
}

impl Drop for Walks {
    fn drop(&mut self) {
        BYTES_IN_ALL_THREADS.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
