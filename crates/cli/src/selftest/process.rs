//! What a child asks of the operating system.

#![allow(unsafe_code)]

use std::{io, ptr};

use super::step::ABORTED;

/// Makes this process end without a core file: on an abort, with its parent, or after `seconds`.
pub fn confine(seconds: u32) -> io::Result<()> {
    // A core pattern that is a pipe ignores the limit, so an abort must not kill the process.
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: a signal handler may call _exit.
        unsafe { libc::_exit(ABORTED) }
    }
    let no_core = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the handler has the type that signal wants, and the other calls only read.
    unsafe {
        libc::signal(libc::SIGABRT, leave as *const () as libc::sighandler_t);
        // A shell ignores it in a background job, and the agent would then leave it alone.
        libc::signal(libc::SIGQUIT, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::alarm(seconds);
        match libc::setrlimit(libc::RLIMIT_CORE, &no_core) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Asks the agent in this process for a dump.
pub fn request_dump() {
    // SAFETY: raise touches no memory.
    unsafe { libc::raise(libc::SIGQUIT) };
}

/// Addresses that neither the CPU nor, even with XNACK, a GPU can reach, and that nothing will take.
pub fn reserve_unreachable(bytes: usize) -> io::Result<u64> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
    match unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address as u64),
    }
}
