//! Every ioctl that the agent makes goes through here, each with a time limit.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rocr_debug_host::ioctl::{
    DEVICE, GetVersion, GetWaveState, Request, SetTrapHandler, UpdateQueue, XnackMode,
};
use rocr_debug_host::module;

use super::DriverQueue;
use crate::log::log;
use crate::sys::allocator;
use crate::sys::descriptor::Descriptor;
use crate::sys::thread::{self, Failure};

/// The bounds of a call's time. Within them it has as long as the driver gives a preemption, and
/// then time for the reset.
const LIMITS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];
const TIME_TO_RESET: Duration = Duration::from_secs(3);
/// Most ioctls take the process's lock in the driver, so one that stalls will stall the rest.
const LIMIT_BEHIND_A_STALL: Duration = Duration::from_millis(500);
const TRIES_WHEN_INTERRUPTED: usize = 100;

/// A call that failed.
#[derive(Debug, thiserror::Error)]
pub enum DriverError {
    /// The driver refused it.
    #[error("the driver's {call} failed: {error}")]
    Refused {
        /// The ioctl or debug operation.
        call: &'static str,
        /// Its errno.
        error: io::Error,
    },
    /// The driver did not answer in time.
    #[error("the driver's {0} stalled")]
    Stalled(&'static str),
    /// The trouble is on our side.
    #[error("{0} could not be asked for, because {1}")]
    NotAsked(&'static str, String),
}

impl DriverError {
    pub(super) fn not_asked(call: &'static str, why: impl ToString) -> Self {
        Self::NotAsked(call, why.to_string())
    }

    /// The errno of a refusal.
    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Refused { error, .. } => error.raw_os_error(),
            Self::Stalled(_) | Self::NotAsked(..) => None,
        }
    }
}

/// Our own descriptor of `/dev/kfd`, which joins the runtime's KFD process.
#[derive(Clone)]
pub struct Kfd {
    file: Arc<Descriptor>,
    calls_under_way: Arc<AtomicUsize>,
    limit: Duration,
}

struct CallUnderWay(Kfd);

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        self.0.calls_under_way.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What `GET_QUEUE_WAVE_STATE` gives.
pub struct WaveState {
    /// As large as all of the queue's save areas, and written at their offsets.
    pub buffer: Vec<u8>,
    /// The size of the control stack.
    pub control_stack_used: u32,
    /// The size of the wave data.
    pub wave_data_used: u32,
}

fn open_device() -> io::Result<File> {
    File::options().read(true).write(true).open(DEVICE)
}

impl Kfd {
    /// Opens the device.
    pub fn open() -> io::Result<Self> {
        Ok(Self {
            file: Arc::new(Descriptor::new(open_device()?)?),
            calls_under_way: Arc::default(),
            limit: (module::preemption_timeout().saturating_add(TIME_TO_RESET))
                .clamp(LIMITS[0], LIMITS[1]),
        })
    }

