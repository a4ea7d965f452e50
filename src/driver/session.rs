//! The process's one debug session (KFD `kfd_chardev.c: kfd_ioctl_set_debug_trap`).
#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use rocr_debug_host::ioctl::{DebugTrap, Operation};
use rocr_debug_snapshot::kfd::{AQL_QUEUE, DeviceEntry, QueueEntry, RuntimeInfo, exception};
use rustix::event::PollFlags;

use super::{DriverError, DriverQueue, Kfd};
use crate::log::log;
use crate::sys::descriptor::{self, Pipe};
use crate::sys::thread;

/// How often to look for errors to relay, should the program close the pipe that tells of them.
const RELAY_INTERVAL: Duration = Duration::from_secs(1);

/// KFD allows a process 1,024 queues, and has 64 GPUs at most.
const MOST_QUEUES: usize = 1024;
const MOST_DEVICES: usize = 64;

/// Set in a queue's id if its preemption failed.
const SUSPENSION_ERROR: u32 = 1 << 30;
/// That, or else that it is unknown, new or dying.
const NOT_SUSPENDED: u32 = SUSPENSION_ERROR | 1 << 31;

/// `kfd_dbg_runtime_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionState {
    /// The runtime is on its old exception path: only snapshots work.
    OldRuntime = 0,
    /// Everything works.
    Active = 1,
    /// Another process is debugging a GPU that allows only one.
    Busy = 2,
    /// The driver failed to set the GPU up.
    Failed = 3,
}

/// An open session, closed on drop.
pub struct Session {
    kfd: Kfd,
    /// The driver writes to it on each event.
    events: Arc<Pipe>,
    /// What the driver said when it opened.
    pub state: SessionState,
    /// Whether the runtime asked for launch ids on every GPU.
    pub launch_ids: bool,
    /// Runs once the session is surely closed.
    on_close: Option<Box<dyn FnOnce() + Send + Sync>>,
}

/// Exceptions that the session subscribed to, and with them any others of that queue.
pub struct QueueEvent {
    /// KFD's id of the queue.
    pub queue: u32,
    /// The mask of [`exception`]s.
    pub exceptions: u64,
    gpu_id: u32,
}

fn address<T>(buffer: &mut [T]) -> u64 {
    buffer.as_mut_ptr().expose_provenance() as u64
}

fn request(operation: Operation, first: u64, second: u64, third: [u32; 2]) -> DebugTrap {
    DebugTrap {
        pid: std::process::id(),
        operation: operation as u32,
        first,
        second,
        third,
    }
}

impl Session {
    /// Opens the session. Exceptions in `subscription` then come here instead of to the runtime.
    pub fn open(kfd: &Kfd, subscription: u64) -> Result<Self, DriverError> {
        let (call, events) = ("debug ENABLE", Arc::new(Pipe::closed()));
        let no_pipe = |error| DriverError::not_asked(call, format!("it needs a pipe: {error}"));
        events.open().map_err(no_pipe)?;
        kfd.limited(call, move |kfd| {
            let mut info = [RuntimeInfo::default()];
            let sizes = [
                size_of_val(&info) as u32,
                events.ends()?.1.as_raw_fd() as u32,
            ];
            let mut enable = request(Operation::Enable, subscription, address(&mut info), sizes);
            // SAFETY: the driver writes at most the stated size to `info`.
            unsafe { kfd.ioctl(&mut enable) }?;
            let state = match info[0].runtime_state {
                0 => SessionState::OldRuntime,
                1 => SessionState::Active,
                2 => SessionState::Busy,
                _ => SessionState::Failed,
            };
            Ok(Self {
                kfd: kfd.clone(),
                events,
                state,
                launch_ids: info[0].ttmp_setup != 0,
                on_close: None,
            })
        })
    }

    /// Sets what to do once the session is closed.
    pub fn on_close(&mut self, action: impl FnOnce() + Send + Sync + 'static) {
        self.on_close = Some(Box::new(action));
    }

    fn plain(&self, call: &'static str, mut request: DebugTrap) -> Result<DebugTrap, DriverError> {
        self.kfd.limited(call, move |kfd| {
            // SAFETY: the operations that come through here carry no address.
            unsafe { kfd.ioctl(&mut request) }.map(|_| request)
        })
    }

