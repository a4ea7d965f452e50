//! Tensors and other blocks as they were at one launch.
//!
//! The host runs ahead of the GPU. A temporary is rightly freed, and its memory given to another,
//! while its kernel is pending; and a graph uses at each replay what was freed during its capture.

use rocr_debug_snapshot::{Allocation, AllocationKind, Snapshot};

use super::buffers::{Buffers, end};

/// When the program chose a launch's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(u64),
    /// At a capture, for a later replay.
    Captured {
        at: u64,
        replayed: u64,
    },
    /// No launch is concerned.
    Now,
    /// Any block might be another's by now, so only the runtime's buffers are named.
    Unknown,
}

/// Gives `work` the ledger with the blocks of that moment.
pub fn with<T>(moment: Moment, snapshot: &Snapshot, work: impl FnOnce(&Buffers) -> T) -> T {
    work(&Buffers::with_blocks(snapshot, &at(moment, snapshot)))
}

/// The blocks that had been made by then. One counts as freed if it was by then, or if the memory
/// under it has gone since.
pub fn at(moment: Moment, snapshot: &Snapshot) -> Vec<Allocation> {
    let pooled = (snapshot.allocations.iter()).filter(|it| it.kind == AllocationKind::Pooled);
    let buffers = Buffers::with_blocks(snapshot, &[]);
    let (time, launched) = match moment {
        Moment::At(time) => (time, time),
        Moment::Captured { at, replayed } => (at, replayed),
        Moment::Now => (u64::MAX, u64::MAX),
        Moment::Unknown => return beyond_doubt(pooled.collect(), &buffers),
    };
    // The block that took its place may be among the forgotten.
    let is_current = |block: &&Allocation| {
        let freed = block.freed.as_ref().map(|it| it.time_ns);
        freed.is_none_or(|freed| freed > time.min(snapshot.blocks.forgotten_ns))
    };
    let as_then = |block: &Allocation| {
        let ends = [block.address, end(block).checked_sub(1)?];
        let [first, last] = ends.map(|at| buffers.holder(at, block.allocated.time_ns));
        let Some((first, last)) = first.zip(last) else {
            // A pool's buffer may have been forgotten before its blocks.
            return Some(block.clone()).filter(|it| it.freed.is_some() && it.gpu.is_some());
        };
        let gone = first.freed.as_ref().or(last.freed.as_ref());
        // A graph's own pool keeps its memory for the replays. Any other gives it away.
        let needed = if block.is_for_graphs { time } else { launched };
        let freed = (block.freed.as_ref()).filter(|it| it.time_ns <= needed || gone.is_some());
        Some(Allocation {
            gpu: first.gpu,
            accessible_by: first.accessible_by,
            read_only_for: first.read_only_for,
            freed: freed.or(gone).cloned(),
            ..block.clone()
        })
    };
    (pooled.chain(snapshot.blocks.all.iter().filter(is_current)))
        .filter(|block| block.allocated.time_ns <= time)
        .filter_map(as_then)
        .collect()
}

/// The blocks of a pool that are the same to any launch: their memory has been no other's, and is
/// either theirs still, or gone.
fn beyond_doubt(mut blocks: Vec<&Allocation>, buffers: &Buffers) -> Vec<Allocation> {
    blocks.sort_by_key(|it| it.address);
    let (mut kept, mut reach) = (Vec::new(), 0);
    for (index, &block) in blocks.iter().enumerate() {
        let next = blocks.get(index + 1).map_or(u64::MAX, |it| it.address);
        let is_cached = block.freed.is_some() && buffers.live(block.address).is_some();
        if reach <= block.address && end(block) <= next && !is_cached {
            kept.push(block.clone());
        }
        reach = reach.max(end(block));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixtures::{buffer, freed_at};

    fn tensor(made: u64, size: u64) -> Allocation {
        let mut tensor = buffer(0x1000, size);
        (tensor.kind, tensor.allocated.time_ns) = (AllocationKind::Tensor, made);
        tensor.gpu = None;
        tensor
    }

    /// The size of each block, and when it counts as freed.
    fn seen(moment: Moment, segment: Allocation) -> Vec<(u64, Option<u64>)> {
        let mut snapshot = Snapshot {
            allocations: vec![segment],
            ..Snapshot::default()
        };
        snapshot.blocks.all = vec![freed_at(20, tensor(10, 4)), tensor(30, 8)];
        let blocks = at(moment, &snapshot).into_iter();
        blocks
            .map(|it| (it.size, it.freed.map(|it| it.time_ns)))
            .collect()
    }

    #[test]
    fn a_block_is_as_it_was_at_the_launch() {
        let seen = |moment| seen(moment, buffer(0x1000, 0x1000));
        assert_eq!(seen(Moment::At(15)), [(4, None)]);
        assert_eq!(seen(Moment::At(25)), [(4, Some(20))]);
        assert_eq!(seen(Moment::Now), [(4, Some(20)), (8, None)]);
        assert_eq!(seen(Moment::Unknown), []);
    }

    #[test]
    fn a_block_goes_with_the_memory_under_it() {
        let segment = || freed_at(40, buffer(0x1000, 0x1000));
        assert_eq!(seen(Moment::At(15), segment()), [(4, Some(20))]);
        assert_eq!(seen(Moment::At(35), segment())[1], (8, Some(40)));
        assert_eq!(seen(Moment::Now, buffer(0x8000, 0x1000)), []);
    }
}
