//! The program's queues: hooks on their creation and destruction, and on their error callbacks.
#![allow(unsafe_code)]

mod descriptors;

use std::cell::Cell;
use std::ffi::c_void;

use rocr_debug_snapshot::Incident;

use crate::agent;
use crate::checker;
use crate::debugger::lists;
use crate::hip;
use crate::hsa::slots::{self, QueueCallback as Callback};
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_queue_t, hsa_status_t};
use crate::hsa::table::core_slot;
use crate::hsa::{Hook, Runtime};
use crate::ledger::queues::{self, ProgramCallback};
use crate::ledger::{launches, thread};
use crate::log::{self, log};
use crate::reporter::INBOX;
use crate::sys::boundary::{self, aside, contain};

type Create = unsafe extern "C" fn(
    hsa_agent_t,
    u32,
    u32,
    Callback,
    *mut c_void,
    u32,
    u32,
    *mut *mut hsa_queue_t,
) -> hsa_status_t;
type Destroy = unsafe extern "C" fn(*mut hsa_queue_t) -> hsa_status_t;

static CREATE: Hook<Create> = Hook::new();
static CREATE_INTERCEPTED: Hook<Create> = Hook::new();
static DESTROY: Hook<Destroy> = Hook::new();

thread_local! {
    /// Another tool may answer one hooked call by making another.
    static CREATING: Cell<bool> = const { Cell::new(false) };
}

/// Installs the hooks.
pub fn install(runtime: &Runtime) {
    let table = &runtime.table;
    table.hook(core_slot!(hsa_queue_create_fn), &CREATE, create);
    table.hook(core_slot!(hsa_queue_destroy_fn), &DESTROY, destroy);
    // Profilers make their queues with this.
    table.hook(
        slots::QUEUE_INTERCEPT_CREATE,
        &CREATE_INTERCEPTED,
        create_intercepted,
    );
    descriptors::install(runtime);
}

/// Runs a creation with the program's callbacks wrapped, unless they are already.
fn outermost(wrapped: impl FnOnce() -> hsa_status_t) -> Option<hsa_status_t> {
    if boundary::inert() || CREATING.replace(true) {
        return None;
    }
    let status = wrapped();
    CREATING.set(false);
    Some(status)
}

macro_rules! creation_hook {
    ($name:ident, $hook:ident) => {
        unsafe extern "C" fn $name(
            agent: hsa_agent_t,
            size: u32,
            kind: u32,
            function: Callback,
            data: *mut c_void,
            private_size: u32,
            group_size: u32,
            queue: *mut *mut hsa_queue_t,
        ) -> hsa_status_t {
            // SAFETY: the caller's own call, with a callback that gets the data it expects.
            let pass_on = |function, data| unsafe {
                $hook.previous()(
                    agent,
                    size,
                    kind,
                    function,
                    data,
                    private_size,
                    group_size,
                    queue,
                )
            };
            let wrapped = || {
                let callback = Box::new(ProgramCallback { function, data });
                let status = pass_on(Some(on_error), (&raw const *callback).cast_mut().cast());
                if status == HSA_STATUS_SUCCESS {
                    // SAFETY: on success the runtime has stored a live queue there.
                    unsafe { created(agent, *queue, callback) };
                }
                status
            };
            outermost(wrapped).unwrap_or_else(|| pass_on(function, data))
        }
    };
}

creation_hook!(create, CREATE);
creation_hook!(create_intercepted, CREATE_INTERCEPTED);

/// # Safety
/// `queue` is live.
unsafe fn created(agent: hsa_agent_t, queue: *mut hsa_queue_t, callback: Box<ProgramCallback>) {
    // SAFETY: the caller's promise.
    let (address, id) = (queue.expose_provenance(), unsafe { (*queue).id });
    // On the caller's own stack.
    let stack = contain(thread::event).unwrap_or_default().stack;
    aside(|| {
        let is_new = queues::add(address, id, callback);
        // SAFETY: the caller's promise; `destroy` tells the ledger before the queue goes.
        unsafe { launches::queue_created(address, id, hip::has_frame_in(&stack)) };
        if is_new {
            lists::add_queue(agent.handle, address, id);
            log!(Verbose, "queue {id} created");
        }
    });
}

unsafe extern "C" fn destroy(queue: *mut hsa_queue_t) -> hsa_status_t {
    let address = queue.addr();
    // Taken out first, since the next queue may get the same address at once.
    let released = contain(|| INBOX.between_reports(|| aside(|| queues::release(address))?));
    if let Some(Some(released)) = &released {
        aside(|| {
            launches::queue_destroyed(address);
            if released.is_last {
                lists::remove_queue(address);
                log!(Verbose, "queue {} destroyed", released.id);
            }
        });
    }
    // SAFETY: the caller's own call. It waits for a running callback, so ours can go after it.
    unsafe { DESTROY.previous()(queue) }
}

unsafe extern "C" fn on_error(status: hsa_status_t, queue: *mut hsa_queue_t, data: *mut c_void) {
    // SAFETY: the queue is live while its callback runs, and so is the box that `data` points to.
    let (id, program) = unsafe {
        (
            queue.as_ref().map_or(0, |queue| queue.id),
            *data.cast::<ProgramCallback>(),
        )
    };
    let text = contain(|| agent::current()?.runtime.status_text(status)).flatten();
    let message = text.unwrap_or_else(|| "UNKNOWN ERROR".to_owned());
    contain(|| {
        lists::mark_failed(queue.addr());
        INBOX.report(Incident::QueueError {
            queue: id,
            status,
            message: message.clone(),
        });
        checker::catch_up();
    });
    match program.function {
        // SAFETY: the call that the runtime would have made without us.
        Some(function) => unsafe { function(status, queue, program.data) },
        None => act_as_default_callback(queue, &message),
    }
}

/// What the runtime does for a queue without a callback (ROCr `Queue::DefaultErrorHandler`).
fn act_as_default_callback(queue: *mut hsa_queue_t, message: &str) {
    if std::env::var_os("HSA_ENABLE_QUEUE_FAULT_MESSAGE").is_none_or(|value| value != "0") {
        log::print(format_args!(
            "Queue at {queue:p} inactivated due to async error:\n\t{message}\n"
        ));
        std::process::abort();
    }
}
