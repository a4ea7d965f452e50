//! KFD's user interface, as far as the agent uses it (Linux `include/uapi/linux/kfd_ioctl.h`).

use zerocopy::{FromBytes, Immutable, IntoBytes};

const KFD: u32 = b'K' as u32;

/// The argument of one ioctl.
pub trait Request {
    /// The request number, with the argument's size and direction.
    const CODE: libc::Ioctl;
}

macro_rules! request {
    ($name:ident = $direction:ident($number:expr) { $($field:ident: $type:ty),+ $(,)? }) => {
        #[derive(Clone, Copy, Default, FromBytes)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),+ }

        impl Request for $name {
            const CODE: libc::Ioctl = libc::$direction::<Self>(KFD, $number);
        }
    };
}

request!(GetVersion = _IOR(0x01) { major: u32, minor: u32 });
// Later releases append fields, so this one is matched by `same_request`.
request!(CreateQueue = _IOWR(0x02) {
    ring: u64,
    write_pointer: u64,
    read_pointer: u64,
    doorbell_offset: u64,
    ring_size: u32,
    gpu_id: u32,
    kind: u32,
    percentage: u32,
    priority: u32,
    id: u32,
    eop_buffer: u64,
    eop_buffer_size: u64,
    save_area: u64,
    save_area_size: u32,
    control_stack_size: u32,
});
request!(DestroyQueue = _IOWR(0x03) { id: u32, padding: u32 });
request!(UpdateQueue = _IOW(0x07) {
    ring: u64,
    id: u32,
    ring_size: u32,
    percentage: u32,
    priority: u32,
});
request!(SetTrapHandler = _IOW(0x13) { code: u64, tma: u64, gpu_id: u32, padding: u32 });
request!(GetWaveState = _IOWR(0x1b) {
    buffer: u64,
    control_stack_used: u32,
    wave_data_used: u32,
    id: u32,
    padding: u32,
});
// Each operation's arguments fit this shape of the union.
request!(DebugTrap = _IOWR(0x26) {
    pid: u32,
    operation: u32,
    first: u64,
    second: u64,
    third: [u32; 2],
});

/// Whether `code` is `R` with an argument at least as large as ours.
pub fn same_request<R: Request>(code: libc::Ioctl) -> bool {
    const TYPE_AND_NUMBER: libc::Ioctl = 0xffff;
    let size = (code >> 16) as usize & 0x3fff;
    code & TYPE_AND_NUMBER == R::CODE & TYPE_AND_NUMBER && size >= size_of::<R>()
}

/// `KFD_IOC_QUEUE_TYPE_COMPUTE_AQL`.
pub const AQL_QUEUE: u32 = 2;

/// `kfd_dbg_trap_operations`.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Enable = 0,
    Disable = 1,
    SendRuntimeEvent = 2,
    Subscribe = 3,
    SuspendQueues = 6,
    ResumeQueues = 7,
    SetFlags = 10,
    QueryEvent = 11,
    QueueSnapshot = 13,
    DeviceSnapshot = 14,
}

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

/// `kfd_queue_snapshot_entry`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct QueueEntry {
    pub exception_status: u64,
    pub ring: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub save_area: u64,
    pub id: u32,
    pub gpu_id: u32,
    pub ring_size: u32,
    pub kind: u32,
    pub save_area_size: u32,
    pub reserved: u32,
}

/// `kfd_dbg_device_info_entry`.
#[derive(Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct DeviceEntry {
    pub exception_status: u64,
    /// The base and the limit of LDS, of scratch and of GPU memory.
    pub apertures: [u64; 6],
    pub gpu_id: u32,
    /// The topology's properties named in [`super::topology::ENTRY_PROPERTIES`].
    pub properties: [u32; 15],
}

/// The part of `kfd_context_save_area_header` that the driver refreshes.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct WaveStateHeader {
    pub control_stack_offset: u32,
    pub control_stack_size: u32,
    /// The upper end of the wave data.
    pub wave_state_offset: u32,
    pub wave_state_size: u32,
}
