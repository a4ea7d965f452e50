//! Puts an ordinary function in the way of a call that returns a status.
#![allow(unsafe_code)]

use std::cell::Cell;

/// A pointer through which the runtime returns a value.
pub type Out<'a, T = u64> = Option<&'a Cell<T>>;

/// Hooks a slot, so that `handler(forward, arguments..)` runs in its place. `forward` takes the
/// same arguments, and makes the call that was intercepted. Addresses and handles are `u64`s.
///
/// # Safety
/// The arguments are passed as those of the slot's function are, and the handler forwards only
/// what that function accepts.
macro_rules! intercept {
    ($table:expr, $slot:expr, $handler:ident($($name:ident: $type:ty),*)) => {{
        use $crate::hsa::sys::hsa_status_t;
        static HOOK: $crate::hsa::Hook<unsafe extern "C" fn($($type),*) -> hsa_status_t> =
            $crate::hsa::Hook::new();
        #[allow(unused_unsafe)]
        unsafe extern "C" fn entry($($name: $type),*) -> hsa_status_t {
            // SAFETY: the hook is installed, and the macro's user vouches for the arguments.
            unsafe { $handler(|$($name),*| HOOK.previous()($($name),*), $($name),*) }
        }
        $table.hook($slot, &HOOK, entry);
    }};
}
pub(crate) use intercept;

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
