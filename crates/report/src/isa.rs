//! The GPUs that we can decode, as tables.
//!
//! The bit positions are those of ROCdbgapi `architecture.cpp` and of the driver's
//! `cwsr_trap_handler_gfx*.asm`.

/// Processors that share a trap ABI and an instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// gfx900 to gfx90c.
    Gfx9,
    /// gfx940 to gfx950.
    Gfx94,
    /// gfx1010 to gfx1013.
    Gfx101,
    /// gfx1030 to gfx1036.
    Gfx103,
    /// gfx1100 to gfx1153.
    Gfx11,
    /// gfx1200 and gfx1201.
    Gfx12,
}

/// One processor.
#[derive(Debug)]
pub struct Isa {
    /// Its name, such as `gfx90a`.
    pub name: &'static str,
    /// Its family.
    pub family: Family,
    /// The first major version of LLVM that disassembles it.
    pub(crate) first_llvm: u32,
    pub(crate) layout: &'static Layout,
}

/// A run of bits in a 32-bit word: the highest, then the lowest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field(pub u32, pub u32);

impl Field {
    pub const fn of(self, word: u32) -> u32 {
        (word >> self.1) & (u32::MAX >> (31 - (self.0 - self.1)))
    }
}

pub(crate) const fn bit(word: u32, position: u32) -> bool {
    word >> position & 1 != 0
}

/// How a control stack's state word counts vector registers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum VectorFile {
    /// VGPRs alone.
    Plain,
    /// As many AGPRs as VGPRs.
    Paired,
    /// One file, split between VGPRs and AGPRs.
    Unified,
    /// Two wave sizes, and VGPRs shared by the halves of a wave64.
    Rdna,
}

/// The format of a context save area, and of the registers in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub vector_file: VectorFile,
    pub lds_blocks: Field,
    pub lds_block_bytes: u32,
    /// The state word's bit that stands for all 128 KiB of LDS, which `lds_blocks` cannot hold.
    pub lds_full_bit: Option<u32>,
    pub state_words: usize,
    /// Bytes left unused above each wave.
    pub padding: usize,
    pub scratch_slot: Field,
    pub scratch_enabled_bit: u32,
    pub first_wave_bit: u32,
    pub shader_engine: Field,
    /// The bytes of scratch for each wave, in `compute_tmpring_size`.
    pub scratch_blocks: Field,
    pub scratch_block_bytes: u64,
    /// How many SGPRs a program can name, and how many more slots hold vcc and its like.
    pub sgprs: u32,
    pub sgpr_aliases: u32,
    pub flags: &'static Flags,
}

/// Where a family keeps the state of exceptions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Flags {
    pub halt_bit: u32,
    pub memory_violation_bit: u32,
    pub xnack_error_bit: u32,
    pub illegal_instruction_bit: u32,
    pub watch_mask: u32,
    pub watch_enable_bit: u32,
    pub alu_enables: Field,
    /// In the high half of the pc, as the first-level handler passes it.
    pub trap_id: Field,
}

const TRAPSTS_FLAGS: Flags = Flags {
    halt_bit: 13,
    memory_violation_bit: 8,
    xnack_error_bit: 28,
    illegal_instruction_bit: 11,
    watch_mask: 0x7080,
    watch_enable_bit: 19,
    alu_enables: Field(18, 12),
    trap_id: Field(23, 16),
};

const GFX12_FLAGS: Flags = Flags {
    halt_bit: 14,
    memory_violation_bit: 4,
    xnack_error_bit: 12,
    illegal_instruction_bit: 6,
    watch_mask: 0xf,
    watch_enable_bit: 7,
    alu_enables: Field(6, 0),
    trap_id: Field(31, 28),
};

const GFX900: Layout = Layout {
    vector_file: VectorFile::Plain,
    lds_blocks: Field(17, 9),
    lds_block_bytes: 512,
    lds_full_bit: None,
    state_words: 1,
    padding: 64,
    scratch_slot: Field(8, 0),
    scratch_enabled_bit: 15,
    first_wave_bit: 17,
    shader_engine: Field(12, 11),
    scratch_blocks: Field(24, 12),
    scratch_block_bytes: 1024,
    sgprs: 102,
    sgpr_aliases: 6,
    flags: &TRAPSTS_FLAGS,
};
const GFX908: Layout = Layout {
    vector_file: VectorFile::Paired,
    shader_engine: Field(13, 11),
    ..GFX900
};
const GFX90A: Layout = Layout {
    vector_file: VectorFile::Unified,
    lds_blocks: Field(16, 9),
    shader_engine: Field(11, 9),
    ..GFX900
};
const GFX942: Layout = Layout {
    shader_engine: Field(10, 9),
    ..GFX90A
};
const GFX950: Layout = Layout {
    lds_block_bytes: 1280,
    ..GFX942
};
const GFX10: Layout = Layout {
    vector_file: VectorFile::Rdna,
    lds_blocks: Field(17, 10),
    state_words: 2,
    padding: 0,
    scratch_slot: Field(9, 0),
    scratch_enabled_bit: 11,
    first_wave_bit: 12,
    shader_engine: Field(25, 24),
    sgprs: 106,
    sgpr_aliases: 2,
    ..GFX900
};
const GFX11: Layout = Layout {
    shader_engine: Field(26, 24),
    scratch_blocks: Field(26, 12),
    scratch_block_bytes: 256,
    ..GFX10
};
const GFX12: Layout = Layout {
    lds_full_bit: Some(6),
    scratch_blocks: Field(29, 12),
    flags: &GFX12_FLAGS,
    ..GFX11
};

