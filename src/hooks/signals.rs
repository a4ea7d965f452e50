//! Signal handlers. They only wake the reporting thread (and on an abort wait for it), and then
//! do what the program's own disposition would have done.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGINT, SIGQUIT, SIGTERM};

use crate::reporter::INBOX;
use crate::settings::Settings;
use crate::sys::boundary::{self, KeptErrno};
use crate::sys::signal;

const SIGNALS: [c_int; 4] = [SIGABRT, SIGQUIT, SIGINT, SIGTERM];

/// What the program had installed.
struct Previous {
    /// Whether our handler is anywhere in the signal's chain.
    replaced: AtomicBool,
    handler: AtomicUsize,
    flags: AtomicUsize,
}

static PREVIOUS: [Previous; SIGNALS.len()] = [const {
    Previous {
        replaced: AtomicBool::new(false),
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicUsize::new(0),
    }
}; SIGNALS.len()];

fn ours() -> usize {
    (on_signal as *const ()).expose_provenance()
}

fn disposition(signal: c_int) -> libc::sigaction {
    // SAFETY: `sigaction` is plain data, which the call only fills in.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// Installs the handlers that the settings call for.
pub fn install(settings: &Settings) {
    // A script's `COMMAND &` ignores both of the keyboard's signals (POSIX shell, 2.11). The
    // program has not asked for that, and `kill -QUIT $!` is still to give a dump.
    let is_background_job = disposition(SIGINT).sa_sigaction == SIG_IGN;
    for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
        let wanted = match signal {
            SIGABRT => true,
            SIGQUIT => !settings.options.disable_signals,
            _ => settings.report_on_termination,
        };
        let mut action = disposition(signal);
        // An ignored signal is ignored in the program's children too, and a handled one is not.
        let must_stay = action.sa_sigaction == SIG_IGN && !(signal == SIGQUIT && is_background_job);
        // A handler installed over ours may chain to it, and must not be chained to in turn.
        if !wanted || must_stay || previous.replaced.swap(true, Ordering::Relaxed) {
            continue;
        }
        previous
            .handler
            .store(action.sa_sigaction, Ordering::Release);
        previous
            .flags
            .store(action.sa_flags as usize, Ordering::Release);
        if [SIG_DFL, SIG_IGN].contains(&action.sa_sigaction) {
            action.sa_flags = libc::SA_RESTART;
        }
        action.sa_flags |= libc::SA_SIGINFO;
        action.sa_sigaction = ours();
        // SAFETY: the handler takes SA_SIGINFO's arguments, and is never unloaded.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
}

/// Puts the program's dispositions back, except where it has replaced ours since. Safe after a fork.
pub fn uninstall() {
    for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
        let mut action = disposition(signal);
        if action.sa_sigaction == ours() {
            action.sa_sigaction = previous.handler.load(Ordering::Acquire);
            action.sa_flags = previous.flags.load(Ordering::Acquire) as c_int;
            // SAFETY: this is the disposition that `install` found.
            unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
        } else if ![SIG_DFL, SIG_IGN].contains(&action.sa_sigaction) {
            continue;
        }
        previous.replaced.store(false, Ordering::Relaxed);
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(previous) = SIGNALS
        .iter()
        .position(|&known| known == signal)
        .map(|index| &PREVIOUS[index])
    else {
        return;
    };
    let handler = previous.handler.load(Ordering::Acquire);
    // A later handler of the program's calls us where it would have found no handler. On an abort
    // it would then have let the process die; for the others, that is for it to decide.
    let by_default =
        handler == SIG_DFL && (signal == SIGABRT || disposition(signal).sa_sigaction == ours());
    let active = !boundary::inert() && INBOX.is_open();

    let errno = KeptErrno::new();
    match signal {
        SIGABRT if active => INBOX.report_abort(),
        SIGINT | SIGTERM if active && by_default => {
            // A second one ends the process even if the report is stuck.
            signal::reset(signal);
            INBOX.request_dump_then_terminate(signal);
        }
        _ if active => INBOX.request_dump(),
        _ => {}
    }
    drop(errno);

    if by_default && (signal == SIGABRT || !active) {
        signal::default_on_return(signal);
    } else if ![SIG_DFL, SIG_IGN].contains(&handler) {
        type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        let handler = ptr::with_exposed_provenance::<c_void>(handler);
        // SAFETY: the program's handler gets the arguments that its flags ask for.
        unsafe {
            if previous.flags.load(Ordering::Acquire) as c_int & libc::SA_SIGINFO != 0 {
                mem::transmute::<*const c_void, WithInfo>(handler)(signal, info, context);
            } else {
                mem::transmute::<*const c_void, extern "C" fn(c_int)>(handler)(signal);
            }
        }
    }
}
