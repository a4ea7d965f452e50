//! The life of a debug session, and the runtime's half of the handshake (kfd_debug.c).

use std::fs::File;

use rocr_sim_machine::{DebugSession, Generation};
use zerocopy::IntoBytes;

use crate::abi::{DebugEnable, Errno, Result, RuntimeEnable, RuntimeInfo, exception};
use crate::driver::Driver;
use crate::exceptions::Source;
use crate::host;
use crate::process::Process;

pub const RUNTIME_DISABLED: u32 = 0;
pub const RUNTIME_ENABLED: u32 = 1;
const RUNTIME_BUSY: u32 = 2;
const RUNTIME_ERROR: u32 = 3;

/// What an active session has changed about waves.
#[derive(Clone, Copy, Default)]
pub struct Controls {
    pub flags: u32,
    pub launch_mode: u32,
    pub launch_exceptions: u32,
    pub replaces_exceptions: bool,
}

#[derive(Default)]
pub struct Session {
    pub subscribed: u64,
    /// None for the injected debugger, which only passes exceptions on.
    pub pipe: Option<File>,
    /// Some while the session is active on the GPUs.
    pub controls: Option<Controls>,
}

impl Process {
    pub fn controls(&self) -> Option<Controls> {
        self.session.as_ref()?.controls
    }

    pub fn is_debugged(&self) -> bool {
        self.controls().is_some()
    }

    /// Succeeds even if activation fails, as kfd_dbg_trap_enable does.
    pub fn open_session(&mut self, args: &mut DebugEnable) -> Result {
        if self.session.is_some() {
            return Err(Errno(libc::EALREADY));
        }
        for (gpu, device) in self.devices.iter().enumerate() {
            if device.gpu.model.generation == Generation::Gfx8 {
                return Err(Errno(libc::ENODEV));
            }
            let has_gws = self
                .queues
                .values()
                .any(|queue| queue.gpu == gpu && queue.has_gws);
            if has_gws && !device.gpu.model.can_debug_cooperative_queues() {
                return Err(Errno(libc::EBUSY));
            }
        }
        let pipe = Some(host::duplicate(args.fd)?);
        self.session = Some(Session {
            subscribed: args.exceptions,
            pipe,
            controls: None,
        });
        if self.runtime.state == RUNTIME_ENABLED {
            self.activate();
        }
        self.copy_runtime_info(args.runtime_info, &mut args.runtime_info_size)
            .inspect_err(|_| self.close_session())
    }

    pub fn copy_runtime_info(&self, address: u64, size: &mut u32) -> Result {
        let info = self.runtime.as_bytes();
        host::write_user(address, &info[..info.len().min(*size as usize)])?;
        *size = info.len() as u32;
        Ok(())
    }

    /// kfd_dbg_trap_activate. Where a CU mask is in the way it fails and leaves the state as it is.
    fn activate(&mut self) {
        let model = |gpu: usize| self.devices[gpu].gpu.model;
        if self
            .queues
            .values()
            .any(|queue| queue.has_cu_mask && model(queue.gpu).traps_need_session())
        {
            return;
        }
        let needs_vmid = (0..self.devices.len()).any(|gpu| model(gpu).session_reserves_vmid());
        match (self.machine.faults.debug_session, &mut self.session) {
            (DebugSession::Busy, _) if needs_vmid => self.runtime.state = RUNTIME_BUSY,
            (DebugSession::Error, _) => self.runtime.state = RUNTIME_ERROR,
            (_, Some(session)) => session.controls = Some(Controls::default()),
            (_, None) => {}
        }
    }

    fn deactivate(&mut self) {
        if let Some(session) = &mut self.session {
            session.controls = None;
        }
        for queue in self.queues.values_mut() {
            queue.is_suspended = false;
            queue.reschedule(&self.devices[queue.gpu]);
        }
    }

    /// Resumes every queue and discards pending exceptions, whoever opened the session.
    pub fn close_session(&mut self) {
        self.deactivate();
        if self.runtime.state != RUNTIME_DISABLED {
            self.runtime.state = RUNTIME_ENABLED;
        }
        self.session = None;
        self.exceptions = 0;
        self.devices
            .iter_mut()
            .for_each(|device| device.exceptions = 0);
        self.queues
            .values_mut()
            .for_each(|queue| queue.exceptions = 0);
    }
}

impl Driver {
    /// kfd_chardev.c: runtime_enable, runtime_disable. Both wait for a debugger's acknowledgement.
    pub fn set_runtime_enabled(&self, args: &mut RuntimeEnable) -> Result {
        const ENABLE: u32 = 1;
        const SET_UP_TTMPS: u32 = 2;
        let mut process = self.lock();
        if args.mode & ENABLE == 0 {
            process.deactivate();
            process.runtime = RuntimeInfo::default();
        } else if process.runtime.state != RUNTIME_DISABLED {
            return Err(Errno(libc::EBUSY));
        } else if !process.queues.is_empty() {
            return Err(Errno(libc::EEXIST));
        } else {
            let ttmp_setup = (args.mode & SET_UP_TTMPS != 0).into();
            process.runtime = RuntimeInfo {
                r_debug: args.r_debug,
                state: RUNTIME_ENABLED,
                ttmp_setup,
            };
            if process.session.is_some() {
                process.activate();
            }
        }
        args.capabilities = 0;
        if process
            .session
            .as_ref()
            .is_some_and(|session| session.pipe.is_some())
        {
            process.tell_debugger(Source::Process, exception::RUNTIME);
            let mut process =
                self.wait_until(process, |process| process.runtime_acknowledgements > 0);
            process.runtime_acknowledgements -= 1;
        }
        Ok(())
    }
}
