//! What the runtime, the dynamic loader and the program's allocators call.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::Once;
use std::{env, panic, slice};

use rocr_debug_host::tool_list;
use rocr_debug_snapshot::options::Options;

use crate::debugger::probes;
use crate::hsa::Table;
use crate::hsa::sys::HsaApiTable;
use crate::ledger::blocks::{self, Owner};
use crate::log::log;
use crate::reporter::INBOX;
use crate::sys::boundary::{self, aside, contain};
use crate::sys::environment;
use crate::sys::loader::Library;
use crate::{agent, checker, first_copy, helper, hooks, lifecycle};

/// From ROCm 5.3, any loaded library that exports this is a tool. Low values load first.
#[unsafe(no_mangle)]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 25;

/// Starts the agent.
///
/// # Safety
/// `table` is the runtime's API table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(
    table: *mut HsaApiTable,
    root_major: u64,
    failed_count: u64,
    failed: *const *const c_char,
) -> bool {
    if let Some(first) = aside(first_copy::get).flatten() {
        // SAFETY: the runtime's own call.
        return unsafe { (first.on_load)(table, root_major, failed_count, failed) };
    }
    aside(|| {
        probes::init_start();
        register_process_handlers();
        // SAFETY: the runtime passes its own table, and stays loaded until after `OnUnload`.
        let table = NonNull::new(table).map(|table| unsafe { Table::new(table) });
        let started = match table {
            Some(Ok(table)) => lifecycle::start(table).map_err(|error| error.to_string()),
            Some(Err(error)) => Err(error.to_string()),
            None => Err("the runtime gave no API table".to_owned()),
        };
        if let Err(why) = &started {
            log!(Error, "GPU faults will not be reported: {why}");
        }
        probes::init_complete(started.is_ok());
    });
    // On the caller's own stack.
    hooks::pytorch::look_for_pytorch();
    // On false, ROCr 5.2 closes the library but uses its handle again at shutdown.
    true
}

/// Stops the agent, on the last `hsa_shut_down`.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    if let Some(first) = contain(first_copy::get).flatten() {
        return (first.on_unload)();
    }
    aside(|| {
        probes::fini_start();
        probes::fini_complete(lifecycle::stop());
    });
}

/// Tells the agent of a block that an allocator hands out: see `include/rocr_debug.h`.
///
/// # Safety
/// `label` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocr_debug_declare_block(block: usize, size: usize, label: *const c_char) {
    const MAX_LABEL_BYTES: usize = 127;
    contain(|| {
        // SAFETY: the caller's promise; no byte past the string's end is read.
        let label = NonNull::new(label.cast_mut()).map(|text| unsafe {
            slice::from_raw_parts(text.as_ptr().cast(), libc::strnlen(label, MAX_LABEL_BYTES))
        });
        let label =
            (label.filter(|it| !it.is_empty())).map(|it| String::from_utf8_lossy(it).into());
        if block != 0 && size != 0 && INBOX.is_open() {
            blocks::declared(block as u64, size as u64, label);
        }
    });
}

/// Tells the agent that the declared block at an address has been given back.
#[unsafe(no_mangle)]
pub extern "C" fn rocr_debug_release_block(block: usize) {
    if INBOX.is_open() {
        blocks::freed(block as u64, Owner::Program);
    }
}

fn register_process_handlers() {
    extern "C" fn in_forked_child() {
        if INBOX.is_open() {
            boundary::become_inert();
            hooks::signals::uninstall();
        }
    }
    extern "C" fn at_exit() {
        contain(|| agent::current().inspect(|agent| checker::finish(agent)));
        contain(|| INBOX.finish_before_exit());
    }
    extern "C" fn after_that(status: c_int, _: *mut c_void) {
        if let Some(code) = contain(checker::exit_code)
            .flatten()
            .filter(|_| status as u8 == 0)
        {
            // SAFETY: glibc lets a handler call `exit`, and then runs the others with the new status.
            unsafe { libc::exit(code.into()) };
        }
    }
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // The library has a standard library of its own, so a Rust program keeps its hook. The
        // default one could raise SIGPIPE, and may load a backtrace's symbols.
        panic::set_hook(Box::new(|panic| log!(Error, "{panic}")));
        // SAFETY: the library is never unloaded, so the functions stay callable.
        unsafe {
            libc::pthread_atfork(None, None, Some(in_forked_child));
            on_exit(after_that, std::ptr::null_mut());
            libc::atexit(at_exit);
        }
    });
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_preload;

/// Sets what the runtime reads before it loads its tools, which only a preloaded library can.
extern "C" fn on_preload() {
    contain(|| {
        let list = |name| env::var_os(name).unwrap_or_default();
        let is_preloaded = |ours: &Library| tool_list::mentions(&list("LD_PRELOAD"), &ours.path);
        let Some(ours) = Library::ours().filter(is_preloaded) else {
            return;
        };
        // ROCr 5.2 knows no other way to find a tool.
        let tools = list(tool_list::VARIABLE);
        if !tool_list::mentions(&tools, &ours.path) {
            environment::set(tool_list::VARIABLE, tool_list::with(&tools, &ours.path));
        }
        if env::var_os(tool_list::BESIDE_PROFILERS).is_none() {
            environment::set(tool_list::BESIDE_PROFILERS, "1");
        }
        if Options::from_environment().0.guard {
            environment::set("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1");
        }
    });
}

// Where the library starts when the dynamic loader runs it as a program: `build.rs` names this
// symbol as its entry. libc has been initialised by then, and `on_preload` does not run.
std::arch::global_asm!(
    ".globl rocr_debug_helper_start",
    ".hidden rocr_debug_helper_start",
    "rocr_debug_helper_start:",
    "xor ebp, ebp",
    "and rsp, -16",
    "call {main}",
    main = sym helper_main,
);

extern "C" fn helper_main() -> ! {
    let served = contain(helper::serve).is_some_and(|served| served.is_ok());
    // SAFETY: no exit handler runs, so none can meet the thread that may still be at work.
    unsafe { libc::_exit((!served).into()) }
}
