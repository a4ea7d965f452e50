//! The copies and fills that had not finished, and what was carrying each out.

use std::collections::HashSet;

use rocr_debug_snapshot::bytes::u64_at;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{
    AllocationKind, CopyQueue, Dispatch, Queue, QueuedCopy, Snapshot, Transfer,
};

use super::buffers::{self, Buffers};
use super::host_stacks::HostStacks;
use crate::code::LoadedCode;
use crate::model::{self, Address, TransferEnd};
use crate::process_memory::ProcessMemory;

/// In `amd_signal_t`.
pub const SIGNAL_VALUE: u64 = 8;
/// In an AQL packet.
const COMPLETION_SIGNAL: usize = 56;

/// What carries out a copy.
#[derive(Clone, Copy)]
pub enum Carrier<'s> {
    Engine(&'s CopyQueue),
    /// One of HIP's kernels, or on an internal queue one of ROCr's.
    Kernel(&'s Queue),
}

impl Carrier<'_> {
    pub fn gpu(self) -> Option<u32> {
        match self {
            Self::Engine(queue) => queue.gpu,
            Self::Kernel(queue) => queue.gpu,
        }
    }

    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Engine(a), Self::Engine(b)) => a.driver_id == b.driver_id,
            (Self::Kernel(a), Self::Kernel(b)) => a.id == b.id,
            _ => false,
        }
    }

    /// The signals that its pending packets will complete, in order.
    pub fn completions(self) -> Vec<u64> {
        match self {
            Self::Engine(queue) => engine_completions(&queue.unread),
            Self::Kernel(Queue { state, .. }) => (state.pending())
                .filter_map(|index| u64_at(state.packet_bytes(index)?, COMPLETION_SIGNAL))
                .filter(|&signal| signal != 0)
                .collect(),
        }
    }
}

/// ROCr ends a copy with an ATOMIC packet on the signal's value, or else with a FENCE
/// (`amd_blit_sdma.cpp: SubmitCommand`). The packets are not walked, since the engine may stand
/// inside one, and their lengths differ between GPUs.
fn engine_completions(unread: &[u8]) -> Vec<u64> {
    const FENCE: u8 = 5;
    const ATOMIC: u8 = 10;
    const SIGNAL_ALIGNMENT: u64 = 64;
    let starts = (0..unread.len()).step_by(4);
    let targets = starts
        .filter(|&at| [FENCE, ATOMIC].contains(&unread[at]))
        .filter_map(|at| u64_at(unread, at + 4)?.checked_sub(SIGNAL_VALUE));
    targets
        .filter(|signal| signal % SIGNAL_ALIGNMENT == 0)
        .collect()
}

/// A copy or a fill that had not finished.
#[derive(Clone, Copy)]
pub struct Unfinished<'s> {
    pub transfer: &'s Transfer,
    /// The part of it that the runtime was given, if that was asynchronous.
    pub part: Option<&'s QueuedCopy>,
    pub carrier: Carrier<'s>,
}

impl Unfinished<'_> {
    /// What the GPU writes, and then what it reads: the first byte and the size.
    pub fn ranges(&self) -> [Option<(u64, u64)>; 2] {
        let Transfer {
            destination,
            source,
            size,
            ..
        } = *self.transfer;
        match self.part {
            Some(part) => [part.destination, part.source].map(Some),
            None => [Some(destination), source].map(|start| Some((start?, size))),
        }
    }

    /// The copy for the report.
    pub fn describe(&self, buffers: &Buffers, stacks: &HostStacks) -> model::Transfer {
        let Transfer {
            destination,
            source,
            size,
            ref asked,
            ..
        } = *self.transfer;
        let holder = |address| {
            let live = buffers
                .live(address)
                .filter(|it| it.allocated.time_ns <= asked.time_ns);
            live.or_else(|| buffers.holder(address, asked.time_ns))
                .or_else(|| buffers.freed(address))
        };
        let is_hosts = |address| {
            holder(address)
                .is_none_or(|it| matches!(it.kind, AllocationKind::Host | AllocationKind::Pinned))
        };
        let is_gpus = |address| holder(address).is_some_and(|it| it.gpu.is_some());
        let what = match source {
            None => "a fill",
            Some(source) if is_hosts(source) && is_gpus(destination) => "a copy from the host",
            Some(source) if is_gpus(source) && is_hosts(destination) => "a copy to the host",
            Some(_) => "a copy",
        };
        let end = |address| TransferEnd {
            address: Address(address),
            allocation: holder(address).map(buffers::summary),
        };
        let engine = match self.carrier {
            Carrier::Engine(_) => "sdma",
            Carrier::Kernel(_) => "kernel",
        };
        model::Transfer {
            what: what.to_owned(),
            size,
            destination: end(destination),
            source: source.map(end),
            engine: engine.to_owned(),
            gpu: self.carrier.gpu(),
            stack: stacks.frames_of(asked),
        }
    }
}

