//! The driver's structures that both the agent and a core file hold (Linux
//! `include/uapi/linux/kfd_ioctl.h`).

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// `KFD_IOC_QUEUE_TYPE_COMPUTE_AQL`.
pub const AQL_QUEUE: u32 = 2;

/// A doorbell's id is its index in the page (ROCr `amd_gpu_agent.cpp: QueueCreate`).
pub const DOORBELL_MASK: u32 = 0x3ff;

/// Masks of `kfd_dbg_trap_exception_code`.
pub mod exception {
    const fn mask(code: u32) -> u64 {
        1 << (code - 1)
    }

    /// A trap other than an abort.
    pub const WAVE_TRAP: u64 = mask(2);
    /// Abort, trap, ALU error, illegal instruction, page fault and aperture violation.
    pub const FROM_WAVES: u64 = mask(7) - 1;
    /// What the runtime calls a queue's callback for: those but page faults, and bad packets.
    pub const QUEUE_ERRORS: u64 = FROM_WAVES & !mask(5) | (mask(24) - mask(16));
    /// Every queue is born with this, and cannot be suspended until it is cleared.
    pub const QUEUE_NEW: u64 = mask(31);
    /// The runtime is starting or stopping, and waits for the debugger's answer.
    pub const RUNTIME: u64 = mask(48);
}

/// `kfd_runtime_info`.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct RuntimeInfo {
    /// The address of `_amdgpu_r_debug`.
    pub r_debug: u64,
    /// A `kfd_dbg_runtime_state`.
    pub runtime_state: u32,
    /// Whether the runtime asked for launch ids.
    pub ttmp_setup: u32,
}

/// `kfd_queue_snapshot_entry`.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct QueueEntry {
    /// The [`exception`]s that have been raised and not cleared.
    pub exception_status: u64,
    /// The address of the packet ring.
    pub ring: u64,
    /// The address of the write index.
    pub write_pointer: u64,
    /// The address of the read index.
    pub read_pointer: u64,
    /// The address of the context save area.
    pub save_area: u64,
    /// KFD's queue id.
    pub id: u32,
    /// KFD's id of its GPU.
    pub gpu_id: u32,
    /// The ring's size in bytes.
    pub ring_size: u32,
    /// Such as [`AQL_QUEUE`].
    pub kind: u32,
    /// The size of the save area of one XCC.
    pub save_area_size: u32,
    /// Zero.
    pub reserved: u32,
}

/// `kfd_dbg_device_info_entry`.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
#[expect(
    missing_docs,
    reason = "the rest are the topology's properties by name"
)]
pub struct DeviceEntry {
    /// The [`exception`]s that have been raised and not cleared.
    pub exception_status: u64,
    /// The base and the limit of LDS, of scratch and of GPU memory.
    pub apertures: [u64; 6],
    pub gpu_id: u32,
    pub location_id: u32,
    pub vendor_id: u32,
    pub device_id: u32,
    pub revision_id: u32,
    pub subsystem_vendor_id: u32,
    pub subsystem_device_id: u32,
    pub fw_version: u32,
    pub gfx_target_version: u32,
    pub simd_count: u32,
    pub max_waves_per_simd: u32,
    /// Those of one XCC; the topology counts those of all.
    pub array_count: u32,
    pub simd_arrays_per_engine: u32,
    pub num_xcc: u32,
    pub capability: u32,
    pub debug_prop: u32,
}

/// The start of `kfd_context_save_area_header`: the part that the driver refreshes.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(C)]
pub struct WaveStateHeader {
    /// From the header to the control stack.
    pub control_stack_offset: u32,
    /// The control stack's size in bytes.
    pub control_stack_size: u32,
    /// From the header to the upper end of the wave data.
    pub wave_state_offset: u32,
    /// The wave data's size in bytes.
    pub wave_state_size: u32,
}

/// The processor that a `gfx_target_version` stands for: 90010 is `gfx90a`.
pub fn processor_name(gfx_target_version: u32) -> String {
    let major = gfx_target_version / 10000;
    let (minor, step) = (gfx_target_version / 100 % 100, gfx_target_version % 100);
    format!("gfx{major}{minor:x}{step:x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_structures_have_the_drivers_sizes() {
        assert_eq!(size_of::<RuntimeInfo>(), 16);
        assert_eq!(size_of::<QueueEntry>(), 64);
        assert_eq!(size_of::<DeviceEntry>(), 120);
    }

    #[test]
    fn the_last_two_parts_of_a_processors_name_are_hexadecimal() {
        let names = [90010, 90402, 100300, 110501].map(processor_name);
        assert_eq!(names, ["gfx90a", "gfx942", "gfx1030", "gfx1151"]);
    }
}
