//! The guilty launch, and the launches around it.

mod arguments;
mod parameters;
mod stack;

use std::collections::HashSet;

pub use stack::user_frames;

use super::buffers::Buffers;
use super::grid;
use crate::Context;
use crate::model::{Dispatch, Launch, LaunchState, Missing};
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{self as snapshot, Queue};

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
pub struct Launches<'c, 's> {
    cx: &'c Context<'s>,
    /// The queue ids and packet indices that have waves.
    running: HashSet<(u64, u64)>,
}

impl<'c, 's> Launches<'c, 's> {
    pub fn new(cx: &'c Context<'s>) -> Self {
        let running = cx
            .waves()
            .iter()
            .filter_map(|wave| Some((cx.queue(wave)?.id, wave.packet_index?)))
            .collect();
        Self { cx, running }
    }

    /// The dispatch at an index of the queue at a position in the snapshot.
    pub fn packet(&self, position: usize, index: u64) -> Option<Packet<'s>> {
        let queue = self.cx.snapshot().queues.get(position)?;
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
        for (position, queue) in self.cx.snapshot().queues.iter().enumerate() {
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
        let records = || self.cx.snapshot().dispatches.iter().filter(is_same);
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

    fn launch(&self, queue: u64, packet_index: u64, fields: Option<DispatchPacket>) -> Launch {
        let live = self
            .cx
            .snapshot()
            .queues
            .iter()
            .find(|other| other.id == queue);
        let state = if self.running.contains(&(queue, packet_index)) {
            LaunchState::Running
        } else if live.is_some_and(|queue| packet_index >= queue.state.read_index) {
            LaunchState::Pending
        } else {
            LaunchState::Done
        };
        let kernel = fields.and_then(|fields| self.cx.kernel(fields.kernel_object)?.name.clone());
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
            .map(|record| user_frames(self.cx, &record.launched.stack));
        Launch {
            launch_stack: stack.unwrap_or_default(),
            ..self.brief(packet)
        }
    }

    /// The recorded launches on one GPU or on all, newest first.
    fn records(&self, gpu: Option<u32>) -> impl Iterator<Item = &'s snapshot::Dispatch> {
        let snapshot = self.cx.snapshot();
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

    /// The last finished launch of each queue, newest first, with their stacks.
    pub fn last_finished(&self, gpu: Option<u32>) -> Vec<Launch> {
        let (mut queues, mut launches) = (HashSet::new(), Vec::new());
        for record in self.records(gpu) {
            if launches.len() < MAX_HISTORY
                && self.launch(record.queue, record.packet_index, None).state == LaunchState::Done
                && queues.insert(record.queue)
            {
                let launch = self.launch(
                    record.queue,
                    record.packet_index,
                    DispatchPacket::parse(&record.packet),
                );
                launches.push(Launch {
                    launch_stack: user_frames(self.cx, &record.launched.stack),
                    ..launch
                });
            }
        }
        launches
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

    /// A packet in full.
    pub fn describe(&self, packet: &Packet, buffers: &Buffers) -> Dispatch {
        let (cx, fields) = (self.cx, &packet.fields);
        let kernel = cx.kernel(fields.kernel_object);
        let stack = self
            .record(packet)
            .map_or(&[][..], |record| &record.launched.stack);
        let launch_stack = user_frames(cx, stack);
        if launch_stack.is_empty() {
            cx.missing(match stack {
                [] => Missing::new(
                    "launch stack",
                    "the launch was not seen at the queue's doorbell",
                ),
                _ => Missing::new("launch stack", "a thread of the runtime made the launch")
                    .remedy("unset AMD_DIRECT_DISPATCH"),
            });
        }
        let beside = self
            .started(packet.queue.gpu)
            .into_iter()
            .filter(|other| (other.position, other.index) != (packet.position, packet.index));
        Dispatch {
            kernel: kernel.as_ref().and_then(|kernel| kernel.name.clone()),
            queue: packet.queue.id,
            gpu: packet.queue.gpu,
            isa: packet
                .queue
                .gpu
                .and_then(|gpu| Some(cx.snapshot().gpus.get(gpu as usize)?.isa.clone())),
            packet_index: packet.index,
            grid: grid::blocks(fields),
            block: fields.workgroup_size,
            grid_threads: fields.grid_size,
            shared_bytes: fields.group_segment_size,
            private_bytes: fields.private_segment_size,
            arguments: kernel
                .map(|kernel| arguments::decode(cx, buffers, &kernel, packet))
                .unwrap_or_default(),
            launch_stack,
            graph: stack::is_graph_launch(cx, stack),
            history: self.history(packet),
            concurrent: beside
                .take(MAX_CONCURRENT)
                .map(|other| self.brief(&other))
                .collect(),
        }
    }
}
