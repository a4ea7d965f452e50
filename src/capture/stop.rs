//! Stops every AQL queue: through the debug session where that works, else by setting it to 0%.

use rocr_debug_snapshot::{self as snapshot, Incident, Missing};

use super::access::Access;
use super::queue::{self, Hold, QueueIndices};
use crate::agent::Agent;
use crate::agent::session::WITHOUT_CWSR;
use crate::driver::{DriverQueue, Pause, Suspension, queues};

/// The queues, which go on when this is dropped.
pub(super) struct Stopped {
    queues: Vec<(DriverQueue, Hold)>,
    _suspension: Option<Suspension>,
    _pauses: Vec<Pause>,
}

const AFTER_RESET: &str = "a reset ends all waves, and saves none";
const NOT_PREEMPTED: &str =
    "the GPU did not give up its waves for this report in time, so the driver resets it";

impl Stopped {
    /// The queues, untouched, if no waves can be had from them.
    pub fn none(agent: &Agent, incident: &Incident) -> Option<Self> {
        match incident {
            Incident::HardwareException { .. } => Some(Self::unsaved(AFTER_RESET)),
            _ => (!agent.platform.cwsr).then(|| Self::unsaved(WITHOUT_CWSR)),
        }
    }

    fn unsaved(why: &'static str) -> Self {
        let queues = queues::all().into_iter();
        Self {
            queues: queues.map(|it| (it, Hold::Unsaved(why))).collect(),
            _suspension: None,
            _pauses: Vec::new(),
        }
    }

    /// Whether no save area can be trusted, now or at a second try.
    pub fn is_unsaved(&self) -> bool {
        (self.queues.iter()).any(|(_, hold)| matches!(hold, Hold::Unsaved(_)))
    }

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
        if suspension
            .as_ref()
            .is_some_and(|it: &Suspension| it.has_failed)
        {
            return Self::unsaved(NOT_PREEMPTED);
        }
        let unlisted = queues::all()
            .into_iter()
            .filter(|queue| listed.iter().all(|other| other.id != queue.id));
        let unlisted: Vec<_> = unlisted.collect();

        let (mut pauses, mut has_timed_out) = (Vec::new(), false);
        let suspended = suspension
            .as_ref()
            .map_or(&[][..], |suspension: &Suspension| &suspension.ids);
        let hold = |queue: DriverQueue| {
            if suspended.contains(&queue.id) {
                return (queue, Hold::Suspended);
            }
            if has_timed_out || is_stopped_for_good(&queue, incident) {
                return (queue, Hold::Paused);
            }
            match agent.kfd.pause(queue).map(|pause| pauses.push(pause)) {
                Ok(()) => (queue, Hold::Paused),
                Err(error) => {
                    has_timed_out = error.errno() == Some(libc::ETIME);
                    (queue, Hold::Failed(error.to_string()))
                }
            }
        };
        let queues = listed.into_iter().chain(unlisted).map(hold).collect();
        if has_timed_out {
            return Self::unsaved(NOT_PREEMPTED);
        }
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
        here.all(|(_, hold)| matches!(hold, Hold::Suspended | Hold::Paused))
    }
}

/// The runtime stops a failed queue before it calls back, but after its core dump.
fn is_stopped_for_good(queue: &DriverQueue, incident: &Incident) -> bool {
    let Incident::QueueError { queue: id, .. } = incident else {
        return false;
    };
    let is_watched = queue.control_stack_size.is_some();
    (queue.percentage == 0 || !is_watched)
        && QueueIndices::read(queue).is_some_and(|indices| indices.id == *id)
}
