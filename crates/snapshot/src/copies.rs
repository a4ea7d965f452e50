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
    /// Which of those it writes, if it goes by rows.
    pub rows: Option<Rows>,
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

    /// Whether it writes the byte at an address.
    #[must_use]
    pub fn writes(&self, address: u64) -> bool {
        let offset = address.wrapping_sub(self.destination);
        offset < self.size && self.rows.is_none_or(|rows| rows.hold(offset))
    }

    /// How many bytes it writes.
    #[must_use]
    pub fn written(&self) -> u64 {
        let product = |it: Rows| it.counts.into_iter().fold(1, u64::saturating_mul);
        self.rows.map_or(self.size, product)
    }
}

/// The shape of what a copy or a fill of two or three dimensions writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rows {
    /// The bytes in a row, the rows in a slice, and the slices.
    pub counts: [u64; 3],
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// The bytes from one slice to the next.
    pub slice_pitch: u64,
}

impl Rows {
    fn hold(self, offset: u64) -> bool {
        let [width, rows, slices] = self.counts;
        let in_slice = (offset.checked_rem(self.slice_pitch)).filter(|_| slices > 1);
        let offset = in_slice.unwrap_or(offset);
        let row = offset.checked_div(self.pitch).unwrap_or(0);
        let row = row.min(rows.saturating_sub(1));
        offset - row * self.pitch < width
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
    /// How long the engine has been seen at that index, if for the whole of `--hang-timeout`.
    pub stalled_ms: Option<u64>,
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
