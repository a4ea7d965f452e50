//! The GPUs whose code can be executed.

/// GPUs that share an instruction set and a trap ABI, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// gfx900 to gfx90c.
    Gfx9,
    /// gfx942 and gfx950.
    Gfx94,
    /// gfx101x.
    Gfx101,
    /// gfx103x.
    Gfx103,
    /// gfx110x and gfx115x.
    Gfx11,
    /// gfx120x.
    Gfx12,
}

impl Family {
    /// Whether this is gfx10 or later, which has wave32.
    pub fn is_rdna(self) -> bool {
        self >= Self::Gfx101
    }

    /// Whether the hardware, and not the kernel's prologue, sets up the scratch base.
    pub fn has_architected_scratch(self) -> bool {
        matches!(self, Self::Gfx94 | Self::Gfx11 | Self::Gfx12)
    }
}

/// One GPU model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Its name, such as `gfx90a`.
    pub name: &'static str,
    /// Its family.
    pub family: Family,
}

impl Target {
    /// Every model.
    pub const ALL: &[Self] = &[
        Self::new("gfx900", Family::Gfx9),
        Self::new("gfx902", Family::Gfx9),
        Self::new("gfx906", Family::Gfx9),
        Self::new("gfx908", Family::Gfx9),
        Self::new("gfx90a", Family::Gfx9),
        Self::new("gfx90c", Family::Gfx9),
        Self::new("gfx942", Family::Gfx94),
        Self::new("gfx950", Family::Gfx94),
        Self::new("gfx1010", Family::Gfx101),
        Self::new("gfx1011", Family::Gfx101),
        Self::new("gfx1012", Family::Gfx101),
        Self::new("gfx1030", Family::Gfx103),
        Self::new("gfx1031", Family::Gfx103),
        Self::new("gfx1032", Family::Gfx103),
        Self::new("gfx1034", Family::Gfx103),
        Self::new("gfx1035", Family::Gfx103),
        Self::new("gfx1036", Family::Gfx103),
        Self::new("gfx1100", Family::Gfx11),
        Self::new("gfx1101", Family::Gfx11),
        Self::new("gfx1102", Family::Gfx11),
        Self::new("gfx1103", Family::Gfx11),
        Self::new("gfx1150", Family::Gfx11),
        Self::new("gfx1151", Family::Gfx11),
        Self::new("gfx1200", Family::Gfx12),
        Self::new("gfx1201", Family::Gfx12),
    ];

    const fn new(name: &'static str, family: Family) -> Self {
        Self { name, family }
    }

    /// The model of that name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|target| target.name == name)
    }

    /// Whether VGPRs and AGPRs are carved out of one register file.
    pub fn has_unified_vgprs(self) -> bool {
        self.name == "gfx90a" || self.family == Family::Gfx94
    }

    /// Whether registers have ECC, with which a `d16` load clears the other half. LLVM does not
    /// rely on that half (`d16PreservesUnusedBits`), and rocBLAS's kernels rely on its being zero.
    pub(crate) fn has_sram_ecc(self) -> bool {
        self.name == "gfx908" || self.has_unified_vgprs()
    }

    /// Whether v0 holds all three work-item ids at launch, ten bits each.
    pub(crate) fn packs_work_item_ids(self) -> bool {
        self.has_unified_vgprs() || self.family >= Family::Gfx11
    }
}
