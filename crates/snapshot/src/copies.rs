//! Copies and fills: the program's calls, what they gave the runtime, and the engines' queues.

use serde::{Deserialize, Serialize};

use crate::ledger::HostEvent;

/// A copy or a fill that the program asked for. It may not have been carried out yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    /// The first byte that it writes.
    pub destination: u64,
    /// The first byte that it reads; none for a fill.
    pub source: Option<u64>,
    /// The bytes from the first that it writes to the last.
    pub size: u64,
    /// The call.
    pub asked: HostEvent,
    /// When the call returned, or [`Self::IN_CALL`]; 0 if that was not noted.
    pub returned_ns: u64,
    /// Whether it is a call of the runtime that returns only when it is done.
    pub is_synchronous: bool,
}

impl Transfer {
    /// The [`Self::returned_ns`] of a call that is in progress.
    pub const IN_CALL: u64 = u64::MAX;

    /// Whether an event happened inside the call, on the call's own thread.
    #[must_use]
    pub fn made(&self, event: &HostEvent) -> bool {
        self.asked.thread == event.thread
            && (self.asked.time_ns..=self.returned_ns).contains(&event.time_ns)
    }
}

/// An asynchronous copy that the runtime was given: a [`Transfer`], or a part of one. Its host
/// side may be a staging buffer, or pinned at another address than the program's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueuedCopy {
    /// The first byte that it writes, and the bytes from there to the last.
    pub destination: (u64, u64),
    /// The same for what it reads.
    pub source: (u64, u64),
    /// The signal that it completes.
    pub signal: u64,
    /// The first of the signals that it waits for, and then zeros.
    pub after: [u64; 4],
    /// The call, without its stack.
    pub queued: HostEvent,
}

/// The queue of one copy engine (SDMA).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyQueue {
    /// KFD's queue id.
    pub driver_id: u32,
    /// The GPU whose engine it feeds.
    pub gpu: Option<u32>,
    /// How many bytes of packets the engine has been through.
    pub read_index: u64,
    /// For a dump or a hang, the same a moment earlier.
    pub earlier_read_index: Option<u64>,
    /// The packets that it has yet to finish, or the first of them.
    #[serde(with = "serde_bytes")]
    pub unread: Vec<u8>,
}

/// A thread that is waiting for a signal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    /// The signal.
    pub signal: u64,
    /// The call.
    pub begun: HostEvent,
}