    /// Runs `work`, which owns whatever its ioctl points to, since it may outlive the caller's wait.
    pub(super) fn limited<T: Send + 'static>(
        &self,
        call: &'static str,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, DriverError> {
        let unopened =
            |error| DriverError::not_asked(call, format!("{DEVICE} cannot be opened: {error}"));
        self.file.get_or_open(open_device).map_err(unopened)?;
        let limit = match self.calls_under_way.fetch_add(1, Ordering::Relaxed) {
            0 => self.limit,
            _ => LIMIT_BEHIND_A_STALL,
        };
        let under_way = CallUnderWay(self.clone());
        match thread::within(limit, move || work(&{ under_way }.0)) {
            Ok(outcome) => outcome.map_err(|error| DriverError::Refused { call, error }),
            Err(Failure::Stalled) => Err(DriverError::Stalled(call)),
            Err(failure) => Err(DriverError::not_asked(call, failure)),
        }
    }

    /// # Safety
    /// Each address in `argument` that the driver writes through is valid for that write.
    pub(super) unsafe fn ioctl<R: Request>(&self, argument: &mut R) -> io::Result<i32> {
        let file = self.file.get()?;
        for _ in 0..TRIES_WHEN_INTERRUPTED {
            // SAFETY: `R::CODE` is made from the size of `R`; the caller vouches for the rest.
            let result = unsafe { libc::ioctl(file.as_raw_fd(), R::CODE, &raw mut *argument) };
            if result >= 0 {
                return Ok(result);
            }
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Err(io::Error::from_raw_os_error(libc::EINTR))
    }

    /// The interface's major and minor version.
    pub fn version(&self) -> Result<(u32, u32), DriverError> {
        self.limited("GET_VERSION", |kfd| {
            let mut version = GetVersion::default();
            // SAFETY: the argument holds no address.
            unsafe { kfd.ioctl(&mut version) }.map(|_| (version.major, version.minor))
        })
    }

    /// Whether the process has XNACK on.
    pub fn xnack(&self) -> Result<bool, DriverError> {
        self.limited("SET_XNACK_MODE", |kfd| {
            let mut query = XnackMode { mode: -1 };
            // SAFETY: the argument holds no address.
            unsafe { kfd.ioctl(&mut query) }.map(|_| query.mode != 0)
        })
    }

    /// Installs a second-level trap handler on one GPU.
    pub fn set_trap_handler(&self, gpu_id: u32, code: u64, tma: u64) -> Result<(), DriverError> {
        self.limited("SET_TRAP_HANDLER", move |kfd| {
            // SAFETY: the driver only stores the two addresses.
            unsafe {
                kfd.ioctl(&mut SetTrapHandler {
                    code,
                    tma,
                    gpu_id,
                    padding: 0,
                })
            }
            .map(drop)
        })
    }

    /// Stops a queue without a debug session, until the result is dropped.
    pub fn pause(&self, queue: DriverQueue) -> Result<Pause, DriverError> {
        self.limited("UPDATE_QUEUE", move |kfd| {
            kfd.update(&queue, 0).map(|()| Pause {
                kfd: kfd.clone(),
                queue,
            })
        })
    }

    fn update(&self, queue: &DriverQueue, percentage: u32) -> io::Result<()> {
        let DriverQueue {
            ring,
            id,
            ring_size,
            priority,
            ..
        } = *queue;
        // SAFETY: the driver only stores the ring's address.
        unsafe {
            self.ioctl(&mut UpdateQueue {
                ring,
                id,
                ring_size,
                percentage,
                priority,
            })
        }
        .map(drop)
    }

    /// Asks for the headers and control stacks of a stopped queue's `areas` save areas.
    pub fn wave_state(&self, queue: &DriverQueue, areas: u32) -> Result<WaveState, DriverError> {
        let (id, size) = (queue.id, queue.save_area_size as usize * areas as usize);
        let call = "GET_QUEUE_WAVE_STATE";
        let mut buffer =
            allocator::zeroed(size).map_err(|why| DriverError::not_asked(call, why))?;
        self.limited(call, move |kfd| {
            let address = buffer.as_mut_ptr().expose_provenance() as u64;
            let mut request = GetWaveState {
                buffer: address,
                id,
                ..GetWaveState::default()
            };
            // SAFETY: the driver writes within each XCC's area (KFD `get_wave_state_v9_4_3`), and
            // the buffer is as large as all of them.
            unsafe { kfd.ioctl(&mut request) }?;
            let GetWaveState {
                control_stack_used,
                wave_data_used,
                ..
            } = request;
            Ok(WaveState {
                buffer,
                control_stack_used,
                wave_data_used,
            })
        })
    }
}

/// A queue that we set to 0%.
pub struct Pause {
    kfd: Kfd,
    queue: DriverQueue,
}

impl Drop for Pause {
    fn drop(&mut self) {
        // The runtime may have changed the queue meanwhile: stopped it for an error, say.
        let Some(queue) = super::queues::refreshed(self.queue) else {
            return;
        };
        let resume = || {
            self.kfd.limited("UPDATE_QUEUE", move |kfd| {
                kfd.update(&queue, queue.percentage)
            })
        };
        if let Err(error) = resume().or_else(|_| resume()) {
            log!(Error, "a queue may stay stopped: {error}");
        }
    }
}
