//! Opening the debug session, and holding it throughout if an option needs that.

use std::sync::{Arc, Mutex};

use rocr_debug_snapshot::Missing;
use rocr_debug_snapshot::kfd::exception;
use rocr_debug_snapshot::options::Options;

use super::Device;
use crate::driver::{DriverError, Kfd, Session, SessionState};
use crate::log::log;
use crate::sys::wait::lock;

/// `KFD_DBG_TRAP_FLAG_SINGLE_MEM_OP` and `KFD_DBG_TRAP_FLAG_SINGLE_ALU_OP`.
const PRECISE_MEMORY: u32 = 1;
const PRECISE_ALU: u32 = 2;

/// Why no queue may be stopped: the driver would wait for its waves to end, and then reset the GPU.
pub const WITHOUT_CWSR: &str = "the driver saves no waves, since amdgpu.cwsr_enable is 0";

/// Opens the session so that `s_trap 3` stays harmless, unless `breakpoints` are wanted.
pub fn open(kfd: &Kfd, devices: &[Device], breakpoints: bool) -> Result<Session, DriverError> {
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

/// Says in the user's terms why [`open`] failed.
pub fn why_not_opened(error: &DriverError) -> String {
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

/// Says why a session cannot stop queues, if it cannot.
pub fn why_not_active(state: SessionState) -> Option<&'static str> {
    match state {
        SessionState::Active => None,
        SessionState::OldRuntime => Some("this machine lacks debug support"),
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
        has_cwsr: bool,
        limits: &mut Vec<Missing>,
    ) -> Self {
        if !(options.breakpoints || options.precise_memory || options.precise_alu) {
            return Self::default();
        }
        let session = (has_cwsr.then(|| open(kfd, devices, options.breakpoints)))
            .ok_or_else(|| WITHOUT_CWSR.to_owned())
            .and_then(|session| session.map_err(|error| why_not_opened(&error)))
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
