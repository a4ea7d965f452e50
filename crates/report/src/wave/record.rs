//! Reads a wave out of one of our trap handler's records.

use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::kfd::DOORBELL_MASK;
use rocr_debug_snapshot::trap_record::TrapRecord;

use super::launch::{LaunchIds, PacketFinder, has_launch_ids};
use super::reason::ExceptionRegisters;
use super::stop::Convention;
use super::{PC_MASK, Reasons, Wave, lane_mask};
use crate::code::LoadedCode;

/// A record, decoded.
pub(crate) struct RecordedWave<'s> {
    pub wave: Wave<'s>,
    pub trap_id: u8,
    pub record: TrapRecord,
    ids: Option<LaunchIds>,
}

impl<'s> RecordedWave<'s> {
    /// Decodes the finished records of one of a GPU's rings.
    pub fn decode_ring(
        snapshot: &Snapshot,
        code: &LoadedCode,
        gpu_index: usize,
        records: &[TrapRecord],
    ) -> Vec<Self> {
        let gpu = &snapshot.gpus[gpu_index];
        let Some(isa) = Isa::named(&gpu.isa) else {
            return Vec::new();
        };
        let finished = records.iter().filter(|record| record.order != 0);
        finished
            .map(|record| Self::decode(snapshot, code, isa, gpu_index, *record))
            .collect()
    }

    fn decode(
        snapshot: &Snapshot,
        code: &LoadedCode,
        isa: &'static Isa,
        gpu_index: usize,

        record: TrapRecord,
    ) -> Self {
        let gpu = &snapshot.gpus[gpu_index];
        let pc = record.pc_and_trap_id & PC_MASK;
        let trap_id = isa
            .exceptions
            .trap_id
            .of((record.pc_and_trap_id >> 32) as u32) as u8;
        let alu_flags = if isa.registers.alu_flags.is_some() {
            record.user_exceptions
        } else {
            record.exceptions
        };
        let registers = ExceptionRegisters {
            exceptions: record.exceptions,
            enables: record.enables,
            alu_flags,
        };
        let convention = Convention::of(&snapshot.runtime, gpu);
        let ids = has_launch_ids(&snapshot.runtime, gpu, isa)
            .then(|| LaunchIds::new(isa.launch_ids, record.launch_ttmps, convention, false));
        let queue = snapshot.queues.iter().position(|queue| {
            queue.gpu == Some(gpu_index as u32)
                && queue.doorbell_id.map(|id| id & DOORBELL_MASK)
                    == Some(record.doorbell & DOORBELL_MASK)
        });
        // A record does not give the wave's size, but a code object has only one.
        let lanes = if isa.has_wave32 {
            code.lanes_at(pc).unwrap_or(32)
        } else {
            64
        };
        let advanced = trap_id != 0 && convention == Convention::New;
        let wave = Wave {
            id: 0,
            isa,
            gpu: gpu_index,
            queue,
            xcc: if isa.traps.records_xcc {
                record.hardware_id[1] & 0xf
            } else {
                0
            },
            lanes,
            pc: if advanced { pc + 4 } else { pc },
            trap_pc: (trap_id != 0).then_some(pc),
            reasons: Reasons::of_exceptions(isa, registers).union(Reasons::of_trap(trap_id)),
            halted: true,
            exec: record.exec & lane_mask(lanes),
            packet_index: None,
            packet_inferred: false,
            workgroup: ids.map(|ids| ids.workgroup),
            wave_in_group: ids.map(|ids| ids.wave_in_group),
            leader: None,
            scratch: None,
            registers: None,
            arrival: Some(record.order),
        };
        Self {
            wave,
            trap_id,
            record,
            ids,
        }
    }

    /// The wave, with its packet looked up.
    pub(super) fn placed(self, snapshot: &Snapshot, code: &LoadedCode) -> Wave<'s> {
        let mut wave = self.wave;
        if let Some(queue) = wave.queue_in(snapshot) {
            PacketFinder::new(code, &queue.state).place(&mut wave, self.ids);
        }
        wave
    }
}
