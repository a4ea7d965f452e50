//! Context save and restore: the control stack, the order of waves, and what the driver publishes.
//!
//! The layout is the one that ROCdbgapi reads (architecture.cpp: control_stack_iterate).

use rocr_sim_machine::{Corruption, Generation, Gpu, Machine};
use rocr_sim_shader::Kernel;
use zerocopy::IntoBytes;

use super::dispatch::{Dispatch, Resident, Workgroup, lds_block};
use super::wave_record;
use crate::abi::{CreateQueue, Result, SaveAreaExtents, SaveAreaHeader};
use crate::host;
use crate::process::Device;

const EVENT: u32 = 1 << 30;
const STATE: u32 = 1 << 31;

/// One XCC's part of a save.
#[derive(Clone, Default)]
struct XccContext {
    control_stack: Vec<u32>,
    wave_data_size: u32,
}

/// What the hardware remembers of a queue's last save.
#[derive(Default)]
pub struct SavedContext {
    xccs: Vec<XccContext>,
    /// The address and size of each wave's record, in the order of dispatches, groups and waves.
    records: Vec<(u64, usize)>,
}

impl SavedContext {
    pub fn save(device: &Device, queue: &CreateQueue, dispatches: &mut [&mut Dispatch]) -> Self {
        let gpu = &device.gpu;
        let mut xccs = vec![XccContext::default(); gpu.shape.xccs as usize];
        // The first-level handler ends a wave that has released its VGPRs.
        for group in dispatches
            .iter_mut()
            .flat_map(|dispatch| &mut dispatch.groups)
        {
            group
                .waves
                .retain(|resident| !resident.wave.has_released_vgprs());
        }
        let mut records = Vec::new();
        for dispatch in dispatches.iter() {
            let mut has_state = vec![false; xccs.len()];
            for group in dispatch
                .groups
                .iter()
                .filter(|group| !group.waves.is_empty())
            {
                let index = group.placement.xcc as usize;
                let xcc = &mut xccs[index];
                if !std::mem::replace(&mut has_state[index], true) {
                    xcc.begin_dispatch(gpu, &dispatch.kernel, group.lds.len() as u32);
                }
                for position in 0..group.waves.len() {
                    let record = wave_record::encode(gpu, &dispatch.kernel, group, position);
                    xcc.control_stack.push(wave_word(gpu, group, position));
                    xcc.wave_data_size += record.len() as u32;
                    records.push((index, xcc.wave_data_size, record));
                }
            }
        }

        let area = |xcc: usize| queue.save_area + xcc as u64 * u64::from(queue.save_area_size);
        let write = |address, bytes: &[u8]| {
            if device.memory.write(address, bytes).is_err() {
                host::fatal("a queue's save area is not mapped");
            }
        };
        for (index, xcc) in xccs.iter().enumerate() {
            let extents = xcc.extents(queue);
            // Before gfx10 the control stack goes to kernel memory.
            if gpu.model.is_rdna() {
                write(
                    area(index) + u64::from(extents.control_stack_offset),
                    xcc.control_stack.as_bytes(),
                );
            }
        }
        let place = |(index, depth, record): (usize, u32, Vec<u8>)| {
            let address = area(index) + u64::from(xccs[index].extents(queue).wave_data_end - depth);
            write(address, &record);
            (address, record.len())
        };
        let records = records.into_iter().map(place).collect();
        Self { xccs, records }
    }

