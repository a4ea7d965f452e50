//! AQL packets (`hsa.h`), read from a queue's ring.

use crate::bytes::{part, u16_at, u32_at, u64_at};
use crate::device::QueueState;

/// The size of every AQL packet.
pub const PACKET_SIZE: u64 = 64;

const TYPE_INVALID: u8 = 1;
const TYPE_KERNEL_DISPATCH: u8 = 2;

/// Whether a packet's header offers it to the GPU.
#[inline]
pub fn is_published(packet: &[u8]) -> bool {
    packet.first().is_some_and(|&kind| kind != TYPE_INVALID)
}

/// Whether a packet launches a kernel, or did before the GPU erased its type.
///
/// The GPU may do that while the waves still run, or even before the doorbell rings. Barrier
/// packets then differ from launches in that the workgroup's size is reserved and zero (HSA
/// platform specification, 2.9.8), and vendor packets in that they name no kernel descriptor. HIP
/// 6.3 leaves garbage in some reserved fields, so every size is looked at.
#[inline]
pub fn is_launch(packet: &[u8]) -> bool {
    match packet.first() {
        Some(&TYPE_KERNEL_DISPATCH) => true,
        Some(&TYPE_INVALID) => {
            [4, 6, 8].iter().all(|&at| u16_at(packet, at) > Some(0))
                && [12, 16, 20].iter().all(|&at| u32_at(packet, at) > Some(0))
                && u64_at(packet, 32).is_some_and(|kernel| kernel != 0 && kernel.is_multiple_of(64))
        }
        _ => false,
    }
}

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
    /// Reads a packet that [`is_launch`].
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
        is_launch(bytes).then_some(packet)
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
    pub fn pending_in_slot(&self, slot: u64) -> Option<u64> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(kind: u8, threads: u8, kernel_object: u64) -> [u8; 64] {
        let mut bytes = [0; 64];
        (bytes[0], bytes[4]) = (kind, threads);
        [6, 8, 12, 16, 20].into_iter().for_each(|at| bytes[at] = 1);
        bytes[32..40].copy_from_slice(&kernel_object.to_le_bytes());
        bytes
    }

    #[test]
    fn a_packet_whose_type_is_erased_is_a_launch_only_by_its_shape() {
        assert!(is_launch(&packet(TYPE_KERNEL_DISPATCH, 0, 0)));
        assert!(is_launch(&packet(TYPE_INVALID, 64, 0x1040)));
        // A barrier's fourth signal lies where a launch has its kernel.
        assert!(!is_launch(&packet(TYPE_INVALID, 0, 0x1040)));
        assert!(!is_launch(&packet(TYPE_INVALID, 64, 0)));
        assert!(!is_launch(&packet(TYPE_INVALID, 64, 0x1048)));
        assert!(!is_launch(&packet(3, 64, 0x1040)));
        assert!(!is_launch(&[]));
        for size in [6, 8, 12, 16, 20] {
            let mut with_garbage = packet(TYPE_INVALID, 64, 0x1040);
            with_garbage[size] = 0;
            assert!(!is_launch(&with_garbage));
        }
    }

    #[test]
    fn a_slot_names_the_pending_packet_after_the_ring_has_wrapped() {
        let mut state = QueueState {
            read_index: 7,
            write_index: 10,
            ..QueueState::default()
        };
        state.ring.bytes = vec![0; 4 * 64];
        let found = [0, 1, 2, 3, 4].map(|slot| state.pending_in_slot(slot));
        assert_eq!(found, [Some(8), Some(9), None, Some(7), None]);
    }
}
