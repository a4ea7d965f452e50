//! The one reporting thread, as the rest of the process sees it: how to wake it and wait for it.
//!
//! What signal handlers call here takes no lock and allocates nothing.

mod breakpoints;
mod hang_watch;
mod output;
mod worker;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use once_cell::sync::OnceCell;
use rocr_debug_report::snapshot::Incident;

use crate::agent::Agent;
use crate::debugger::mailbox;
use crate::os;
use crate::patience::{lock, wait_until};

/// How long the thread may go without a sign of life before nobody waits for it any more.
const PATIENCE: Duration = Duration::from_secs(60);
/// The runtime's own abort follows a fatal report at once, unless the program handles the error.
const TIME_TO_ABORT: Duration = Duration::from_secs(1);

/// The reading and the writing end. Never closed, since a signal handler may be about to write.
static PIPE: OnceCell<(File, File)> = OnceCell::new();
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static THREAD_ID: AtomicU32 = AtomicU32::new(0);
static RUNNING: AtomicBool = AtomicBool::new(false);

static INCIDENTS: Mutex<VecDeque<Incident>> = Mutex::new(VecDeque::new());
static FATAL: Tickets = Tickets::new();
static ABORTS: Tickets = Tickets::new();
static DUMPS: Tickets = Tickets::new();
/// A report of any kind takes one of these while it is made.
static REPORTS: Tickets = Tickets::new();
/// The signal to die of after the next dump.
static TERMINATION: AtomicI32 = AtomicI32::new(0);

static PROGRESS: AtomicU64 = AtomicU64::new(1);
static GAVE_UP_AT: AtomicU64 = AtomicU64::new(0);
static LAST_FATAL_NS: AtomicU64 = AtomicU64::new(0);

/// Requests of one kind, served in order.
struct Tickets {
    issued: AtomicU64,
    served: AtomicU64,
}

impl Tickets {
    const fn new() -> Self {
        Self {
            issued: AtomicU64::new(0),
            served: AtomicU64::new(0),
        }
    }

    fn issue(&self) -> u64 {
        self.issued.fetch_add(1, SeqCst) + 1
    }

    /// The newest ticket, if any is waiting.
    fn waiting(&self) -> Option<u64> {
        Some(self.issued.load(SeqCst)).filter(|&newest| newest > self.served.load(SeqCst))
    }

    fn serve(&self, ticket: u64) {
        self.served.fetch_max(ticket, SeqCst);
        made_progress();
    }

    fn wait_for(&self, ticket: u64) {
        wait_for_thread(|| self.served.load(SeqCst) >= ticket);
    }

    fn wait_for_all(&self) {
        self.waiting()
            .into_iter()
            .for_each(|ticket| self.wait_for(ticket));
    }
}

/// Starts the thread.
pub fn start(agent: &Arc<Agent>) -> io::Result<()> {
    let pipe = PIPE.get_or_try_init(os::pipe)?;
    let agent = Arc::clone(agent);
    RUNNING.store(true, SeqCst);
    let thread = os::spawn("rocr-debug", move || worker::run(&agent, pipe));
    *lock(&THREAD) = Some(thread.inspect_err(|_| RUNNING.store(false, SeqCst))?);
    Ok(())
}

/// Lets the thread finish what it was asked, and says whether it has ended.
pub fn stop() -> bool {
    FATAL.wait_for_all();
    DUMPS.wait_for_all();
    RUNNING.store(false, SeqCst);
    wake();
    let Some(thread) = lock(&THREAD).take() else {
        return true;
    };
    wait_for_thread(|| thread.is_finished());
    thread.is_finished() && thread.join().is_ok()
}

/// Whether there is a thread to ask.
pub fn is_running() -> bool {
    RUNNING.load(SeqCst)
}

/// Reports an incident that the runtime is about to act on, and returns once the report is out.
pub fn report(incident: Incident) {
    if !is_running() {
        return;
    }
    let ticket = {
        let mut incidents = lock(&INCIDENTS);
        incidents.push_back(incident);
        FATAL.issue()
    };
    wake();
    FATAL.wait_for(ticket);
}

/// For the SIGABRT handler: lets a report under way finish, and has unreported traps reported.
pub fn report_abort() {
    let ticket = ABORTS.issue();
    wake();
    ABORTS.wait_for(ticket);
}

/// For signal handlers: asks for a report of all waves.
pub fn request_dump() {
    DUMPS.issue();
    wake();
}

/// For signal handlers: the same, and then the process dies of `signal`.
pub fn request_dump_then_terminate(signal: i32) {
    TERMINATION.store(signal, SeqCst);
    request_dump();
}

/// Takes something out of a list that reports read. On return no report is using it, so the
/// caller may destroy it.
pub fn between_reports<T>(remove: impl FnOnce() -> T) -> T {
    FATAL.wait_for_all();
    let removed = remove();
    REPORTS.wait_for_all();
    removed
}

/// Keeps `exit` from cutting a report short, or from overtaking the abort that the report delayed.
pub fn finish_before_exit() {
    for tickets in [&FATAL, &DUMPS, &REPORTS] {
        tickets.wait_for_all();
    }
    let since = Duration::from_nanos(os::monotonic_ns() - LAST_FATAL_NS.load(SeqCst));
    std::thread::sleep(TIME_TO_ABORT.saturating_sub(since));
}

fn made_progress() {
    PROGRESS.fetch_add(1, SeqCst);
}

/// Makes the thread look at its tickets.
fn wake() {
    if let Some((_, writer)) = PIPE.get() {
        // A full pipe wakes the thread too.
        let _ = (&*writer).write(&[0]);
    }
}

fn wait_for_thread(mut done: impl FnMut() -> bool) {
    while !done() && os::thread_id() != THREAD_ID.load(SeqCst) {
        let progress = PROGRESS.load(SeqCst);
        let stuck = || GAVE_UP_AT.load(SeqCst) == progress;
        if !wait_until(PATIENCE, || {
            // In non-stop mode, gdb holds that thread and lets this one run.
            if mailbox::is_showing() {
                made_progress();
            }
            done() || stuck() || PROGRESS.load(SeqCst) != progress
        }) || stuck()
        {
            return GAVE_UP_AT.store(progress, SeqCst);
        }
    }
}
