//! Waves, decoded from save areas or, failing those, from our trap handler's records.

mod decode;
mod launch;
mod reason;
mod record;
mod registers;
mod resume;
mod save_area;
mod stop;

pub(crate) use decode::{WaveDecoder, are_all_saved};
pub use reason::Reasons;
pub(crate) use record::RecordedWave;
pub use registers::Registers;
pub use resume::Edit;

use std::rc::Rc;

use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Queue, Snapshot};

use crate::code::{Kernel, LoadedCode};

const PC_MASK: u64 = (1 << 48) - 1;

/// One wave.
#[derive(Clone, Debug)]
pub struct Wave<'s> {
    /// Its number in this report, from 1: its index in `Context::waves`, plus one.
    pub id: u32,
    /// The processor that runs it.
    pub isa: &'static Isa,
    /// Its GPU's index in the snapshot.
    pub gpu: usize,
    /// Its queue's index in the snapshot, which a trap record may fail to give.
    pub queue: Option<usize>,
    /// The accelerator complex that it ran on.
    pub xcc: u32,
    /// 32 or 64.
    pub lanes: u32,
    /// Where it would go on, as a debugger shows it: never the spot where it is parked.
    pub pc: u64,
    /// The `s_trap` that stopped it, which may lie before `pc`.
    pub trap_pc: Option<u64>,
    /// Why it stopped; empty if it was merely running.
    pub reasons: Reasons,
    /// Whether it is halted, by the trap handler or by `s_sethalt`.
    pub halted: bool,
    /// The exec mask, cut to the wave's size.
    pub exec: u64,
    /// The index of its dispatch packet in its queue, not wrapped to the ring.
    pub packet_index: Option<u64>,
    /// Whether that packet was found from the pc, for want of launch ids.
    pub packet_inferred: bool,
    /// Its block.
    pub workgroup: Option<[u32; 3]>,
    /// Its position among the waves of that block.
    pub wave_in_group: Option<u32>,
    /// The id of the first saved wave of its block, which is known even without launch ids.
    pub leader: Option<u32>,
    /// Its part of the queue's scratch memory.
    pub scratch: Option<Scratch>,
    /// Its registers and LDS; absent if only a trap record tells of the wave.
    pub registers: Option<Registers<'s>>,
    /// When it reached our trap handler, from 1, if it can be tied to a record.
    pub arrival: Option<u32>,
}

/// The private memory of one wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    /// Its first byte.
    pub base: u64,
    /// Its size, for all lanes together.
    pub size: u64,
}

impl Wave<'_> {
    /// The instruction to show for this wave: its `s_trap`, or else its pc.
    pub fn site(&self) -> u64 {
        self.trap_pc.unwrap_or(self.pc)
    }

    /// Its queue.
    pub fn queue_in<'s>(&self, snapshot: &'s Snapshot) -> Option<&'s Queue> {
        snapshot.queues.get(self.queue?)
    }

    /// Its dispatch packet.
    pub fn packet_in(&self, snapshot: &Snapshot) -> Option<DispatchPacket> {
        self.queue_in(snapshot)?.state.dispatch(self.packet_index?)
    }

    /// Its kernel: that of its packet, or else the one whose code it is in.
    pub(crate) fn kernel_in(&self, snapshot: &Snapshot, code: &LoadedCode) -> Option<Rc<Kernel>> {
        let dispatched = self
            .packet_in(snapshot)
            .and_then(|packet| code.kernel(packet.kernel_object));
        dispatched.or_else(|| code.kernel_containing(self.site()))
    }

    /// Sorts waves as their threads are numbered.
    pub(crate) fn thread_order(&self) -> impl Ord + use<> {
        let block = self.workgroup.map(|[x, y, z]| [z, y, x]);
        (
            self.gpu,
            self.queue,
            self.packet_index,
            block,
            self.wave_in_group,
            self.id,
        )
    }

    /// An SGPR, if it was saved.
    pub fn sgpr(&self, number: u32) -> Option<u32> {
        self.registers?.sgpr(number)
    }

    /// One lane of a VGPR, if it was saved.
    pub fn vgpr(&self, number: u32, lane: u32) -> Option<u32> {
        self.registers?.vgpr(number, lane)
    }

    /// Where a byte of a lane's private memory lies: lanes are interleaved dword by dword.
    pub fn private_address(&self, lane: u32, offset: u32) -> Option<u64> {
        let dword = u64::from(offset / 4) * u64::from(self.lanes) + u64::from(lane);
        Some(
            self.scratch?
                .base
                .wrapping_add(dword * 4 + u64::from(offset % 4)),
        )
    }
}

const fn lane_mask(lanes: u32) -> u64 {
    u64::MAX >> (64 - lanes)
}
