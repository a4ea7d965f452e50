//! The copies and fills that had not finished, and what was carrying each out.

use std::collections::HashSet;

use rocr_debug_snapshot::bytes::{u32_at, u64_at};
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
const SIGNAL_ALIGNMENT: u64 = 64;

/// What carries out a copy.
#[derive(Clone, Copy)]
pub enum Carrier<'s> {
    Engine(&'s CopyQueue),
    /// One of HIP's kernels, or on an internal queue one of ROCr's.
    Kernel(&'s Queue),
}

impl<'s> Carrier<'s> {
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
        self.jobs().iter().map(|job| job.signal).collect()
    }

    fn jobs(self) -> Vec<Job<'s>> {
        match self {
            Self::Engine(queue) => {
                let mut start = 0;
                let job = |(end, signal)| Job {
                    signal,
                    packets: &queue.unread[std::mem::replace(&mut start, end)..end],
                };
                engine_completions(&queue.unread)
                    .into_iter()
                    .map(job)
                    .collect()
            }
            Self::Kernel(Queue { state, .. }) => (state.pending())
                .filter_map(|index| {
                    let packets = state.packet_bytes(index)?;
                    let signal = u64_at(packets, COMPLETION_SIGNAL)?;
                    (signal != 0).then_some(Job { signal, packets })
                })
                .collect(),
        }
    }

    /// Whether a job is a copy's. Its signal does not tell, since copies may share one.
    fn carries(self, job: &Job, copy: &QueuedCopy, memory: &ProcessMemory) -> bool {
        let ((to, size), (from, _)) = (copy.destination, copy.source);
        let is_its = |packet: &[u8]| match linear_size(packet) {
            // The last of a copy's packets ends where the copy does.
            Some(count) => [(12, from), (20, to)].iter().all(|&(at, start)| {
                u64_at(packet, at).map(|it| it.wrapping_add(count)) == start.checked_add(size)
            }),
            // The addresses of a box are rounded down to a word.
            None if packet.starts_with(&COPY_BOX) => [(4, copy.source), (24, copy.destination)]
                .iter()
                .all(|&(at, (start, size))| {
                    u64_at(packet, at).is_some_and(|it| it.wrapping_sub(start & !3) < size)
                }),
            None => false,
        };
        match self {
            _ if job.signal != copy.signal => false,
            Self::Engine(_) => {
                let mut starts = (0..job.packets.len()).step_by(4);
                starts.any(|at| is_its(&job.packets[at..]))
            }
            // The first two arguments of ROCr's kernels (`amd_blit_kernel.h: KernelArgs`).
            Self::Kernel(_) => DispatchPacket::parse(job.packets).is_some_and(|it| {
                let argument = |at| memory.read_u64(it.kernarg_address.wrapping_add(at));
                [argument(0), argument(8)] == [Some(from), Some(to)]
            }),
        }
    }
}

/// A signal that is yet to be completed, and the packets that lead up to that.
struct Job<'s> {
    signal: u64,
    packets: &'s [u8],
}

/// The operations and sub-operations of an engine's packets (ROCr `sdma_registers.h`).
const COPY_LINEAR: [u8; 2] = [1, 0];
const COPY_BOX: [u8; 2] = [1, 4];
const FENCE: u8 = 5;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;

/// The bytes that an engine's packet copies, if it is a plain copy.
pub fn linear_size(packet: &[u8]) -> Option<u64> {
    let count = u32_at(packet, 4).filter(|_| packet.starts_with(&COPY_LINEAR))?;
    Some(u64::from(count & 0x3fff_ffff) + 1)
}

/// The signal whose value an engine's packet polls, one half at a time.
pub fn polled_signal(packet: &[u8]) -> Option<u64> {
    let polls_memory = u32_at(packet, 0)? >> 31 != 0 && packet[0] == POLL;
    let signal = (u64_at(packet, 4)? & !4).checked_sub(SIGNAL_VALUE)?;
    (polls_memory && signal % SIGNAL_ALIGNMENT == 0).then_some(signal)
}

