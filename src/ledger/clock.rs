//! The ledgers' clock. The time-stamp counter is several times cheaper to read than
//! `CLOCK_MONOTONIC`, so records hold ticks, which become nanoseconds when a report reads them.
#![allow(unsafe_code)]

use std::fs;

use once_cell::sync::OnceCell;

use crate::sys::clock::monotonic_ns;

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

/// The first moment; `None` unless the kernel trusts the counter to agree between processors.
static ORIGIN: OnceCell<Option<Moment>> = OnceCell::new();

#[derive(Clone, Copy)]
struct Moment {
    ticks: u64,
    ns: u64,
}

impl Moment {
    /// The closest of several pairs of readings, since the thread may be preempted within one.
    fn now() -> Self {
        let readings = [(); 4].map(|()| (counter(), monotonic_ns(), counter()));
        let closest = readings
            .into_iter()
            .min_by_key(|(before, _, after)| after.wrapping_sub(*before));
        let (before, ns, after) = closest.unwrap_or_default();
        Self {
            ticks: before.midpoint(after),
            ns,
        }
    }
}

#[inline]
fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Chooses the clock. It comes before the first record.
pub fn start() {
    let trusted = || fs::read(CLOCK_SOURCE).is_ok_and(|source| source == b"tsc\n");
    ORIGIN.get_or_init(|| trusted().then(Moment::now));
}

#[inline]
pub fn ticks() -> u64 {
    match ORIGIN.get() {
        Some(Some(_)) => counter(),
        _ => monotonic_ns(),
    }
}

/// Turns the ticks so far into `CLOCK_MONOTONIC`, keeping their order.
pub fn to_nanoseconds() -> impl Fn(u64) -> u64 {
    let span = ORIGIN
        .get()
        .copied()
        .flatten()
        .map(|origin| (origin, Moment::now()));
    move |ticks| {
        let Some((origin, now)) = span else {
            return ticks;
        };
        let part = u128::from(ticks.min(now.ticks).saturating_sub(origin.ticks));
        let whole = u128::from(now.ticks.saturating_sub(origin.ticks).max(1));
        origin.ns + (part * u128::from(now.ns - origin.ns) / whole) as u64
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn ticks_become_the_monotonic_time_at_which_they_were_read() {
        const TOLERANCE_NS: u64 = 100_000;
        start();
        thread::sleep(Duration::from_millis(5));
        let (before, read, after) = (monotonic_ns(), ticks(), monotonic_ns());
        thread::sleep(Duration::from_millis(5));
        assert!((before - TOLERANCE_NS..after + TOLERANCE_NS).contains(&to_nanoseconds()(read)));
    }
}
