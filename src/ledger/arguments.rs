//! Completes the launches' arguments for a report, from memory that nothing has used since.

use std::ops::Range;

use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Allocation, AllocationKind, Dispatch};
use rustc_hash::FxHashMap;

use super::launch_log::{LaunchLog, Use};
use super::{clock, code_objects};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::process_memory;

/// The most that a report has of one launch's arguments.
const MAX_BYTES: u64 = 1024;
/// How far the arguments of an unknown kernel are taken to reach.
const UNKNOWN_SIZE: u64 = 4096;
/// How many of a queue's pending launches get their arguments. The rest have not started.
const PENDING: u64 = 64;

/// The arguments that a launch's memory holds now.
struct Found<'d> {
    place: Range<u64>,
    /// When it was launched, and as which packet of which queue.
    order: (u64, u64, u64),
    bytes: Vec<u8>,
    kept: &'d mut Vec<u8>,
}

/// Gives `dispatches`, whose times are in ticks, the arguments that they are known to have had.
pub fn complete(
    dispatches: &mut [Dispatch],
    logs: &[&LaunchLog],
    allocations: &[Allocation],
) -> Result<(), OutOfMemory> {
    let (mut sizes, buffers) = (Sizes::new(), Buffers::among(allocations)?);
    let nanoseconds = clock::to_nanoseconds();
    let mut found = allocator::collect(dispatches.iter_mut().filter_map(|dispatch| {
        let (index, ticks) = (dispatch.packet_index, dispatch.launched.time_ns);
        let log = logs.iter().find(|log| log.id == dispatch.queue)?;
        if dispatch.launched.thread == 0 || index >= log.queue.read_index().saturating_add(PENDING)
        {
            return None;
        }
        let packet = DispatchPacket::parse(&dispatch.packet)?;
        let size = sizes.of(packet.kernel_object, ticks)?.min(MAX_BYTES);
        let place = packet.kernarg_address..packet.kernarg_address.checked_add(size)?;
        dispatch.arguments = log.arguments.get(index, place.start).unwrap_or_default();
        dispatch.arguments.truncate(size as usize);
        if dispatch.arguments.len() as u64 == size || !buffers.held(&place, nanoseconds(ticks)) {
            return None;
        }
        Some(Found {
            bytes: process_memory::region(place.start, size as usize)
                .ok()??
                .bytes,
            place,
            order: (ticks, log.id, index),
            kept: &mut dispatch.arguments,
        })
    }))?;

    // The program runs on, so the rings are read only now.
    found.sort_unstable_by_key(|it| it.place.start);
    let Some(since) = found.iter().map(|it| it.order.0).min() else {
        return Ok(());
    };
    for log in logs {
        for later in log.uses_since(since) {
            let size = sizes.of(later.kernel_object, later.ticks);
            drop_overwritten(&mut found, log.id, &later, size.unwrap_or(UNKNOWN_SIZE));
        }
    }
    for Found { bytes, kept, .. } in found {
        if bytes.starts_with(kept) {
            *kept = bytes;
        }
    }
    Ok(())
}

fn drop_overwritten(found: &mut [Found], queue: u64, later: &Use, size: u64) {
    let order = (later.ticks, queue, later.packet_index);
    let end = found.partition_point(|it| it.place.start < later.address.saturating_add(size));
    let near = |it: &&mut Found| it.place.start.saturating_add(MAX_BYTES) > later.address;
    for earlier in found[..end].iter_mut().rev().take_while(near) {
        if earlier.place.end > later.address && earlier.order < order {
            earlier.bytes.clear();
        }
    }
}

/// For each kernel descriptor, when it was loaded and the size of its arguments.
struct Sizes {
    code: Vec<(Range<u64>, u64)>,
    known: FxHashMap<u64, Option<(u64, u64)>>,
}

impl Sizes {
    fn new() -> Self {
        Self {
            code: code_objects::load_times().unwrap_or_default(),
            known: FxHashMap::default(),
        }
    }

    /// `None` if the kernel that was there at that time has gone, or does not say.
    fn of(&mut self, kernel: u64, ticks: u64) -> Option<u64> {
        let (loaded, size) = (*self.known.entry(kernel).or_insert_with(|| {
            let place = self.code.partition_point(|(range, _)| range.end <= kernel);
            let &(_, loaded) = self.code.get(place).filter(|it| it.0.contains(&kernel))?;
            let size: u32 = process_memory::value(kernel + code_objects::SIZE_IN_DESCRIPTOR)?;
            Some((loaded, size.into()))
        }))?;
        (loaded <= ticks && size != 0).then_some(size)
    }
}

/// The live buffers of the runtime's pools, by address. They do not overlap.
struct Buffers<'a>(Vec<&'a Allocation>);

impl<'a> Buffers<'a> {
    fn among(by_address: &'a [Allocation]) -> Result<Self, OutOfMemory> {
        let is_wanted = |it: &&Allocation| {
            it.freed.is_none() && matches!(it.kind, AllocationKind::Device | AllocationKind::Host)
        };
        allocator::collect(by_address.iter().filter(is_wanted)).map(Self)
    }

    /// Whether one buffer has held `place` ever since a time.
    fn held(&self, place: &Range<u64>, time_ns: u64) -> bool {
        let below = &self.0[..self.0.partition_point(|it| it.address <= place.start)];
        below.last().is_some_and(|buffer| {
            place.end - buffer.address <= buffer.size && buffer.allocated.time_ns <= time_ns
        })
    }
}
