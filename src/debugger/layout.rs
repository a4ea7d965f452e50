//! The layout of `_r_rocm_debug_info`: version 1 of what AMD's 2019 agent offered to debuggers
//! (its `HSADebugAgentGDBInterface.h`). All is packed; addresses are 64-bit integers.

use zerocopy::FromZeros;

/// A list entry's neighbours, which end every entry.
#[derive(Clone, Copy, FromZeros)]
#[repr(C, packed)]
pub struct Links {
    pub next: u64,
    pub previous: u64,
}

/// It has no padding to lose, and packing it would let the linker put it at an odd address.
#[repr(C)]
pub struct DebugInfo {
    pub version: u64,
    pub gpus: u64,
    pub executables: u64,
    /// Always null: this agent does not step waves.
    pub displaced_stepping_buffer: u64,
}

#[derive(FromZeros)]
#[repr(C, packed)]
pub struct Gpu {
    pub unsupported: u64,
    pub agent: u64,
    pub node: u32,
    pub gpu_id: u32,
    pub name: [u8; 64],
    pub chip_id: u32,
    pub compute_units: u32,
    pub engine_mhz: u32,
    pub memory_mhz: u32,
    pub waves_per_compute_unit: u32,
    pub simds_per_compute_unit: u32,
    pub shader_engines: u32,
    pub has_agprs: u8,
    pub queues: u64,
    pub links: Links,
}

#[derive(FromZeros)]
#[repr(C, packed)]
pub struct Queue {
    pub failed: u64,
    pub queue: u64,
    pub id: u64,
    pub node: u32,
    pub gpu_id: u32,
    pub wave_data: u64,
    pub wave_data_size: u32,
    pub control_stack: u64,
    pub control_stack_size: u32,
    pub save_area_header: u64,
    pub links: Links,
}

#[derive(FromZeros)]
#[repr(C, packed)]
pub struct Executable {
    pub id: u64,
    pub node: u32,
    pub code_objects: u64,
    pub links: Links,
}

#[derive(FromZeros)]
#[repr(C, packed)]
pub struct CodeObject {
    pub load_delta: u64,
    /// The saved copy, or else the URI; cut to fit.
    pub path: [u8; 128],
    pub file_address: u64,
    pub file_size: u64,
    pub load_base: u64,
    pub load_size: u64,
    pub links: Links,
}

/// A C string in a field of fixed size.
pub fn text<const SIZE: usize>(text: &[u8]) -> [u8; SIZE] {
    let mut field = [0; SIZE];
    let length = text.len().min(SIZE - 1);
    field[..length].copy_from_slice(&text[..length]);
    field
}
