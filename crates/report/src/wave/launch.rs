//! Ties a wave to its block and its dispatch packet.

use std::collections::HashMap;

use rocr_debug_snapshot::bytes::{Field, bit};
use rocr_debug_snapshot::isa::{Isa, LaunchIdLayout};
use rocr_debug_snapshot::packet::PACKET_SIZE;
use rocr_debug_snapshot::{Gpu, QueueState, Runtime, Snapshot};

use super::Wave;
use super::stop::Convention;
use crate::code::LoadedCode;

/// `HSA_DBG_DISPATCH_INFO_ALWAYS_VALID`.
const LAUNCH_IDS_ALWAYS_VALID: u64 = 0x400;
const PACKET_SLOT: Field = Field(24, 0);

/// Whether the hardware gives this GPU's waves their ids.
pub(super) fn has_launch_ids(runtime: &Runtime, gpu: &Gpu, isa: &Isa) -> bool {
    if gpu.debug_prop & LAUNCH_IDS_ALWAYS_VALID != 0 || runtime.launch_ids_requested {
        return true;
    }
    // A driver too old to publish that bit.
    gpu.debug_prop == 0 && !isa.driver.launch_ids_on_request
}

/// What the hardware put in a wave's trap temporaries (ROCdbgapi `architecture.cpp: group_ids,
/// position_in_group, dispatch_packet_address`).
#[derive(Clone, Copy)]
pub(super) struct LaunchIds {
    pub workgroup: [u32; 3],
    pub wave_in_group: u32,
    packet: PacketId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PacketId {
    Slot(u32),
    /// Firmware of the old handler's day gives the packet's address, and later firmware its slot.
    SlotOrAddress(u32),
    /// The old handler has taken it for an address, and made a slot of it.
    Converted(u32),
}

impl LaunchIds {
    /// `ttmps` are ttmp6 to ttmp11.
    pub fn new(
        layout: LaunchIdLayout,
        ttmps: [u32; 6],
        convention: Convention,
        parked: bool,
    ) -> Self {
        let [ttmp6, ttmp7, ttmp8, ttmp9, ttmp10, ttmp11] = ttmps;
        let packet = match (layout, convention) {
            (LaunchIdLayout::Architected, _) => {
                let yz = if bit(ttmp8, 30) { ttmp7 } else { 0 };
                return Self {
                    workgroup: [ttmp9, yz & 0xffff, yz >> 16],
                    wave_in_group: Field(29, 25).of(ttmp8),
                    packet: PacketId::Slot(PACKET_SLOT.of(ttmp8)),
                };
            }
            (LaunchIdLayout::PacketInTtmp11, _) => PacketId::Slot(Field(30, 6).of(ttmp11)),
            (_, Convention::New) => PacketId::Slot(PACKET_SLOT.of(ttmp6)),
            (_, Convention::Old) if parked => PacketId::Converted(PACKET_SLOT.of(ttmp7)),
            (_, Convention::Old) => PacketId::SlotOrAddress(ttmp6),
        };
        Self {
            workgroup: [ttmp8, ttmp9, ttmp10],
            wave_in_group: Field(5, 0).of(ttmp11),
            packet,
        }
    }
}

/// A packet's index, and whether it was inferred.
type Found = (u64, bool);

/// Finds packets in one queue, remembering the answers: a full GPU asks the same few questions
/// thousands of times.
pub(super) struct PacketFinder<'a> {
    code: &'a LoadedCode<'a>,
    state: &'a QueueState,
    /// By a wave's packet id and pc.
    found: HashMap<(Option<PacketId>, u64), Option<Found>>,
}

impl<'a> PacketFinder<'a> {
    pub fn new(code: &'a LoadedCode<'a>, state: &'a QueueState) -> Self {
        Self {
            code,
            state,
            found: HashMap::new(),
        }
    }

    /// Fills in the wave's packet.
    pub fn place(&mut self, wave: &mut Wave, ids: Option<LaunchIds>) {
        let key = (ids.map(|ids| ids.packet), wave.site());
        let found = self.found.get(&key).copied().unwrap_or_else(|| {
            let named = key
                .0
                .and_then(|id| self.named(id, key.1))
                .map(|index| (index, false));
            named.or_else(|| Some((self.inferred(key.1)?, true)))
        });
        self.found.insert(key, found);
        if let Some((index, inferred)) = found {
            (wave.packet_index, wave.packet_inferred) = (Some(index), inferred);
        }
    }

    /// Whether any pending packet can have a wave at `pc`.
    pub fn has_candidate(&self, pc: u64) -> bool {
        self.state.pending().any(|index| self.could_run(index, pc))
    }

    fn named(&self, id: PacketId, pc: u64) -> Option<u64> {
        let slots = match id {
            PacketId::Slot(slot) | PacketId::Converted(slot) => [Some(slot), None],
            PacketId::SlotOrAddress(word) => {
                let offset = word.wrapping_sub(self.state.ring.address as u32);
                let aligned = u64::from(offset) % PACKET_SIZE == 0;
                [
                    aligned.then_some(offset / PACKET_SIZE as u32),
                    Some(PACKET_SLOT.of(word)),
                ]
            }
        };
        let pending = slots
            .into_iter()
            .filter_map(|slot| self.state.pending_in_slot(slot?.into()));
        pending.into_iter().find(|&index| self.could_run(index, pc))
    }

    /// The one packet that can have started and whose kernel can be at `pc`.
    fn inferred(&self, pc: u64) -> Option<u64> {
        let has_barrier = |index| {
            self.state
                .packet_bytes(index)
                .is_some_and(|bytes| bytes[1] & 1 != 0)
        };
        let mut pending = self.state.pending();
        let first = pending.find(|&index| self.could_run(index, pc))?;
        let mut beside = pending.take_while(|&index| !has_barrier(index));
        (!beside.any(|index| self.could_run(index, pc))).then_some(first)
    }

    /// False if the packet is no dispatch, or `pc` lies in another kernel.
    fn could_run(&self, index: u64, pc: u64) -> bool {
        self.state.dispatch(index).is_some_and(|packet| {
            let owner = self.code.kernel_containing(pc);
            owner.is_none_or(|kernel| kernel.descriptor_address == packet.kernel_object)
        })
    }
}

impl Wave<'_> {
    /// A wave that was not seen, of the launch at an index of the queue at a position.
    pub(crate) fn of_launch(
        snapshot: &Snapshot,
        code: &LoadedCode,
        queue: usize,
        index: u64,
    ) -> Option<Self> {
        let gpu = snapshot.queues[queue].gpu? as usize;
        let isa = Isa::named(&snapshot.gpus.get(gpu)?.isa)?;
        let kernel = code.kernel(snapshot.queues[queue].state.dispatch(index)?.kernel_object)?;
        Some(Self {
            id: 0,
            isa,
            gpu,
            queue: Some(queue),
            xcc: 0,
            lanes: kernel.lanes(isa),
            pc: 0,
            trap_pc: None,
            reasons: Default::default(),
            halted: false,
            exec: 0,
            packet_index: Some(index),
            packet_inferred: true,
            workgroup: None,
            wave_in_group: None,
            leader: None,
            scratch: None,
            registers: None,
            arrival: None,
        })
    }
}
