//! Requests to the reporting thread, and the waits for it to serve them.
//!
//! What signal handlers call here takes no lock and allocates nothing.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::Duration;

use rocr_debug_snapshot::Incident;

use crate::sys::clock::monotonic_ns;
use crate::sys::descriptor::Pipe;
use crate::sys::thread;
use crate::sys::wait::{self, lock};

/// The runtime's own abort follows a fatal report at once, unless the program handles the error.
const TIME_TO_ABORT: Duration = Duration::from_secs(1);

/// What the reporting thread has been asked, and how far it has got.
pub struct Inbox {
    /// Wakes the thread. We never close it, since a signal handler may be about to write.
    pub(super) pipe: Pipe,
    is_open: AtomicBool,
    thread_id: AtomicU32,

    incidents: Mutex<VecDeque<Incident>>,
    fatal: Tickets,
    aborts: Tickets,
    dumps: Tickets,
    /// A report of any kind takes one of these while it is made.
    reports: Tickets,
    /// The signal to die of after the next dump.
    termination: AtomicI32,
    last_fatal_ns: AtomicU64,

    /// How long the thread may go without a sign of life before nobody waits for it any more.
    limit: Duration,
    /// Whether the thread is only being held by a debugger.
    is_held: fn() -> bool,
    progress: AtomicU64,
    gave_up_at: AtomicU64,
}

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
        Some(self.issued.load(SeqCst)).filter(|&newest| !self.is_served(newest))
    }

    fn is_served(&self, ticket: u64) -> bool {
        self.served.load(SeqCst) >= ticket
    }
}

/// The side of those who ask.
impl Inbox {
    pub(super) const fn new(limit: Duration, is_held: fn() -> bool) -> Self {
        Self {
            pipe: Pipe::closed(),
            is_open: AtomicBool::new(false),
            thread_id: AtomicU32::new(0),
            incidents: Mutex::new(VecDeque::new()),
            fatal: Tickets::new(),
            aborts: Tickets::new(),
            dumps: Tickets::new(),
            reports: Tickets::new(),
            termination: AtomicI32::new(0),
            last_fatal_ns: AtomicU64::new(0),
            limit,
            is_held,
            progress: AtomicU64::new(1),
            gave_up_at: AtomicU64::new(0),
        }
    }

    /// Whether there is a thread to ask.
    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Reports an incident that the runtime is about to act on, and returns once the report is out.
    pub fn report(&self, incident: Incident) {
        if !self.is_open() {
            return;
        }
        let ticket = {
            let mut incidents = lock(&self.incidents);
            incidents.push_back(incident);
            self.fatal.issue()
        };
        self.pipe.notify();
        self.wait_for_thread(|| self.fatal.is_served(ticket));
    }

    /// For the SIGABRT handler: lets a report under way finish, and has unreported traps reported.
    pub fn report_abort(&self) {
        let ticket = self.aborts.issue();
        self.pipe.notify();
        self.wait_for_thread(|| self.aborts.is_served(ticket));
    }

    /// For signal handlers: asks for a report of all waves.
    pub fn request_dump(&self) {
        self.dumps.issue();
        self.pipe.notify();
    }

    /// For signal handlers: the same, and then the process dies of `signal`.
    pub fn request_dump_then_terminate(&self, signal: i32) {
        self.termination.store(signal, SeqCst);
        self.request_dump();
    }

    /// Takes something out of a list that reports read. On return no report is using it, so the
    /// caller may destroy it.
    pub fn between_reports<T>(&self, remove: impl FnOnce() -> T) -> T {
        self.wait_for_all(&self.fatal);
        let removed = remove();
        self.wait_for_all(&self.reports);
        removed
    }

    /// Keeps `exit` from cutting a report short, or from overtaking the abort that it delayed.
    pub fn finish_before_exit(&self) {
        self.wait_for_reports();
        if let last @ 1.. = self.last_fatal_ns.load(SeqCst) {
            let since = Duration::from_nanos(monotonic_ns() - last);
            wait::until(TIME_TO_ABORT.saturating_sub(since), || false);
        }
    }

