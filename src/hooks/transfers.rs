//! Hooks on the runtime's copies and fills.
#![allow(unsafe_code)]

use super::intercept::intercept;
use crate::hsa::Table;
use crate::hsa::slots::{self, Opaque, Pitched, Triple};
use crate::hsa::sys::hsa_status_t as Status;
use crate::ledger::calls::transferring;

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
            transferring(to, Some(from), size, || {
                forward(to, to_agent, from, from_agent, size, count, after, signal)
            })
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
            transferring(to, Some(from), size, || {
                forward(
                    to, to_agent, from, from_agent, size, count, after, signal, engine, forced,
                )
            })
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
            let (first, size) = extent(to, to_offset, range).unwrap_or_default();
            transferring(
                first,
                extent(from, from_offset, range).map(|it| it.0),
                size,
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

fn copy(forward: impl Fn(u64, u64, u64) -> Status, to: u64, from: u64, size: u64) -> Status {
    transferring(to, Some(from), size, || forward(to, from, size))
}

fn fill(forward: impl Fn(u64, u32, u64) -> Status, to: u64, value: u32, words: u64) -> Status {
    transferring(to, None, words.saturating_mul(4), || {
        forward(to, value, words)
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
