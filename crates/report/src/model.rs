//! The report: what the JSON holds, and all that the text is made from.

mod cause;
mod copy;
mod culprit;
mod dispatch;
mod hang;
mod stacks;
mod unrecognised;
mod waves;

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use cause::*;
pub use copy::*;
pub use culprit::*;
pub use dispatch::*;
pub use hang::*;
pub use rocr_debug_snapshot::options::LibraryPath;
pub use rocr_debug_snapshot::{Card, Missing, Platform, Process};
pub use unrecognised::Unrecognised;
pub use waves::*;

/// The value of [`Report::schema_version`].
pub const SCHEMA_VERSION: u32 = 1;

/// A report of one GPU incident. A fact that is not known is absent.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// Raised when a field changes its meaning or goes; fields and values may be added without that.
    pub schema_version: u32,
    /// What happened.
    pub kind: Kind,
    /// The process that it happened to.
    pub process: Process,
    /// When, in milliseconds since the Unix epoch.
    pub time_ms: Option<u64>,
    /// What the runtime or the driver said of it.
    pub message: Option<String>,
    /// The GPU that it happened on.
    pub gpu: Option<GpuName>,
    /// The cards and the versions: what a bug report to AMD needs.
    pub platform: Option<Platform>,
    /// The code and the thread to blame.
    pub culprit: Option<Culprit>,
    /// What was wrong with the address.
    pub cause: Option<Cause>,
    /// The launch of the kernel to blame.
    pub dispatch: Option<Dispatch>,
    /// The copy or the fill that faulted.
    pub copy: Option<Transfer>,
    /// What a stalled or dumped program is doing.
    pub hang: Option<Hang>,
    /// The waves with an event, or all waves for a hang, a dump or `--all`. The culprit's group
    /// comes first.
    #[serde(default)]
    pub wave_groups: Vec<WaveGroup>,
    /// How many waves were on the GPUs, in a group or not.
    #[serde(default)]
    pub wave_count: u64,
    /// What the agent's trap handler recorded, in order of arrival; the records of `s_trap 3` come last.
    #[serde(default)]
    pub trap_records: Vec<TrapEntry>,
    /// How many more waves reached that handler after its buffers were full.
    #[serde(default)]
    pub trap_records_dropped: u64,
    /// What could not be learned, and why.
    #[serde(default)]
    pub missing: Vec<Missing>,
    /// The `--library` and `--own` options that frames were judged by, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub library_paths: Vec<LibraryPath>,
    /// With `--all`, every wave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveState>,
}

/// The kind of an incident.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A page fault, or an address outside the GPU's address space (an aperture violation).
    MemoryFault,
    /// A bad access that `--check` has worked out.
    BadAccess,
    /// An `s_trap`: an abort, a failed assertion or a breakpoint.
    Trap,
    /// An undefined opcode.
    IllegalInstruction,
    /// An enabled floating-point or integer exception.
    AluException,
    /// An invalid launch packet, or exhausted scratch memory.
    QueueError,
    /// A GPU reset or an uncorrectable error.
    HardwareException,
    /// No progress within `--hang-timeout`.
    Hang,
    /// A dump that somebody asked for.
    #[default]
    Requested,
    /// An abort of which the runtime's core file does not give the cause.
    Unknown,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

impl Kind {
    /// Whether the waves that matter need have no event of their own.
    pub(crate) const fn concerns_every_wave(self) -> bool {
        matches!(
            self,
            Self::Hang | Self::Requested | Self::Unknown | Self::Unrecognised(_)
        )
    }
}

/// Names a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GpuName {
    /// Its position among the GPUs that the runtime shows, from 0.
    pub index: u32,
    /// The runtime's node number, as in "GPU node-1".
    pub node: u32,
    /// Its real processor, such as `gfx90a`.
    pub isa: String,
    /// Its PCI address, which no variable changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pci: Option<String>,
}

/// One frame of a host or device stack.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Frame {
    /// The demangled function.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// The text of the line.
    pub source: Option<String>,
    /// Whether the function is inlined into that of the next frame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// The pc, or the return address.
    pub address: Option<Address>,
    /// Bytes from the start of the function; or of the module, where the function is unknown.
    pub offset: Option<u64>,
    /// The path of the host executable or library.
    pub module: Option<String>,
    /// `python` for a frame of Python, which has no address and no module.
    pub language: Option<String>,
    /// The library that the code belongs to, such as `thrust` or `torch`; absent for the user's.
    pub library: Option<String>,
}

impl Frame {
    /// Whether it is the user's. A bare address is nobody's.
    pub fn is_own(&self) -> bool {
        let is_named = self.function.is_some() || self.file.is_some() || self.module.is_some();
        is_named && self.library.is_none()
    }

    pub(crate) fn is_python(&self) -> bool {
        self.language.is_some() || self.file.as_ref().is_some_and(|file| file.ends_with(".py"))
    }
}

/// An address or another 64-bit value. In JSON it is a `0x` string, since a double cannot hold it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl From<u64> for Address {
    fn from(value: u64) -> Self {
        Self(value)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let value = text
            .strip_prefix("0x")
            .and_then(|hex| u64::from_str_radix(hex, 16).ok());
        value
            .map(Self)
            .ok_or_else(|| serde::de::Error::custom("expected an address such as 0x1000"))
    }
}

impl JsonSchema for Address {
    fn schema_name() -> Cow<'static, str> {
        "Address".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "An address or another 64-bit value, in hexadecimal.",
            "type": "string",
            "pattern": "^0x[0-9a-f]{1,16}$",
        })
    }
}
