//! The host's memory and descriptors, as a kernel driver and a DMA engine reach them.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::{mem, ptr, thread};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::{Errno, Result};

pub const PAGE: u64 = 4096;

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

fn checked(status: c_int) -> Result<c_int> {
    if status < 0 {
        Err(io::Error::last_os_error().into())
    } else {
        Ok(status)
    }
}

/// Ends the process over something that the simulator cannot do: never a guess, never a hang.
pub fn fatal(message: impl std::fmt::Display) -> ! {
    const SOFTWARE_ERROR: c_int = 70;
    let _ = io::stderr().write_all(format!("rocr-sim: {message}\n").as_bytes());
    // SAFETY: no exit handler runs, so none can wait for the device.
    unsafe { libc::_exit(SOFTWARE_ERROR) }
}

/// Bytes of this process that stay mapped while the span is in use.
///
/// That holds for a [`View`]'s bytes as long as it lives. For all others it is the promise of the
/// program that passed the address; one that breaks it crashes, where a driver would say `EFAULT`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    address: u64,
    pub size: u64,
}

impl Span {
    pub fn address(self) -> u64 {
        self.address
    }

    /// Memory whose address came in through a system call.
    pub fn user(address: u64, size: u64) -> Result<Self> {
        let in_user_space = address >= PAGE && address.saturating_add(size) < 1 << 47;
        if size == 0 || in_user_space {
            Ok(Self { address, size })
        } else {
            Err(Errno(libc::EFAULT))
        }
    }

    /// Whole pages that the device will keep using, which must be mapped now.
    pub fn pin(address: u64, size: u64) -> Result<Self> {
        let span = Self::user(address, size)?;
        span.is_mapped().then_some(span).ok_or(Errno(libc::EFAULT))
    }

    /// Whether all of it is mapped now. It must start on a page.
    pub fn is_mapped(self) -> bool {
        // SAFETY: with MS_ASYNC, Linux only checks the range.
        unsafe { libc::msync(self.address as *mut _, self.size as usize, libc::MS_ASYNC) == 0 }
    }

    /// Up to `size` bytes, from `offset` on.
    pub fn part(self, offset: u64, size: u64) -> Self {
        assert!(offset <= self.size);
        Self {
            address: self.address + offset,
            size: size.min(self.size - offset),
        }
    }

    fn is_word(self, size: u64) -> bool {
        self.size == size && self.address.is_multiple_of(size)
    }

    fn word32(&self) -> Option<&AtomicU32> {
        // SAFETY: the span is mapped (the type's invariant), and has the size and alignment.
        self.is_word(4)
            .then(|| unsafe { AtomicU32::from_ptr(self.address as *mut _) })
    }

    /// The span as one atomic word, if it is an aligned eight bytes.
    pub fn word64(&self) -> Option<&AtomicU64> {
        // SAFETY: as in `word32`.
        self.is_word(8)
            .then(|| unsafe { AtomicU64::from_ptr(self.address as *mut _) })
    }

    /// Aligned words are read whole, since the host may be writing them.
    pub fn read(self, bytes: &mut [u8]) {
        assert_eq!(bytes.len() as u64, self.size);
        if let Some(word) = self.word32() {
            bytes.copy_from_slice(&word.load(SeqCst).to_le_bytes());
        } else if let Some(word) = self.word64() {
            bytes.copy_from_slice(&word.load(SeqCst).to_le_bytes());
        } else if !bytes.is_empty() {
            // SAFETY: the span is mapped, and as long as `bytes`.
            unsafe { ptr::copy(self.address as *const u8, bytes.as_mut_ptr(), bytes.len()) }
        }
    }

    pub fn write(self, bytes: &[u8]) {
        use std::sync::atomic::Ordering::Release;
        assert_eq!(bytes.len() as u64, self.size);
        if let (Some(word), Ok(bytes)) = (self.word32(), bytes.try_into()) {
            word.store(u32::from_le_bytes(bytes), Release);
        } else if let (Some(word), Ok(bytes)) = (self.word64(), bytes.try_into()) {
            word.store(u64::from_le_bytes(bytes), Release);
        } else if !bytes.is_empty() {
            // SAFETY: the span is mapped, and as long as `bytes`.
            unsafe { ptr::copy(bytes.as_ptr(), self.address as *mut u8, bytes.len()) }
        }
    }

    /// Replaces an aligned word of four or eight bytes atomically, and returns what it held.
    pub fn update(self, mut change: impl FnMut(u64) -> u64) -> Option<u64> {
        if let Some(word) = self.word32() {
            let narrow = |old: u32| Some(change(old.into()) as u32);
            return word
                .fetch_update(SeqCst, SeqCst, narrow)
                .ok()
                .map(u64::from);
        }
        self.word64()?
            .fetch_update(SeqCst, SeqCst, |old| Some(change(old)))
            .ok()
    }
}

