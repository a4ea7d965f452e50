//! Stops every AQL queue: through the debug session where that works, else by setting it to 0%.

use rocr_debug_snapshot::{self as snapshot, Incident, Missing};

use super::access::Access;
use super::queue::{self, Hold, QueueIndices};
use crate::agent::Agent;
use crate::driver::{DriverQueue, Pause, Suspension, queues};

/// The queues, which go on when this is dropped.
pub(super) struct Stopped {
    queues: Vec<(DriverQueue, Hold)>,
    _suspension: Option<Suspension>,
    _pauses: Vec<Pause>,
}

impl Stopped {
    pub fn all(
        agent: &Agent,
        access: &Access,
        incident: &Incident,
        missing: &mut Vec<Missing>,
    ) -> Self {
        let mut lacking = |why: String| missing.push(Missing::new("debug session", why));
        let mut listed = access.queues.clone();
        let mut suspension = None;
        if let Some(session) = &access.session {
            listed = session
                .queues()
                .map_err(|error| lacking(error.to_string()))
                .unwrap_or_default();
            let ids: Vec<_> = listed.iter().map(|queue| queue.id).collect();
            if !ids.is_empty() {
                suspension = session
                    .suspend(ids)
                    .map_err(|error| lacking(error.to_string()))
                    .ok();
            }
        }
        let unlisted = queues::all()
            .into_iter()
            .filter(|queue| listed.iter().all(|other| other.id != queue.id));
        let unlisted: Vec<_> = unlisted.collect();

        let mut pauses = Vec::new();
        let suspended = suspension
            .as_ref()
            .map_or(&[][..], |suspension: &Suspension| &suspension.ids);
        let hold = |queue: DriverQueue| {
            if suspended.contains(&queue.id) {
                return (queue, Hold::Suspended);
            }
            // The runtime has stopped this one for good before calling us.
            if is_incidents(&queue, incident) {
                return (queue, Hold::Paused);
            }
            match agent.kfd.pause(queue).map(|pause| pauses.push(pause)) {
                Ok(()) => (queue, Hold::Paused),
                Err(error) => (queue, Hold::Failed(error.to_string())),
            }
        };
        let queues = listed.into_iter().chain(unlisted).map(hold).collect();
        Self {
            queues,
            _suspension: suspension,
            _pauses: pauses,
        }
    }

    /// Reads every queue, with the waves of those whose id is `wanted`.
    pub fn read(
        &self,
        agent: &Agent,
        wanted: impl Fn(u64) -> bool,
        missing: &mut Vec<Missing>,
    ) -> Vec<snapshot::Queue> {
        let read =
            |(queue, hold): &(DriverQueue, Hold)| queue::read(agent, queue, hold, &wanted, missing);
        let mut queues: Vec<_> = self.queues.iter().filter_map(read).collect();
        queues.sort_by_key(|queue| queue.id);
        queues
    }

    /// Whether no wave can be running on this GPU.
    pub fn covers(&self, gpu_id: u32) -> bool {
        let mut here = self
            .queues
            .iter()
            .filter(|(queue, _)| queue.gpu_id == gpu_id);
        here.all(|(_, hold)| !matches!(hold, Hold::Failed(_)))
    }
}

fn is_incidents(queue: &DriverQueue, incident: &Incident) -> bool {
    let Incident::QueueError { queue: id, .. } = incident else {
        return false;
    };
    QueueIndices::read(queue).is_some_and(|indices| indices.id == *id)
}
