//! `--hang-timeout`: notices a queue that has work and retires none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use rocr_debug_snapshot::CopyQueue;

use crate::capture::QueueIndices;
use crate::debugger;
use crate::driver::{copy_queues, queues};
use crate::ledger::queues::is_programs;

/// One queue's wait for one packet.
#[derive(Default)]
struct Wait {
    duration: Duration,
    /// How many timeouts had passed when it was last looked into.
    looks: u32,
    settled: bool,
}

/// A stall that is due to be looked into.
pub struct Stall {
    /// How long it has lasted.
    pub duration: Duration,
    /// Whether no report has told of it yet.
    pub first_look: bool,
    /// Whether only copy engines and the runtime's own queues have stood still for the whole timeout.
    pub only_copies: bool,
    packet: Place,
}

/// A queue, and its read index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// By `hsa_queue_t.id`.
    Kernels(u64, u64),
    /// By KFD's id.
    Copies(u32, u64),
}

impl Place {
    /// The runtime's own queues copy with kernels.
    fn is_for_copies(self) -> bool {
        match self {
            Self::Kernels(id, _) => !is_programs(id),
            Self::Copies(..) => true,
        }
    }
}

pub struct HangWatch {
    timeout: Duration,
    last_look: Instant,
    waits: BTreeMap<Place, Wait>,
}

impl HangWatch {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            last_look: Instant::now(),
            waits: BTreeMap::new(),
        }
    }

    /// The time between two looks.
    pub fn interval(&self) -> Duration {
        (self.timeout / 8).clamp(Duration::from_millis(10), Duration::from_secs(1))
    }

    /// Reads every queue's indices, and returns the longest stall if one is due.
    pub fn look(&mut self, failed: &BTreeSet<u64>) -> Option<Stall> {
        // A late look counts as one interval. Under a debugger it counts as nothing, or else a few
        // stops would add up to a hang.
        let now = Instant::now();
        let elapsed = match now - std::mem::replace(&mut self.last_look, now) {
            late if late > self.interval() * 2 && debugger::is_attached() => Duration::ZERO,
            elapsed => elapsed.min(self.interval()),
        };

        let mut before = std::mem::take(&mut self.waits);
        let has_failed = |it: &Place| matches!(it, Place::Kernels(id, _) if failed.contains(id));
        for key in pending_packets().filter(|it| !has_failed(it)) {
            let wait = before.remove(&key).map(|wait| Wait {
                duration: wait.duration + elapsed,
                ..wait
            });
            self.waits.insert(key, wait.unwrap_or_default());
        }

        let timeout = self.timeout;
        let is_due =
            |wait: &Wait| !wait.settled && wait.duration >= timeout.saturating_mul(wait.looks + 1);
        let due = self.waits.iter().filter(|(_, wait)| is_due(wait));
        let (&packet, longest) = due.max_by_key(|(_, wait)| wait.duration)?;
        // With a copy, what began to wait a little later is not judged until its own time is up.
        let is_nearly_due = |(place, wait): (&Place, &Wait)| {
            (place.is_for_copies() || packet.is_for_copies())
                && (timeout / 2..timeout).contains(&wait.duration)
        };
        let can_wait = longest.looks == 0 && longest.duration < timeout.saturating_mul(3) / 2;
        if can_wait && self.waits.iter().any(is_nearly_due) {
            return None;
        }
        let mut overdue = self.waits.iter().filter(|it| it.1.duration >= timeout);
        let stall = Stall {
            only_copies: overdue.all(|it| it.0.is_for_copies()),
            duration: longest.duration,
            first_look: longest.looks == 0,
            packet,
        };
        for wait in self.stalled() {
            wait.looks = (wait.duration.div_duration_f64(timeout) as u32).max(1);
        }
        Some(stall)
    }

    /// One report shows all queues, so it covers those that began to wait a little later too.
    fn stalled(&mut self) -> impl Iterator<Item = &mut Wait> {
        let half = self.timeout / 2;
        self.waits
            .values_mut()
            .filter(move |wait| wait.duration >= half)
    }

    /// Notes how long each engine has been where it is, if that is the whole timeout.
    pub fn time(&self, engines: &mut [CopyQueue]) {
        for engine in engines {
            let wait = self
                .waits
                .get(&Place::Copies(engine.driver_id, engine.read_index));
            let overdue = wait.filter(|it| it.duration >= self.timeout);
            engine.stalled_ms = overdue.map(|it| it.duration.as_millis() as u64);
        }
    }

    /// Leaves out time for which the agent itself has kept the queues stopped.
    pub fn discount(&mut self, stopped: Duration) {
        self.last_look = (self.last_look + stopped).min(Instant::now());
    }

    /// Looks no further into the stalls that are known, which a report has called stuck.
    pub fn settle(&mut self) {
        self.stalled().for_each(|wait| wait.settled = true);
    }
}

impl Stall {
    /// Whether the queue is still at the same packet.
    pub fn lasts(&self) -> bool {
        pending_packets().any(|packet| packet == self.packet)
    }
}

/// Where each queue that has work is.
fn pending_packets() -> impl Iterator<Item = Place> {
    let copies = copy_queues::all().filter(|(_, unread)| !unread.is_empty());
    let queues = queues::all().into_iter();
    queues
        .filter_map(|queue| QueueIndices::read(&queue))
        .filter(|queue| queue.read_index < queue.write_index)
        .map(|queue| Place::Kernels(queue.id, queue.read_index))
        .chain(copies.map(|(queue, unread)| Place::Copies(queue.id, unread.start)))
}
