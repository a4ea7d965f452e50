//! What every entry from the program's code must observe.
//!
//! No panic gets out, and a forked child, which has our locks but not our threads, does nothing.
//! The calling thread may have a small stack and a cancellation pending, so only short work with
//! no call into libc runs in [`contain`]. All other work runs [`aside`].
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use corosensei::stack::DefaultStack;

use super::signal::Blocked;
use super::wait::lock;

const STACK_SIZE: usize = 1 << 20;
const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

static INERT: AtomicBool = AtomicBool::new(false);
/// Those that no thread is on. There are as many as have been needed at once.
static STACKS: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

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
#[inline(always)]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    if inert() {
        return None;
    }
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// [`contain`], on a stack of ours, and leaving no trace on the thread. It costs two system calls.
///
/// Signals wait meanwhile, so `work` must not wait for a lock that is also taken outside: a garbage
/// collector may have stopped its holder by a signal, and be waiting for this thread to stop too.
#[inline]
pub fn aside<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (mut work, mut result) = (Some(work), None);
    if !inert() {
        switch_stacks(&mut || result = contain(work.take().expect("it is called once")));
    }
    result
}

#[inline(never)]
fn switch_stacks(work: &mut dyn FnMut()) {
    // A handler of the program's expects the thread's own stack: a garbage collector's scans it.
    let _signals = Blocked::asynchronous();
    let _errno = KeptErrno::new();
    let mut cancellation = 0;
    // SAFETY: the pointer is to a local, which holds the state until it is put back.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancellation) };
    match take_stack() {
        Some(mut stack) => {
            corosensei::on_stack(&mut stack, work);
            lock(&STACKS).push(stack);
        }
        None => work(),
    }
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(cancellation, &mut cancellation) };
}

#[inline(never)]
fn take_stack() -> Option<DefaultStack> {
    let idle = lock(&STACKS).pop();
    idle.or_else(|| DefaultStack::new(STACK_SIZE).ok())
}

/// Puts the thread's `errno` back when it is dropped.
pub struct KeptErrno(c_int);

impl KeptErrno {
    /// Notes it. Safe in a signal handler.
    pub fn new() -> Self {
        // SAFETY: libc gives each thread a valid `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::{fs, io, thread};

    use super::*;

    #[test]
    fn work_aside_may_need_more_stack_than_the_thread_has() {
        let small = thread::Builder::new().stack_size(32 << 10);
        let large = || aside(|| black_box([7u8; 100 << 10])[9]);
        assert_eq!(small.spawn(large).unwrap().join().unwrap(), Some(7));
    }

    #[test]
    fn it_keeps_errno_and_its_panic() {
        fs::read("/").unwrap_err();
        let outcome = aside(|| fs::read("/no such file").unwrap());
        assert_eq!(
            io::Error::last_os_error().raw_os_error(),
            Some(libc::EISDIR)
        );
        assert_eq!(outcome, None);
    }
}
