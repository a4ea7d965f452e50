//! A wave's initial state (LLVM's AMDGPUUsage, "Initial Kernel Execution State").

use crate::registers::MODE_FP16_OVERFLOW;
use crate::target::{Family, Target};
use crate::wave::Wave;

fn field(word: u32, shift: u32, width: u32) -> u32 {
    word >> shift & ((1 << width) - 1)
}

/// What the dispatcher reads from a kernel descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The GPU that it was read for.
    pub target: Target,
    /// The address of the first instruction.
    pub entry: u64,
    /// Lanes in a wave.
    pub lanes: usize,
    /// VGPRs allocated to each wave.
    pub vgprs: usize,
    /// AGPRs allocated to each wave.
    pub agprs: usize,
    /// SGPR slots allocated to each wave: a multiple of 16, and 128 from gfx10 on.
    pub sgprs: usize,
    rsrc1: u32,
    rsrc2: u32,
    properties: u32,
}

/// What the command processor leaves in the trap temporaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LaunchIds {
    /// Nothing: they hold what an earlier wave left.
    #[default]
    Garbage,
    /// The workgroup, the wave's place in it, and this index of the packet in its ring.
    PacketIndex(u32),
    /// The same, but with the packet's address in ttmp6:7, as ROCr's old handler expects.
    PacketAddress(u64),
}

/// The values of a dispatch that one wave starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The address of the AQL packet.
    pub packet: u64,
    /// The address of the `amd_queue_t`.
    pub queue: u64,
    /// The address of the kernel arguments.
    pub kernarg: u64,
    /// The packet's write index.
    pub dispatch_id: u64,
    /// The queue's scratch resource descriptor.
    pub scratch_descriptor: [u32; 4],
    /// The address of the scratch backing memory.
    pub scratch_base: u64,
    /// The offset of this wave's slot from that address.
    pub scratch_wave_offset: u32,
    /// The packet's private segment size.
    pub private_size: u32,
    /// The id of the workgroup.
    pub group: [u32; 3],
    /// How many workgroups the grid has.
    pub group_count: [u32; 3],
    /// The size of this workgroup, which is smaller at the edge of the grid.
    pub group_size: [u32; 3],
    /// The wave's place in its workgroup.
    pub wave_in_group: u32,
    /// What goes into the trap temporaries.
    pub ids: LaunchIds,
}

impl Kernel {
    /// Reads the descriptor at `address`. An `amd_kernel_code_t` has these fields in the same
    /// places.
    pub fn parse(target: Target, address: u64, descriptor: &[u8; 64]) -> Self {
        let word = |at: usize| u32::from_le_bytes(descriptor.as_chunks().0[at / 4]);
        let (rsrc3, rsrc1, rsrc2, properties) = (word(44), word(48), word(52), word(56));
        let rdna = target.family.is_rdna();
        let wave32 = rdna && field(properties, 10, 1) != 0;
        let granules = field(rsrc1, 0, 6) as usize + 1;
        let (vgprs, agprs) = if target.has_unified_vgprs() {
            let vgprs = (field(rsrc3, 0, 6) as usize + 1) * 4;
            (vgprs, (granules * 8).saturating_sub(vgprs))
        } else if target.name == "gfx908" {
            (granules * 4, granules * 4)
        } else {
            (granules * if wave32 { 8 } else { 4 }, 0)
        };
        let gfx9_sgprs = ((field(rsrc1, 6, 4) as usize + 1) * 8).next_multiple_of(16);
        Self {
            target,
            entry: address.wrapping_add(u64::from(word(16)) | u64::from(word(20)) << 32),
            lanes: if wave32 { 32 } else { 64 },
            vgprs,
            agprs,
            sgprs: if rdna { 128 } else { gfx9_sgprs },
            rsrc1,
            rsrc2,
            properties,
        }
    }

    /// Whether the descriptor asks for a private segment.
    pub fn uses_scratch(&self) -> bool {
        self.rsrc2 & 1 != 0
    }

    fn user_sgprs(&self, launch: &Launch) -> Vec<u32> {
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        let mut scratch_descriptor = launch.scratch_descriptor;
        if self.target.family.is_rdna() {
            // ROCr leaves INDEX_STRIDE to the command processor, which knows the wave size.
            scratch_descriptor[3] |= (self.lanes / 8).ilog2() << 21;
        }
        let offered: [&[u32]; 10] = [
            &scratch_descriptor,
            &pair(launch.packet),
            &pair(launch.queue),
            &pair(launch.kernarg),
            &pair(launch.dispatch_id),
            &pair(launch.scratch_base),
            &[launch.private_size.next_multiple_of(4)],
            &launch.group_count[..1],
            &launch.group_count[1..2],
            &launch.group_count[2..],
        ];
        let enabled = (0..).zip(offered);
        let enabled = enabled.filter(|&(bit, _)| field(self.properties, bit, 1) != 0);
        enabled.flat_map(|(_, words)| words).copied().collect()
    }

