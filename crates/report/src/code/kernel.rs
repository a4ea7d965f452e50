//! Kernels and their descriptors (LLVM's AMDGPU usage guide, "Kernel Descriptor").

use rocr_debug_snapshot::bytes::{u16_at, u32_at, u64_at};

/// A loaded kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// Its demangled signature; absent if its code object cannot be read.
    pub name: Option<String>,
    /// Its mangled name, without `.kd`.
    pub symbol: Option<String>,
    /// What a dispatch packet names it by.
    pub descriptor_address: u64,
    /// Its first instruction.
    pub entry: u64,
    /// What the descriptor says.
    pub descriptor: KernelDescriptor,
}

impl Kernel {
    /// More than this is taken for damage. HIP allows 4 KiB.
    pub const MAX_ARGUMENT_BYTES: u32 = 64 << 10;
}

/// The fields of a kernel descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelDescriptor {
    /// Static LDS bytes.
    pub group_segment_size: u32,
    /// Static scratch bytes for each thread.
    pub private_segment_size: u32,
    /// Bytes of arguments; 0 before code object version 4.
    pub kernarg_size: u32,
    /// From the descriptor to the first instruction, wrapping.
    pub entry_offset: u64,
    /// COMPUTE_PGM_RSRC1.
    pub rsrc1: u32,
    /// COMPUTE_PGM_RSRC2.
    pub rsrc2: u32,
    /// The `KERNEL_CODE_PROPERTY_*` bits.
    pub properties: u16,
    /// How many words of the arguments are preloaded into SGPRs, and above that from which.
    pub preload: u16,
}

impl KernelDescriptor {
    /// Its size in bytes.
    pub const SIZE: usize = 64;

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            group_segment_size: u32_at(bytes, 0)?,
            private_segment_size: u32_at(bytes, 4)?,
            kernarg_size: u32_at(bytes, 8)?,
            entry_offset: u64_at(bytes, 16)?,
            rsrc1: u32_at(bytes, 48)?,
            rsrc2: u32_at(bytes, 52)?,
            properties: u16_at(bytes, 56)?,
            preload: u16_at(bytes, 58)?,
        })
    }

    /// The size of the kernel's waves.
    pub const fn lanes(&self) -> u32 {
        if self.properties & 1 << 10 != 0 {
            32
        } else {
            64
        }
    }

    /// Whether the compiler could not bound the kernel's stack.
    pub const fn uses_dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
