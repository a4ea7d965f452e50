//! Hooks on the runtime's copies and fills.
#![allow(unsafe_code)]

use rocr_debug_snapshot::{QueuedCopy, Rows, Transfer};

use super::intercept::{array, intercept};
use crate::hsa::Table;
use crate::hsa::slots::{self, Opaque, Pitched, Triple};
use crate::hsa::sys::hsa_status_t as Status;
use crate::ledger::calls::{making, queueing};

/// Each handler forwards its arguments unchanged.
pub fn install(table: &Table) {
    intercept!(table, slots::MEMORY_COPY, copy(to: u64, from: u64, size: u64));
    intercept!(table, slots::MEMORY_FILL, fill(to: u64, value: u32, words: u64));
    intercept!(
        table,
        slots::MEMORY_ASYNC_COPY,
        |forward,
         to: u64,
         to_agent: u64,
         from: u64,
         from_agent: u64,
         size: u64,
         count: u32,
         after: Opaque,
         signal: u64| {
            queue(
                [(to, size), (from, size)],
                None,
                (after, count),
                signal,
                || forward(to, to_agent, from, from_agent, size, count, after, signal),
            )
        }
    );
    intercept!(
        table,
        slots::MEMORY_ASYNC_COPY_ON_ENGINE,
        |forward,
         to: u64,
         to_agent: u64,
         from: u64,
         from_agent: u64,
         size: u64,
         count: u32,
         after: Opaque,
         signal: u64,
         engine: u32,
         forced: bool| {
            queue(
                [(to, size), (from, size)],
                None,
                (after, count),
                signal,
                || {
                    forward(
                        to, to_agent, from, from_agent, size, count, after, signal, engine, forced,
                    )
                },
            )
        }
    );
    intercept!(
        table,
        slots::MEMORY_ASYNC_COPY_RECT,
        |forward,
         to: Pitched,
         to_offset: Triple,
         from: Pitched,
         from_offset: Triple,
         range: Triple,
         agent: u64,
         direction: u32,
         count: u32,
         after: Opaque,
         signal: u64| {
            let ends = [(to, to_offset), (from, from_offset)];
            queue(
                ends.map(|(array, offset)| extent(array, offset, range).unwrap_or_default()),
                rows(to, range),
                (after, count),
                signal,
                || {
                    forward(
                        to,
                        to_offset,
                        from,
                        from_offset,
                        range,
                        agent,
                        direction,
                        count,
                        after,
                        signal,
                    )
                },
            )
        }
    );
}

/// An asynchronous copy, given its destination and source, each with its size.
///
/// # Safety
/// `after` is null, or lists that many signals.
unsafe fn queue(
    [destination, source]: [(u64, u64); 2],
    rows: Option<Rows>,
    (after, count): (Opaque, u32),
    signal: u64,
    forward: impl FnOnce() -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    let listed = unsafe { array(after.cast::<u64>(), count as usize) };
    let copy = QueuedCopy {
        destination,
        source,
        signal,
        after: std::array::from_fn(|index| listed.get(index).copied().unwrap_or(0)),
        ..QueuedCopy::default()
    };
    let transfer = Transfer {
        destination: destination.0,
        source: Some(source.0),
        size: destination.1,
        rows,
        ..Transfer::default()
    };
    making(transfer, || queueing(copy, forward))
}

fn copy(forward: impl Fn(u64, u64, u64) -> Status, to: u64, from: u64, size: u64) -> Status {
    making(synchronous(to, Some(from), size), || {
        forward(to, from, size)
    })
}

fn fill(forward: impl Fn(u64, u32, u64) -> Status, to: u64, value: u32, words: u64) -> Status {
    making(synchronous(to, None, words.saturating_mul(4)), || {
        forward(to, value, words)
    })
}

fn synchronous(destination: u64, source: Option<u64>, size: u64) -> Transfer {
    Transfer {
        destination,
        source,
        size,
        is_synchronous: true,
        ..Transfer::default()
    }
}

fn rows(array: Pitched, range: Triple) -> Option<Rows> {
    let (array, range) = (array?, range?);
    Some(Rows {
        counts: [range.x, range.y, range.z].map(u64::from),
        pitch: array.pitch as u64,
        slice_pitch: array.slice as u64,
    })
}

/// The first byte of a box within an array, and the bytes from there to its last.
fn extent(array: Pitched, offset: Triple, range: Triple) -> Option<(u64, u64)> {
    let (array, offset, range) = (array?, offset?, range?);
    let place = |x: u32, y: u32, z: u32| {
        let rows = (array.pitch as u64).checked_mul(y.into())?;
        let slices = (array.slice as u64).checked_mul(z.into())?;
        rows.checked_add(slices)?.checked_add(x.into())
    };
    let first = (array.base.addr() as u64).checked_add(place(offset.x, offset.y, offset.z)?)?;
    let size = place(range.x, range.y.checked_sub(1)?, range.z.checked_sub(1)?)?;
    (range.x != 0).then_some((first, size))
}
