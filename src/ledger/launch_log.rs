//! Who rang for each packet of one queue.
//!
//! The log has one entry for each place in the queue's ring, so no pending packet's entry is ever
//! overwritten, and the packets themselves need no copying until a report asks for them.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rocr_debug_snapshot::{Dispatch, HostEvent, HostStack};

use super::aql_queue::Queue;
use super::argument_log::{self, ArgumentLog};
use super::thread::Thread;
use super::{clock, probes};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::wait::{lock, lock_within};

/// How many retired packets a report looks back over.
const HISTORY: u64 = 256;
/// How many pending ones it looks at. Those that run are among the oldest.
const BACKLOG: u64 = 1024;

#[derive(Default)]
struct Entry {
    packet_index: u64,
    ticks: u64,
    thread: u32,
    /// `None` until the entry is first used.
    stack: Option<HostStack>,
}

/// A launch's use of memory for its arguments.
pub struct Use {
    pub packet_index: u64,
    /// The end of time, if its doorbell has not been seen.
    pub ticks: u64,
    pub kernel_object: u64,
    pub address: u64,
}

pub struct LaunchLog {
    pub id: u64,
    pub queue: Queue,
    pub arguments: ArgumentLog,
    /// Writers meet only if one is a whole ring behind the other.
    entries: Vec<Mutex<Entry>>,
    /// Whether the queue's producers reserve their packets through the API.
    has_reservations: AtomicBool,
    /// For a queue whose producers do not: the first packet that no doorbell has covered.
    unrung: AtomicU64,
}

impl LaunchLog {
    pub fn new(queue: Queue, id: u64, is_hips: bool) -> Result<Self, OutOfMemory> {
        Ok(Self {
            id,
            arguments: ArgumentLog::new(is_hips)?,
            entries: allocator::collect((0..queue.size).map(|_| Mutex::default()))?,
            has_reservations: AtomicBool::new(false),
            unrung: AtomicU64::new(queue.write_index()),
            queue,
        })
    }

    /// Notes that `thread` is about to ring the doorbell for the packets up to `last`, and then
    /// shows those to `noted`.
    #[inline]
    pub fn ring(&self, thread: &mut Thread, last: u64, noted: impl Fn(Range<u64>, &Thread)) {
        let end = last.wrapping_add(1);
        let mut next = thread.reservations.take(self.queue.address(), end);
        match (&next, self.has_reservations.load(Relaxed)) {
            (Some(_), false) => self.has_reservations.store(true, Relaxed),
            (None, false) => {
                let end = end.min(self.queue.write_index());
                next = Some(self.unrung.fetch_max(end, Relaxed)..end);
            }
            (_, true) => {}
        }
        while let Some(packets) = next {
            self.record(packets.clone(), thread);
            noted(packets, thread);
            next = thread.reservations.take(self.queue.address(), end);
        }
    }

    #[inline(always)]
    fn record(&self, packets: Range<u64>, thread: &mut Thread) {
        let Some(stack) = thread.unwinder.capture() else {
            return;
        };
        let ticks = clock::ticks();
        for index in packets
            .start
            .max(packets.end.saturating_sub(self.queue.size))..packets.end
        {
            let mut entry = lock(self.entry(index));
            if entry.packet_index <= index {
                (entry.packet_index, entry.ticks, entry.thread) = (index, ticks, thread.id);
                if !entry
                    .stack
                    .as_ref()
                    .is_some_and(|old| HostStack::ptr_eq(old, stack))
                {
                    entry.stack = Some(stack.clone());
                }
            }
            drop(entry);
            self.arguments.note(&self.queue, index);
            probes::dispatch(&self.queue, self.id, index);
        }
    }

    fn entry(&self, index: u64) -> &Mutex<Entry> {
        &self.entries[(index & (self.queue.size - 1)) as usize]
    }

    /// The latest retired launches and the oldest pending ones, with their times in ticks.
    ///
    /// A profiler's queue passes each packet on at once, with others of its own, to the GPU's queue
    /// (ROCr `intercept_queue.cpp`). So up to `on_gpu`, the number that wait there, are pending too.
    pub fn dispatches(&self, on_gpu: u64) -> impl Iterator<Item = Dispatch> {
        let (read, write) = (self.queue.read_index(), self.queue.write_index());
        let oldest = read.min(write.saturating_sub(on_gpu));
        let end = write.min(read.saturating_add(BACKLOG));
        let mut time_ns = 0;
        (oldest.saturating_sub(HISTORY)..end).filter_map(move |packet_index| {
            let launched = self.launched(packet_index);
            time_ns = launched
                .as_ref()
                .map_or(time_ns, |launched| launched.time_ns);
            let packet = self.queue.packet(packet_index)?;
            // A pending packet that nobody has rung for may not have been written yet.
            let written = launched.is_some() || packet_index < read || packet.is_published();
            (written && packet.is_launch()).then(|| Dispatch {
                queue: self.id,
                packet_index,
                packet: packet.bytes().to_vec(),
                launched: launched.unwrap_or(HostEvent {
                    time_ns,
                    ..HostEvent::default()
                }),
                arguments: Vec::new(),
            })
        })
    }

    /// Those of all the launches in the ring that may have come at or after a time.
    pub fn uses_since(&self, since: u64) -> impl Iterator<Item = Use> {
        // Packets beyond the ring's room have been reserved, but not written.
        let room = self.queue.read_index().saturating_add(self.queue.size);
        let end = self.queue.write_index().min(room);
        (end.saturating_sub(self.queue.size)..end).filter_map(move |packet_index| {
            let launched = self.launched(packet_index);
            let ticks = launched.map_or(u64::MAX, |launched| launched.time_ns);
            let packet = (ticks >= since).then(|| self.queue.packet(packet_index))??;
            packet.is_launch().then(|| Use {
                packet_index,
                ticks,
                kernel_object: packet.kernel_object(),
                address: packet.kernarg_address(),
            })
        })
    }

    /// As many of the arguments as can be read, of a packet that this thread is about to ring for.
    pub fn read_arguments(address: u64, size: usize) -> Vec<u8> {
        argument_log::read(address, size)
    }

    /// Who rang for a packet, with the time in ticks.
    pub fn launched(&self, index: u64) -> Option<HostEvent> {
        let entry = lock_within(self.entry(index), Duration::from_millis(20))?;
        let stack = entry
            .stack
            .clone()
            .filter(|_| entry.packet_index == index)?;
        Some(HostEvent {
            time_ns: entry.ticks,
            thread: entry.thread,
            stack,
        })
    }
}
