//! Barrier packets, and the signals that they wait for (`hsa.h`, `hsa_ext_amd.h`).

use rocr_debug_snapshot::Queue;
use rocr_debug_snapshot::bytes::{u32_at, u64_at};

use crate::diagnose::buffers::Buffers;
use crate::diagnose::copies::{Carrier, SIGNAL_VALUE, Unfinished, polled_signal};
use crate::diagnose::launch::Launches;
use crate::model::{Address, Signal, Transfer};
use crate::process_memory::ProcessMemory;

const TYPE_VENDOR: u8 = 0;
const TYPE_BARRIER_AND: u8 = 3;
const TYPE_BARRIER_OR: u8 = 5;
const FORMAT_BARRIER_VALUE: u8 = 2;
const COMPLETION_SIGNAL_OFFSET: usize = 56;
/// How many queues a chain of waits is followed through.
const MAX_CHAIN: usize = 16;

/// Reads signals, and finds the packets that complete them.
pub struct Signals<'a> {
    pub queues: &'a [Queue],
    pub memory: &'a ProcessMemory<'a>,
    pub launches: &'a Launches<'a>,
    pub buffers: &'a Buffers<'a>,
}

impl Signals<'_> {
    /// The signals that hold up the packet at the head of a queue.
    pub fn awaited_by(&self, queue: &Queue) -> Vec<Signal> {
        let Some(packet) = queue.state.packet_bytes(queue.state.read_index) else {
            return Vec::new();
        };
        let dependencies = (1..=5)
            .filter_map(|slot| u64_at(packet, 8 * slot))
            .filter(|&handle| handle != 0);
        let dependencies = dependencies.filter_map(|handle| self.signal(handle, "== 0".to_owned()));
        match (packet[0], packet[2]) {
            (TYPE_BARRIER_AND, _) => dependencies.filter(|signal| signal.value != 0).collect(),
            (TYPE_BARRIER_OR, _) => dependencies
                .map(|signal| (signal.value != 0).then_some(signal))
                .collect::<Option<_>>()
                .unwrap_or_default(),
            (TYPE_VENDOR, FORMAT_BARRIER_VALUE) => self.awaited_value(packet).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The copy that a queue or an engine is at, if that is known.
    pub fn head(&self, carrier: Carrier) -> Option<&Unfinished<'_>> {
        let mut copies = self.launches.copies.iter();
        copies.find(|it| it.is_next && it.carrier.is(carrier))
    }

    /// The signals that hold up a queue or an engine.
    pub fn holding(&self, carrier: Carrier) -> Vec<Signal> {
        match carrier {
            Carrier::Kernel(queue) if queue.state.pending().is_empty() => Vec::new(),
            Carrier::Kernel(queue) => self.awaited_by(queue),
            Carrier::Engine(queue) => {
                let part = self.head(carrier).and_then(|it| it.part);
                let listed = part.map(|it| it.after).unwrap_or_default();
                let polled = polled_signal(&queue.unread).filter(|it| !listed.contains(it));
                self.unfinished(listed.into_iter().chain(polled))
            }
        }
    }

    /// Whether some signals may wait for the host, or for the queue with this id, through whatever
    /// completes them.
    pub fn may_wait_for_host_or(&self, queue: Option<u64>, mut awaited: Vec<Signal>) -> bool {
        let mut seen: Vec<Carrier> = Vec::new();
        while let Some(signal) = awaited.pop() {
            let mut copies = self.launches.copies.iter();
            let copy = copies.find(|it| it.part.is_some_and(|it| it.signal == signal.handle.0));
            let mut queues = self.queues.iter();
            let producer = queues.find(|it| Some(it.id) == signal.completed_by_queue);
            match producer.map(Carrier::Kernel).or(copy.map(|it| it.carrier)) {
                None => return true,
                Some(Carrier::Kernel(it)) if Some(it.id) == queue => return true,
                Some(carrier) if seen.iter().any(|it| it.is(carrier)) => {}
                Some(_) if seen.len() == MAX_CHAIN => return true,
                Some(carrier) => {
                    seen.push(carrier);
                    awaited.extend(self.holding(carrier));
                }
            }
        }
        false
    }

    /// Those of some signals that have not come to zero.
    pub fn unfinished(&self, handles: impl Iterator<Item = u64>) -> Vec<Signal> {
        let signals = handles
            .filter(|&handle| handle != 0)
            .filter_map(|handle| self.signal(handle, "== 0".to_owned()));
        signals.filter(|signal| signal.value != 0).collect()
    }

    pub fn describe(&self, copy: &Unfinished) -> Transfer {
        copy.describe(self.buffers, self.launches.stacks)
    }

    fn awaited_value(&self, packet: &[u8]) -> Option<Signal> {
        let (wanted, mask) = (u64_at(packet, 16)? as i64, u64_at(packet, 24)? as i64);
        let mut signal = self.signal(u64_at(packet, 8)?, String::new())?;
        let value = signal.value & mask;
        let conditions = [
            ("==", value == wanted),
            ("!=", value != wanted),
            ("<", value < wanted),
            (">=", value >= wanted),
        ];
        let &(relation, holds) = conditions.get(u32_at(packet, 32)? as usize)?;
        let masked = if mask == -1 {
            String::new()
        } else {
            format!("& {mask:#x} ")
        };
        signal.condition = format!("{masked}{relation} {wanted}");
        (!holds).then_some(signal)
    }

    fn signal(&self, handle: u64, condition: String) -> Option<Signal> {
        let value = self.memory.read_u64(handle.wrapping_add(SIGNAL_VALUE))? as i64;
        let mut copies = self.launches.copies.iter();
        let copy = copies.rfind(|it| it.part.is_some_and(|part| part.signal == handle));
        let mut signal = Signal {
            handle: Address(handle),
            value,
            condition,
            completed_by_queue: None,
            completed_by: None,
            completed_by_copy: copy.map(|it| self.describe(it)),
        };
        for (position, queue) in self.queues.iter().enumerate() {
            let state = &queue.state;
            let completes = |&index: &u64| {
                state
                    .packet_bytes(index)
                    .and_then(|packet| u64_at(packet, COMPLETION_SIGNAL_OFFSET))
                    == Some(handle)
            };
            if let Some(index) = state.pending().find(completes) {
                // HIP completes an event from a barrier packet behind the kernel.
                let kernel = (state.read_index..=index)
                    .rev()
                    .find_map(|index| self.launches.packet(position, index));
                signal.completed_by_queue = Some(queue.id);
                signal.completed_by = kernel.map(|packet| self.launches.candidate(&packet));
                break;
            }
        }
        Some(signal)
    }
}

