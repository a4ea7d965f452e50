//! A kernel dispatch: its workgroups, and how their waves are started and take turns.

use std::array;
use std::time::Instant;

use rocr_sim_machine::{Generation, Gpu};
use rocr_sim_shader::{HardwareRegister, Kernel, Launch, LaunchIds, Shader, Stop, Wave};
use zerocopy::IntoBytes;

use super::Activity;
use super::bus::Bus;
use super::occupancy::{Occupancy, Placement, Resources};
use super::touched;
use super::truth::{self, Position};
use crate::abi::structures;
use crate::address_space::Access;
use crate::debug::{LAUNCH_HALTED, LAUNCH_STEPPING};
use crate::host;
use crate::session::{Controls, RUNTIME_DISABLED};

/// Instructions in a wave's turn.
const QUANTUM: u32 = 400;

structures! {
    DispatchPacket {
        header: u16, setup: u16, group_size: [u16; 3], reserved: u16, grid_size: [u32; 3],
        private_size: u32, lds_size: u32, kernel_object: u64, kernarg: u64,
    }
}

/// A queue's scratch memory, as the runtime has set it up.
#[derive(Clone, Copy)]
pub struct Scratch {
    pub descriptor: [u32; 4],
    pub base: u64,
    pub bytes_per_xcc: u64,
    pub bytes_per_wave: u32,
    pub slots_per_engine: u32,
}

/// Kernel arguments that the packet processor loads into the last user SGPRs (LLVM's AMDGPUUsage,
/// "Preloaded Kernel Arguments").
#[derive(Default)]
pub struct Preload {
    first_sgpr: usize,
    words: Vec<u32>,
}

impl Preload {
    pub fn read(bus: &Bus, kernel: &mut Kernel, packet: &DispatchPacket) -> Access<Self> {
        const USER_SGPR_COUNT: u64 = 52;
        const LENGTH_AND_OFFSET: u64 = 58;
        /// Code for firmware that cannot preload comes first.
        const COMPATIBILITY_BYTES: u64 = 256;
        let request: u16 = bus.memory.load(packet.kernel_object + LENGTH_AND_OFFSET)?;
        let mut words = vec![0; usize::from(request & 0x7f)];
        if words.is_empty() || !kernel.target.has_unified_vgprs() {
            return Ok(Self::default());
        }
        let arguments = packet.kernarg.wrapping_add(4 * u64::from(request >> 7));
        bus.memory.read(arguments, words.as_mut_bytes())?;
        let user_sgprs = bus
            .memory
            .load::<u8>(packet.kernel_object + USER_SGPR_COUNT)?
            >> 1
            & 0x1f;
        words.truncate(user_sgprs.into());
        kernel.entry += COMPATIBILITY_BYTES;
        Ok(Self {
            first_sgpr: usize::from(user_sgprs) - words.len(),
            words,
        })
    }
}

/// A wave on the GPU.
pub struct Resident {
    pub wave: Wave,
    pub position: Position,
    pub scratch_slot: Option<u32>,
    /// What `flat_scratch` held at launch, to tell later whether the kernel has set it.
    pub initial_flat_scratch: u64,
}

pub struct Workgroup {
    /// Those that have not ended.
    pub waves: Vec<Resident>,
    pub lds: Vec<u8>,
    pub placement: Placement,
}

pub struct Dispatch {
    pub kernel: Kernel,
    pub packet: DispatchPacket,
    pub scratch: Scratch,
    /// The values that all of its waves start with.
    pub launch: Launch,
    pub preload: Preload,
    pub ring_index: u32,
    /// When it began, if it is the program's and a fault is timed from that.
    pub watched_since: Option<Instant>,
    pub groups_launched: u64,
    pub groups: Vec<Workgroup>,
}

impl DispatchPacket {
    pub fn group_count(&self) -> [u32; 3] {
        array::from_fn(|axis| self.grid_size[axis].div_ceil(self.group_size[axis].into()))
    }