pub fn read_user<T: FromBytes + IntoBytes>(address: u64) -> Result<T> {
    let mut value = T::new_zeroed();
    Span::user(address, size_of::<T>() as u64)?.read(value.as_mut_bytes());
    Ok(value)
}

pub fn read_user_array<T: FromBytes + IntoBytes>(address: u64, count: u32) -> Result<Vec<T>> {
    (0..u64::from(count))
        .map(|index| read_user(address + index * size_of::<T>() as u64))
        .collect()
}

pub fn write_user<T: IntoBytes + Immutable + ?Sized>(address: u64, value: &T) -> Result {
    Span::user(address, size_of_val(value) as u64)?.write(value.as_bytes());
    Ok(())
}

/// The readable mappings that are neither the driver's nor the kernel's, and whether each is writable.
pub fn ordinary_mappings() -> Vec<(Span, bool)> {
    let maps = fs::read("/proc/self/maps").unwrap_or_else(|error| fatal(error));
    let parse = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).ok());
        let is_ordinary = rest.starts_with('r')
            && !["/memfd:rocr-sim", " [v"]
                .iter()
                .any(|it| rest.contains(it));
        let span = Span::user(start?, end? - start?).ok()?;
        is_ordinary.then_some((span, rest.starts_with("rw")))
    };
    String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(parse)
        .collect()
}

/// The device's own mapping of part of a file.
#[derive(Debug)]
pub struct View(Span);

impl View {
    pub fn new(file: &File, offset: u64, size: u64) -> Result<Self> {
        // Away from the program's mappings, so that a view never fills a hole that the program
        // left; and in file order, so that the kernel merges neighbours into one mapping.
        const HINT_BASE: u64 = 0x2345 << 32;
        let hint = HINT_BASE + offset % (1 << 44);
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: without MAP_FIXED nothing is replaced.
        let address = unsafe {
            libc::mmap(
                hint as *mut _,
                size as usize,
                protection,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                offset as i64,
            )
        };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error().into());
        }
        // SAFETY: the advice covers the new mapping alone, and changes no contents.
        unsafe { libc::madvise(address, size as usize, libc::MADV_DONTDUMP) };
        Ok(Self(Span {
            address: address as u64,
            size,
        }))
    }

    pub fn span(&self) -> Span {
        self.0
    }

    /// Gives the pages back to the system; they read as zeros from now on.
    pub fn discard(&self) {
        // SAFETY: the range is this view's own, and is only ever accessed through raw pointers.
        unsafe {
            libc::madvise(
                self.0.address as *mut _,
                self.0.size as usize,
                libc::MADV_REMOVE,
            )
        };
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the range is this view's own, and its spans do not outlive it.
        unsafe { libc::munmap(self.0.address as *mut _, self.0.size as usize) };
    }
}

pub fn anonymous_file(name: &CStr) -> Result<File> {
    // SAFETY: `name` is terminated, and nothing else owns the new descriptor.
    unsafe {
        Ok(File::from_raw_fd(checked(libc::memfd_create(
            name.as_ptr(),
            libc::MFD_CLOEXEC,
        ))?))
    }
}

/// A reference of our own to the file behind the caller's descriptor, like the kernel's `fget`.
pub fn duplicate(fd: c_int) -> Result<File> {
    // SAFETY: a bad descriptor only fails the call, and nothing else owns the new one.
    unsafe {
        Ok(File::from_raw_fd(checked(libc::fcntl(
            fd,
            libc::F_DUPFD_CLOEXEC,
            3,
        ))?))
    }
}

/// The device and inode behind a descriptor.
pub fn identity(fd: c_int) -> Option<(u64, u64)> {
    // SAFETY: all zeros is a valid `stat`, which outlives the call that fills it.
    unsafe {
        let mut status: libc::stat = mem::zeroed();
        (libc::fstat(fd, &mut status) == 0).then_some((status.st_dev, status.st_ino))
    }
}

/// Nanoseconds on the clock that the driver reports as the system's.
pub fn nanoseconds() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` outlives the call that fills it.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Starts a thread that takes none of the program's signals, as a device takes none.
pub fn spawn_without_signals(name: &str, body: impl FnOnce() + Send + 'static) -> Result {
    // SAFETY: all zeros is a valid signal set, and both sets outlive the calls.
    let previous = unsafe {
        let (mut all, mut previous) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut previous);
        previous
    };
    let spawned = thread::Builder::new().name(name.into()).spawn(body);
    // SAFETY: `previous` is the set that the call above filled.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut()) };
    spawned.map(drop).map_err(Errno::from)
}