    fn system_sgprs(&self, launch: &Launch) -> Vec<u32> {
        let enabled = |bit| field(self.rsrc2, bit, 1) != 0;
        let family = self.target.family;
        let waves = (launch.group_size.iter().product::<u32>()).div_ceil(self.lanes as u32);
        let first = u32::from(launch.wave_in_group == 0);
        let group_info = first << 31 | launch.wave_in_group << 20 | waves;
        // gfx12 passes the workgroup id in trap temporaries only.
        let ids = family != Family::Gfx12;
        let wave_offset = self.uses_scratch() && !family.has_architected_scratch();
        [
            (ids && enabled(7), launch.group[0]),
            (ids && enabled(8), launch.group[1]),
            (ids && enabled(9), launch.group[2]),
            (enabled(10), group_info),
            (wave_offset, launch.scratch_wave_offset),
        ]
        .into_iter()
        .filter_map(|(present, value)| present.then_some(value))
        .collect()
    }
}

impl Wave {
    /// A wave at the first instruction of `kernel`. Registers that the launch does not set hold
    /// garbage, which is the same from run to run.
    pub fn launch(kernel: &Kernel, launch: &Launch) -> Self {
        let mut wave = Self::new(kernel.target, kernel.lanes, 0, 0);
        wave.pc = kernel.entry;
        wave.seed = (launch.group.iter().chain([&launch.wave_in_group])).fold(1, |seed, &id| {
            fastrand::Rng::with_seed(seed ^ u64::from(id)).u64(..)
        });
        let mut garbage = fastrand::Rng::with_seed(wave.seed);
        wave.scalars.fill_with(|| garbage.u32(..));
        let mut registers = |count| (0..count).map(|_| [garbage.u32(..); 64]).collect();
        (wave.vgprs, wave.agprs) = (registers(kernel.vgprs), registers(kernel.agprs));

        let user = kernel.user_sgprs(launch);
        wave.scalars[..user.len()].copy_from_slice(&user);
        let system = kernel.system_sgprs(launch);
        let first_system = field(kernel.rsrc2, 1, 5) as usize;
        wave.scalars[first_system..][..system.len()].copy_from_slice(&system);
        if kernel.target.family.has_architected_scratch() {
            wave.set_flat_scratch(launch.scratch_base + u64::from(launch.scratch_wave_offset));
        }
        wave.set_work_item_ids(kernel, launch);
        wave.set_launch_ids(kernel, launch);
        wave.set_mode(kernel);
        wave
    }

    fn set_work_item_ids(&mut self, kernel: &Kernel, launch: &Launch) {
        let [width, height, depth] = launch.group_size;
        let dimensions = field(kernel.rsrc2, 11, 2).min(2) as usize + 1;
        let first = launch.wave_in_group * self.lanes as u32;
        let mut exec = 0;
        for (lane, item) in (first..width * height * depth).take(self.lanes).enumerate() {
            exec |= 1 << lane;
            let ids = [item % width, item / width % height, item / width / height];
            let ids = ids[..dimensions].iter();
            if self.target.packs_work_item_ids() {
                self.vgprs[0][lane] = ids.rfold(0, |packed, id| packed << 10 | id);
            } else {
                for (register, &id) in self.vgprs.iter_mut().zip(ids) {
                    register[lane] = id;
                }
            }
        }
        self.set_exec(exec);
    }

    /// The layouts are those that dbgapi's `architecture.cpp` reads.
    fn set_launch_ids(&mut self, kernel: &Kernel, launch: &Launch) {
        let family = self.target.family;
        let ttmps = self.ttmps_mut();
        let [x, y, z] = launch.group;
        let index = match launch.ids {
            LaunchIds::PacketIndex(index) => field(index, 0, 25),
            _ => 0,
        };
        if family == Family::Gfx12 {
            let has_y_or_z = field(kernel.rsrc2, 8, 2) != 0;
            if has_y_or_z {
                ttmps[7] = z << 16 | y;
            }
            ttmps[8] = u32::from(has_y_or_z) << 30 | launch.wave_in_group << 25 | index;
            ttmps[9] = x;
        } else if launch.ids != LaunchIds::Garbage {
            ttmps[8..11].copy_from_slice(&launch.group);
            ttmps[11] = launch.wave_in_group;
            match launch.ids {
                _ if family == Family::Gfx94 => ttmps[11] |= index << 6,
                LaunchIds::PacketAddress(address) => {
                    ttmps[4..8].copy_from_slice(&[
                        0,
                        0,
                        address as u32,
                        (address >> 32) as u8 as u32,
                    ]);
                }
                _ => ttmps[4..8].copy_from_slice(&[0, 0, index, 0]),
            }
        } else if family == Family::Gfx94 {
            // Hardware always clears the bit by which a handler knows that it has been here.
            ttmps[11] &= !(1 << 31);
        }
    }

    fn set_mode(&mut self, kernel: &Kernel) {
        let exceptions = field(kernel.rsrc2, 24, 7);
        self.hardware.mode =
            field(kernel.rsrc1, 12, 8) | (field(kernel.rsrc1, 26, 1) * MODE_FP16_OVERFLOW);
        if self.target.family == Family::Gfx12 {
            self.hardware.trap_control = exceptions;
        } else {
            let (dx10_clamp, ieee) = (field(kernel.rsrc1, 21, 1), field(kernel.rsrc1, 23, 1));
            self.hardware.mode |= dx10_clamp << 8 | ieee << 9 | exceptions << 12;
        }
    }
}