const fn isa(name: &'static str, family: Family, first_llvm: u32, layout: &'static Layout) -> Isa {
    Isa {
        name,
        family,
        first_llvm,
        layout,
    }
}

/// Every processor that we know.
pub const ISAS: &[Isa] = &[
    isa("gfx900", Family::Gfx9, 14, &GFX900),
    isa("gfx902", Family::Gfx9, 14, &GFX900),
    isa("gfx904", Family::Gfx9, 14, &GFX900),
    isa("gfx906", Family::Gfx9, 14, &GFX900),
    isa("gfx908", Family::Gfx9, 14, &GFX908),
    isa("gfx909", Family::Gfx9, 14, &GFX900),
    isa("gfx90a", Family::Gfx9, 14, &GFX90A),
    isa("gfx90c", Family::Gfx9, 14, &GFX900),
    isa("gfx940", Family::Gfx94, 15, &GFX942),
    isa("gfx941", Family::Gfx94, 17, &GFX942),
    isa("gfx942", Family::Gfx94, 17, &GFX942),
    isa("gfx950", Family::Gfx94, 20, &GFX950),
    isa("gfx1010", Family::Gfx101, 14, &GFX10),
    isa("gfx1011", Family::Gfx101, 14, &GFX10),
    isa("gfx1012", Family::Gfx101, 14, &GFX10),
    isa("gfx1013", Family::Gfx101, 14, &GFX10),
    isa("gfx1030", Family::Gfx103, 14, &GFX10),
    isa("gfx1031", Family::Gfx103, 14, &GFX10),
    isa("gfx1032", Family::Gfx103, 14, &GFX10),
    isa("gfx1033", Family::Gfx103, 14, &GFX10),
    isa("gfx1034", Family::Gfx103, 14, &GFX10),
    isa("gfx1035", Family::Gfx103, 14, &GFX10),
    isa("gfx1036", Family::Gfx103, 15, &GFX10),
    isa("gfx1100", Family::Gfx11, 15, &GFX11),
    isa("gfx1101", Family::Gfx11, 15, &GFX11),
    isa("gfx1102", Family::Gfx11, 15, &GFX11),
    isa("gfx1103", Family::Gfx11, 15, &GFX11),
    isa("gfx1150", Family::Gfx11, 17, &GFX11),
    isa("gfx1151", Family::Gfx11, 17, &GFX11),
    isa("gfx1152", Family::Gfx11, 19, &GFX11),
    isa("gfx1153", Family::Gfx11, 20, &GFX11),
    isa("gfx1200", Family::Gfx12, 19, &GFX12),
    isa("gfx1201", Family::Gfx12, 19, &GFX12),
];

impl Isa {
    /// Looks up a processor. Features, as in `gfx90a:xnack-`, are ignored.
    pub fn named(name: &str) -> Option<&'static Self> {
        let processor = name.split(':').next()?;
        ISAS.iter().find(|isa| isa.name == processor)
    }
}

impl Family {
    /// Whether a kernel chooses between 32 and 64 lanes.
    pub const fn has_wave32(self) -> bool {
        !matches!(self, Self::Gfx9 | Self::Gfx94)
    }

    /// Whether the hardware, and not the kernel's prologue, sets up the scratch base.
    pub const fn has_architected_scratch(self) -> bool {
        matches!(self, Self::Gfx94 | Self::Gfx11 | Self::Gfx12)
    }

    /// Whether the runtime's handler moves a stopped wave's pc into itself.
    pub(crate) const fn parks(self) -> bool {
        !matches!(self, Self::Gfx94 | Self::Gfx103)
    }

    /// The encoding of `s_trap 0`.
    pub const fn s_trap(self) -> u32 {
        match self {
            Self::Gfx9 | Self::Gfx94 | Self::Gfx101 | Self::Gfx103 => 0xbf92_0000,
            Self::Gfx11 | Self::Gfx12 => 0xbf90_0000,
        }
    }
}
