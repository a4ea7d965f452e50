//! The threads that are waiting for a signal.

use std::sync::Mutex;

use rocr_debug_snapshot::{Missing, Wait};

use super::{clock, thread};
use crate::sys::allocator;
use crate::sys::boundary::contain;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

const WHAT: &str = "waiting threads";
const MAX_WAITS: usize = 256;

static WAITS: Mutex<Vec<Wait>> = Mutex::new(Vec::new());

/// Also makes all the room that it will need.
pub(super) fn reset() {
    *lock(&WAITS) = Vec::with_capacity(MAX_WAITS);
}

/// Makes a call that waits for a signal.
#[inline]
pub fn waiting<T>(signal: u64, forward: impl FnOnce() -> T) -> T {
    let thread = contain(|| begin(signal));
    let result = forward();
    if let Some(thread) = thread {
        contain(|| lock(&WAITS).retain(|wait| wait.begun.thread != thread));
    }
    result
}

#[inline(never)]
fn begin(signal: u64) -> u32 {
    let begun = thread::event();
    let (thread, mut waits) = (begun.thread, lock(&WAITS));
    if waits.len() < waits.capacity() {
        waits.push(Wait { signal, begun });
    }
    thread
}

/// The waits in progress, oldest first.
pub fn all() -> Result<Vec<Wait>, Missing> {
    let waits = lock_within(&WAITS, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(WHAT))?;
    let mut all = allocator::collect(waits.iter().cloned())
        .map_err(|why| Missing::new(WHAT, why.to_string()))?;
    drop(waits);
    let nanoseconds = clock::to_nanoseconds();
    for Wait { begun, .. } in &mut all {
        begun.time_ns = nanoseconds(begun.time_ns);
    }
    Ok(all)
}