    pub(super) fn wait_for_reports(&self) {
        for tickets in [&self.fatal, &self.dumps, &self.reports] {
            self.wait_for_all(tickets);
        }
    }

    fn wait_for_all(&self, tickets: &Tickets) {
        if let Some(ticket) = tickets.waiting() {
            self.wait_for_thread(|| tickets.is_served(ticket));
        }
    }

    /// Waits for as long as the thread shows signs of life. Once one caller has given up, the
    /// others do too, until there is a new sign.
    pub(super) fn wait_for_thread(&self, mut done: impl FnMut() -> bool) {
        while !done() && thread::id() != self.thread_id.load(SeqCst) {
            let progress = self.progress.load(SeqCst);
            let is_stuck = || self.gave_up_at.load(SeqCst) == progress;
            let has_news = || {
                if (self.is_held)() {
                    self.made_progress();
                }
                done() || is_stuck() || self.progress.load(SeqCst) != progress
            };
            if !wait::until(self.limit, has_news) || is_stuck() {
                return self.gave_up_at.store(progress, SeqCst);
            }
        }
    }
}

/// The side of the thread.
impl Inbox {
    pub(super) fn open(&self) {
        self.is_open.store(true, SeqCst);
    }

    /// Tells the thread to end.
    pub(super) fn close(&self) {
        self.is_open.store(false, SeqCst);
        self.pipe.notify();
    }

    /// Runs the thread's loop. Nobody is left waiting once that has ended, however it does.
    pub(super) fn attend(&self, serve: impl FnOnce()) {
        struct Leave<'a>(&'a Inbox);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                let inbox = self.0;
                inbox.is_open.store(false, SeqCst);
                lock(&inbox.incidents).clear();
                for tickets in [&inbox.fatal, &inbox.aborts, &inbox.dumps, &inbox.reports] {
                    inbox.serve(tickets, tickets.issued.load(SeqCst));
                }
                inbox.thread_id.store(0, SeqCst);
            }
        }
        self.thread_id.store(thread::id(), SeqCst);
        let _leave = Leave(self);
        serve();
    }

    pub(super) fn made_progress(&self) {
        self.progress.fetch_add(1, SeqCst);
    }

    /// Serves what is waiting: the incidents in order, then any abort that came before the last of
    /// them, and then one dump for all who have asked.
    pub(super) fn serve_all(&self, mut handle: impl FnMut(Request)) {
        let abort = self.aborts.waiting();
        while let Some(incident) = { lock(&self.incidents).pop_front() } {
            handle(Request::Fatal(incident));
            self.last_fatal_ns.store(monotonic_ns(), SeqCst);
            self.serve(&self.fatal, self.fatal.served.load(SeqCst) + 1);
        }
        if let Some(ticket) = abort {
            handle(Request::Abort);
            self.serve(&self.aborts, ticket);
        }
        if let Some(ticket) = self.dumps.waiting() {
            let then_die_of = Some(self.termination.swap(0, SeqCst)).filter(|&signal| signal != 0);
            handle(Request::Dump { then_die_of });
            self.serve(&self.dumps, ticket);
        }
    }

    /// Runs work during which nothing that a report reads may be destroyed.
    pub(super) fn reporting<T>(&self, work: impl FnOnce() -> T) -> T {
        let ticket = self.reports.issue();
        let outcome = work();
        self.serve(&self.reports, ticket);
        outcome
    }

    fn serve(&self, tickets: &Tickets, ticket: u64) {
        tickets.served.fetch_max(ticket, SeqCst);
        self.made_progress();
    }
}

/// What the thread is to do.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    Fatal(Incident),
    Abort,
    Dump { then_die_of: Option<i32> },
}
