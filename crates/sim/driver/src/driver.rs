//! The driver's instance for this process, and how callers and the device take turns at it.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::time::Duration;
use std::{env, iter, process};

use rocr_sim_machine::{MACHINE_VARIABLE, Machine};

use crate::abi::{AllocMemory, Errno, Result};
use crate::events::Events;
use crate::process::Process;
use crate::svm::SharedRanges;
use crate::{device, host, memory};

/// The machine that the launcher described, if it started this program.
pub fn machine() -> Option<&'static Machine> {
    static MACHINE: OnceLock<Option<Machine>> = OnceLock::new();
    let parse = |text: String| {
        serde_json::from_str(&text)
            .unwrap_or_else(|error| host::fatal(format!("launcher and library differ: {error}")))
    };
    MACHINE
        .get_or_init(|| env::var(MACHINE_VARIABLE).ok().map(parse))
        .as_ref()
}

/// A process that has opened the driver. A forked child that opens it gets an instance of its own.
pub struct Driver {
    pub machine: &'static Machine,
    pub pid: u32,
    /// Stands behind every device node.
    pub file: File,
    identity: Option<(u64, u64)>,
    pub events: Arc<Events>,
    /// How often each injection's call has been made.
    pub injected_calls: Mutex<HashMap<usize, u64>>,
    /// Apart from `process`, which most calls of `munmap` then need not wait for. Locked first.
    shared_ranges: Mutex<SharedRanges>,
    /// The end of each range of the program's pages that is pinned, by its start and its handle.
    pinned: Mutex<BTreeMap<(u64, u64), u64>>,
    process: Mutex<Process>,
    /// Callers waiting for `process`; the device lets them go first.
    contenders: AtomicUsize,
    changed: Condvar,
    device_started: AtomicBool,
    child: OnceLock<Box<Driver>>,
}

static FIRST: OnceLock<Box<Driver>> = OnceLock::new();

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs the driver's own code, which may hold its locks when it, LLVM or the program's allocator
/// calls `mmap`.
pub fn inside<T>(work: impl FnOnce() -> T) -> T {
    let was_inside = IS_INSIDE.replace(true);
    let result = work();
    IS_INSIDE.set(was_inside);
    result
}

