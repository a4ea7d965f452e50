//! What every entry from the host's code must observe: no panic gets out, and a forked child,
//! which has our locks but not our threads, does nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

static INERT: AtomicBool = AtomicBool::new(false);

/// Whether this process is a child forked while the agent ran.
#[inline]
pub fn inert() -> bool {
    INERT.load(Ordering::Relaxed)
}

/// Switches the agent off for good.
pub fn become_inert() {
    INERT.store(true, Ordering::Relaxed);
}

/// Runs the agent's part of a hook. Gives `None` if it panicked, or in a forked child.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    if inert() {
        return None;
    }
    catch_unwind(AssertUnwindSafe(work)).ok()
}
