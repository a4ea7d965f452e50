//! The live buffers of the runtime's host pools: memory that a hook can read at little cost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys::allocator;
use crate::sys::boundary::contain;
use crate::sys::wait::lock;

/// The end of each, by its start.
static BUFFERS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
/// Counts the changes to that.
static VERSION: AtomicU64 = AtomicU64::new(0);

/// HIP has a buffer of arguments for each stream.
const KNOWN: usize = 8;

fn change(edit: impl FnOnce(&mut BTreeMap<u64, u64>) -> bool) {
    contain(|| {
        if edit(&mut lock(&BUFFERS)) {
            VERSION.fetch_add(1, Ordering::Release);
        }
    });
}

/// Notes a buffer that has just been allocated.
pub fn add(address: u64, size: u64) {
    change(|buffers| {
        if allocator::check().is_ok() {
            buffers.insert(address, address.saturating_add(size));
        }
        true
    });
}

/// Forgets what is about to be freed, if it is one.
pub fn remove(address: u64) {
    change(|buffers| buffers.remove(&address).is_some());
}

pub(super) fn reset() {
    change(|buffers| {
        buffers.clear();
        true
    });
}

/// A buffer, or the gap between two.
#[derive(Clone, Default)]
struct Stretch {
    addresses: Range<u64>,
    is_buffer: bool,
}

/// One thread's latest answers, which spare it the lock.
#[derive(Default)]
pub struct Known {
    version: u64,
    stretches: [Stretch; KNOWN],
}

impl Known {
    /// The bytes from `address` to the end of its buffer; 0 if it is in none.
    #[inline]
    pub fn bytes_from(&mut self, address: u64) -> u64 {
        let version = VERSION.load(Ordering::Acquire);
        if self.version != version {
            (self.version, self.stretches) = (version, Default::default());
        }
        let mut known = self.stretches.iter();
        let place = known.position(|it| it.addresses.contains(&address));
        let stretch = &self.stretches[place.unwrap_or_else(|| self.learn(address))];
        match stretch.is_buffer {
            true => stretch.addresses.end - address,
            false => 0,
        }
    }

    #[cold]
    fn learn(&mut self, address: u64) -> usize {
        let buffers = lock(&BUFFERS);
        let below = buffers.range(..=address).next_back();
        let (start, end) = below.map_or((0, 0), |(&start, &end)| (start, end));
        let next = || buffers.range(address..).next().map_or(u64::MAX, |it| *it.0);
        let is_buffer = address < end;
        self.stretches.rotate_right(1);
        self.stretches[0] = Stretch {
            addresses: if is_buffer { start..end } else { end..next() },
            is_buffer,
        };
        0
    }
}
