//! `--hang-timeout`: notices a queue that has work and retires none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::agent::Agent;
use crate::capture::Descriptor;
use crate::debugger;
use crate::driver::watch;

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
}

pub struct HangWatch {
    timeout: Duration,
    last_look: Instant,
    /// By queue id and read index.
    waits: BTreeMap<(u64, u64), Wait>,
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
    pub fn look(&mut self, agent: &Agent, failed: &BTreeSet<u64>) -> Option<Stall> {
        // A late look counts as one interval. Under a debugger it counts as nothing, or else a few
        // stops would add up to a hang.
        let now = Instant::now();
        let elapsed = match now - std::mem::replace(&mut self.last_look, now) {
            late if late > self.interval() * 2 && debugger::is_attached() => Duration::ZERO,
            elapsed => elapsed.min(self.interval()),
        };

        let queues = watch::queues()
            .into_iter()
            .filter_map(|queue| Descriptor::read(&agent.memory, &queue));
        let busy = queues
            .filter(|queue| queue.read_index < queue.write_index && !failed.contains(&queue.id));
        let mut before = std::mem::take(&mut self.waits);
        for key in busy.map(|queue| (queue.id, queue.read_index)) {
            let wait = before.remove(&key).map(|wait| Wait {
                duration: wait.duration + elapsed,
                ..wait
            });
            self.waits.insert(key, wait.unwrap_or_default());
        }

        let timeout = self.timeout;
        let is_due =
            |wait: &&Wait| !wait.settled && wait.duration >= timeout.saturating_mul(wait.looks + 1);
        let longest = self
            .waits
            .values()
            .filter(is_due)
            .max_by_key(|wait| wait.duration)?;
        let stall = Stall {
            duration: longest.duration,
            first_look: longest.looks == 0,
        };
        // One report shows all queues, those that wait behind the stalled one included.
        for wait in self.waits.values_mut() {
            wait.looks = (wait.duration.div_duration_f64(timeout) as u32).max(1);
        }
        Some(stall)
    }

    /// Leaves out time for which the agent itself has kept the queues stopped.
    pub fn discount(&mut self, stopped: Duration) {
        self.last_look = (self.last_look + stopped).min(Instant::now());
    }

    /// Looks no further into the stalls that are known, which a report has called stuck.
    pub fn settle(&mut self) {
        let stalled = self
            .waits
            .values_mut()
            .filter(|wait| wait.duration * 2 >= self.timeout);
        stalled.for_each(|wait| wait.settled = true);
    }
}