    /// Reads the waves back, with whatever a debugger has changed.
    pub fn restore<'a>(
        &mut self,
        device: &Device,
        dispatches: impl Iterator<Item = &'a mut Dispatch>,
    ) {
        let mut records = std::mem::take(&mut self.records).into_iter();
        for dispatch in dispatches {
            for group in &mut dispatch.groups {
                for (position, (address, size)) in (0..group.waves.len()).zip(&mut records) {
                    let mut record = vec![0u32; size / 4];
                    if device.memory.read(address, record.as_mut_bytes()).is_err() {
                        host::fatal("a queue's save area is not mapped");
                    }
                    wave_record::decode(&device.gpu, &dispatch.kernel, group, position, &record);
                }
            }
        }
    }

    /// Brings the headers at `buffer` up to date, and returns the first XCC's
    /// (kfd_mqd_manager_v*.c: get_wave_state).
    pub fn publish(
        &self,
        machine: &Machine,
        gpu: &Gpu,
        queue: &CreateQueue,
        buffer: u64,
    ) -> Result<SaveAreaExtents> {
        let mut first = None;
        for index in 0..gpu.shape.xccs as usize {
            let mut xcc = self.xccs.get(index).cloned().unwrap_or_default();
            let corruption = machine
                .faults
                .corrupt_save_area
                .filter(|_| xcc.wave_data_size > 0);
            match corruption {
                Some(Corruption::ControlStack) => {
                    fastrand::Rng::with_seed(1).fill(xcc.control_stack.as_mut_bytes())
                }
                Some(Corruption::Truncated) => _ = xcc.control_stack.pop(),
                Some(Corruption::Header) | None => {}
            }
            let mut extents = xcc.extents(queue);
            let offset = index as u64 * u64::from(queue.save_area_size);
            let stack = offset + u64::from(extents.control_stack_offset);
            if !gpu.model.is_rdna() {
                if !machine.has_debug_ioctl() {
                    // Older drivers copy the whole region, over the header.
                    host::write_user(
                        buffer + offset,
                        vec![0u8; queue.control_stack_size as usize].as_slice(),
                    )?;
                }
                host::write_user(buffer + stack, xcc.control_stack.as_slice())?;
            } else if corruption.is_some() {
                host::write_user(queue.save_area + stack, xcc.control_stack.as_slice())?;
            }
            if corruption == Some(Corruption::Header) {
                fastrand::Rng::with_seed(1).fill(extents.as_mut_bytes());
            }
            if machine.has_debug_ioctl() {
                host::write_user(buffer + offset, &extents)?;
            }
            first.get_or_insert(extents);
        }
        Ok(first.unwrap_or_default())
    }
}

impl XccContext {
    fn begin_dispatch(&mut self, gpu: &Gpu, kernel: &Kernel, lds_bytes: u32) {
        // Two words of a PM4 packet's header come first, and an event separates dispatches.
        let prefix: &[u32] = if self.control_stack.is_empty() {
            &[0, 0]
        } else {
            &[EVENT]
        };
        self.control_stack.extend(prefix);
        self.control_stack.push(state_word(gpu, kernel, lds_bytes));
        if gpu.model.is_rdna() {
            self.control_stack.push(0);
        }
    }

    /// The control stack grows down from where the wave data starts.
    fn extents(&self, queue: &CreateQueue) -> SaveAreaExtents {
        let control_stack_size = self.control_stack.len() as u32 * 4;
        let wave_data_end = queue.control_stack_size + self.wave_data_size;
        let stack_room = queue
            .control_stack_size
            .saturating_sub(size_of::<SaveAreaHeader>() as u32);
        if control_stack_size > stack_room || wave_data_end > queue.save_area_size {
            host::fatal("the resident waves do not fit their queue's save area");
        }
        SaveAreaExtents {
            control_stack_offset: queue.control_stack_size - control_stack_size,
            control_stack_size,
            wave_data_end,
            wave_data_size: self.wave_data_size,
        }
    }
}

/// COMPUTE_RELAUNCH, as it describes the waves that follow.
fn state_word(gpu: &Gpu, kernel: &Kernel, lds_bytes: u32) -> u32 {
    let generation = gpu.model.generation;
    let (vgprs, agprs) = (kernel.vgprs as u32, kernel.agprs as u32);
    let lds_blocks = lds_bytes / lds_block(generation);
    let gfx9 = (wave_record::sgpr_slots(gpu, kernel) as u32 / 16) << 6 | lds_blocks << 9;
    STATE
        | match generation {
            Generation::Gfx8 | Generation::Gfx9 | Generation::Gfx908 => gfx9 | (vgprs / 4 - 1),
            Generation::Gfx90a | Generation::Gfx942 | Generation::Gfx950 => {
                gfx9 | ((vgprs + agprs) / 8 - 1) | (vgprs / 4 - 1) << 24
            }
            _ if kernel.lanes == 32 => (vgprs / 8 - 1) | lds_blocks << 10 | 1 << 24,
            _ => (vgprs / 4 - 1) | lds_blocks << 10,
        }
}

/// COMPUTE_RELAUNCH, as it describes one wave.
fn wave_word(gpu: &Gpu, group: &Workgroup, position: usize) -> u32 {
    let (scratch_bit, first_bit, last_bit, engine_shift) = match gpu.model.generation {
        Generation::Gfx8 | Generation::Gfx9 | Generation::Gfx908 => (15, 17, 16, 11),
        Generation::Gfx90a | Generation::Gfx942 | Generation::Gfx950 => (15, 17, 16, 9),
        Generation::Gfx10 | Generation::Gfx11 | Generation::Gfx12 => (11, 12, 29, 24),
    };
    let Resident { scratch_slot, .. } = group.waves[position];
    scratch_slot.map_or(0, |slot| slot | 1 << scratch_bit)
        | u32::from(position == 0) << first_bit
        | u32::from(position + 1 == group.waves.len()) << last_bit
        | group.placement.engine << engine_shift
}
