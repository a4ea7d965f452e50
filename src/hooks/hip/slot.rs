//! Puts an ordinary function in the way of one of HIP's calls.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::hip::Table;
use crate::log::log;

/// Puts `handler(arguments.., forward)` in the way of each export, which is given with its index in
/// CLR's `hip_api_trace.cpp` and all its parameters. `forward` makes the call unchanged.
macro_rules! hook {
    ($table:expr; $([$($index:literal $name:literal),+] $parameters:tt => $handler:ident $arguments:tt;)*) => {
        $($(hook!(@one $table, $index, $name, $parameters, $handler $arguments);)+)*
    };
    (@one $table:expr, $index:literal, $name:literal, ($($parameter:ident: $type:ty),*), $handler:ident($($argument:expr),*)) => {{
        use std::ffi::c_void;
        use std::sync::atomic::{AtomicPtr, Ordering};
        // HIP's calls may throw, or be cancelled.
        type Function = unsafe extern "C-unwind" fn($($type),*) -> u32;
        static PREVIOUS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        unsafe extern "C-unwind" fn entry($($parameter: $type),*) -> u32 {
            // SAFETY: `replace` has stored the slot's function, and the arguments are the caller's.
            $handler($($argument,)* move || unsafe {
                std::mem::transmute::<*mut c_void, Function>(PREVIOUS.load(Ordering::Relaxed))($($parameter),*)
            })
        }
        $crate::hooks::hip::slot::replace($table, $name, $index, &PREVIOUS, entry as Function as *mut c_void);
    }};
}
pub(super) use hook;

pub fn replace(
    table: &Table,
    name: &CStr,
    index: usize,
    kept: &AtomicPtr<c_void>,
    ours: *mut c_void,
) {
    let Some(slot) = table.slot(name, index) else {
        log!(Info, "cannot watch {}", name.to_string_lossy());
        return;
    };
    // HIP's table outlives a runtime, and so may lead to our function already.
    let (previous, none) = (slot.load(Ordering::Relaxed), ptr::null_mut());
    if (kept.compare_exchange(none, previous, Ordering::Relaxed, Ordering::Relaxed)).is_ok() {
        slot.store(ours, Ordering::Release);
    }
}
