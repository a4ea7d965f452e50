//! Waits with a limit. Time is counted in short steps, so that a stop in a debugger, however
//! long, uses up only one step. None of them is a point where a thread can be cancelled.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use rustix::thread::{Timespec, nanosleep};

/// How long a report waits for a lock that a hook holds.
pub const HOOK_LOCK_LIMIT: Duration = Duration::from_secs(1);

/// The pause between two looks at a condition.
const POLL: Duration = Duration::from_millis(1);
const STEP: Duration = Duration::from_millis(50);

/// What is left of a limit.
pub struct Countdown(Duration);

impl Countdown {
    /// All of `limit`.
    pub fn new(limit: Duration) -> Self {
        Self(limit)
    }

    /// Lets `block` take up to the step that it is given; `None` once no time is left.
    pub fn wait(&mut self, block: impl FnOnce(Duration)) -> Option<()> {
        let (start, step) = (Instant::now(), STEP.min(self.0));
        (!step.is_zero()).then(|| {
            block(step);
            self.0 -= start.elapsed().min(step);
        })
    }
}

/// Polls until `done`, and says whether that came within the limit. Safe in a signal handler if
/// `done` is.
pub fn until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    let (mut limit, pause) = (
        Countdown::new(limit),
        Timespec::try_from(POLL).unwrap_or_default(),
    );
    while !done() {
        if limit.wait(|_| drop(nanosleep(&pause))).is_none() {
            return false;
        }
    }
    true
}

/// Takes a lock that a stuck thread may hold. A panic under it costs at most one entry of a list,
/// so poisoning is ignored.
pub fn lock_within<T>(mutex: &Mutex<T>, limit: Duration) -> Option<MutexGuard<'_, T>> {
    let mut guard = None;
    until(limit, || {
        guard = match mutex.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        };
        guard.is_some()
    });
    guard
}

/// Takes a lock whose holders never wait for anything.
#[inline]
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stop_uses_up_one_step() {
        let mut limit = Countdown::new(STEP * 2);
        let mut stop = || limit.wait(|_| std::thread::sleep(STEP * 3));
        assert_eq!([stop(), stop(), stop()], [Some(()), Some(()), None]);
    }
}
