//! Makes the device nodes and the driver's sysfs directory appear.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStringExt;

use rocr_sim_machine::{Gpu, Machine, TOPOLOGY_VARIABLE};

use super::{drm, next, status};
use crate::abi::Result;
use crate::driver::{self, Driver};

const TOPOLOGY_ROOTS: [&[u8]; 3] = [
    b"/sys/module/amdgpu",
    b"/sys/devices/virtual/kfd/kfd/topology",
    b"/sys/class/kfd/kfd/topology",
];

enum Route {
    /// Not ours.
    Real,
    Kfd(&'static Machine),
    RenderNode(&'static Machine, Gpu),
    Topology(CString),
}

impl Route {
    /// # Safety
    /// `path` is null or a C string.
    unsafe fn of(path: *const c_char) -> Self {
        // SAFETY: the caller's promise.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes());
        path.and_then(Self::simulated).unwrap_or(Self::Real)
    }

    fn simulated(path: &[u8]) -> Option<Self> {
        if path == b"/dev/kfd" {
            return driver::machine().map(Self::Kfd);
        }
        if let Some(minor) = path.strip_prefix(b"/dev/dri/renderD") {
            let machine = driver::machine()?;
            let gpu = machine.render_node(str::from_utf8(minor).ok()?.parse().ok()?)?;
            return Some(Self::RenderNode(machine, gpu));
        }
        let rest = TOPOLOGY_ROOTS
            .iter()
            .find_map(|root| path.strip_prefix(*root))
            .filter(|rest| rest.is_empty() || rest.starts_with(b"/"))?;
        let mut path = env::var_os(TOPOLOGY_VARIABLE)?.into_vec();
        path.extend(rest);
        CString::new(path).ok().map(Self::Topology)
    }

    /// The path to use in place of `original`. To all but `open`, a device node is `/dev/null`.
    fn path(&self, original: *const c_char) -> *const c_char {
        match self {
            Self::Real => original,
            Self::Kfd(_) | Self::RenderNode(..) => c"/dev/null".as_ptr(),
            Self::Topology(path) => path.as_ptr(),
        }
    }
}

pub fn open_node(machine: &'static Machine) -> Result<c_int> {
    Ok(Driver::open(machine)?.file.try_clone()?.into_raw_fd())
}

/// Defines functions that take a path after the arguments in brackets, and open it.
macro_rules! opening {
    ($($name:ident([$($before:ident: $before_type:ty)?] path, $($after:ident: $after_type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $before_type,)? path: *const c_char, $($after: $after_type),*) -> c_int {
            type Next = unsafe extern "C" fn($($before_type,)? *const c_char, c_int, ...) -> c_int;
            // SAFETY: the caller passes a C string. Its other arguments go on unchanged.
            unsafe {
                match Route::of(path) {
                    Route::Kfd(machine) => status(open_node(machine)),
                    Route::RenderNode(machine, gpu) => status(drm::open_render_node(machine, gpu)),
                    route => next!($name: Next, $($before,)? route.path(path), $($after),*),
                }
            }
        }
    )*};
}

opening! {
    open([] path, flags: c_int, mode: c_uint);
    open64([] path, flags: c_int, mode: c_uint);
    __open_2([] path, flags: c_int);
    __open64_2([] path, flags: c_int);
    openat([directory: c_int] path, flags: c_int, mode: c_uint);
    openat64([directory: c_int] path, flags: c_int, mode: c_uint);
}

/// Defines functions that only need their path replaced.
macro_rules! redirecting {
    ($($name:ident([$($before:ident: $before_type:ty)?] path $(, $after:ident: $after_type:ty)*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $before_type,)? path: *const c_char $(, $after: $after_type)*) -> $result {
            type Next = unsafe extern "C" fn($($before_type,)? *const c_char $(, $after_type)*) -> $result;
            // SAFETY: the caller passes a C string. Its other arguments go on unchanged.
            unsafe {
                let route = Route::of(path);
                next!($name: Next, $($before,)? route.path(path) $(, $after)*)
            }
        }
    )*};
}

redirecting! {
    fopen([] path, mode: *const c_char) -> *mut c_void;
    fopen64([] path, mode: *const c_char) -> *mut c_void;
    opendir([] path) -> *mut c_void;
    access([] path, mode: c_int) -> c_int;
    stat([] path, status: *mut c_void) -> c_int;
    stat64([] path, status: *mut c_void) -> c_int;
    statx([directory: c_int] path, flags: c_int, mask: c_uint, status: *mut c_void) -> c_int;
}
