//! What `--check` has written. It goes through the reporting thread, so that it neither mixes with
//! a fault's report nor is cut short by the abort that follows one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rocr_debug_snapshot::Snapshot;

use super::INBOX;
use crate::capture::LiveProcess;
use crate::sys::wait::lock;

pub(super) enum Errand {
    Report(Box<Snapshot>, LiveProcess),
    Write(String),
}

static WAITING: Mutex<VecDeque<(Errand, Arc<AtomicBool>)>> = Mutex::new(VecDeque::new());

fn run(errand: Errand) {
    let is_done = Arc::new(AtomicBool::new(false));
    lock(&WAITING).push_back((errand, Arc::clone(&is_done)));
    INBOX.pipe.notify();
    INBOX.wait_for_thread(|| is_done.load(Ordering::SeqCst) || !INBOX.is_open());
}

/// Reports a finding, and returns once the report is out.
pub fn report(snapshot: Snapshot, target: LiveProcess) {
    run(Errand::Report(Box::new(snapshot), target));
}

/// Writes text to where reports go.
pub fn write(text: String) {
    run(Errand::Write(text));
}

/// Only one, so that a fault never waits for more.
pub(super) fn serve_one(serve: impl FnOnce(Errand)) {
    let Some((errand, is_done)) = lock(&WAITING).pop_front() else {
        return;
    };
    serve(errand);
    is_done.store(true, Ordering::SeqCst);
    INBOX.pipe.notify();
}
