//! Gathers every wave of a snapshot.

use std::collections::{HashMap, HashSet};

use rocr_debug_snapshot::amd_queue;
use rocr_debug_snapshot::bytes::{Field, u32_at, u64_at};
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::{Gpu, Incident, Missing, Queue, QueueState, Snapshot};

use super::launch::{LaunchIds, PacketFinder, has_launch_ids};
use super::save_area::{self, SavedWave};
use super::stop::{Convention, Stop};
use super::{PC_MASK, RecordedWave, Scratch, Wave};
use crate::code::LoadedCode;
use crate::missing::MissingLog;

/// Decodes the waves of a snapshot. The code tells parked pcs and traps from garbage.
pub(crate) struct WaveDecoder<'a, 's> {
    pub snapshot: &'s Snapshot,
    pub code: &'a LoadedCode<'a>,
    pub missing: &'a MissingLog,
}

impl<'s> WaveDecoder<'_, 's> {
    /// The waves of all queues, then those that only a trap record tells of.
    pub fn waves(&self) -> Vec<Wave<'s>> {
        let mut waves = Vec::new();
        for (index, queue) in self.snapshot.queues.iter().enumerate() {
            self.decode_queue(index, &queue.state, &mut waves);
        }
        for gpu in 0..self.snapshot.gpus.len() {
            self.merge_records(gpu, &mut waves);
        }
        waves
    }

    /// The waves of each queue's earlier state. Their ids are unrelated to those of [`Self::waves`].
    pub fn earlier_waves(&self) -> Vec<Wave<'s>> {
        let mut waves = Vec::new();
        for (index, queue) in self.snapshot.queues.iter().enumerate() {
            if let Some(state) = &queue.earlier {
                self.decode_queue(index, state, &mut waves);
            }
        }
        waves
    }

    /// Appends the waves of one queue at one moment.
    fn decode_queue(&self, queue_index: usize, state: &'s QueueState, waves: &mut Vec<Wave<'s>>) {
        let &Self {
            snapshot,
            code,
            missing,
        } = self;
        let queue = &snapshot.queues[queue_index];
        let Some(gpu_index) = queue.gpu.map(|index| index as usize) else {
            return;
        };
        let Some(gpu) = snapshot
            .gpus
            .get(gpu_index)
            .filter(|_| !state.save_areas.is_empty())
        else {
            return;
        };
        let Some(isa) = Isa::named(&gpu.isa) else {
            let why = format!("this version cannot decode the waves of {}", gpu.isa);
            return missing.note(Missing::new("wave state", why));
        };
        let convention = Convention::of(&snapshot.runtime, gpu);
        let has_ids = has_launch_ids(&snapshot.runtime, gpu, isa);
        let mut packets = PacketFinder::new(code, state);
        let first = waves.len();
        for (xcc, area) in (0..).zip(&state.save_areas) {
            let mut saved = Vec::new();
            if let Err(corruption) = save_area::decode(isa, &area.bytes, &mut saved) {
                // The sizes may have been wrong from the start: keep what still looks like a wave.
                let sound = |wave: &&SavedWave| {
                    code.loaded_at(Stop::of(code, &wave.registers, convention).pc)
                        .is_some()
                };
                saved.truncate(saved.iter().take_while(sound).count());
                let why = format!(
                    "the saved state of queue {} is corrupt: {corruption}",
                    queue.id
                );
                missing.note(Missing::new("wave state", why));
            }
            let mut leader = None;
            for saved in saved {
                let id = waves.len() as u32 + 1;
                if saved.first_of_workgroup {
                    leader = Some(id);
                }
                let registers = saved.registers;
                let stop = Stop::of(code, &registers, convention);
                let ttmps = std::array::from_fn(|index| registers.ttmp(6 + index as u32));
                let ids =
                    has_ids.then(|| LaunchIds::new(isa.launch_ids, ttmps, convention, stop.parked));
                let mut wave = Wave {
                    id,
                    isa,
                    gpu: gpu_index,
                    queue: Some(queue_index),
                    xcc,
                    lanes: registers.lanes,
                    pc: stop.pc,
                    trap_pc: stop.trap_pc,
                    reasons: stop.reasons,
                    halted: registers.halted(),
                    exec: registers.exec(),
                    packet_index: None,
                    packet_inferred: false,
                    workgroup: ids.map(|ids| ids.workgroup),
                    wave_in_group: ids.map(|ids| ids.wave_in_group),
                    leader,
                    scratch: scratch(gpu, state, &saved),
                    registers: Some(registers),
                    arrival: None,
                };
                packets.place(&mut wave, ids);
                waves.push(wave);
            }
        }
        // After a reset the driver gives the last save, however old. ROCm 5 does not hear of one.
        let is_dump = matches!(
            snapshot.incident,
            Incident::Requested | Incident::Hang { .. }
        );
        let is_orphan = |wave: &Wave| wave.packet_index.is_none() && wave.reasons.is_empty();
        let saved = &waves[first..];
        if is_dump
            && state.slots() != 0
            && !saved.is_empty()
            && saved.iter().all(is_orphan)
            && !packets.has_candidate(saved[0].site())
        {
            let why = format!(
                "the saved state of queue {} holds only waves of a launch that has ended, as after a reset",
                queue.id
            );
            missing.note(Missing::new("wave state", why));
            waves.truncate(first);
        }
    }

    /// Gives saved waves their order of arrival, and adds the recorded waves of any queue whose save
    /// area shows no event.
    fn merge_records(&self, gpu: usize, waves: &mut Vec<Wave<'s>>) {
        let records = RecordedWave::decode_ring(
            self.snapshot,
            self.code,
            gpu,
            &self.snapshot.gpus[gpu].faults.records,
        );
        let identity = |wave: &Wave| {
            Some((
                wave.queue?,
                wave.site(),
                wave.workgroup?,
                wave.wave_in_group?,
            ))
        };
        let arrivals: HashMap<_, _> = records
            .iter()
            .filter_map(|record| Some((identity(&record.wave)?, record.record.order)))
            .collect();
        let mut queues_with_events = HashSet::new();
        for wave in waves
            .iter_mut()
            .filter(|wave| wave.gpu == gpu && !wave.reasons.is_empty())
        {
            wave.arrival = identity(wave).and_then(|identity| arrivals.get(&identity).copied());
            // A record whose queue is unknown may be of any saved wave.
            queues_with_events.extend([wave.queue, None]);
        }
        for record in records {
            if !queues_with_events.contains(&record.wave.queue) && !record.wave.reasons.is_empty() {
                let id = waves.len() as u32 + 1;
                waves.push(Wave {
                    id,
                    ..record.placed(self.snapshot, self.code)
                });
            }
        }
    }
}

