//! The arguments of KFD's ioctls, with the fields of Linux `include/uapi/linux/kfd_ioctl.h`.
#![allow(missing_docs)]

use zerocopy::FromBytes;

/// The driver's device.
pub const DEVICE: &str = "/dev/kfd";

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
request!(XnackMode = _IOWR(0x21) { mode: i32 });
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
