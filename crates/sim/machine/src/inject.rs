//! Faults that the user can inject into the driver and the device.

use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

/// What is made to go wrong.
#[derive(Args, Clone, Debug, Deserialize, Serialize)]
pub struct Faults {
    /// Disturb an ioctl or a debug operation, from its Nth call on
    ///
    /// EFFECT is an errno name (each call fails), `interrupt` (every other call gives EINTR),
    /// `stall` (never returns), `stall:MILLISECONDS` or `reset` (the preemption that it needs times
    /// out, and the GPUs are reset). Example: suspend-queues=EIO
    #[arg(long = "inject", value_name = "CALL=EFFECT[@N]")]
    pub injections: Vec<Injection>,

    /// The state in which the process finds the debug session
    #[arg(long, value_enum, value_name = "STATE", default_value_t)]
    pub debug_session: DebugSession,

    /// Damage every save area that holds waves
    #[arg(long, value_enum, value_name = "PART")]
    pub corrupt_save_area: Option<Corruption>,

    /// Reset the GPU once one of the program's dispatches has run this long
    #[arg(long, value_name = "MILLISECONDS")]
    pub reset_after: Option<u64>,

    /// Reset the GPU for another process, this long after the program's first dispatch
    #[arg(long, value_name = "MILLISECONDS")]
    pub foreign_reset: Option<u64>,

    /// Have an uncorrectable ECC error, this long after the program's first dispatch
    #[arg(long, value_name = "MILLISECONDS")]
    pub ecc_error: Option<u64>,

    /// Never finish a copy of exactly this size on a copy engine
    #[arg(long, value_name = "BYTES")]
    pub stuck_copy: Option<u64>,

    /// Leave buffers of exactly this size out of the GPU's page table
    #[arg(long, value_name = "BYTES")]
    pub lose_mapping: Option<u64>,

    /// Firmware without debug support, so that any runtime handles exceptions as before ROCm 5.7
    #[arg(long)]
    pub old_firmware: bool,
}

impl Faults {
    /// Whether any of them is timed from a dispatch of the program's.
    pub fn are_timed(&self) -> bool {
        self.reset_after
            .or(self.foreign_reset)
            .or(self.ecc_error)
            .is_some()
    }
}

/// The state in which a process finds the debug session.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize, ValueEnum)]
pub enum DebugSession {
    /// Nobody holds it
    #[default]
    Free,
    /// A debugger holds it, and passes every exception on
    Taken,
    /// Another process holds the debug VMID of GPUs that have only one (before gfx90a, and gfx10)
    Busy,
    /// It opens, but activating it fails
    Error,
}

/// The part of a save area that is damaged.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, ValueEnum)]
pub enum Corruption {
    /// The offsets and sizes point far outside the area
    Header,
    /// The control stack is noise
    ControlStack,
    /// The control stack lacks its last wave
    Truncated,
}

/// An ioctl by its number, or an operation of the debug ioctl (kfd_ioctl.h).
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, ValueEnum)]
#[allow(missing_docs, reason = "the names are the driver's")]
pub enum Call {
    GetVersion = 0x01,
    CreateQueue = 0x02,
    DestroyQueue = 0x03,
    SetMemoryPolicy = 0x04,
    GetClockCounters = 0x05,
    UpdateQueue = 0x07,
    CreateEvent = 0x08,
    DestroyEvent = 0x09,
    SetEvent = 0x0a,
    ResetEvent = 0x0b,
    WaitEvents = 0x0c,
    SetScratchBackingVa = 0x11,
    GetTileConfig = 0x12,
    SetTrapHandler = 0x13,
    GetProcessApertures = 0x14,
    AcquireVm = 0x15,
    AllocMemory = 0x16,
    FreeMemory = 0x17,
    MapMemory = 0x18,
    UnmapMemory = 0x19,
    SetCuMask = 0x1a,
    GetQueueWaveState = 0x1b,
    GetDmabufInfo = 0x1c,
    ImportDmabuf = 0x1d,
    AllocQueueGws = 0x1e,
    Svm = 0x20,
    SetXnackMode = 0x21,
    AvailableMemory = 0x23,
    ExportDmabuf = 0x24,
    RuntimeEnable = 0x25,
    DbgTrap = 0x26,
    IpcImportHandle = 0x80,
    IpcExportHandle = 0x81,
    PcSample = 0x85,
    DebugEnable = Call::FIRST_DEBUG_OPERATION as isize,
    DebugDisable,
    SendRuntimeEvent,
    SetExceptionsEnabled,
    SetWaveLaunchOverride,
    SetWaveLaunchMode,
    SuspendQueues,
    ResumeQueues,
    SetAddressWatch,
    ClearAddressWatch,
    SetFlags,
    QueryDebugEvent,
    QueryExceptionInfo,
    QueueSnapshot,
    DeviceSnapshot,
}

