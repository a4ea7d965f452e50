//! Puts an ordinary function in the way of a call that returns a status.
#![allow(unsafe_code)]

use crate::hsa::slots::Out;
use crate::hsa::sys::{HSA_STATUS_SUCCESS, hsa_status_t};

/// Hooks a slot, so that `handler(forward, arguments..)` runs in its place. `forward` takes the
/// same arguments, and makes the call that was intercepted. The handler may be a closure.
///
/// The handler must forward only what the slot's function accepts.
macro_rules! intercept {
    ($table:expr, $slot:expr, $handler:ident($($name:ident: $type:ty),*)) => {
        intercept!($table, $slot, |forward, $($name: $type),*| { $handler(forward, $($name),*) })
    };
    ($table:expr, $slot:expr, |$forward:ident, $($name:ident: $type:ty),*| $body:block) => {{
        use $crate::hsa::sys::hsa_status_t;
        static HOOK: $crate::hsa::Hook<unsafe extern "C" fn($($type),*) -> hsa_status_t> =
            $crate::hsa::Hook::new();
        unsafe extern "C" fn entry($($name: $type),*) -> hsa_status_t {
            // SAFETY: the hook is installed, and the arguments are those of a call of the slot.
            unsafe {
                let $forward = |$($name: $type),*| HOOK.previous()($($name),*);
                $body
            }
        }
        $table.hook($slot, &HOOK, entry);
    }};
}
pub(crate) use intercept;

/// What a successful call has returned through `out`.
pub fn result<T: Copy>(status: hsa_status_t, out: Out<T>) -> Option<T> {
    out.filter(|_| status == HSA_STATUS_SUCCESS)
        .map(|out| out.get())
}

/// An array argument that the runtime has accepted.
///
/// # Safety
/// `items` is null or points to `count` items, which outlive the result.
pub unsafe fn array<'a, T>(items: *const T, count: usize) -> &'a [T] {
    if items.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(items, count) }
}
