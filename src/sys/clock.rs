//! The system's clocks.
#![allow(unsafe_code)]

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// `CLOCK_MONOTONIC`, in nanoseconds.
#[inline]
pub fn monotonic_ns() -> u64 {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

#[inline]
fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid out-pointer.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The end of the 10 ms in which the process started, since the Unix epoch.
pub fn process_start() -> Option<Duration> {
    // `starttime` is field 22 of proc_pid_stat(5). Field 2 is a name, which may hold anything.
    let stat = fs::read("/proc/self/stat").ok()?;
    let fields = stat.rsplit(|&byte| byte == b')').next()?;
    let ticks = str::from_utf8(fields).ok()?.split_whitespace().nth(19)?;
    let started = Duration::from_millis(10 * (ticks.parse::<u64>().ok()? + 1));
    (unix_time() + started).checked_sub(Duration::from_nanos(nanoseconds(libc::CLOCK_BOOTTIME)))
}

/// The time since the Unix epoch.
pub fn unix_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}
