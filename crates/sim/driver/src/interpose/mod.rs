//! The C functions that the library takes over from libc and libdrm.
#![allow(unsafe_code)]

mod drm;
mod files;

use std::ffi::{c_int, c_ulong, c_void};
use std::os::fd::AsRawFd;

use crate::abi::{Errno, Result};
use crate::driver::{Driver, inside};
use crate::host::PAGE;
use crate::memory::FILE_SIZE;

/// Calls the definition that ours hides: libc's, or another preloaded library's.
macro_rules! next {
    ($name:ident: $type:ty, $($argument:expr),*) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        static NEXT: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if NEXT.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            NEXT.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        std::mem::transmute::<*mut std::ffi::c_void, $type>(NEXT.load(Relaxed))($($argument),*)
    }};
}
use next;

/// A result as libc returns it.
fn status(result: Result<c_int>) -> c_int {
    result.unwrap_or_else(|Errno(errno)| {
        // SAFETY: libc gives each thread a valid `errno`.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

// `ioctl` and the `open` family are variadic in C. On x86-64 their optional argument arrives in
// the register of a fixed one.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    if (request >> 8) as u8 == b'K'
        && let Some(driver) = Driver::behind(fd)
    {
        let result = inside(|| driver.ioctl(request as u32, argument as u64));
        return status(result.map(|count| count as c_int));
    }
    // SAFETY: the caller's arguments go unchanged to the function that it meant.
    unsafe {
        next!(ioctl: unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int, fd, request, argument)
    }
}

/// Memory imported from another process lies in that one's file. And a new mapping ends the sharing
/// of whatever was at its address.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    size: usize,
    protection: c_int,
    flags: c_int,
    mut fd: c_int,
    offset: i64,
) -> *mut c_void {
    let mut offset = offset as u64;
    if offset >= FILE_SIZE
        && let Some(driver) = Driver::behind(fd)
        && let Some(file) = driver.lock().imports.foreign(offset)
    {
        (fd, offset) = (file.as_raw_fd(), offset % FILE_SIZE);
    }
    // SAFETY: the caller answers for the range. A system call, since `dlsym` may itself allocate.
    let mapped =
        unsafe { libc::syscall(libc::SYS_mmap, address, size, protection, flags, fd, offset) };
    if mapped != -1 {
        Driver::note_unmapped(mapped as u64, size as u64);
    }
    mapped as *mut c_void
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut c_void, size: usize) -> c_int {
    // First, so that the device never reaches for pages that are gone.
    if (address as u64).is_multiple_of(PAGE) {
        Driver::note_unmapped(address as u64, size as u64);
        Driver::note_released(address as u64, size as u64);
    }
    // SAFETY: as in `mmap`.
    unsafe { libc::syscall(libc::SYS_munmap, address, size) as c_int }
}
