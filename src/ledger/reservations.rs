//! The packets that one thread has reserved and not yet rung for.
//!
//! A doorbell's value covers every earlier packet, whoever wrote it, and threads that share a
//! queue ring out of order. So only the reservations tell whose a packet is.

use std::mem;
use std::ops::Range;

/// A thread that reserves and never rings must not grow the list for ever.
const MAX_RUNS: usize = 256;

/// Consecutive packets of one queue.
#[derive(Default)]
struct Run {
    queue: usize,
    packets: Range<u64>,
}

#[derive(Default)]
pub struct Reservations {
    /// Nearly always the only one, and so kept apart from the heap.
    latest: Run,
    earlier: Vec<Run>,
}

impl Run {
    /// Removes those of its packets that are `queue`'s and lie before `end`.
    #[inline]
    fn take(&mut self, queue: usize, end: u64) -> Option<Range<u64>> {
        let taken = self.packets.start..self.packets.end.min(end);
        (self.queue == queue && !taken.is_empty()).then(|| {
            self.packets.start = taken.end;
            taken
        })
    }
}

impl Reservations {
    #[inline]
    pub fn add(&mut self, queue: usize, packets: Range<u64>) {
        if self.latest.packets.is_empty() {
            self.latest = Run { queue, packets };
        } else {
            self.add_another(Run { queue, packets });
        }
    }

    #[cold]
    fn add_another(&mut self, run: Run) {
        if (self.latest.queue, self.latest.packets.end) == (run.queue, run.packets.start) {
            self.latest.packets.end = run.packets.end;
            return;
        }
        if self.earlier.len() == MAX_RUNS {
            self.earlier.remove(0);
        }
        self.earlier.push(mem::replace(&mut self.latest, run));
    }

    /// Removes the oldest run of `queue`'s packets that lie before `end`.
    #[inline]
    pub fn take(&mut self, queue: usize, end: u64) -> Option<Range<u64>> {
        if !self.earlier.is_empty()
            && let Some(taken) = self.take_earlier(queue, end)
        {
            return Some(taken);
        }
        self.latest.take(queue, end)
    }

    #[cold]
    fn take_earlier(&mut self, queue: usize, end: u64) -> Option<Range<u64>> {
        let taken = self.earlier.iter_mut().find_map(|it| it.take(queue, end))?;
        self.earlier.retain(|it| !it.packets.is_empty());
        Some(taken)
    }
}
