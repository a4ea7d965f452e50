//! The first bytes of the arguments of one queue's latest launches. HIP uses their place again as
//! soon as the program has waited for the stream.
//!
//! Only those in host memory are copied. Reading VRAM would take as long as the launch itself, and
//! the CPU may not map it.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Mutex;
use std::time::Duration;

use super::host_buffers::Known;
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

pub struct ArgumentLog(Vec<Mutex<Entry>>);

impl ArgumentLog {
    pub fn new() -> Result<Self, OutOfMemory> {
        let empty = |_| {
            Mutex::new(Entry {
                packet_index: 0,
                address: 0,
                size: 0,
                bytes: [0; BYTES],
            })
        };
        allocator::collect((0..LAUNCHES).map(empty)).map(Self)
    }

    /// Copies the arguments of a packet that the calling thread is about to ring for.
    #[inline]
    pub fn keep(&self, packet_index: u64, address: u64, buffers: &mut Known) {
        let size = buffers.bytes_from(address).min(BYTES as u64) as usize;
        if size == 0 {
            return;
        }
        let mut entry = lock(self.entry(packet_index));
        (entry.packet_index, entry.address, entry.size) = (packet_index, address, size);
        let source = ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: the bytes lie in a live host buffer, which the caller is handing to the GPU and
        // so cannot be freeing. Those beyond the arguments may be changing, and are never used.
        unsafe { source.copy_to_nonoverlapping(entry.bytes.as_mut_ptr(), size) };
    }

    /// What was kept for that packet; it may run on past the arguments' end.
    pub fn get(&self, packet_index: u64, address: u64) -> Option<Vec<u8>> {
        let entry = lock_within(self.entry(packet_index), Duration::from_millis(20))?;
        ((entry.packet_index, entry.address) == (packet_index, address))
            .then(|| allocator::copy(&entry.bytes[..entry.size]).ok())?
    }

    fn entry(&self, packet_index: u64) -> &Mutex<Entry> {
        &self.0[(packet_index % LAUNCHES) as usize]
    }
}

/// All the arguments of a packet that the calling thread is about to ring for, wherever they are.
pub fn read(address: u64, size: usize, buffers: &mut Known) -> Vec<u8> {
    let mut bytes = vec![0; size];
    let count = match buffers.bytes_from(address).min(size as u64) as usize {
        0 => process_memory::read(address, &mut bytes),
        count => {
            let source = ptr::with_exposed_provenance::<u8>(address as usize);
            // SAFETY: as in `ArgumentLog::keep`.
            unsafe { source.copy_to_nonoverlapping(bytes.as_mut_ptr(), count) };
            count
        }
    };
    bytes.truncate(count);
    bytes
}
