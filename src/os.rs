//! The few system calls that the standard library does not offer.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem, ptr};

/// `CLOCK_MONOTONIC`, in nanoseconds.
#[inline]
pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid out-pointer.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The calling thread's kernel id.
pub fn thread_id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The real user and group ids.
pub fn user_and_group() -> (u32, u32) {
    // SAFETY: the calls have no arguments and cannot fail.
    unsafe { (libc::getuid(), libc::getgid()) }
}

/// The machine's name.
pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length leaves the last byte as the terminator.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Renames the calling thread. The kernel keeps 15 bytes.
pub fn name_thread(name: &CStr) {
    // SAFETY: PR_SET_NAME reads a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Starts a thread that blocks all signals: it must take none that is meant for the host, and a
/// write to a closed pipe or a full file must fail rather than end the process.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: both sets are plain data on this stack, and the caller's mask is put back.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = thread::Builder::new()
            .name(name.to_owned())
            .stack_size(8 << 20)
            .spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        thread
    }
}

/// A pipe that never blocks: its reading end, then its writing end.
pub fn pipe() -> io::Result<(File, File)> {
    let mut ends = [0; 2];
    // SAFETY: on success the two descriptors are new, so the files own them.
    let [reader, writer] = unsafe {
        if libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) != 0 {
            return Err(io::Error::last_os_error());
        }
        ends.map(|end| File::from_raw_fd(end))
    };
    Ok((
        past_standard_streams(reader)?,
        past_standard_streams(writer)?,
    ))
}

/// Moves a file off descriptors 0 to 2. In a program that closed them, what it or the runtime
/// prints would otherwise land in our file.
pub fn past_standard_streams(file: File) -> io::Result<File> {
    if file.as_raw_fd() > libc::STDERR_FILENO {
        Ok(file)
    } else {
        file.try_clone()
    }
}

/// Waits until one of the files can be read, or the time is up.
pub fn poll<const COUNT: usize>(files: [Option<BorrowedFd>; COUNT], timeout: Option<Duration>) {
    let mut watched = files.map(|file| libc::pollfd {
        fd: file.map_or(-1, |file| file.as_raw_fd()),
        events: libc::POLLIN,
        revents: 0,
    });
    let timeout = timeout.map_or(-1, |time| {
        time.as_millis().clamp(1, i32::MAX as u128) as i32
    });
    // SAFETY: the pointer and the count describe `watched`.
    unsafe { libc::poll(watched.as_mut_ptr(), COUNT as libc::nfds_t, timeout) };
}
