//! Replacing the launcher with the program, which must inherit what it would have without one.
//!
//! Before `main`, Rust ignores SIGPIPE and opens `/dev/null` on any closed standard stream. In
//! `exec` it gives SIGPIPE its default action. So what was inherited is noted earlier than that.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::{io, mem, ptr};

struct Inherited {
    sigpipe: libc::sighandler_t,
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_inherited;

extern "C" fn note_inherited() {
    // SAFETY: both calls only ask, and `action` is plain data for the answer.
    INHERITED.get_or_init(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        Inherited {
            sigpipe: action.sa_sigaction,
            is_closed: [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) < 0),
        }
    });
}

/// Runs `command` in place of this process. Returns only if that fails.
pub fn exec(command: &mut Command) -> io::Error {
    let restore = || {
        let Some(inherited) = INHERITED.get() else {
            return Ok(());
        };
        // SAFETY: a disposition that survived an exec is no function, and the flag takes effect
        // only once this program is gone.
        unsafe {
            libc::signal(libc::SIGPIPE, inherited.sigpipe);
            for (stream, _) in (0..).zip(inherited.is_closed).filter(|pair| pair.1) {
                libc::fcntl(stream, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
        Ok(())
    };
    // SAFETY: there is no fork, so the closure runs in a whole process.
    unsafe { command.pre_exec(restore) }.exec()
}