impl Call {
    const FIRST_DEBUG_OPERATION: u32 = 0x100;

    /// The ioctl with this number.
    pub fn ioctl(number: u8) -> Option<Self> {
        Self::numbered(number.into())
    }

    /// The operation of the debug ioctl with this number.
    pub fn debug_operation(number: u32) -> Option<Self> {
        Self::numbered(number.checked_add(Self::FIRST_DEBUG_OPERATION)?)
    }

    fn numbered(number: u32) -> Option<Self> {
        let mut calls = Self::value_variants().iter().copied();
        calls.find(|&call| call as u32 == number)
    }
}

/// What becomes of a disturbed call.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Effect {
    /// It fails with this errno.
    Fail(i32),
    /// It gives `EINTR`, and works when it is tried again.
    Interrupt,
    /// It takes this many milliseconds longer.
    Stall(u64),
    /// Its preemption times out, and the GPUs are reset.
    Reset,
}

/// One disturbed call.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Injection {
    /// The call.
    pub call: Call,
    /// What becomes of it.
    pub effect: Effect,
    /// The first call of the process that is disturbed, counting from 1.
    pub first: u64,
}

const ERRNOS: &[(&str, i32)] = &[
    ("EACCES", libc::EACCES),
    ("EAGAIN", libc::EAGAIN),
    ("EALREADY", libc::EALREADY),
    ("EBUSY", libc::EBUSY),
    ("EFAULT", libc::EFAULT),
    ("EINTR", libc::EINTR),
    ("EINVAL", libc::EINVAL),
    ("EIO", libc::EIO),
    ("ENODEV", libc::ENODEV),
    ("ENOMEM", libc::ENOMEM),
    ("ENOTTY", libc::ENOTTY),
    ("EPERM", libc::EPERM),
    ("ETIME", libc::ETIME),
];

impl FromStr for Effect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let errno = ERRNOS.iter().find(|(name, _)| *name == text);
        let stall = text.strip_prefix("stall:").and_then(|ms| ms.parse().ok());
        match (text, errno, stall) {
            ("interrupt", ..) => Ok(Self::Interrupt),
            ("reset", ..) => Ok(Self::Reset),
            ("stall", ..) => Ok(Self::Stall(u64::MAX)),
            (_, Some(&(_, errno)), _) => Ok(Self::Fail(errno)),
            (_, _, Some(milliseconds)) => Ok(Self::Stall(milliseconds)),
            _ => {
                let names: Vec<_> = ERRNOS.iter().map(|(name, _)| *name).collect();
                let names = names.join(", ");
                Err(format!(
                    "the effects are interrupt, reset, stall, stall:MILLISECONDS, {names}"
                ))
            }
        }
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (call, rest) = text.split_once('=').ok_or("expected CALL=EFFECT[@N]")?;
        let (effect, first) = rest.split_once('@').unwrap_or((rest, "1"));
        let call = ValueEnum::from_str(call, true).map_err(|_| {
            let values = Call::value_variants()
                .iter()
                .filter_map(Call::to_possible_value);
            let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
            format!("the calls are {}", names.join(", "))
        })?;
        Ok(Self {
            call,
            effect: effect.parse()?,
            first: first.parse().map_err(|_| "N must be a number")?,
        })
    }
}
