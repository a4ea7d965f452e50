//! The snapshot for one launch that is being checked. Nothing is stopped for it, and the ledgers
//! are taken back to the time of the launch.

use std::sync::Arc;

use rocr_debug_snapshot::{Dispatch, HostEvent, Incident, Queue, QueueState, Region, Snapshot};

use super::live::{self, LiveProcess};
use super::{describe_gpu, or_missing, with_history};
use crate::agent::Agent;
use crate::ledger::code_objects::{self, Entry};
use crate::ledger::{buffers, in_nanoseconds};
use crate::sys::clock;

pub struct OneLaunch<'a> {
    pub code: &'a Arc<Entry>,
    pub queue: u64,
    pub index: u64,
    /// With its address.
    pub packet: (u64, &'a [u8]),
    pub launched: &'a HostEvent,
    /// Memory as it was then.
    pub copies: Vec<Region>,
    /// Whether all other memory is still as it was.
    pub is_held: bool,
}

pub fn of_launch(agent: &Agent, launch: OneLaunch, incident: Incident) -> (Snapshot, LiveProcess) {
    let mut missing = Vec::new();
    let host_mappings = or_missing(live::host_mappings(), &mut missing);
    let mut allocations = or_missing(buffers::allocations(), &mut missing);
    let launched = in_nanoseconds(launch.launched);
    allocations.retain(|it| it.allocated.time_ns <= launched.time_ns);
    (allocations.iter_mut())
        .for_each(|it| _ = it.freed.take_if(|freed| freed.time_ns > launched.time_ns));

    let own = &launch.code.object;
    let mut objects = or_missing(code_objects::all(), &mut missing);
    objects.retain(|it| {
        it.object.load_base + it.object.load_size <= own.load_base
            || it.object.load_base >= own.load_base + own.load_size
    });
    objects.insert(
        objects.partition_point(|it| it.object.id < own.id),
        Arc::clone(launch.code),
    );
    let mut target = LiveProcess {
        objects,
        placeholders: or_missing(live::placeholders(&allocations), &mut missing),
        copies: launch.copies,
    };
    if !launch.is_held {
        let live = allocations.iter().filter(|it| it.freed.is_none());
        let code = target
            .objects
            .iter()
            .map(|it| (it.object.load_base, it.object.load_size));
        target.hide(live.map(|it| (it.address, it.size)).chain(code).collect());
    }
    let (address, packet) = launch.packet;
    let queue = Queue {
        id: launch.queue,
        gpu: own.gpu,
        state: QueueState {
            read_index: launch.index,
            write_index: launch.index + 1,
            ring: Region {
                address,
                bytes: packet.to_vec(),
            },
            ..QueueState::default()
        },
        ..Queue::default()
    };
    let dispatch = Dispatch {
        queue: launch.queue,
        packet_index: launch.index,
        packet: packet.to_vec(),
        launched,
        arguments: Vec::new(),
    };
    let snapshot = Snapshot {
        time_ns: clock::monotonic_ns(),
        unix_time_ns: clock::unix_time().as_nanos() as u64,
        incident,
        platform: Some(agent.platform.clone()),
        gpus: agent
            .devices
            .iter()
            .map(|it| describe_gpu(it, &[]))
            .collect(),
        queues: vec![queue],
        code_objects: or_missing(target.code_objects(), &mut missing),
        allocations,
        dispatches: vec![dispatch],
        host_mappings,
        missing,
        ..Snapshot::default()
    };
    let mut snapshot = with_history(agent, snapshot);
    // These are other launches' business.
    (snapshot.gpus.iter_mut()).for_each(|gpu| (gpu.faults, gpu.debug_traps) = Default::default());
    (snapshot, target)
}
