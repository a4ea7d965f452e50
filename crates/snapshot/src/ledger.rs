//! What the hooks noted while the program ran: allocations and launches.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Host frames, innermost first: packed [`HostAddress`]es, then packed [`crate::PythonFrame`]s.
pub type HostStack = Arc<[u64]>;

/// A return address, and the module that held it when the stack was taken.
///
/// The address alone would not do: another library may be loaded there before the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostAddress {
    /// The address in the process.
    pub address: u64,
    /// An index into [`crate::Snapshot::host_modules`].
    pub module: Option<u16>,
}

impl HostAddress {
    /// Linux maps nothing higher unless a program asks for it by address.
    const ADDRESS_BITS: u32 = 48;
    const ADDRESS_MASK: u64 = (1 << Self::ADDRESS_BITS) - 1;

    /// The word that stands for it in a [`HostStack`].
    #[must_use]
    pub fn pack(self) -> u64 {
        let tag = self.module.map_or(0, |module| module.wrapping_add(1));
        u64::from(tag) << Self::ADDRESS_BITS | self.address & Self::ADDRESS_MASK
    }

    /// The inverse of [`Self::pack`].
    #[must_use]
    pub fn unpack(word: u64) -> Self {
        Self {
            address: word & Self::ADDRESS_MASK,
            module: ((word >> Self::ADDRESS_BITS) as u16).checked_sub(1),
        }
    }
}

/// An executable or library that some stack passed through. It may have been unloaded since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct HostModule {
    /// The bytes of its absolute path, which need not be UTF-8.
    #[serde(with = "serde_bytes")]
    pub path: Vec<u8>,
    /// Loaded address minus ELF address.
    pub load_bias: u64,
    /// The GNU build id; empty if it has none.
    #[serde(with = "serde_bytes")]
    pub build_id: Vec<u8>,
    /// The file's size and modification time in nanoseconds, which stand in for a build id.
    pub file_stamp: Option<(u64, i64)>,
}

impl HostModule {
    /// The [`Self::file_stamp`] of a file.
    #[must_use]
    pub fn stamp(file: &Metadata) -> (u64, i64) {
        let seconds = file.mtime().wrapping_mul(1_000_000_000);
        (file.size(), seconds.wrapping_add(file.mtime_nsec()))
    }
}

/// When and where the host did something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostEvent {
    /// When.
    pub time_ns: u64,
    /// The thread's kernel id; 0 for a launch whose doorbell was not seen, and whose time is
    /// then only good for ordering.
    pub thread: u32,
    /// The thread's stack; empty if unknown.
    pub stack: HostStack,
}

/// How a range came to be addressable by a GPU. The memory probes number the kinds in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocationKind {
    /// A GPU's own memory.
    #[default]
    Device,
    /// Host memory allocated through the runtime.
    Host,
    /// The program's memory, pinned.
    Pinned,
    /// Managed memory.
    Managed,
    /// Another process's buffer.
    Ipc,
    /// Address space reserved through the virtual-memory API.
    Reserved,
    /// A mapping inside such a reservation.
    Mapped,
    /// A block of `hipMallocAsync`, which lies in one of the other kinds. It counts as freed from
    /// the call of `hipFreeAsync`, though work that is earlier in that stream may still use it.
    Pooled,
    /// A block of PyTorch's caching allocator.
    Tensor,
    /// A block that the program's own allocator has declared.
    Declared,
}

impl AllocationKind {
    /// Whether an allocator has cut it out of a range that stays mapped when the block is freed.
    #[must_use]
    pub fn is_block(self) -> bool {
        matches!(self, Self::Pooled | Self::Tensor | Self::Declared)
    }
}

/// A call that had launches made, by its own thread or by another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    /// The call.
    pub begun: HostEvent,
    /// When it returned, if it has.
    pub ended_ns: Option<u64>,
}

impl Span {
    /// Whether the call was in progress at a time.
    #[must_use]
    pub fn covers(&self, time_ns: u64) -> bool {
        (self.begun.time_ns..=self.ended_ns.unwrap_or(u64::MAX)).contains(&time_ns)
    }

    /// Whether an event happened inside the call, on the call's own thread.
    #[must_use]
    pub fn made(&self, event: &HostEvent) -> bool {
        self.begun.thread == event.thread && self.covers(event.time_ns)
    }
}

/// The blocks that PyTorch and the program's own allocators have handed out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Blocks {
    /// The live ones, and the freed ones that may concern a launch. None says whose memory it is.
    pub all: Vec<Allocation>,
    /// Blocks that were freed up to this time may have been forgotten.
    pub forgotten_ns: u64,
}

/// One range, live or freed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    /// The address that the GPU uses.
    pub address: u64,
    /// The size asked for.
    pub size: u64,
    /// How it was made.
    pub kind: AllocationKind,
    /// The GPU whose memory it is.
    pub gpu: Option<u32>,
    /// Bit n: GPU n owns it or was granted access.
    pub accessible_by: u64,
    /// Bit n: GPU n may only read it.
    pub read_only_for: u64,
    /// For pinned memory, the address that the host uses.
    pub host_address: Option<u64>,
    /// Its creation.
    pub allocated: HostEvent,
    /// Its release.
    pub freed: Option<HostEvent>,
    /// What a declared block was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Arc<str>>,
    /// Whether a block was made while a graph was being captured, and so is of a graph's own pool.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_for_graphs: bool,
}

/// One kernel launch, as seen at the doorbell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// The [`crate::Queue::id`].
    pub queue: u64,
    /// The packet's index in the queue, not wrapped to the ring.
    pub packet_index: u64,
    /// The 64-byte AQL packet. Its header may already say INVALID.
    #[serde(with = "serde_bytes")]
    pub packet: Vec<u8>,
    /// The ringing of the doorbell.
    pub launched: HostEvent,
    /// The first bytes of its arguments as they were then; empty if they were not kept.
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
}

/// An unlock, a detach or an unmap of memory that was not pinned or imported, or not only that. The
/// runtime takes it from the GPUs all the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StrayUnmap {
    /// The address that the call was given.
    pub address: u64,
    /// The call, without its stack.
    pub asked: HostEvent,
}

/// An allocation that the runtime refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedAllocation {
    /// The size asked for.
    pub size: u64,
    /// The call.
    pub asked: HostEvent,
}

/// A code object that has been unloaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnloadedCode {
    /// The first address that it had.
    pub load_base: u64,
    /// The size of that range.
    pub load_size: u64,
    /// The address that each kernel's descriptor had, and its mangled name without `.kd`.
    pub kernels: Vec<(u64, String)>,
    /// The unloading.
    pub unloaded: HostEvent,
}
