//! Lists what our trap handler recorded.

use std::collections::HashMap;

use rocr_debug_snapshot::trap_record::TrapRing;
use rocr_debug_snapshot::{Gpu, Snapshot};

use crate::code::LoadedCode;
use crate::model::{Address, TrapEntry};
use crate::wave::RecordedWave;

/// The records, and how many arrivals found their ring full.
pub fn collect(snapshot: &Snapshot, code: &LoadedCode) -> (Vec<TrapEntry>, u64) {
    let rings: [fn(&Gpu) -> &TrapRing; 2] = [|gpu| &gpu.faults, |gpu| &gpu.debug_traps];
    let mut functions = HashMap::new();
    let mut entries = Vec::new();
    let mut dropped = 0;
    for ring_of in rings {
        for (gpu, ring) in snapshot.gpus.iter().map(ring_of).enumerate() {
            dropped += u64::from(ring.arrivals).saturating_sub(ring.records.len() as u64);
            for RecordedWave {
                wave,
                trap_id,
                record,
                ..
            } in RecordedWave::decode_ring(snapshot, code, gpu, &ring.records)
            {
                let pc = wave.site();
                let function = functions
                    .entry(pc)
                    .or_insert_with(|| code.function_at(pc).map(|function| function.name));
                entries.push(TrapEntry {
                    order: record.order,
                    gpu: gpu as u32,
                    queue: wave.queue_in(snapshot).map(|queue| queue.id),
                    pc: Address(pc),
                    function: function.clone(),
                    reason: wave.reasons.text(),
                    trap_id: Some(trap_id).filter(|&id| id != 0),
                    exec: Address(wave.exec),
                    block: wave.workgroup,
                    wave_in_block: wave.wave_in_group,
                    hardware_id: record.hardware_id,
                    time: Address(record.time),
                });
            }
        }
    }
    (entries, dropped)
}
