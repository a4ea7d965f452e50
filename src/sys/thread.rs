//! The agent's threads.
//!
//! They are plain pthreads. Starting one of the standard library's takes the loader's lock (see
//! [`super::loader`]), and so does the first use of a channel, or of any `thread_local!` that has
//! a destructor.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::{self, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::time::Duration;
use std::{io, ptr};

use super::loader::Library;
use super::signal::Blocked;
use super::wait::{Countdown, lock};

/// glibc takes the program's static thread-local storage out of a thread's stack. Fortran's and
/// OpenMP's `threadprivate` arrays make that megabytes.
static STACK_SIZE: LazyLock<usize> = LazyLock::new(|| {
    let storage = |library: &Library| {
        library
            .segments(libc::PT_TLS)
            .map(|it| it.len())
            .sum::<usize>()
    };
    (8 << 20) + Library::all().iter().map(storage).sum::<usize>()
});

/// `None` until the work is done.
type Outcome<T> = Option<Result<T, Failure>>;
type Body = Box<dyn FnOnce() + Send>;

thread_local! {
    static IS_OURS: Cell<bool> = const { Cell::new(false) };
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// The calling thread's kernel id.
pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get() as u32
}

/// Renames the calling thread. The kernel keeps 15 bytes.
pub fn rename(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// A running thread, which is left to itself if this is dropped.
pub struct Thread<T> {
    handle: libc::pthread_t,
    outcome: Arc<(Mutex<Outcome<T>>, Condvar)>,
}

/// Why work gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// It is still going on.
    #[error("it stalled")]
    Stalled,
    /// It panicked.
    #[error("of a bug in the agent")]
    Panicked,
    /// It never began.
    #[error("the process cannot start a thread: {0}")]
    NoThread(io::Error),
}

/// Starts a thread that blocks all signals: it must take none that is meant for the program, and a
/// write to a closed pipe or a full file must fail rather than end the process.
pub fn spawn<T: Send + 'static>(
    name: &'static CStr,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<Thread<T>> {
    let outcome = Arc::new((Mutex::new(None), Condvar::new()));
    let shared = Arc::clone(&outcome);
    let handle = create(Box::new(move || {
        rename(name);
        IS_OURS.set(true);
        let result = catch_unwind(AssertUnwindSafe(work)).map_err(|_| Failure::Panicked);
        *lock(&shared.0) = Some(result);
        shared.1.notify_one();
    }))?;
    Ok(Thread { handle, outcome })
}

fn create(body: Body) -> io::Result<libc::pthread_t> {
    extern "C" fn start(body: *mut c_void) -> *mut c_void {
        // SAFETY: `create` has given up the box.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        // Dropping a result that nobody waits for may panic too.
        let _ = catch_unwind(AssertUnwindSafe(body));
        ptr::null_mut()
    }
    let _inherited = Blocked::all();
    let (mut handle, mut attributes) = (0, MaybeUninit::uninit());
    let body = Box::into_raw(Box::new(body));
    // SAFETY: the attributes are made before their use, and the box goes to exactly one owner.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), *STACK_SIZE);
        let errno = libc::pthread_create(&mut handle, attributes.as_ptr(), start, body.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if errno != 0 {
            drop(Box::from_raw(body));
            return Err(io::Error::from_raw_os_error(errno));
        }
    }
    Ok(handle)
}

impl<T> Thread<T> {
    /// Whether its work is done.
    pub fn is_finished(&self) -> bool {
        lock(&self.outcome.0).is_some()
    }

    /// Waits for its result. If that comes after the limit, the thread drops it.
    pub fn join(mut self, limit: Duration) -> Result<T, Failure> {
        let (mut limit, (outcome, arrived)) = (Countdown::new(limit), &*self.outcome);
        while !self.is_finished() {
            let wait =
                |step| drop(arrived.wait_timeout_while(lock(outcome), step, |it| it.is_none()));
            limit.wait(wait).ok_or(Failure::Stalled)?;
        }
        // SAFETY: the thread is neither joined nor detached, and the handle is not used again.
        unsafe { libc::pthread_join(mem::take(&mut self.handle), ptr::null_mut()) };
        lock(outcome).take().unwrap_or(Err(Failure::Stalled))
    }
}

impl<T> Drop for Thread<T> {
    fn drop(&mut self) {
        if self.handle != 0 {
            // SAFETY: `join` has not taken the handle.
            unsafe { libc::pthread_detach(self.handle) };
        }
    }
}

/// Makes [`within`] start no thread during `work`. That is for when gdb has resumed this thread
/// alone, and keeps the time itself.
pub fn alone<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALONE.set(self.0);
        }
    }
    let _restore = Restore(IS_ALONE.replace(true));
    work()
}

/// Runs work that may block for ever on a thread of its own.
///
/// If there is none to be had, a thread of ours does the work itself: those who wait for it have
/// limits of their own.
pub fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || {
        let work = lock(&work).take();
        work.expect("it runs in one place")()
    };
    if IS_ALONE.get() {
        return Ok(run());
    }
    match spawn(c"rocr-debug-call", run.clone()) {
        Ok(thread) => thread.join(limit),
        Err(_) if IS_OURS.get() => Ok(run()),
        Err(error) => Err(Failure::NoThread(error)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    #[test]
    fn work_ends_in_a_result_a_panic_or_a_stall() {
        assert_ne!(within(LONG, id).unwrap(), id());
        assert_eq!(alone(|| within(LONG, id)).unwrap(), id());
        assert!(matches!(
            within(LONG, || panic!()),
            Err::<(), _>(Failure::Panicked)
        ));
        let (_never, receiver) = mpsc::channel::<()>();
        let stalled = within(Duration::from_millis(10), move || receiver.recv());
        assert!(matches!(stalled, Err(Failure::Stalled)));
    }
}