#[cfg(test)]
mod tests {
    use rocr_debug_snapshot::Snapshot;

    use super::*;
    use crate::diagnose::fixtures::{launch, memory_and_code, queue};
    use crate::diagnose::host_stacks::HostStacks;
    use crate::fake_process::FakeProcess;
    use crate::host_symbols::HostSymbols;

    const DONE: u64 = 0x1000;
    const BUSY: u64 = 0x2000;

    /// What holds a packet up, while a launch on queue 2 has yet to complete `BUSY`, which is 3.
    fn awaited(packet: [u64; 8]) -> Vec<Signal> {
        let mut producer = launch(64, 0x4000, 0);
        producer[7] = BUSY;
        let snapshot = Snapshot {
            queues: vec![queue(1, &[packet]), queue(2, &[producer])],
            ..Snapshot::default()
        };
        let process = FakeProcess::default()
            .with(DONE, &[0, 0])
            .with(BUSY, &[0, 3]);
        let (memory, code) = memory_and_code(&process);
        let stacks = HostStacks {
            backward_calls: &[],
            modules: &[],
            symbols: &HostSymbols::new(&[]),
            memory: &memory,
        };
        let launches = &Launches::new(&snapshot, &[], &code, &stacks);
        Signals {
            queues: &snapshot.queues,
            memory: &memory,
            launches,
            buffers: &Buffers::new(&snapshot),
        }
        .awaited_by(&snapshot.queues[0])
    }

    #[test]
    fn a_barrier_waits_for_all_of_its_signals_or_for_any() {
        let barrier = |kind: u8| awaited([kind.into(), DONE, 0, BUSY, 0, 0, 0, 0]);
        let all = barrier(TYPE_BARRIER_AND);
        let found: Vec<_> = all
            .iter()
            .map(|it| (it.handle.0, it.value, it.completed_by_queue))
            .collect();
        assert_eq!(found, [(BUSY, 3, Some(2))]);
        assert_eq!(barrier(TYPE_BARRIER_OR), []);
    }

    #[test]
    fn a_value_barrier_waits_only_while_its_condition_fails() {
        let below = |bound| {
            awaited([
                u64::from(FORMAT_BARRIER_VALUE) << 16,
                BUSY,
                bound,
                0xff,
                2,
                0,
                0,
                0,
            ])
        };
        assert_eq!(below(3)[0].condition, "& 0xff < 3");
        assert_eq!(below(4), []);
    }
}
