//! The first bytes of the arguments of one queue's latest launches. HIP uses their place again as
//! soon as the program has waited for the stream.
//!
//! HIP waits by a packet with a completion signal, so on its queues they are copied only when one is
//! rung for. A copy at the launch would stall, since HIP writes them past the cache (CLR
//! `nontemporalMemcpy`). Another producer may learn of a launch's end by polling memory.
//!
//! Only those in host memory are copied. Reading VRAM would take as long as the launch itself, and
//! the CPU may not map it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::aql_queue::Queue;
use super::host_buffers::Reader;
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::process_memory;
use crate::sys::wait::{lock, lock_within};

const LAUNCHES: u64 = 256;
/// Their size is in the kernel's descriptor, which is in VRAM, so this much is taken of all.
const BYTES: usize = 256;

struct Entry {
    packet_index: u64,
    address: u64,
    size: usize,
    bytes: [u8; BYTES],
}

pub struct ArgumentLog {
    entries: Mutex<Vec<Entry>>,
    /// The first packet that comes after all that have been copied.
    uncopied: AtomicU64,
    is_hips: bool,
}

impl ArgumentLog {
    pub fn new(is_hips: bool) -> Result<Self, OutOfMemory> {
        let empty = |_| Entry {
            packet_index: 0,
            address: 0,
            size: 0,
            bytes: [0; BYTES],
        };
        Ok(Self {
            entries: Mutex::new(allocator::collect((0..LAUNCHES).map(empty))?),
            uncopied: AtomicU64::new(0),
            is_hips,
        })
    }

    /// Notes a packet that the calling thread is about to ring for.
    #[inline]
    pub fn note(&self, queue: &Queue, packet_index: u64) {
        let can_wait = self.is_hips && !queue.has_completion_signal(packet_index);
        // Another thread may have rung for a later packet before this one was written.
        if !can_wait || packet_index < self.uncopied.load(SeqCst) {
            self.copy_up_to(queue, packet_index);
        }
    }

    #[inline(never)]
    fn copy_up_to(&self, queue: &Queue, last: u64) {
        let (mut entries, mut buffers) = (lock(&self.entries), Reader::new());
        let end = last.saturating_add(1);
        let first = self.uncopied.fetch_max(end, SeqCst).min(last);
        for index in first.max(end.saturating_sub(LAUNCHES.min(queue.size)))..end {
            let (entry, address) = (&mut entries[place(index)], queue.kernarg_address(index));
            if let size @ 1.. = buffers.read(address, &mut entry.bytes) {
                (entry.packet_index, entry.address, entry.size) = (index, address, size);
            }
        }
    }

    /// What was kept for that packet; it may run on past the arguments' end.
    pub fn get(&self, packet_index: u64, address: u64) -> Option<Vec<u8>> {
        let entries = lock_within(&self.entries, Duration::from_millis(20))?;
        let entry = Some(&entries[place(packet_index)])
            .filter(|it| (it.packet_index, it.address) == (packet_index, address))?;
        allocator::copy(&entry.bytes[..entry.size]).ok()
    }
}

fn place(packet_index: u64) -> usize {
    (packet_index % LAUNCHES) as usize
}

/// All the arguments of a packet that the calling thread is about to ring for, wherever they are.
pub fn read(address: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    let in_host_memory = Reader::new().read(address, &mut bytes);
    let count = match in_host_memory {
        0 => process_memory::read(address, &mut bytes),
        count => count,
    };
    bytes.truncate(count);
    bytes
}
