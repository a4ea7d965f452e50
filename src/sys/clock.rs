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

/// The end of the 10 ms in which the program started, since the Unix epoch. For a process that was
/// forked and has run no other program, that is its ancestor's start.
pub fn process_start() -> Option<Duration> {
    /// `PF_FORKNOEXEC` of Linux's `sched.h`.
    const ONLY_FORKED: u64 = 0x40;
    const MAX_FORKS: usize = 64;
    // Fields 4, 9 and 22 of proc_pid_stat(5). Field 2 is a name, which may hold anything.
    let parent_flags_ticks = |process: &str| {
        let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let field = |number: usize| fields.split_whitespace().nth(number - 3)?.parse().ok();
        Some([field(4)?, field(9)?, field(22)?])
    };
    let parent = |&[parent, ..]: &[u64; 3]| parent_flags_ticks(&parent.to_string());
    let lineage = std::iter::successors(parent_flags_ticks("self"), parent);
    let [.., ticks] = (lineage.take(MAX_FORKS)).find(|it| it[1] & ONLY_FORKED == 0)?;
    let started = Duration::from_millis(10 * (ticks + 1));
    (unix_time() + started).checked_sub(Duration::from_nanos(nanoseconds(libc::CLOCK_BOOTTIME)))
}

/// The time since the Unix epoch.
pub fn unix_time() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}
