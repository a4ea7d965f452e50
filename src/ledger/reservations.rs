//! The packets that one thread has reserved and not yet rung for.
//!
//! A doorbell's value covers every earlier packet, whoever wrote it, and threads that share a
//! queue ring out of order. So only the reservations tell whose a packet is.

use std::ops::Range;

/// A thread that reserves and never rings must not grow the list for ever.
const MAX_RUNS: usize = 256;

/// Consecutive packets of one queue.
struct Run {
    queue: usize,
    packets: Range<u64>,
}

#[derive(Default)]
pub struct Reservations {
    runs: Vec<Run>,
}

impl Reservations {
    #[inline]
    pub fn add(&mut self, queue: usize, packets: Range<u64>) {
        if let Some(last) = self.runs.last_mut()
            && last.queue == queue
            && last.packets.end == packets.start
        {
            last.packets.end = packets.end;
        } else if !packets.is_empty() {
            if self.runs.len() == MAX_RUNS {
                self.runs.remove(0);
            }
            self.runs.push(Run { queue, packets });
        }
    }

    /// Removes the oldest run of `queue`'s packets that lie before `end`.
    #[inline]
    pub fn take(&mut self, queue: usize, end: u64) -> Option<Range<u64>> {
        let position = self
            .runs
            .iter()
            .position(|run| run.queue == queue && run.packets.start < end)?;
        let packets = &mut self.runs[position].packets;
        let taken = packets.start..packets.end.min(end);
        packets.start = taken.end;
        if packets.is_empty() {
            if position + 1 == self.runs.len() {
                self.runs.pop();
            } else {
                self.runs.remove(position);
            }
        }
        Some(taken)
    }
}
