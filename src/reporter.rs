//! The one reporting thread.

mod breakpoints;
pub mod errands;
mod hang_watch;
mod inbox;
mod output;
pub mod saved_objects;
mod waker;
mod worker;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::agent::Agent;
use crate::debugger::mailbox;
use crate::sys::thread::{self, Thread};
use crate::sys::wait::lock;
use inbox::Inbox;
use worker::Worker;

/// How the rest of the process wakes the thread and waits for it. In non-stop mode, gdb may hold
/// that thread and let the others run.
pub static INBOX: Inbox = Inbox::new(Duration::from_secs(60), mailbox::is_showing);

static THREAD: Mutex<Option<Thread<()>>> = Mutex::new(None);

/// Starts the thread. Its descriptors are opened here, so that the program's own get the same
/// numbers in every run.
pub fn start(agent: &Arc<Agent>) -> io::Result<()> {
    let worker = Worker::new(Arc::clone(agent));
    INBOX.open();
    let thread = thread::spawn(c"rocr-debug", move || worker.run());
    *lock(&THREAD) = Some(thread.inspect_err(|_| INBOX.close())?);
    Ok(())
}

/// Lets the thread finish what it was asked, and says whether it has ended.
pub fn stop() -> bool {
    INBOX.wait_for_reports();
    INBOX.close();
    let Some(thread) = lock(&THREAD).take() else {
        return true;
    };
    INBOX.wait_for_thread(|| thread.is_finished());
    thread.join(Duration::ZERO).is_ok()
}