/// Whether a queue's save areas hold every wave that it has.
pub(crate) fn are_all_saved(snapshot: &Snapshot, queue: &Queue) -> bool {
    let state = &queue.state;
    let gpu = queue
        .gpu
        .and_then(|index| snapshot.gpus.get(index as usize));
    match gpu.and_then(|gpu| Isa::named(&gpu.isa)) {
        Some(isa) if !state.save_areas.is_empty() => {
            let mut areas = state.save_areas.iter();
            areas.all(|area| save_area::decode(isa, &area.bytes, &mut Vec::new()).is_ok())
        }
        _ => state.read_index >= state.write_index,
    }
}

/// Follows ROCdbgapi `architecture.cpp: scratch_memory_region`.
fn scratch(gpu: &Gpu, state: &QueueState, wave: &SavedWave) -> Option<Scratch> {
    let (engine, slot) = wave.scratch_slot?;
    let isa = wave.registers.isa;
    let ring = u32_at(&state.descriptor.bytes, amd_queue::SCRATCH_RING)?;
    let size = u64::from(isa.save_area.scratch_blocks.of(ring)) * isa.save_area.scratch_block_bytes;
    let base = if isa.has_architected_scratch {
        wave.registers.flat_scratch() & PC_MASK
    } else {
        let engines = gpu.array_count.checked_div(gpu.simd_arrays_per_engine)?;
        let per_engine = Field(11, 0).of(ring).checked_div(engines)?;
        let backing = u64_at(&state.descriptor.bytes, amd_queue::SCRATCH_BACKING)?;
        backing.wrapping_add(u64::from(per_engine * engine + slot) * size)
    };
    (size != 0 && base != 0).then_some(Scratch { base, size })
}

impl Wave<'_> {
    /// Why the wave has no block, and what to do about it.
    pub fn why_no_launch_ids(&self) -> Missing {
        let why = format!("{} gave this process's waves no launch ids", self.isa.name);
        let firmware = if self.isa.driver.launch_ids_with_newer_firmware {
            ", or newer MES firmware"
        } else {
            ""
        };
        Missing::new("block", why).remedy(format!(
            "set HSA_ENABLE_DEBUG=1, with ROCm 5.7 or later{firmware}"
        ))
    }
}
