//! AQL packets (`hsa.h`), read from a queue's ring.

use crate::bytes::{part, u16_at, u32_at, u64_at};
use crate::snapshot::QueueState;

/// The size of every AQL packet.
pub const PACKET_SIZE: u64 = 64;

const TYPE_INVALID: u8 = 1;
const TYPE_KERNEL_DISPATCH: u8 = 2;

/// An `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DispatchPacket {
    /// Whether it waits for all earlier packets of its queue.
    pub barrier: bool,
    /// Threads in a block.
    pub workgroup_size: [u32; 3],
    /// Threads, not blocks, in the grid.
    pub grid_size: [u32; 3],
    /// Scratch bytes for each thread.
    pub private_segment_size: u32,
    /// LDS bytes for each block.
    pub group_segment_size: u32,
    /// The address of the kernel descriptor.
    pub kernel_object: u64,
    /// The address of the arguments.
    pub kernarg_address: u64,
    /// The handle of the signal that it completes.
    pub completion_signal: u64,
}

impl DispatchPacket {
    /// Reads a packet if it is a kernel dispatch.
    ///
    /// The packet processor may mark a packet INVALID while its waves still run, so such a packet
    /// counts if it has a dispatch's shape.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = u16_at(bytes, 0)?;
        let half = |offset| u16_at(bytes, offset).map(u32::from);
        let packet = Self {
            barrier: header & 0x100 != 0,
            workgroup_size: [half(4)?, half(6)?, half(8)?],
            grid_size: [u32_at(bytes, 12)?, u32_at(bytes, 16)?, u32_at(bytes, 20)?],
            private_segment_size: u32_at(bytes, 24)?,
            group_segment_size: u32_at(bytes, 28)?,
            kernel_object: u64_at(bytes, 32)?,
            kernarg_address: u64_at(bytes, 40)?,
            completion_signal: u64_at(bytes, 56)?,
        };
        let has_shape =
            matches!(half(2)?, 1..=3) && packet.workgroup_size[0] != 0 && packet.kernel_object != 0;
        match header as u8 {
            TYPE_KERNEL_DISPATCH => Some(packet),
            TYPE_INVALID if has_shape => Some(packet),
            _ => None,
        }
    }
}

impl QueueState {
    /// How many packets the ring holds.
    pub fn slots(&self) -> u64 {
        self.ring.bytes.len() as u64 / PACKET_SIZE
    }

    /// The indices of the packets that the GPU has not finished with, oldest first.
    pub fn pending(&self) -> std::ops::Range<u64> {
        self.read_index
            ..self
                .write_index
                .min(self.read_index.saturating_add(self.slots()))
    }

    /// The ring's slot for an index, whatever it holds by now.
    pub fn packet_bytes(&self, index: u64) -> Option<&[u8]> {
        part(
            &self.ring.bytes,
            index.checked_rem(self.slots())? * PACKET_SIZE,
            PACKET_SIZE,
        )
    }

    /// The kernel dispatch at an index.
    pub fn dispatch(&self, index: u64) -> Option<DispatchPacket> {
        DispatchPacket::parse(self.packet_bytes(index)?)
    }

    /// The index of the pending packet in a slot of the ring.
    pub(crate) fn pending_in_slot(&self, slot: u64) -> Option<u64> {
        let slots = self.slots();
        if slot >= slots {
            return None;
        }
        let index = self
            .read_index
            .checked_add((slot + slots - self.read_index % slots) % slots)?;
        self.pending().contains(&index).then_some(index)
    }
}