impl Driver {
    /// The instances of this process's ancestors, then its own.
    fn lineage() -> impl Iterator<Item = &'static Self> {
        iter::successors(FIRST.get(), |driver| driver.child.get()).map(|driver| &**driver)
    }

    /// This process's instance, if it has opened a device node.
    pub fn current() -> Option<&'static Self> {
        Self::lineage()
            .last()
            .filter(|driver| driver.pid == process::id())
    }

    /// The instance that `fd` was opened on.
    pub fn behind(fd: c_int) -> Option<&'static Self> {
        let identity = host::identity(fd)?;
        Self::lineage().find(|driver| driver.identity == Some(identity))
    }

    pub fn open(machine: &'static Machine) -> Result<&'static Self> {
        let slot = match Self::lineage().last() {
            Some(driver) if driver.pid == process::id() => return Ok(driver),
            Some(parent) => &parent.child,
            None => &FIRST,
        };
        let file = host::anonymous_file(c"rocr-sim")?;
        file.set_len(memory::FILE_SIZE)?;
        let events = Arc::<Events>::default();
        let driver = Self {
            machine,
            pid: process::id(),
            identity: host::identity(file.as_raw_fd()),
            process: Mutex::new(Process::new(machine, &file, events.clone())?),
            file,
            events,
            injected_calls: Mutex::default(),
            shared_ranges: Mutex::default(),
            pinned: Mutex::default(),
            contenders: 0.into(),
            changed: Condvar::new(),
            device_started: false.into(),
            child: OnceLock::new(),
        };
        Ok(slot.get_or_init(|| Box::new(driver)))
    }

    /// As in the kernel, an inherited descriptor is no use to a forked child.
    pub fn check_owner(&self) -> Result {
        if self.pid == process::id() {
            Ok(())
        } else {
            Err(Errno(libc::EBADF))
        }
    }

    pub fn start_device(&'static self) -> Result {
        if self.device_started.swap(true, SeqCst) {
            return Ok(());
        }
        host::spawn_without_signals("rocr-sim", move || inside(|| device::run(self)))
            .inspect_err(|_| self.device_started.store(false, SeqCst))
    }

    pub fn shared_ranges(&self) -> MutexGuard<'_, SharedRanges> {
        let ranges = self.shared_ranges.lock();
        ranges.unwrap_or_else(|_| host::fatal("the driver has crashed"))
    }

    /// What was mapped at these addresses is gone, as the kernel's MMU notifier would say.
    pub fn note_unmapped(start: u64, size: u64) {
        let Some(driver) = Self::current().filter(|_| !IS_INSIDE.get()) else {
            return;
        };
        let range =
            start..start.saturating_add(size.div_ceil(host::PAGE).saturating_mul(host::PAGE));
        let mut ranges = driver.shared_ranges();
        if ranges.overlaps(&range) {
            inside(|| ranges.forget(range, &mut driver.lock()));
        }
    }

    pub fn allocate(&self, args: &mut AllocMemory) -> Result {
        self.lock().allocate(&self.file, args)?;
        if args.flags & memory::USERPTR != 0 {
            let start = args.mmap_offset;
            self.pinned()
                .insert((start, args.handle), start + args.size);
        }
        Ok(())
    }

    pub fn free(&self, handle: u64) -> Result {
        let start = self.lock().free(handle)?;
        self.pinned().remove(&(start, handle));
        Ok(())
    }

    fn pinned(&self) -> MutexGuard<'_, BTreeMap<(u64, u64), u64>> {
        let pinned = self.pinned.lock();
        pinned.unwrap_or_else(|_| host::fatal("the driver has crashed"))
    }

    /// The program gives up pages. A pin of any of them becomes invalid as a whole, and a GPU
    /// faults on it (amdgpu_amdkfd_gpuvm.c: update_invalid_user_pages).
    pub fn note_released(start: u64, size: u64) {
        let Some(driver) = Self::current().filter(|_| !IS_INSIDE.get()) else {
            return;
        };
        inside(|| {
            let pinned = driver.pinned();
            let below_end = pinned.range(..(start.saturating_add(size), 0)).rev();
            let handles: Vec<_> = below_end
                .take_while(|(_, end)| **end > start)
                .map(|((_, handle), _)| *handle)
                .collect();
            drop(pinned);
            for handle in handles {
                driver.lock().invalidate(handle);
            }
        });
    }

    pub fn lock(&self) -> MutexGuard<'_, Process> {
        self.contenders.fetch_add(1, SeqCst);
        let process = self
            .process
            .lock()
            .unwrap_or_else(|_| host::fatal("the device has crashed"));
        self.contenders.fetch_sub(1, SeqCst);
        process
    }

    /// For a call that may let a queue run, or a blocked call go on: both look again after it.
    pub fn lock_and_wake(&self) -> MutexGuard<'_, Process> {
        let process = self.lock();
        self.changed.notify_all();
        process
    }

    pub fn is_contended(&self) -> bool {
        self.contenders.load(SeqCst) > 0
    }

    /// Lets go of the process until [`Self::lock_and_wake`] is called, or `limit` has passed.
    pub fn pause<'a>(
        &self,
        process: MutexGuard<'a, Process>,
        limit: Duration,
    ) -> MutexGuard<'a, Process> {
        let woken = self.changed.wait_timeout(process, limit);
        woken
            .unwrap_or_else(|_| host::fatal("the device has crashed"))
            .0
    }

    /// Blocks a call until another one has made `is_ready` true.
    pub fn wait_until<'a>(
        &self,
        mut process: MutexGuard<'a, Process>,
        is_ready: impl Fn(&Process) -> bool,
    ) -> MutexGuard<'a, Process> {
        while !is_ready(&process) {
            process = self.pause(process, Duration::MAX);
        }
        process
    }
}
