//! Signal masks and default actions. All of this is safe in a signal handler.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::{self, MaybeUninit};
use std::ptr;

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, sigset_t};

/// A thread that blocks one of these, and then causes it, ends the process with no handler run.
const SYNCHRONOUS: [c_int; 6] = [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

const fn all_but(signals: &[c_int]) -> sigset_t {
    let mut words = [u64::MAX; size_of::<sigset_t>() / 8];
    let mut index = 0;
    while index < signals.len() {
        words[0] &= !(1 << (signals[index] - 1));
        index += 1;
    }
    // SAFETY: a `sigset_t` is an array of bits, of which bit 0 stands for signal 1.
    unsafe { mem::transmute(words) }
}

/// Keeps signals from the calling thread until it is dropped.
pub struct Blocked(MaybeUninit<sigset_t>);

impl Blocked {
    /// Every signal.
    pub fn all() -> Self {
        Self::new(&const { all_but(&[]) })
    }

    /// All but those that the thread itself causes.
    #[inline(always)]
    pub fn asynchronous() -> Self {
        Self::new(&const { all_but(&SYNCHRONOUS) })
    }

    #[inline(always)]
    fn new(signals: &sigset_t) -> Self {
        let mut before = Self(MaybeUninit::uninit());
        // SAFETY: both pointers are to whole sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, before.0.as_mut_ptr()) };
        before
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: `new` has filled the set in.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, self.0.as_ptr(), ptr::null_mut()) };
    }
}

/// Gives a signal its default action.
pub fn reset(signal: c_int) {
    // SAFETY: the default action runs no code in the process.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Ends the process as a signal's default action does.
pub fn terminate(signal: c_int) {
    reset(signal);
    // SAFETY: the calls take no pointer.
    unsafe { libc::kill(libc::getpid(), signal) };
}

/// From a handler: takes the signal's default action once the outermost handler has returned.
pub fn default_on_return(signal: c_int) {
    // The return puts the mask back.
    mem::forget(Blocked::asynchronous());
    reset(signal);
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
}
