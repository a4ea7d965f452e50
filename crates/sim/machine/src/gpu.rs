//! One GPU of the machine, and the properties that the driver publishes for it.

use crate::{Generation, Model, Shape};

/// Bits of a node's `capability` property (kfd_sysfs.h).
pub mod capability {
    pub(crate) const WATCH_POINTS: u32 = 0x80 | 2 << 8;
    pub(crate) const DOORBELL_1_0: u32 = 1 << 12;
    pub(crate) const DOORBELL_2_0: u32 = 2 << 12;
    /// Debugging, with wave launch override and launch mode.
    pub(crate) const TRAP_DEBUG: u32 = 0x38000;
    pub(crate) const SRAM_ECC: u32 = 0x0400_0000;
    pub(crate) const SVM: u32 = 0x0800_0000;
    pub(crate) const DEBUG_FIRMWARE: u32 = 0x2000_0000;
    /// A session may ask for precise memory exceptions.
    pub const PRECISE_MEMORY: u32 = 0x40000;
    /// A session may ask for precise ALU exceptions.
    pub const PRECISE_ALU: u32 = 0x4000_0000;
}

/// One GPU in its slot.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// Its place among the GPUs; its topology node is one more.
    pub index: usize,
    /// What it is.
    pub model: &'static Model,
    /// How much of it there is.
    pub shape: Shape,
    pub(crate) has_debug_ioctl: bool,
    pub(crate) has_svm_ioctl: bool,
    pub(crate) has_debug_firmware: bool,
}

impl Gpu {
    /// AMD's PCI vendor id.
    pub const VENDOR_ID: u32 = 0x1002;

    /// Recent, but older than the firmware that ROCr expects to reclaim scratch by itself
    /// (amd_gpu_agent.h: AsyncScratchReclaimEnabled).
    pub fn firmware_version(&self) -> u32 {
        match self.model.generation {
            Generation::Gfx942 => 150,
            Generation::Gfx950 => 20,
            _ => 900,
        }
    }

    /// The driver's id for it: a hash on hardware, so nothing like an index here either.
    pub fn id(&self) -> u32 {
        0xd2f1 - 0x0b35 * self.index as u32
    }

    /// The minor number of its render node.
    pub fn render_minor(&self) -> u32 {
        128 + self.index as u32
    }

    /// Its PCI bus, device and function.
    pub fn location_id(&self) -> u32 {
        (3 + 4 * self.index as u32) << 8
    }

    /// SIMDs in all XCCs.
    pub fn simd_count(&self) -> u32 {
        self.shape.xccs * self.shape.compute_units * self.model.simds_per_unit()
    }

    /// Shader arrays in one XCC.
    pub fn array_count(&self) -> u32 {
        self.shape.engines * self.shape.arrays
    }

    /// Bytes of VRAM.
    pub fn vram_bytes(&self) -> u64 {
        self.model.vram_gib << 30
    }

    /// The `capability` property (kfd_topology.c: kfd_topology_set_capabilities).
    pub fn capability(&self) -> u32 {
        use Generation::{Gfx8, Gfx12, Gfx90a, Gfx908, Gfx942, Gfx950};
        let generation = self.model.generation;
        if generation == Gfx8 {
            return capability::WATCH_POINTS | capability::DOORBELL_1_0;
        }
        let debug = self.has_debug_ioctl;
        let optional = [
            (
                capability::SRAM_ECC,
                (Gfx908..=Gfx950).contains(&generation),
            ),
            (capability::SVM, self.has_svm()),
            (capability::TRAP_DEBUG, debug),
            (capability::DEBUG_FIRMWARE, debug && self.has_debug_firmware),
            (
                capability::PRECISE_MEMORY,
                debug && matches!(generation, Gfx90a | Gfx942 | Gfx950),
            ),
            (capability::PRECISE_ALU, debug && generation == Gfx12),
        ];
        let always = capability::WATCH_POINTS | capability::DOORBELL_2_0;
        let present = optional.iter().filter(|(_, present)| *present);
        present.fold(always, |all, (bits, _)| all | bits)
    }

    /// Whether it can share the program's own pages (`kgd2kfd_init_zone_device`).
    pub fn has_svm(&self) -> bool {
        self.has_svm_ioctl && self.model.generation != Generation::Gfx8
    }

    /// The `debug_prop` property: the bounds of a watch mask, and whether launch ids are valid.
    pub fn debug_properties(&self) -> u32 {
        let (low_bit, high_bit) = match self.model.generation {
            Generation::Gfx8 => return 0,
            _ if !self.has_debug_ioctl => return 0,
            Generation::Gfx942 | Generation::Gfx950 => (7, 30),
            _ if self.model.is_rdna() => (7, 29),
            _ => (6, 29),
        };
        low_bit | high_bit << 4 | u32::from(self.model.always_sets_launch_ids()) << 10
    }
}