    /// LDS comes in blocks (LLVM's AMDGPUUsage: GRANULATED_LDS_SIZE).
    pub fn lds_allocation(&self, gpu: &Gpu) -> u32 {
        self.lds_size
            .next_multiple_of(lds_block(gpu.model.generation))
    }
}

pub fn lds_block(generation: Generation) -> u32 {
    if generation == Generation::Gfx950 {
        1280
    } else {
        512
    }
}

impl Dispatch {
    pub fn is_fully_launched(&self) -> bool {
        let total: u128 = self
            .launch
            .group_count
            .iter()
            .map(|&count| u128::from(count))
            .product();
        u128::from(self.groups_launched) == total
    }

    pub fn is_complete(&self) -> bool {
        self.groups.is_empty() && self.is_fully_launched()
    }

    /// Starts workgroups in order, x first and round the XCCs, while there is room.
    pub fn launch_groups(&mut self, bus: &Bus, occupancy: &mut Occupancy) {
        while !self.is_fully_launched() {
            let [columns, rows, _] = self.launch.group_count.map(u64::from);
            let number = self.groups_launched;
            let group = [
                number % columns,
                number / columns % rows,
                number / columns / rows,
            ]
            .map(|id| id as u32);
            let group_size: [u32; 3] = array::from_fn(|axis| {
                let full = u32::from(self.packet.group_size[axis]);
                full.min(self.packet.grid_size[axis] - group[axis] * full)
            });
            let waves = group_size
                .iter()
                .product::<u32>()
                .div_ceil(self.kernel.lanes as u32);
            let lds_bytes = self.packet.lds_allocation(bus.gpu);
            let need = Resources::of_workgroup(&self.kernel, waves, lds_bytes);
            let scratch_slots =
                (self.packet.private_size > 0).then_some(self.scratch.slots_per_engine);
            if scratch_slots.is_some_and(|slots| slots < waves) {
                host::fatal("the queue's scratch has too few slots for one workgroup");
            }
            let xcc = (number % u64::from(bus.gpu.shape.xccs)) as u32;
            let Some(placement) = occupancy.place(xcc, need, scratch_slots) else {
                return;
            };

            let ids = self.launch_ids(bus);
            let launch = |wave_in_group| Launch {
                group,
                group_size,
                wave_in_group,
                ids,
                ..self.launch
            };
            let waves = (0..waves)
                .map(|index| self.start_wave(bus, launch(index), &placement))
                .collect();
            // LDS holds whatever the last workgroup left.
            let mut lds = vec![0; lds_bytes as usize];
            fastrand::Rng::with_seed(number).fill(&mut lds);
            self.groups.push(Workgroup {
                waves,
                lds,
                placement,
            });
            self.groups_launched += 1;
        }
    }

    fn launch_ids(&self, bus: &Bus) -> LaunchIds {
        let was_asked = bus.runtime.ttmp_setup != 0 || bus.controls.is_some();
        if !was_asked && !bus.gpu.model.always_sets_launch_ids() {
            LaunchIds::Garbage
        } else if bus.unknowns.launches_with_address && bus.runtime.state == RUNTIME_DISABLED {
            LaunchIds::PacketAddress(self.launch.packet)
        } else {
            LaunchIds::PacketIndex(self.ring_index)
        }
    }

    fn start_wave(&self, bus: &Bus, mut launch: Launch, placement: &Placement) -> Resident {
        let index = launch.wave_in_group as usize;
        let scratch_slot = placement.scratch_slots.get(index).copied();
        let slot = placement.engine * self.scratch.slots_per_engine + scratch_slot.unwrap_or(0);
        launch.scratch_descriptor = self.scratch.descriptor;
        launch.scratch_base =
            self.scratch.base + u64::from(placement.xcc) * self.scratch.bytes_per_xcc;
        launch.scratch_wave_offset = slot.wrapping_mul(self.scratch.bytes_per_wave);
        let mut wave = Wave::launch(&self.kernel, &launch);
        let Preload { first_sgpr, words } = &self.preload;
        wave.sgprs_mut()[*first_sgpr..][..words.len()].copy_from_slice(words);
        set_hardware_ids(&mut wave, bus.gpu, placement, placement.wave_slots[index]);
        if let Some(controls) = bus.controls {
            apply_controls(&mut wave, bus.gpu, controls);
        }
        Resident {
            initial_flat_scratch: wave.flat_scratch(),
            position: Position {
                block: launch.group,
                block_size: launch.group_size,
                first_thread: launch.wave_in_group * wave.lanes as u32,
            },
            wave,
            scratch_slot,
        }
    }

