//! When the debug session is open: for one report, or throughout if an option needs that.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rocr_debug_report::options::Options;
use rocr_debug_report::snapshot::Missing;

use crate::agent::{Agent, Device};
use crate::driver::{DeviceEntry, DriverError, DriverQueue, Kfd, Session, SessionState, exception};
use crate::log::log;
use crate::patience::lock;

/// The runtime's core dump holds the session briefly; ROCgdb holds it for good.
const TRIES_WHEN_TAKEN: u32 = 5;
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

/// `KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP` and `KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP`.
const PRECISE_MEMORY: u32 = 1;
const PRECISE_ALU: u32 = 2;

/// Opens the session so that `s_trap 3` stays harmless, unless `breakpoints` are wanted.
fn open(kfd: &Kfd, devices: &[Device], breakpoints: bool) -> Result<Session, DriverError> {
    let handlers = devices
        .iter()
        .map(|device| &device.trap_handler)
        .filter(|_| !breakpoints);
    let undo: Vec<_> = handlers
        .map(|handler| handler.hide_debug_session())
        .collect();
    let undo = move || undo.into_iter().for_each(|undo| undo());
    match Session::open(kfd, if breakpoints { exception::WAVE_TRAP } else { 0 }) {
        Ok(mut session) => {
            session.on_close(undo);
            Ok(session)
        }
        // A stalled call may yet open it.
        Err(error @ DriverError::Stalled(_)) => Err(error),
        Err(error) => {
            undo();
            Err(error)
        }
    }
}

fn why_not_opened(error: &DriverError) -> String {
    match error.errno() {
        Some(libc::EALREADY) => {
            "ROCgdb, or the runtime's own core dump, has the process's debug session".into()
        }
        Some(libc::ENODEV) => {
            "the driver cannot debug a process that has a GPU older than gfx9".into()
        }
        Some(libc::EBUSY) => "the driver cannot debug a cooperative queue on this GPU".into(),
        Some(libc::ENOTTY | libc::EINVAL) => {
            format!("{error}; the debug ioctl needs KFD 1.13 (Linux 6.5)")
        }
        _ => error.to_string(),
    }
}

fn why_not_active(state: SessionState) -> Option<&'static str> {
    match state {
        SessionState::Active => None,
        SessionState::OldRuntime => Some("the runtime is on its old exception path"),
        SessionState::Busy => Some("the GPU is busy with another process's debug session"),
        SessionState::Failed => Some("the driver failed to activate the debug session"),
    }
}

/// The session that `--breakpoints` and the precise modes need from the start.
#[derive(Default)]
pub struct HeldSession {
    session: Mutex<Option<Arc<Session>>>,
    /// Whether `--precise-memory` is in force.
    pub precise_memory: bool,
    /// Whether `--precise-alu-exceptions` is.
    pub precise_alu: bool,
}

impl HeldSession {
    /// Opens it if an option needs it. An option that cannot work is warned of, and added to `limits`.
    pub fn open(
        kfd: &Kfd,
        devices: &[Device],
        options: &Options,
        limits: &mut Vec<Missing>,
    ) -> Self {
        if !(options.breakpoints || options.precise_memory || options.precise_alu) {
            return Self::default();
        }
        let session = open(kfd, devices, options.breakpoints)
            .map_err(|error| why_not_opened(&error))
            .and_then(|session| {
                why_not_active(session.state).map_or(Ok(session), |why| Err(why.into()))
            });

        let mut flags = 0;
        let mut enable = |wanted: bool, option: &str, flag: u32| {
            let set = |session: &Session| match session.set_flags(flags | flag) {
                Err(error) if error.errno() == Some(libc::EACCES) => {
                    Err("not all GPUs support it".to_owned())
                }
                outcome => outcome.map_err(|error| error.to_string()),
            };
            match wanted.then(|| session.as_ref().map_err(String::clone).and_then(set)) {
                Some(Ok(())) => flags |= flag,
                Some(Err(why)) => {
                    // Scripts written for AMD's agent pass over a warning that has these words.
                    let known = if flag == PRECISE_MEMORY {
                        " (Precise memory not supported for all the agents)"
                    } else {
                        ""
                    };
                    log!(Warning, "{option} has no effect: {why}{known}");
                    limits.push(Missing::new(option, why));
                    return false;
                }
                None => {}
            }
            wanted
        };
        let breakpoints = enable(options.breakpoints, "--breakpoints", 0);
        let precise_memory = enable(options.precise_memory, "--precise-memory", PRECISE_MEMORY);
        let precise_alu = enable(options.precise_alu, "--precise-alu-exceptions", PRECISE_ALU);
        let session = session
            .ok()
            .filter(|_| breakpoints || precise_memory || precise_alu);
        Self {
            session: Mutex::new(session.map(Arc::new)),
            precise_memory,
            precise_alu,
        }
    }

    /// The session, if it is held.
    pub fn get(&self) -> Option<Arc<Session>> {
        lock(&self.session).clone()
    }

    /// Lets go of it.
    pub fn close(&self) {
        let session = lock(&self.session).take();
        drop(session);
    }
}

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
        let disturbs = agent.nodes.iter().any(|node| node.session_disturbs())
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
