//! What the hooks keep for each thread.
//!
//! It hangs on a pthread key. A `thread_local!` with a destructor would take the loader's lock on
//! first use, and be gone by the time that the program's static destructors free their buffers.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;

use once_cell::sync::Lazy;
use rocr_debug_snapshot::{HostEvent, HostStack};

use super::clock;
use super::reservations::Reservations;
use crate::stack::Unwinder;
use crate::sys::boundary::aside;
use crate::sys::thread;

pub struct Thread {
    pub id: u32,
    pub unwinder: Unwinder,
    pub reservations: Reservations,
    /// Whether it is allocating, copying or filling.
    pub is_in_call: bool,
    /// The size that it is asking PyTorch's allocator for.
    pub tensor_size: Option<u64>,
}

impl Thread {
    /// [`event`], with only the frames of Python if there are any.
    #[inline]
    pub fn python_event(&mut self) -> HostEvent {
        let python = self.unwinder.capture_python().cloned();
        let stack = python.or_else(|| self.unwinder.capture().cloned());
        HostEvent {
            time_ns: clock::ticks(),
            thread: self.id,
            stack: stack.unwrap_or_default(),
        }
    }
}

static KEY: Lazy<Option<libc::pthread_key_t>> = Lazy::new(|| {
    let mut key = 0;
    // SAFETY: the library is never unloaded, so the destructor outlives every thread.
    (unsafe { libc::pthread_key_create(&mut key, Some(destroy)) } == 0).then_some(key)
});

unsafe extern "C" fn destroy(thread: *mut c_void) {
    // SAFETY: `create` boxed the value, and the key has been cleared of it.
    drop(unsafe { Box::from_raw(thread.cast::<RefCell<Thread>>()) });
}

#[cold]
fn create_aside(key: libc::pthread_key_t) -> Option<*mut c_void> {
    aside(|| create(key))?
}

fn create(key: libc::pthread_key_t) -> Option<*mut c_void> {
    let thread = Box::into_raw(Box::new(RefCell::new(Thread {
        id: thread::id(),
        unwinder: Unwinder::new(),
        reservations: Reservations::default(),
        is_in_call: false,
        tensor_size: None,
    })));
    // SAFETY: the key is valid, and the box is freed here only if the key did not take it.
    unsafe {
        if libc::pthread_setspecific(key, thread.cast()) != 0 {
            destroy(thread.cast());
            return None;
        }
    }
    Some(thread.cast())
}

/// Runs `work` on the calling thread's state, unless a signal handler has interrupted a hook.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let key = (*KEY)?;
    // SAFETY: the key is valid.
    let mut state = unsafe { libc::pthread_getspecific(key) };
    if state.is_null() {
        state = create_aside(key)?;
    }
    // SAFETY: the value is this thread's own, and is destroyed only as the thread exits.
    let state = unsafe { &*state.cast::<RefCell<Thread>>() };
    state
        .try_borrow_mut()
        .ok()
        .map(|mut thread| work(&mut thread))
}

/// [`event`], without a stack.
#[inline]
pub fn moment() -> HostEvent {
    HostEvent {
        time_ns: clock::ticks(),
        thread: with(|thread| thread.id).unwrap_or_else(thread::id),
        stack: HostStack::default(),
    }
}

/// Here and now. The time is in ticks until a report reads it.
#[inline]
pub fn event() -> HostEvent {
    let known = with(|thread| Some((thread.id, thread.unwinder.capture()?.clone()))).flatten();
    let (thread, stack) = known.unwrap_or_else(|| (thread::id(), HostStack::default()));
    HostEvent {
        time_ns: clock::ticks(),
        thread,
        stack,
    }
}