    fn snapshot<T: Copy + Default + Send + 'static>(
        &self,
        call: &'static str,
        operation: Operation,
        clear: u64,
        most: usize,
    ) -> Result<Vec<T>, DriverError> {
        self.kfd.limited(call, move |kfd| {
            let mut entries = vec![T::default(); most];
            let shape = [most as u32, size_of::<T>() as u32];
            let mut snapshot = request(operation, clear, address(&mut entries), shape);
            // SAFETY: the driver writes at most `most` entries of the stated size, and any bytes
            // make a valid entry.
            unsafe { kfd.ioctl(&mut snapshot) }?;
            entries.truncate(snapshot.third[0] as usize);
            Ok(entries)
        })
    }

    /// The AQL queues. Listing them makes new ones fit to be suspended.
    pub fn queues(&self) -> Result<Vec<DriverQueue>, DriverError> {
        let clear = exception::QUEUE_NEW;
        let entries: Vec<QueueEntry> = self.snapshot(
            "debug GET_QUEUE_SNAPSHOT",
            Operation::QueueSnapshot,
            clear,
            MOST_QUEUES,
        )?;
        Ok(entries
            .iter()
            .filter(|entry| entry.kind == AQL_QUEUE)
            .map(DriverQueue::from)
            .collect())
    }

    /// The GPUs.
    pub fn devices(&self) -> Result<Vec<DeviceEntry>, DriverError> {
        self.snapshot(
            "debug GET_DEVICE_SNAPSHOT",
            Operation::DeviceSnapshot,
            0,
            MOST_DEVICES,
        )
    }

    /// Sets `KFD_DBG_TRAP_FLAG_*`.
    pub fn set_flags(&self, flags: u32) -> Result<(), DriverError> {
        self.plain(
            "debug SET_FLAGS",
            request(Operation::SetFlags, flags.into(), 0, [0; 2]),
        )
        .map(drop)
    }

    /// Stops queues and refreshes their save areas, until the result is dropped.
    pub fn suspend(&self, mut ids: Vec<u32>) -> Result<Suspension, DriverError> {
        self.kfd.limited("debug SUSPEND_QUEUES", move |kfd| {
            let count = ids.len() as u32;
            let mut suspend = request(Operation::SuspendQueues, 0, address(&mut ids), [count, 0]);
            // SAFETY: the driver reads and writes `count` ids.
            unsafe { kfd.ioctl(&mut suspend) }?;
            let has_failed = ids.iter().any(|id| id & SUSPENSION_ERROR != 0);
            ids.retain(|id| id & NOT_SUSPENDED == 0);
            Ok(Suspension {
                has_failed,
                kfd: kfd.clone(),
                ids,
            })
        })
    }

    /// Becomes readable when there is an event.
    pub fn event_file(&self) -> Option<BorrowedFd<'_>> {
        self.events.reader()
    }

    /// Takes the pending events.
    pub fn take_events(&self) -> Vec<QueueEvent> {
        self.take(exception::FROM_WAVES)
    }

    fn take(&self, mask: u64) -> Vec<QueueEvent> {
        self.events.drain(|_| {});
        let query = request(Operation::QueryEvent, mask, 0, [0; 2]);
        let next = |_| {
            let answer = self.plain("debug QUERY_DEBUG_EVENT", query).ok()?;
            Some(QueueEvent {
                queue: (answer.second >> 32) as u32,
                exceptions: answer.first & mask,
                gpu_id: answer.second as u32,
            })
        };
        (0..MOST_QUEUES).map_while(next).collect()
    }

    /// Hands an event on to the runtime.
    pub fn forward(&self, event: &QueueEvent) -> Result<(), DriverError> {
        self.send(
            event.exceptions,
            u64::from(event.queue) << 32 | u64::from(event.gpu_id),
        )
    }

    /// While a session that failed to activate is open, the driver tells the runtime of no queue
    /// error (KFD `kfd_set_dbg_ev_from_interrupt`). This passes on those that have come so far.
    fn relay_errors(&self) -> Result<(), DriverError> {
        let subscribe = request(Operation::Subscribe, exception::QUEUE_ERRORS, 0, [0; 2]);
        self.plain("debug SET_EXCEPTIONS_ENABLED", subscribe)?;
        let events = self.take(exception::QUEUE_ERRORS);
        events.iter().try_for_each(|event| self.forward(event))
    }

    /// Goes on relaying for as long as a session that cannot be closed exists.
    fn keep_relaying(&self) -> io::Result<()> {
        let session = ManuallyDrop::new(Self {
            kfd: self.kfd.clone(),
            events: Arc::clone(&self.events),
            on_close: None,
            ..*self
        });
        let relay = move || {
            while session.relay_errors().is_ok() {
                descriptor::poll([session.event_file()], PollFlags::IN, RELAY_INTERVAL);
            }
        };
        thread::spawn(c"rocr-debug-relay", relay).map(drop)
    }

    fn send(&self, exceptions: u64, source: u64) -> Result<(), DriverError> {
        let event = request(Operation::SendRuntimeEvent, exceptions, source, [0; 2]);
        self.plain("debug SEND_RUNTIME_EVENT", event).map(drop)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let drops_errors = matches!(self.state, SessionState::Busy | SessionState::Failed);
        if drops_errors {
            let _ = self.relay_errors();
        }
        let disable = || self.plain("debug DISABLE", request(Operation::Disable, 0, 0, [0; 2]));
        // A stalled call may yet go through, and a second one could then close someone else's.
        let outcome = match disable() {
            Err(DriverError::Refused { .. }) => disable(),
            outcome => outcome,
        };
        match outcome {
            Ok(_) => self.on_close.take().into_iter().for_each(|action| action()),
            Err(error) => {
                log!(Warning, "the debug session stays open: {error}");
                // hsa_shut_down waits for this answer while a session is open (KFD
                // `runtime_disable`), and the driver keeps one that comes early.
                let _ = self.send(exception::RUNTIME, 0);
                if drops_errors {
                    let _ = self.keep_relaying();
                }
            }
        }
    }
}

/// Queues that the session stopped.
pub struct Suspension {
    kfd: Kfd,
    /// Those that the driver did stop.
    pub ids: Vec<u32>,
    /// Whether a GPU did not give up the others in time.
    pub has_failed: bool,
}

impl Drop for Suspension {
    fn drop(&mut self) {
        let mut ids = std::mem::take(&mut self.ids);
        let resumed = self.kfd.limited("debug RESUME_QUEUES", move |kfd| {
            let count = ids.len() as u64;
            let mut resume = request(Operation::ResumeQueues, address(&mut ids), count, [0; 2]);
            // SAFETY: the driver reads and writes `count` ids.
            unsafe { kfd.ioctl(&mut resume) }
        });
        if let Err(error) = resumed {
            log!(
                Warning,
                "queues stay stopped until the debug session closes: {error}"
            );
        }
    }
}