/// Every one, those of one carrier in its order.
pub fn unfinished<'s>(
    snapshot: &'s Snapshot,
    code: &LoadedCode,
    memory: &ProcessMemory,
) -> Vec<Unfinished<'s>> {
    let engines = snapshot.copy_queues.iter().map(Carrier::Engine);
    let internal = snapshot.queues.iter().filter(|queue| queue.internal);
    let mut claimed = HashSet::new();
    let mut all = Vec::new();
    for carrier in engines.chain(internal.map(Carrier::Kernel)) {
        // An engine may be slow to tell how far it has got.
        let is_open = |it: &Unfinished| {
            it.part
                .is_some_and(|part| is_unfinished(part.signal, memory))
        };
        all.extend(
            asynchronous(snapshot, carrier, &mut claimed)
                .into_iter()
                .filter(is_open),
        );
        all.extend(synchronous(snapshot, carrier));
    }
    let is_pending = |launch: &&Dispatch| {
        let mut queues = snapshot.queues.iter();
        queues.any(|it| it.id == launch.queue && it.state.pending().contains(&launch.packet_index))
    };
    let pending = snapshot.dispatches.iter().filter(is_pending);
    all.extend(pending.filter_map(|launch| of_launch(snapshot, code, launch)));
    all
}

/// Whether a signal is known not to have come to zero.
pub fn is_unfinished(signal: u64, memory: &ProcessMemory) -> bool {
    let value = memory.read_u64(signal.wrapping_add(SIGNAL_VALUE));
    value.is_some_and(|value| value != 0)
}

/// Signals are used again, so each stands for the latest copy that no other has been taken for.
fn asynchronous<'s>(
    snapshot: &'s Snapshot,
    carrier: Carrier<'s>,
    claimed: &mut HashSet<usize>,
) -> Vec<Unfinished<'s>> {
    let latest = |signal: u64| {
        let mut parts = snapshot.queued_copies.iter().enumerate();
        let (_, part) = parts.rfind(|(index, it)| it.signal == signal && claimed.insert(*index))?;
        Some(Unfinished {
            transfer: snapshot
                .transfers
                .iter()
                .rfind(|it| it.made(&part.queued))?,
            part: Some(part),
            carrier,
        })
    };
    let mut found: Vec<_> = carrier
        .completions()
        .into_iter()
        .rev()
        .filter_map(latest)
        .collect();
    found.reverse();
    found
}

/// `hsa_memory_copy` and `hsa_amd_memory_fill` keep their signals to themselves.
fn synchronous<'s>(snapshot: &'s Snapshot, carrier: Carrier<'s>) -> Option<Unfinished<'s>> {
    let is_carried = |it: &&Transfer| match carrier {
        Carrier::Engine(queue) => (0..queue.unread.len()).step_by(4).any(|at| {
            u64_at(&queue.unread, at)
                .is_some_and(|word| word == it.destination || Some(word) == it.source)
        }),
        Carrier::Kernel(queue) => !queue.state.pending().is_empty(),
    };
    let mut calls = (snapshot.transfers.iter())
        .filter(|it| it.returned_ns == Transfer::IN_CALL && it.is_synchronous)
        .filter(is_carried);
    let transfer = calls.next().filter(|_| calls.next().is_none())?;
    Some(Unfinished {
        transfer,
        part: None,
        carrier,
    })
}

/// The copy or the fill that one of HIP's own kernels was launched for.
pub fn of_launch<'s>(
    snapshot: &'s Snapshot,
    code: &LoadedCode,
    launch: &Dispatch,
) -> Option<Unfinished<'s>> {
    let transfer = snapshot
        .transfers
        .iter()
        .rfind(|it| it.made(&launch.launched))?;
    let kernel = code.kernel(DispatchPacket::parse(&launch.packet)?.kernel_object)?;
    let job = kernel.name.as_deref()?.strip_prefix("__amd_rocclr_")?;
    let queue = snapshot.queues.iter().find(|it| it.id == launch.queue)?;
    (job.starts_with("copy") || job.starts_with("fill")).then_some(Unfinished {
        transfer,
        part: None,
        carrier: Carrier::Kernel(queue),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_completion_is_found_among_any_other_words_and_any_cut_ring_is_harmless() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let signal = random.u64(1..1 << 40) * 64;
            let mut ring: Vec<u8> = (0..4 * random.usize(..9))
                .map(|_| random.u8(11..))
                .collect();
            ring.extend([random.choice([5, 10]).unwrap(), 0, 0, random.u8(..)]);
            ring.extend((signal + SIGNAL_VALUE).to_le_bytes());
            assert_eq!(engine_completions(&ring), [signal]);
            ring.truncate(random.usize(..ring.len()));
            assert_eq!(engine_completions(&ring), [0; 0]);
        }
    }
}