    /// Gives each resident wave one turn.
    pub fn run(
        &mut self,
        bus: &mut Bus,
        shader: &mut Shader,
        occupancy: &mut Occupancy,
    ) -> Activity {
        let mut activity = Activity::Idle;
        self.groups.retain_mut(|group| {
            activity = activity.max(group.run(bus, shader, self.packet.kernel_object));
            if group.waves.is_empty() {
                occupancy.release(&group.placement);
                activity = Activity::Busy;
            }
            !group.waves.is_empty()
        });
        activity
    }
}

impl Workgroup {
    fn run(&mut self, bus: &mut Bus, shader: &mut Shader, descriptor: u64) -> Activity {
        let mut activity = Activity::Idle;
        self.waves.retain_mut(|Resident { wave, position, .. }| {
            if wave.is_halted() || wave.is_at_barrier() {
                return true;
            }
            let stop = shader
                .run(wave, &mut self.lds, bus, QUANTUM)
                .unwrap_or_else(|error| host::fatal(error));
            truth::of_wave(bus, descriptor, position, shader.failed_accesses());
            touched::write(bus);
            activity = activity.max(if stop == Stop::Sleeping {
                Activity::Dozing
            } else {
                Activity::Busy
            });
            stop != Stop::Ended
        });
        let waves = || self.waves.iter().map(|resident| &resident.wave);
        if waves().all(|wave| wave.is_at_barrier() && !wave.is_halted()) {
            self.waves
                .iter_mut()
                .for_each(|resident| resident.wave.release_barrier());
            activity = Activity::Busy;
        }
        activity
    }
}

/// HW_ID, or HW_ID1 from gfx10 on (the ISA manuals' hardware register tables).
fn set_hardware_ids(wave: &mut Wave, gpu: &Gpu, placement: &Placement, slot: u32) {
    let (simd, wave_id, arrays) = (slot % 4, slot / 4, gpu.shape.arrays);
    let (array, unit) = (placement.unit % arrays, placement.unit / arrays);
    let id = if gpu.model.is_rdna() {
        wave_id | simd << 8 | unit << 10 | array << 16 | placement.engine << 18
    } else {
        wave_id | simd << 4 | unit << 8 | array << 12 | placement.engine << 13
    };
    wave.set_register(HardwareRegister::HardwareId, id);
    wave.set_register(HardwareRegister::XccId, placement.xcc);
}

/// A debug session's wave launch override and launch mode.
fn apply_controls(wave: &mut Wave, gpu: &Gpu, controls: Controls) {
    let (enables, shift, step_bit, state, halt_bit) = match gpu.model.generation {
        Generation::Gfx12 => (
            HardwareRegister::TrapControl,
            0,
            9,
            HardwareRegister::StatePriv,
            14,
        ),
        _ => (HardwareRegister::Mode, 12, 11, HardwareRegister::Status, 13),
    };
    let replaced = if controls.replaces_exceptions {
        0xff << shift
    } else {
        0
    };
    let added = (controls.launch_exceptions & 0xff) << shift
        | u32::from(controls.launch_mode == LAUNCH_STEPPING) << step_bit;
    wave.set_register(enables, wave.register(enables) & !replaced | added);
    if controls.launch_mode == LAUNCH_HALTED {
        wave.set_register(state, wave.register(state) | 1 << halt_bit);
    }
}
