//! Signal handlers. They only wake the reporting thread (and on an abort wait for it), and then
//! do what the program's own disposition would have done.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{mem, ptr};

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGINT, SIGQUIT, SIGTERM};

use crate::settings::Settings;
use crate::{boundary, reporter};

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
    for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
        let wanted = match signal {
            SIGABRT => true,
            SIGQUIT => !settings.options.disable_signals,
            _ => settings.report_on_termination,
        };
        // A handler installed over ours may chain to it, and must not be chained to in turn.
        if !wanted || previous.replaced.swap(true, Ordering::Relaxed) {
            continue;
        }
        let mut action = disposition(signal);
        previous
            .handler
            .store(action.sa_sigaction, Ordering::Release);
        previous
            .flags
            .store(action.sa_flags as usize, Ordering::Release);
        if [SIG_DFL, SIG_IGN].contains(&action.sa_sigaction) {
            action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
        }
        action.sa_flags |= libc::SA_SIGINFO;
        action.sa_sigaction = ours();
        // SAFETY: the handler takes SA_SIGINFO's arguments, and is never unloaded.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
}

/// Puts the program's dispositions back, except where it has replaced ours since.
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

/// Ends the process as a signal's default action does.
pub fn terminate(signal: c_int) {
    // SAFETY: both calls are async-signal-safe and take no pointer.
    unsafe {
        libc::signal(signal, SIG_DFL);
        libc::kill(libc::getpid(), signal);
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
    // If the program's later handler has called us, what follows is for that one to decide.
    let by_default = handler == SIG_DFL && disposition(signal).sa_sigaction == ours();
    let active = !boundary::inert() && reporter::is_running();

    // SAFETY: errno is this thread's. The calls are async-signal-safe, and the program's handler
    // gets the arguments that its flags ask for.
    unsafe {
        let errno = *libc::__errno_location();
        match signal {
            SIGABRT if active => reporter::report_abort(),
            SIGINT | SIGTERM if active && by_default => {
                // A second one ends the process even if the report is stuck.
                libc::signal(signal, SIG_DFL);
                reporter::request_dump_then_terminate(signal);
            }
            _ if active => reporter::request_dump(),
            _ => {}
        }
        *libc::__errno_location() = errno;

        if by_default && (signal == SIGABRT || !active) {
            libc::signal(signal, SIG_DFL);
            libc::raise(signal);
        } else if ![SIG_DFL, SIG_IGN].contains(&handler) {
            let handler = ptr::with_exposed_provenance::<c_void>(handler);
            if previous.flags.load(Ordering::Acquire) as c_int & libc::SA_SIGINFO != 0 {
                mem::transmute::<
                    *const c_void,
                    extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
                >(handler)(signal, info, context);
            } else {
                mem::transmute::<*const c_void, extern "C" fn(c_int)>(handler)(signal);
            }
        }
    }
}
