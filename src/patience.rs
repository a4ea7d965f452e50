//! Waits with a limit. Time is counted in short steps, so that a stop in a debugger, however
//! long, uses up only one step.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::Duration;

use crate::os;

/// The pause between two looks at a condition.
const POLL: Duration = Duration::from_millis(1);
const STEP: Duration = Duration::from_millis(50);

/// Polls until `done`, and says whether that came within the limit. Safe in a signal handler if
/// `done` is.
pub fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    for _ in 0..limit.as_millis() {
        if done() {
            return true;
        }
        thread::sleep(POLL);
    }
    done()
}

/// Takes a lock that a stuck thread may hold. A panic under it costs at most one entry of a list,
/// so poisoning is ignored.
pub fn lock_within<T>(mutex: &Mutex<T>, limit: Duration) -> Option<MutexGuard<'_, T>> {
    let mut guard = None;
    wait_until(limit, || {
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
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work that was given up on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stalled;

thread_local! {
    static ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Makes [`within`] start no thread during `work`. That is for when gdb has resumed this thread
/// alone, and keeps the time itself.
pub fn on_this_thread<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            ALONE.set(self.0);
        }
    }
    let _restore = Restore(ALONE.replace(true));
    work()
}

/// Runs work that may block for ever on a thread of its own. If it ends after the limit, that
/// thread drops its result.
pub fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Stalled> {
    if ALONE.get() {
        return Ok(work());
    }
    let (sender, receiver) = mpsc::channel();
    let worker = os::spawn("rocr-debug-call", move || drop(sender.send(work())));
    let worker = worker.map_err(|_| Stalled)?;
    for _ in 0..limit.as_millis().div_ceil(STEP.as_millis()) {
        match receiver.recv_timeout(STEP) {
            Ok(result) => return worker.join().map(|()| result).map_err(|_| Stalled),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Err(Stalled)
}
