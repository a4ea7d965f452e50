//! The waves and the launches that an incident can have come from.

use rocr_debug_snapshot::{Incident, Snapshot};

use super::launch::{Launches, Packet};
use crate::process_memory::PAGE_SIZE;
use crate::wave::{self, Reasons, Wave};

pub struct Scope<'a> {
    pub incident: &'a Incident,
    /// The GPU of the incident.
    pub gpu: Option<u32>,
    pub waves: Vec<&'a Wave<'a>>,
    /// The launches that can have started.
    pub pending: Vec<Packet<'a>>,
    /// Whether something else than those is as likely to be behind it.
    has_other_suspects: bool,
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
        let page = snapshot.incident.page().map(|it| it / PAGE_SIZE);
        // A faulted wave halts as a rule. If all are known and none has, another has ended.
        let are_known = matches!(snapshot.incident, Incident::MemoryFault { .. })
            && pending
                .iter()
                .all(|it| wave::are_all_saved(snapshot, it.queue));
        let is_on_page = |it: &Packet| Some(it.fields.kernel_object / PAGE_SIZE) == page;
        let has_other_suspects = match snapshot.incident {
            Incident::HardwareException { .. } => true,
            // The packet processor has faulted on a kernel's descriptor.
            _ if pending.iter().any(is_on_page) => {
                pending.retain(is_on_page);
                false
            }
            _ if are_known => !launches.copies.is_empty() || launches.has_finished_any(gpu),
            _ => false,
        };
        Self {
            has_other_suspects,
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

    pub fn is_page_fault(&self) -> bool {
        matches!(self.incident, Incident::MemoryFault { .. })
    }

    /// The pending launch, if nothing else is as likely to be guilty.
    pub fn only_suspect(&self) -> Option<Packet<'a>> {
        self.pending
            .first()
            .copied()
            .filter(|_| self.pending.len() == 1 && !self.has_other_suspects)
    }
}
