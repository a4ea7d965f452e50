//! The guilty launch, and the launches around it.

mod arguments;
mod autograd;
mod capture;
mod dwarf;
mod host_types;
mod kokkos;
mod parameters;
mod signature;
mod triton;

use std::collections::HashSet;

use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{self as snapshot, HostEvent, Queue, Snapshot};

use super::blocks::Moment;
use super::buffers::Buffers;
use super::copies::{self, Unfinished};
use super::grid;
use super::host_stacks::HostStacks;
use crate::code::LoadedCode;
use crate::elf::demangle;
pub use crate::layout::{Element, Encoding, Member};
use crate::missing::MissingLog;
use crate::model::{Argument, Dispatch, Launch, LaunchState, Missing};
use crate::process_memory::ProcessMemory;
use crate::wave::Wave;
pub use arguments::Decoder;
pub use signature::{Field, Signature};

const MAX_ORIGINS: usize = 32;
const MAX_HISTORY: usize = 8;
const MAX_CONCURRENT: usize = 16;

/// A dispatch packet in a queue.
#[derive(Clone, Copy)]
pub struct Packet<'s> {
    /// The queue's index in the snapshot.
    pub position: usize,
    pub queue: &'s Queue,
    pub index: u64,
    pub fields: DispatchPacket,
}

/// The snapshot's launches.
pub struct Launches<'s> {
    snapshot: &'s Snapshot,
    code: &'s LoadedCode<'s>,
    pub stacks: &'s HostStacks<'s>,
    /// The copies and fills that had not finished.
    pub copies: Vec<Unfinished<'s>>,
    /// The queue ids and packet indices that have waves.
    running: HashSet<(u64, u64)>,
}

impl<'s> Launches<'s> {
    pub fn new(
        snapshot: &'s Snapshot,
        waves: &[Wave],
        code: &'s LoadedCode<'s>,
        stacks: &'s HostStacks<'s>,
    ) -> Self {
        let running = waves
            .iter()
            .filter_map(|wave| Some((wave.queue_in(snapshot)?.id, wave.packet_index?)))
            .collect();
        Self {
            snapshot,
            code,
            stacks,
            copies: copies::unfinished(snapshot, code, stacks.memory),
            running,
        }
    }

