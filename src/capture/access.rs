//! The debug session for one report.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rocr_debug_snapshot::Missing;
use rocr_debug_snapshot::kfd::DeviceEntry;

use crate::agent::Agent;
use crate::agent::session::{open, why_not_active, why_not_opened};
use crate::driver::{DriverError, DriverQueue, Session, SessionState, topology};

/// The runtime's core dump holds the session briefly; ROCgdb holds it for good.
const TRIES_WHEN_TAKEN: u32 = 5;
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

/// What the debug session gives to one report.
#[derive(Default)]
pub(super) struct Access {
    /// The session, if it can stop queues.
    pub session: Option<Arc<Session>>,
    /// What the driver said on opening it.
    pub state: Option<SessionState>,
    /// Whether every wave has been given its launch ids.
    pub launch_ids: bool,
    /// The GPUs.
    pub devices: Vec<DeviceEntry>,
    /// The queues, from a session that could do no more than list them.
    pub queues: Vec<DriverQueue>,
}

impl Access {
    /// Takes the held session, or opens one unless that would disturb a `running` program.
    pub fn obtain(agent: &Agent, running: bool, missing: &mut Vec<Missing>) -> Self {
        let held = agent.held_session.get();
        let mut access = Self {
            launch_ids: held.is_some() || launch_ids_asked_for(agent),
            ..Self::default()
        };
        // Without our handler, a session makes `s_trap 3` fatal.
        let disturbs = agent.nodes.iter().any(topology::session_disturbs)
            || agent
                .devices
                .iter()
                .any(|device| !device.trap_handler.is_installed());
        if held.is_none() && running && disturbs {
            return access;
        }
        let mut lacking = |why: String| missing.push(Missing::new("debug session", why));
        let session = match held.map_or_else(|| open_for_report(agent).map(Arc::new), Ok) {
            Ok(session) => session,
            Err(error) => {
                lacking(why_not_opened(&error));
                return access;
            }
        };
        access.state = Some(session.state);
        access.launch_ids |= session.launch_ids;
        access.devices = session
            .devices()
            .map_err(|error| lacking(error.to_string()))
            .unwrap_or_default();
        match session.state {
            SessionState::Active => access.session = Some(session),
            // Closed at once: while a session that failed is open, the driver drops exceptions.
            state => {
                access.queues = session
                    .queues()
                    .map_err(|error| lacking(error.to_string()))
                    .unwrap_or_default();
                why_not_active(state)
                    .filter(|_| state != SessionState::OldRuntime)
                    .into_iter()
                    .for_each(|why| lacking(why.into()));
            }
        }
        access
    }
}

fn open_for_report(agent: &Agent) -> Result<Session, DriverError> {
    for _ in 1..TRIES_WHEN_TAKEN {
        match open(&agent.kfd, &agent.devices, false) {
            Err(error) if error.errno() == Some(libc::EALREADY) => thread::sleep(BETWEEN_TRIES),
            outcome => return outcome,
        }
    }
    open(&agent.kfd, &agent.devices, false)
}

/// Only a runtime on the new exception path passes `HSA_ENABLE_DEBUG` on to the driver.
fn launch_ids_asked_for(agent: &Agent) -> bool {
    let mut handlers = agent
        .devices
        .iter()
        .filter_map(|device| device.trap_handler.original);
    agent.settings.runtime_debug_enabled && handlers.any(|handler| handler.tma == 0)
}
