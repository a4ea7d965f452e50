//! The waves and the launches that an incident can have come from.

use rocr_debug_snapshot::{Incident, Snapshot};

use super::launch::{Launches, Packet};
use crate::wave::{Reasons, Wave};

pub struct Scope<'a> {
    pub incident: &'a Incident,
    /// The GPU of the incident.
    pub gpu: Option<u32>,
    pub waves: Vec<&'a Wave<'a>>,
    /// The launches that can have started.
    pub pending: Vec<Packet<'a>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        waves: &'a [Wave<'a>],
        gpu: Option<u32>,
        launches: &Launches<'a>,
    ) -> Self {
        let named = match snapshot.incident {
            Incident::QueueError { queue, .. } => Some(queue),
            _ => None,
        };
        let concerns = |its_gpu: Option<u32>, its_queue: Option<u64>| {
            gpu.zip(its_gpu).is_none_or(|(a, b)| a == b)
                && named.zip(its_queue).is_none_or(|(a, b)| a == b)
        };
        let concerned = |wave: &&Wave| {
            concerns(
                Some(wave.gpu as u32),
                wave.queue_in(snapshot).map(|queue| queue.id),
            )
        };
        let mut pending = launches.started(gpu);
        pending.retain(|packet| concerns(packet.queue.gpu, Some(packet.queue.id)));
        Self {
            incident: &snapshot.incident,
            gpu,
            waves: waves.iter().filter(concerned).collect(),
            pending,
        }
    }

    pub fn stopped_by(&self, reasons: Reasons) -> Vec<&'a Wave<'a>> {
        let waves = self.waves.iter().copied();
        waves
            .filter(|wave| wave.reasons.intersects(reasons))
            .collect()
    }

    /// The pending launch, if no other can have been running.
    pub fn only_pending(&self) -> Option<Packet<'a>> {
        self.pending
            .first()
            .copied()
            .filter(|_| self.pending.len() == 1)
    }
}