    /// The dispatch at an index of the queue at a position in the snapshot.
    pub fn packet(&self, position: usize, index: u64) -> Option<Packet<'s>> {
        let queue = self.snapshot.queues.get(position)?;
        Some(Packet {
            position,
            queue,
            index,
            fields: queue.state.dispatch(index)?,
        })
    }

    /// The pending dispatches that nothing ahead of them holds back, on one GPU or on all.
    pub fn started(&self, gpu: Option<u32>) -> Vec<Packet<'s>> {
        let mut started = Vec::new();
        for (position, queue) in self.snapshot.queues.iter().enumerate() {
            if gpu.is_none() || queue.gpu == gpu {
                let packets = queue
                    .state
                    .pending()
                    .map_while(|index| self.packet(position, index))
                    .enumerate();
                let unblocked =
                    packets.take_while(|(place, packet)| *place == 0 || !packet.fields.barrier);
                started.extend(unblocked.take(MAX_CONCURRENT).map(|pair| pair.1));
            }
        }
        started
    }

    /// What the doorbell hook noted of a packet. Another tool's queue may have renumbered it.
    pub fn record(&self, packet: &Packet) -> Option<&'s snapshot::Dispatch> {
        let identity = |fields: DispatchPacket| (fields.kernel_object, fields.kernarg_address);
        let is_same = |record: &&snapshot::Dispatch| {
            record.queue == packet.queue.id
                && DispatchPacket::parse(&record.packet).map(identity)
                    == Some(identity(packet.fields))
        };
        let records = || self.snapshot.dispatches.iter().filter(is_same);
        let only = || records().next().filter(|_| records().nth(1).is_none());
        records()
            .find(|record| record.packet_index == packet.index)
            .or_else(only)
    }

    /// When a packet's doorbell rang.
    pub fn time(&self, packet: &Packet) -> Option<u64> {
        self.record(packet)
            .filter(|record| record.launched.thread != 0)
            .map(|record| record.launched.time_ns)
    }

    /// When the program chose a packet's arguments.
    pub fn moment(&self, packet: &Packet) -> Moment {
        let record = self.record(packet);
        let capture = record.and_then(|it| capture::of(it, self.snapshot, self.code));
        self.moment_of(record.map(|it| &it.launched), capture.as_ref())
    }

    fn moment_of(
        &self,
        launched: Option<&HostEvent>,
        capture: Option<&capture::Capture>,
    ) -> Moment {
        let Some(launched) = launched else {
            return Moment::Unknown;
        };
        let (stacks, stack) = (self.stacks, &launched.stack);
        match capture {
            Some(capture) if capture.is_the_one => Moment::Captured {
                at: capture.launched.time_ns,
                replayed: launched.time_ns,
            },
            // A thread of the runtime rings some time after the program's call.
            None if !stacks.is_graph_launch(stack) && !stacks.user_frames(stack).is_empty() => {
                Moment::At(launched.time_ns)
            }
            _ => Moment::Unknown,
        }
    }

    /// The name of a kernel that is loaded, or else was.
    pub fn kernel_name(&self, kernel_object: u64) -> Option<String> {
        if self.code.loaded_at(kernel_object).is_some() {
            return self.code.kernel(kernel_object)?.name.clone();
        }
        let mut unloaded = self
            .snapshot
            .unloaded_code
            .iter()
            .flat_map(|it| &it.kernels);
        Some(demangle(&unloaded.rfind(|it| it.0 == kernel_object)?.1))
    }

    fn launch(&self, queue: u64, packet_index: u64, fields: Option<DispatchPacket>) -> Launch {
        let live = self.snapshot.queues.iter().find(|other| other.id == queue);
        let state = if self.running.contains(&(queue, packet_index)) {
            LaunchState::Running
        } else if live.is_some_and(|queue| packet_index >= queue.state.read_index) {
            LaunchState::Pending
        } else {
            LaunchState::Done
        };
        let kernel = fields.and_then(|fields| self.kernel_name(fields.kernel_object));
        Launch {
            kernel,
            queue,
            packet_index,
            state,
            launch_stack: Vec::new(),
        }
    }

    /// A packet in brief.
    pub fn brief(&self, packet: &Packet) -> Launch {
        self.launch(packet.queue.id, packet.index, Some(packet.fields))
    }

    /// A packet in brief, with its launch stack.
    pub fn candidate(&self, packet: &Packet) -> Launch {
        let stack = self
            .record(packet)
            .map(|record| self.stacks.frames_of(&record.launched));
        Launch {
            launch_stack: stack.unwrap_or_default(),
            ..self.brief(packet)
        }
    }

    /// The recorded launches on one GPU or on all, newest first.
    fn records(&self, gpu: Option<u32>) -> impl Iterator<Item = &'s snapshot::Dispatch> {
        let snapshot = self.snapshot;
        let queues: HashSet<u64> = snapshot
            .queues
            .iter()
            .filter(|queue| gpu.is_none() || queue.gpu == gpu)
            .map(|queue| queue.id)
            .collect();
        snapshot
            .dispatches
            .iter()
            .rev()
            .filter(move |record| queues.contains(&record.queue))
    }

    fn finished(&self, gpu: Option<u32>) -> impl Iterator<Item = &'s snapshot::Dispatch> {
        let state = |it: &snapshot::Dispatch| self.launch(it.queue, it.packet_index, None).state;
        self.records(gpu)
            .filter(move |it| state(it) == LaunchState::Done)
    }

    pub fn has_finished_any(&self, gpu: Option<u32>) -> bool {
        self.finished(gpu).next().is_some()
    }

    /// The last few finished launches, and the last of each queue, newest first, with their stacks.
    pub fn last_finished(&self, gpu: Option<u32>) -> Vec<Launch> {
        let (mut queues, mut launches) = (HashSet::new(), Vec::new());
        for record in self.finished(gpu) {
            let is_wanted = queues.insert(record.queue) || launches.len() < MAX_HISTORY / 2;
            if launches.len() < MAX_HISTORY && is_wanted {
                let launch = self.launch(
                    record.queue,
                    record.packet_index,
                    DispatchPacket::parse(&record.packet),
                );
                launches.push(Launch {
                    launch_stack: self.stacks.frames_of(&record.launched),
                    ..launch
                });
            }
        }
        launches
    }

    /// The last few finished launches of a GPU's queues, if their packets and arguments are as they
    /// were. A wave can end, and the next launch begin, before the driver hears of its bad store.
    pub fn just_finished(&self, gpu: Option<u32>, memory: &ProcessMemory) -> Vec<Packet<'s>> {
        let intact = |record: &snapshot::Dispatch| {
            let position = self
                .snapshot
                .queues
                .iter()
                .position(|it| it.id == record.queue)?;
            let packet = self.packet(position, record.packet_index)?;
            let now = memory.read(packet.fields.kernarg_address, record.arguments.len())?;
            let is_same = self
                .record(&packet)
                .is_some_and(|it| std::ptr::eq(it, record));
            (is_same && !now.is_empty() && now == record.arguments).then_some(packet)
        };
        self.finished(gpu)
            .take(MAX_HISTORY)
            .filter_map(intact)
            .collect()
    }

    fn history(&self, packet: &Packet) -> Vec<Launch> {
        let time = self.record(packet).map(|record| record.launched.time_ns);
        let is_earlier = |record: &&snapshot::Dispatch| match record.queue == packet.queue.id {
            true => record.packet_index < packet.index,
            false => time.is_some_and(|time| record.launched.time_ns < time),
        };
        let earlier = self
            .records(packet.queue.gpu)
            .filter(is_earlier)
            .take(MAX_HISTORY);
        earlier
            .map(|record| {
                self.launch(
                    record.queue,
                    record.packet_index,
                    DispatchPacket::parse(&record.packet),
                )
            })
            .collect()
    }

    /// Says where the tensors among the arguments were made. Their user knows them by nothing else.
    fn add_origins(&self, arguments: &mut [Argument], buffers: &Buffers) {
        let pointers = arguments.iter_mut().flat_map(|it| &mut it.pointers);
        let blocks = pointers.filter_map(|pointer| {
            let (buffer, value) = (pointer.allocation.as_mut()?, pointer.value.0);
            let block = match buffer.freed {
                true => buffers.freed(value),
                false => buffers.live(value),
            };
            Some((buffer, block.filter(|it| it.kind.is_block())?))
        });
        for (buffer, block) in blocks.take(MAX_ORIGINS) {
            *buffer = self.stacks.buffer(block);
        }
    }

    /// A packet in full.
    pub fn describe(
        &self,
        packet: &Packet,
        buffers: &Buffers,
        memory: &ProcessMemory,
        missing: &MissingLog,
    ) -> Dispatch {
        let fields = &packet.fields;
        let decoder = Decoder {
            packet,
            buffers,
            memory,
            missing,
        };
        let kernel = self.code.kernel(fields.kernel_object);
        let arguments = kernel.map(|kernel| decoder.decode(self.code, &kernel));
        let mut arguments = arguments.unwrap_or_default();
        self.add_origins(&mut arguments, buffers);
        let record = self.record(packet);
        let stack = record.map_or(&[][..], |record| &record.launched.stack);
        let frames = |event| self.stacks.frames_of(event);
        let launch_stack = record.map(|it| frames(&it.launched)).unwrap_or_default();
        let capture = record.and_then(|it| capture::of(it, self.snapshot, self.code));
        if launch_stack.is_empty() {
            missing.note(match stack {
                [] => Missing::new(
                    "launch stack",
                    "the agent did not see the launch being made",
                ),
                _ => Missing::new("launch stack", "a thread of the runtime made the launch")
                    .remedy("unset AMD_DIRECT_DISPATCH"),
            });
        }
        let node = record.and_then(|it| autograd::node(&it.launched, self.snapshot, memory));
        if node.is_some() && !launch_stack.iter().any(|it| it.is_python()) {
            missing.note(Missing::new(
                "the call of backward()",
                "several threads were in one, or it was not Python's",
            ));
        }
        let moment = || self.moment_of(record.map(|it| &it.launched), capture.as_ref());
        if !self.snapshot.blocks.all.is_empty() && moment() == Moment::Unknown {
            missing.note(Missing::new(
                "tensors and declared blocks",
                "when the arguments were chosen is not known, so a buffer here may be an allocator's whole segment",
            ));
        }
        let beside = self
            .started(packet.queue.gpu)
            .into_iter()
            .filter(|other| (other.position, other.index) != (packet.position, packet.index));
        Dispatch {
            kernel: self.kernel_name(fields.kernel_object),
            queue: packet.queue.id,
            gpu: packet.queue.gpu,
            isa: packet
                .queue
                .gpu
                .and_then(|gpu| Some(self.snapshot.gpus.get(gpu as usize)?.isa.clone())),
            packet_index: packet.index,
            grid: grid::blocks(fields),
            block: fields.workgroup_size,
            grid_threads: fields.grid_size,
            shared_bytes: fields.group_segment_size,
            private_bytes: fields.private_segment_size,
            arguments,
            launch_stack,
            operation: None,
            autograd_node: node,
            graph: capture.is_some() || self.stacks.is_graph_launch(stack),
            capture_stack: capture.map(|it| frames(it.launched)).unwrap_or_default(),
            history: self.history(packet),
            concurrent: beside
                .take(MAX_CONCURRENT)
                .map(|other| self.brief(&other))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixtures::{launch, memory_and_code, queue, wave};
    use crate::fake_process::FakeProcess;
    use crate::host_symbols::HostSymbols;

    #[test]
    fn a_barrier_bit_holds_a_launch_back_and_a_wave_shows_that_one_runs() {
        let (free, mut held) = (launch(64, 0x1000, 0), launch(64, 0x1000, 0));
        held[0] |= 1 << 8;
        let mut other_gpu = queue(8, &[free]);
        other_gpu.gpu = Some(1);
        let snapshot = Snapshot {
            queues: vec![queue(7, &[held, free, held, free]), other_gpu],
            ..Snapshot::default()
        };
        let process = FakeProcess::default();
        let (memory, code) = memory_and_code(&process);
        let stacks = HostStacks {
            backward_calls: &[],
            modules: &[],
            symbols: &HostSymbols::new(&[]),
            memory: &memory,
        };
        let launches = Launches::new(&snapshot, &[wave()], &code, &stacks);
        let started = |gpu| -> Vec<_> {
            let briefs = launches
                .started(gpu)
                .into_iter()
                .map(|packet| launches.brief(&packet));
            briefs
                .map(|it| (it.queue, it.packet_index, it.state))
                .collect()
        };
        assert_eq!(
            started(Some(0)),
            [(7, 0, LaunchState::Running), (7, 1, LaunchState::Pending)]
        );
        assert_eq!(started(None)[2..], [(8, 0, LaunchState::Pending)]);
    }
}
