//! `--check`: has each launch that is new worked out by a helper, and remembers the answers.

mod book;
mod idle;
mod launch;
mod tally;
mod verdicts;
mod worker;

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocr_debug_snapshot::check::Coverage;
use rocr_debug_snapshot::options::{Check, Suppressions};

use crate::agent::Agent;
use crate::helper::Launcher;
use crate::ledger::thread::Thread;
use crate::ledger::{LaunchLog, extents};
use crate::log::log;
use crate::reporter;
use crate::sys::thread;
use crate::sys::wait::{self, lock};
use book::{Book, SHARED};
use launch::Launch;
use verdicts::Known;

/// How long a launch or an exit waits for the helper to answer anything.
const PATIENCE: Duration = Duration::from_secs(60);

const TIME_BEFORE_ABORT: Duration = Duration::from_secs(10);

static EXIT_CODE: AtomicU8 = AtomicU8::new(0);
static THREAD: Mutex<Option<thread::Thread<()>>> = Mutex::new(None);

#[inline]
pub fn is_on() -> bool {
    extents::are_kept()
}

/// Starts to check, if that is asked for. It comes before the first allocation.
pub fn start(agent: &Arc<Agent>) {
    let Some(depth) = agent.settings.options.check else {
        return;
    };
    *lock(&SHARED.book) = Some(Book::new(depth == Check::All));
    let mut suppressions = Suppressions::default();
    for path in &agent.settings.options.suppressions {
        (suppressions.add_file(path).iter()).for_each(|mistake| log!(Error, "{mistake}"));
    }
    let (agent, launcher) = (Arc::clone(agent), Launcher::new());
    let work = move || worker::Worker::new(agent, launcher, suppressions).run();
    match thread::spawn(c"rocr-debug-chk", work) {
        Ok(thread) => {
            *lock(&THREAD) = Some(thread);
            extents::keep(true);
        }
        Err(error) => log!(Error, "--check is off: cannot start a thread: {error}"),
    }
}

/// Called before the doorbell rings for some packets.
#[inline(never)]
pub fn launched(log: &LaunchLog, packets: Range<u64>, thread: &Thread) {
    // The runtime's own kernels copy and fill whatever they are told to, blocks or no blocks.
    if thread.is_in_call {
        return;
    }
    for index in packets.clone() {
        if let Some(launch) = Launch::read(log, index) {
            // The GPU has not been told of the packets before it, so they cannot be waited for.
            consider(launch, index == packets.start);
        }
    }
}

fn consider(mut launch: Launch, can_wait: bool) {
    let look_up = |book: &mut Book| (book.count_if_known(&launch, can_wait), book.is_thorough);
    let Some((Known::No, is_thorough)) = SHARED.with(look_up) else {
        return;
    };
    let is_held = is_thorough && can_wait && idle::wait(launch.queue, launch.index);
    if !is_held && can_wait && idle::is_now(launch.queue, launch.index) {
        launch.copy_small_buffers();
    }
    launch.question.is_held = is_held;
    if !wait_for(Book::has_room) {
        let why = "the checks had fallen too far behind".into();
        SHARED.with(|book| book.tally.count("", Coverage::Nothing(why), 1));
        return;
    }
    let ticket = SHARED.with(|book| book.submit(launch));
    SHARED.has_work.notify_one();
    if let Some(ticket) = ticket.filter(|_| is_held) {
        wait_for(|book| book.answered >= ticket);
        SHARED.with(|book| book.release(ticket));
    }
}

/// Waits for as long as answers keep coming. Once a wait has failed, so do all until the next answer.
fn wait_for(done: impl Fn(&mut Book) -> bool) -> bool {
    loop {
        let Some((answered, is_stuck)) =
            SHARED.with(|it| (it.answered, it.gave_up_at == Some(it.answered)))
        else {
            return false;
        };
        let limit = if is_stuck { Duration::ZERO } else { PATIENCE };
        let has_news = wait::until(limit, || {
            SHARED
                .with(|it| done(it) || it.answered != answered)
                .unwrap_or(true)
        });
        if SHARED.with(&done) == Some(true) {
            return true;
        } else if !has_news {
            SHARED.with(|book| book.gave_up_at = Some(answered));
            return false;
        }
    }
}

/// Lets the findings of earlier launches come out before a fault's abort. One may be its cause.
pub fn catch_up() {
    wait::until(TIME_BEFORE_ABORT, || {
        SHARED.with(|book| book.is_idle()).unwrap_or(true)
    });
}

/// The status that `--error-exitcode` asks for, if there has been a finding.
pub fn exit_code() -> Option<u8> {
    Some(EXIT_CODE.load(Ordering::Relaxed)).filter(|&it| it != 0)
}

/// Finishes the checks, and writes their summary.
pub fn finish(agent: &Agent) {
    let Some(thread) = lock(&THREAD).take() else {
        return;
    };
    extents::keep(false);
    wait_for(|book| book.is_idle());
    let Some(book) = lock(&SHARED.book).take() else {
        return;
    };
    SHARED.has_work.notify_one();
    let _ = thread.join(Duration::from_secs(1));
    let tally = book.close();
    if tally.has_findings() || agent.settings.options.check_summary {
        reporter::errands::write(tally.summary());
    }
    if let Some(code) = agent
        .settings
        .options
        .error_exit_code
        .filter(|_| tally.has_findings())
    {
        EXIT_CODE.store(code.get(), Ordering::Relaxed);
    }
}