/// Where each completion is, and its signal. ROCr ends a copy with an ATOMIC packet on the signal's
/// value, or else with a FENCE (`amd_blit_sdma.cpp: SubmitCommand`). The packets are not walked,
/// since the engine may stand inside one, and their lengths differ between GPUs.
fn engine_completions(unread: &[u8]) -> Vec<(usize, u64)> {
    let starts = (0..unread.len()).step_by(4);
    let targets = starts
        .filter(|&at| [FENCE, ATOMIC].contains(&unread[at]))
        .filter_map(|at| Some((at, u64_at(unread, at + 4)?.checked_sub(SIGNAL_VALUE)?)));
    targets
        .filter(|(_, signal)| signal % SIGNAL_ALIGNMENT == 0)
        .collect()
}

/// A copy or a fill that had not finished.
#[derive(Clone, Copy)]
pub struct Unfinished<'s> {
    pub transfer: &'s Transfer,
    /// The part of it that the runtime was given, if that was asynchronous.
    pub part: Option<&'s QueuedCopy>,
    pub carrier: Carrier<'s>,
    /// Whether it is known that its carrier has nothing to do before it.
    pub is_next: bool,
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
            size: self.transfer.written(),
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
        all.extend(asynchronous(snapshot, carrier, memory, &mut claimed));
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

/// Signals and buffers are used again, so each job stands for the latest copy that fits it, and
/// that no other has been taken for.
fn asynchronous<'s>(
    snapshot: &'s Snapshot,
    carrier: Carrier<'s>,
    memory: &ProcessMemory,
    claimed: &mut HashSet<usize>,
) -> Vec<Unfinished<'s>> {
    let latest = |(place, job): (usize, &Job)| {
        let mut parts = snapshot.queued_copies.iter().enumerate();
        let (_, part) = parts
            .rfind(|(index, it)| carrier.carries(job, it, memory) && claimed.insert(*index))?;
        Some(Unfinished {
            transfer: snapshot
                .transfers
                .iter()
                .rfind(|it| it.made(&part.queued))?,
            part: Some(part),
            carrier,
            is_next: place == 0,
        })
    };
    let mut jobs = carrier.jobs();
    // An engine may be slow to tell how far it has got.
    jobs.retain(|job| is_unfinished(job.signal, memory));
    let mut found: Vec<_> = jobs.iter().enumerate().rev().filter_map(latest).collect();
    found.reverse();
    found
}

/// `hsa_memory_copy` and `hsa_amd_memory_fill` keep their signals to themselves.
fn synchronous<'s>(snapshot: &'s Snapshot, carrier: Carrier<'s>) -> Option<Unfinished<'s>> {
    let mentions = |packets: &[u8], it: &Transfer| {
        (0..packets.len()).step_by(4).any(|at| {
            u64_at(packets, at)
                .is_some_and(|word| word == it.destination || Some(word) == it.source)
        })
    };
    let is_carried = |it: &&Transfer| match carrier {
        Carrier::Engine(queue) => mentions(&queue.unread, it),
        Carrier::Kernel(queue) => !queue.state.pending().is_empty(),
    };
    let mut calls = (snapshot.transfers.iter())
        .filter(|it| it.returned_ns == Transfer::IN_CALL && it.is_synchronous)
        .filter(is_carried);
    let transfer = calls.next().filter(|_| calls.next().is_none())?;
    let is_next = match (carrier, &carrier.jobs()[..]) {
        (_, [] | [_]) => true,
        (Carrier::Engine(_), [first, rest @ ..]) => {
            mentions(first.packets, transfer)
                && !rest.iter().any(|it| mentions(it.packets, transfer))
        }
        (Carrier::Kernel(_), _) => false,
    };
    Some(Unfinished {
        transfer,
        part: None,
        carrier,
        is_next,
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
        is_next: launch.packet_index == queue.state.read_index,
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
            assert_eq!(engine_completions(&ring), [(ring.len() - 12, signal)]);
            ring.truncate(random.usize(..ring.len()));
            assert_eq!(engine_completions(&ring), []);
        }
    }
}
