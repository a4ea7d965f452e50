//! Reads of a live AQL queue, which the GPU and other threads change meanwhile.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use rocr_debug_snapshot::packet;
use zerocopy::IntoBytes;

use crate::hsa::sys::{amd_queue_t, hsa_queue_t};

const KERNARG_WORD: usize = 5;
/// The same in every kind of packet.
const COMPLETION_WORD: usize = 7;

/// The 64 bytes of an `hsa_kernel_dispatch_packet_t`, or of whatever else is in its place.
#[derive(Clone, Copy)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    pub fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    pub fn kernarg_address(&self) -> u64 {
        self.0[KERNARG_WORD]
    }

    /// Whether its header offers it to the GPU.
    pub fn is_published(&self) -> bool {
        packet::is_published(self.bytes())
    }

    pub fn is_launch(&self) -> bool {
        packet::is_launch(self.bytes())
    }
}

/// A queue of the runtime.
pub struct Queue {
    descriptor: NonNull<amd_queue_t>,
    ring: *const Packet,
    /// The ring's size in packets, a power of two.
    pub size: u64,
    /// The handle of its doorbell signal.
    pub doorbell: u64,
}

// SAFETY: a queue is made to be shared, and all our reads of it are atomic or volatile.
unsafe impl Send for Queue {}
// SAFETY: as for `Send`.
unsafe impl Sync for Queue {}

impl Queue {
    /// # Safety
    /// `queue` came from the runtime, and is not destroyed while the result is in use.
    pub unsafe fn new(queue: *const hsa_queue_t) -> Option<Self> {
        let descriptor = NonNull::new(queue.cast_mut())?;
        // SAFETY: the queue is live, and these fields never change.
        let hsa_queue_t {
            base_address,
            size,
            doorbell_signal,
            ..
        } = unsafe { descriptor.read() };
        size.is_power_of_two().then_some(Self {
            descriptor: descriptor.cast(),
            ring: base_address.cast(),
            size: size.into(),
            doorbell: doorbell_signal.handle,
        })
    }

    /// The address of its `hsa_queue_t`.
    pub fn address(&self) -> usize {
        self.descriptor.addr().get()
    }

    pub fn read_index(&self) -> u64 {
        // SAFETY: the runtime's queues are `amd_queue_t`s, whose indices are atomic.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.descriptor.as_ptr()).read_dispatch_id) }
            .load(Ordering::Acquire)
    }

    pub fn write_index(&self) -> u64 {
        // SAFETY: as for the read index.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.descriptor.as_ptr()).write_dispatch_id) }
            .load(Ordering::Acquire)
    }

    /// Where a packet lies.
    pub fn packet_address(&self, index: u64) -> u64 {
        self.ring
            .wrapping_add((index & (self.size - 1)) as usize)
            .addr() as u64
    }

    /// Where the arguments are, if the packet now in that place is a launch.
    #[inline]
    pub fn kernarg_address(&self, index: u64) -> u64 {
        self.word::<KERNARG_WORD>(index)
    }

    /// Whether the host can wait for the packet now in that place.
    #[inline]
    pub fn has_completion_signal(&self, index: u64) -> bool {
        self.word::<COMPLETION_WORD>(index) != 0
    }

    #[inline]
    fn word<const WORD: usize>(&self, index: u64) -> u64 {
        // SAFETY: the ring holds `size` packets.
        unsafe {
            let packet = self.ring.add((index & (self.size - 1)) as usize);
            (&raw const (*packet).0[WORD]).read_volatile()
        }
    }

    /// A packet that has been written, unless a later one may have taken its place. That needs
    /// both that the later one is reserved and that this one is retired.
    pub fn packet(&self, index: u64) -> Option<Packet> {
        // SAFETY: the ring holds `size` packets.
        let packet = unsafe {
            self.ring
                .add((index & (self.size - 1)) as usize)
                .read_volatile()
        };
        let pending = self.read_index() <= index;
        (pending || self.write_index() <= index.saturating_add(self.size)).then_some(packet)
    }
}
