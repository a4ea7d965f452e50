//! What the hooks noted while the program ran: allocations and launches.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Host return addresses, innermost first.
pub type HostStack = Arc<[u64]>;

/// When and where the host did something.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostEvent {
    /// When.
    pub time_ns: u64,
    /// The thread's kernel id.
    pub thread: u32,
    /// The thread's stack; empty if unknown.
    pub stack: HostStack,
}

/// How a range came to be addressable by a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocationKind {
    /// A GPU's own memory.
    #[default]
    Device,
    /// Host memory allocated through the runtime.
    Host,
    /// The program's memory, pinned.
    Pinned,
    /// Managed memory, whose release the runtime never hears of.
    Managed,
    /// Another process's buffer.
    Ipc,
    /// Address space reserved through the virtual-memory API.
    Reserved,
    /// A mapping inside such a reservation.
    Mapped,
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
    /// Its creation.
    pub allocated: HostEvent,
    /// Its release.
    pub freed: Option<HostEvent>,
}

/// One kernel launch, as seen at the doorbell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dispatch {
    /// The [`super::Queue::id`].
    pub queue: u64,
    /// The packet's index in the queue, not wrapped to the ring.
    pub packet_index: u64,
    /// The 64-byte AQL packet. Its header may already say INVALID.
    #[serde(with = "serde_bytes")]
    pub packet: Vec<u8>,
    /// The ringing of the doorbell.
    pub launched: HostEvent,
}
