//! The driver's interface to user space (kfd_ioctl.h). A structure may stop short of fields that
//! the simulator ignores.

use std::ffi::c_int;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errno(pub c_int);

/// The outcome of a call into the driver.
pub type Result<T = ()> = std::result::Result<T, Errno>;

/// Exception codes, as mask bits.
pub mod exception {
    pub const fn bit(code: u32) -> u64 {
        1 << (code - 1)
    }

    pub const QUEUE_NEW: u64 = bit(31);
    pub const QUEUE_DELETE: u64 = bit(32);
    pub const DEVICE_MEMORY_VIOLATION: u64 = bit(33);
    pub const RUNTIME: u64 = bit(48);

    pub const OF_QUEUE: u64 = 0x3f | 0xff << 15 | bit(30) | QUEUE_NEW;
    pub const OF_DEVICE: u64 = 0x1f << 31;
    pub const OF_PROCESS: u64 = RUNTIME | bit(49);
}

/// Declares C structures that can be copied to and from user memory.
macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, Default)]
        #[derive(zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes, zerocopy::KnownLayout)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}
pub(crate) use structures;

structures! {
    Version { major: u32, minor: u32 }
    CreateQueue {
        ring: u64, write_pointer: u64, read_pointer: u64, doorbell_offset: u64, ring_size: u32,
        gpu_id: u32, queue_type: u32, percentage: u32, priority: u32, queue_id: u32,
        eop_buffer: u64, eop_buffer_size: u64, save_area: u64, save_area_size: u32,
        control_stack_size: u32,
    }
    UpdateQueue { ring: u64, queue_id: u32, ring_size: u32, percentage: u32, priority: u32 }
    CuMask { queue_id: u32, bit_count: u32, mask: u64 }
    WaveState { buffer: u64, control_stack_used: u32, wave_data_used: u32, queue_id: u32, pad: u32 }
    QueueGws { queue_id: u32, count: u32, first: u32 }
    ClockCounters { gpu: u64, cpu: u64, system: u64, system_frequency: u64 }
    Apertures {
        lds_base: u64, lds_limit: u64, scratch_base: u64, scratch_limit: u64, gpuvm_base: u64,
        gpuvm_limit: u64,
    }
    NodeApertures { apertures: Apertures, gpu_id: u32, pad: u32 }
    ProcessApertures { nodes: u64, node_count: u32, pad: u32 }
    TileConfig { tiles: u64, macro_tiles: u64, tile_count: u32, macro_tile_count: u32 }
    TrapHandler { code: u64, memory: u64, gpu_id: u32, pad: u32 }
    AvailableMemory { bytes: u64, gpu_id: u32, pad: u32 }
    AllocMemory { address: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }
    MapMemory { handle: u64, gpu_ids: u64, gpu_count: u32, done_count: u32 }
    DmabufInfo { size: u64, metadata: u64, metadata_size: u32, gpu_id: u32, flags: u32, fd: i32 }
    ImportDmabuf { address: u64, handle: u64, gpu_id: u32, fd: i32 }
    ExportDmabuf { handle: u64, flags: u32, fd: i32 }
    IpcExport { handle: u64, share_handle: [u32; 4], gpu_id: u32, flags: u32 }
    IpcImport {
        handle: u64, address: u64, mmap_offset: u64, share_handle: [u32; 4], gpu_id: u32,
        flags: u32,
    }
    CreateEvent {
        page: u64, trigger_data: u32, event_type: u32, auto_reset: u32, node_id: u32, event_id: u32,
        slot: u32,
    }
    WaitEvents { events: u64, count: u32, wait_for_all: u32, timeout_ms: u32, result: u32 }
    EventData { payload: [u64; 4], extension: u64, event_id: u32, pad: u32 }
    MemoryException {
        not_present: u32, read_only: u32, no_execute: u32, imprecise: u32, address: u64,
        gpu_id: u32, error_type: u32,
    }
    HardwareException { reset_type: u32, reset_cause: u32, memory_lost: u32, gpu_id: u32 }
    RuntimeEnable { r_debug: u64, mode: u32, capabilities: u32 }
    RuntimeInfo { r_debug: u64, state: u32, ttmp_setup: u32 }
    PcSample { methods: u64, method_count: u32, operation: u32, gpu_id: u32, trace_id: u32 }
    PcSampleMethod {
        interval: u64, interval_min: u64, interval_max: u64, flags: u64, method: u32, unit: u32,
    }
    DebugTrap { pid: u32, operation: u32, arguments: [u64; 3] }
    DebugEnable { exceptions: u64, runtime_info: u64, runtime_info_size: u32, fd: i32 }
    DebugEvent { exceptions: u64, gpu_id: u32, queue_id: u32 }
    LaunchOverride { mode: u32, enabled: u32, supported: u32 }
    SuspendQueues { clear: u64, queue_ids: u64, count: u32, grace_period: u32 }
    ResumeQueues { queue_ids: u64, count: u32, pad: u32 }
    ExceptionInfo { info: u64, info_size: u32, source_id: u32, code: u32, clear: u32 }
    Snapshot { clear: u64, buffer: u64, count: u32, entry_size: u32 }
    QueueEntry {
        exceptions: u64, ring: u64, write_pointer: u64, read_pointer: u64, save_area: u64,
        queue_id: u32, gpu_id: u32, ring_size: u32, queue_type: u32, save_area_size: u32,
        reserved: u32,
    }
    DeviceEntry {
        exceptions: u64, apertures: Apertures, gpu_id: u32, location_id: u32, vendor_id: u32,
        device_id: u32, revision_id: u32, subsystem_vendor_id: u32, subsystem_device_id: u32,
        firmware_version: u32, gfx_target_version: u32, simd_count: u32, max_waves_per_simd: u32,
        array_count: u32, arrays_per_engine: u32, xcc_count: u32, capability: u32,
        debug_properties: u32,
    }
    SaveAreaExtents {
        control_stack_offset: u32, control_stack_size: u32, wave_data_end: u32, wave_data_size: u32,
    }
    SaveAreaHeader {
        extents: SaveAreaExtents, debug_offset: u32, debug_size: u32, error_word: u64,
        error_event_id: u32, reserved: u32,
    }
}
