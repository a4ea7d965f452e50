//! The GPU models, as a table.

/// Chips that share a save-area format and the driver's treatment.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Generation {
    /// Listed in the topology and given memory, but runs no code.
    Gfx8,
    /// Vega.
    Gfx9,
    /// MI100.
    Gfx908,
    /// MI200.
    Gfx90a,
    /// MI300.
    Gfx942,
    /// MI350.
    Gfx950,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

/// How a GPU's compute units are arranged.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Compute dies, each with its own save area.
    pub xccs: u32,
    /// Shader engines in each XCC.
    pub engines: u32,
    /// Shader arrays in each engine.
    pub arrays: u32,
    /// Compute units in each XCC.
    pub compute_units: u32,
}

impl Shape {
    /// The least that still has several of each part: it starts faster and saves less.
    pub fn reduced(self) -> Self {
        Self {
            xccs: self.xccs.min(2),
            engines: self.engines.min(2),
            arrays: 1,
            compute_units: 4,
        }
    }
}

/// One kind of GPU.
#[derive(Debug)]
pub struct Model {
    /// The LLVM processor name.
    pub isa: &'static str,
    /// major × 10000 + minor × 100 + stepping.
    pub version: u32,
    /// Its generation.
    pub generation: Generation,
    /// The PCI device id of one card with this chip.
    pub device_id: u32,
    /// That card's shape.
    pub shape: Shape,
    /// That card's memory.
    pub vram_gib: u64,
}

const fn model(
    isa: &'static str,
    version: u32,
    generation: Generation,
    device_id: u32,
    [xccs, engines, arrays, compute_units]: [u32; 4],
    vram_gib: u64,
) -> Model {
    let shape = Shape {
        xccs,
        engines,
        arrays,
        compute_units,
    };
    Model {
        isa,
        version,
        generation,
        device_id,
        shape,
        vram_gib,
    }
}

use Generation::{Gfx8, Gfx9, Gfx10, Gfx11, Gfx12, Gfx90a, Gfx908, Gfx942, Gfx950};

const MODELS: &[Model] = &[
    model("gfx803", 80003, Gfx8, 0x67df, [1, 4, 1, 36], 8),
    model("gfx900", 90000, Gfx9, 0x6860, [1, 4, 1, 64], 16),
    model("gfx906", 90006, Gfx9, 0x66a1, [1, 4, 1, 60], 32),
    model("gfx908", 90008, Gfx908, 0x738c, [1, 8, 1, 120], 32),
    model("gfx90a", 90010, Gfx90a, 0x740f, [1, 8, 1, 104], 64),
    model("gfx942", 90402, Gfx942, 0x74a1, [8, 4, 1, 38], 192),
    model("gfx950", 90500, Gfx950, 0x75a0, [8, 4, 1, 32], 288),
    model("gfx1010", 100100, Gfx10, 0x731f, [1, 2, 2, 40], 8),
    model("gfx1011", 100101, Gfx10, 0x7360, [1, 2, 2, 40], 8),
    model("gfx1012", 100102, Gfx10, 0x7340, [1, 1, 2, 22], 8),
    model("gfx1030", 100300, Gfx10, 0x73bf, [1, 4, 2, 80], 16),
    model("gfx1031", 100301, Gfx10, 0x73df, [1, 2, 2, 40], 12),
    model("gfx1032", 100302, Gfx10, 0x73ff, [1, 2, 2, 32], 8),
    model("gfx1100", 110000, Gfx11, 0x744c, [1, 6, 2, 96], 24),
    model("gfx1101", 110001, Gfx11, 0x747e, [1, 3, 2, 60], 16),
    model("gfx1102", 110002, Gfx11, 0x7480, [1, 2, 2, 32], 8),
    model("gfx1103", 110003, Gfx11, 0x15bf, [1, 1, 2, 12], 8),
    model("gfx1150", 110500, Gfx11, 0x150e, [1, 1, 2, 16], 8),
    model("gfx1151", 110501, Gfx11, 0x1586, [1, 2, 2, 40], 32),
    model("gfx1200", 120000, Gfx12, 0x7590, [1, 2, 2, 32], 16),
    model("gfx1201", 120001, Gfx12, 0x7550, [1, 4, 2, 64], 16),
];

impl Model {
    /// The model with this processor name.
    pub fn find(isa: &str) -> Option<&'static Self> {
        MODELS.iter().find(|model| model.isa == isa)
    }

    pub(crate) fn names() -> String {
        let names: Vec<_> = MODELS.iter().map(|model| model.isa).collect();
        names.join(", ")
    }

    /// Whether it has workgroup processors and 32-lane waves.
    pub fn is_rdna(&self) -> bool {
        self.generation >= Gfx10
    }

    /// SIMDs in one compute unit.
    pub fn simds_per_unit(&self) -> u32 {
        if self.is_rdna() { 2 } else { 4 }
    }

    /// Wave slots in one SIMD.
    pub fn waves_per_simd(&self) -> u32 {
        match self.generation {
            Gfx8 | Gfx9 | Gfx908 => 10,
            Gfx90a | Gfx942 | Gfx950 => 8,
            Gfx10 | Gfx11 | Gfx12 => 16,
        }
    }

    /// LDS bytes in one compute unit.
    pub fn lds_bytes(&self) -> u32 {
        if self.generation == Gfx950 {
            160 << 10
        } else {
            64 << 10
        }
    }

    /// Vector register bytes in one compute unit, as the thunk sizes save areas
    /// (libhsakmt queues.c: hsakmt_get_vgpr_size_per_cu).
    pub fn vgpr_bytes(&self) -> u32 {
        match (self.generation, self.version) {
            (Gfx908 | Gfx90a | Gfx942 | Gfx950, _) => 0x80000,
            (Gfx12, _) | (_, 110000 | 110001) => 0x60000,
            _ => 0x40000,
        }
    }

    /// Whether traps are off outside a debug session (kfd_debug.h: kfd_dbg_has_cwsr_workaround).
    pub fn traps_need_session(&self) -> bool {
        (110000..=110003).contains(&self.version)
    }

    /// Whether waves get launch ids unasked (kfd_debug.h: kfd_dbg_has_ttmps_always_setup).
    pub fn always_sets_launch_ids(&self) -> bool {
        self.generation != Gfx90a
    }

    /// Whether a session can coexist with a cooperative queue (kfd_debug.h:
    /// kfd_dbg_has_gws_support, given recent firmware).
    pub fn can_debug_cooperative_queues(&self) -> bool {
        self.generation != Gfx11
    }

    /// Whether a session takes the GPU's one debug VMID
    /// (kfd_debug.h: kfd_dbg_is_per_vmid_supported).
    pub fn session_reserves_vmid(&self) -> bool {
        matches!(self.generation, Gfx8 | Gfx9 | Gfx908 | Gfx10)
    }
}
