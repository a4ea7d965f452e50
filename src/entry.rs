//! What the runtime and the dynamic loader call.
#![allow(unsafe_code)]

use std::env;
use std::ffi::{OsString, c_char};
use std::ptr::NonNull;
use std::sync::Once;

use rocr_debug_report::options::Options;

use crate::boundary::{self, contain};
use crate::debugger::probes;
use crate::hsa::Table;
use crate::hsa::sys::HsaApiTable;
use crate::libraries::Library;
use crate::log::log;
use crate::{agent, reporter, tool_list};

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
    _root_major: u64,
    _failed_count: u64,
    _failed: *const *const c_char,
) -> bool {
    contain(|| {
        probes::init_start();
        register_process_handlers();
        // SAFETY: the runtime passes its own table, and stays loaded until after `OnUnload`.
        let table = NonNull::new(table).map(|table| unsafe { Table::new(table) });
        let started = match table {
            Some(Ok(table)) => agent::start(table).map_err(|error| error.to_string()),
            Some(Err(error)) => Err(error.to_string()),
            None => Err("the runtime gave no API table".to_owned()),
        };
        if let Err(why) = &started {
            log!(Error, "GPU faults will not be reported: {why}");
        }
        probes::init_complete(started.is_ok());
    });
    // On false, ROCr 5.2 closes the library but uses its handle again at shutdown.
    true
}

/// Stops the agent, on the last `hsa_shut_down`.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    contain(|| {
        probes::fini_start();
        probes::fini_complete(agent::stop());
    });
}

fn register_process_handlers() {
    extern "C" fn in_forked_child() {
        if reporter::is_running() {
            boundary::become_inert();
        }
    }
    extern "C" fn at_exit() {
        contain(reporter::finish_before_exit);
    }
    static ONCE: Once = Once::new();
    // SAFETY: the library is never unloaded, so both functions stay callable.
    ONCE.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_forked_child));
        libc::atexit(at_exit);
    });
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_preload;

/// Sets what the runtime reads before it loads its tools, which only a preloaded library can.
extern "C" fn on_preload() {
    contain(|| {
        let Some(library) =
            Library::ours().filter(|library| tool_list::names("LD_PRELOAD", &library.path))
        else {
            return;
        };
        let set = |name: &str, value: OsString| {
            // SAFETY: preloaded libraries are initialised before the program starts any thread.
            unsafe { env::set_var(name, value) }
        };
        // ROCr 5.2 knows no other way to find a tool.
        if !tool_list::names(tool_list::VARIABLE, &library.path) {
            set(tool_list::VARIABLE, tool_list::with(&library.path));
        }
        // Else rocprofiler-register skips all tools when it finds a profiler, as in PyTorch.
        if env::var_os("HSA_TOOLS_ROCPROFILER_V1_TOOLS").is_none() {
            set("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1".into());
        }
        if Options::from_environment().0.guard {
            set("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1".into());
        }
    });
}
