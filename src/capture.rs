//! Stops the GPUs and fills a snapshot. Whatever fails costs a part of it, and is listed there.

mod access;
mod copy_queues;
mod launch;
mod live;
mod queue;
mod raised;
mod stop;

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use rocr_debug_snapshot::kfd::{DOORBELL_MASK, DeviceEntry};
use rocr_debug_snapshot::{self as snapshot, Incident, Missing, Platform, Snapshot};
use zerocopy::IntoBytes;

pub use launch::{OneLaunch, of_launch};
pub use live::LiveProcess;
pub use queue::QueueIndices;
pub use raised::raised_errors;

use crate::agent::{Agent, Device};
use crate::driver::{queues, topology};
use crate::ledger::spans::{AUTOGRAD_NODES, BACKWARD_CALLS};
use crate::ledger::{blocks, buffers, calls, code_objects, graphs, launches, waits};
use crate::stack;
use crate::sys::{clock, process_memory};
use access::Access;
use stop::Stopped;

/// How long the queues run between the two samples that tell stuck from slow.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);

/// A snapshot, with the GPUs kept stopped until this is dropped.
pub struct Capture<'a> {
    /// What was learned.
    pub snapshot: Snapshot,
    /// Answers further questions.
    pub target: LiveProcess,
    agent: &'a Agent,
    stopped: Stopped,
    /// After `stopped`, so that queues resume before the session closes.
    _access: Access,
}

impl<'a> Capture<'a> {
    /// Captures an incident. The waves of the `failed` queues have had their report.
    pub fn take(
        agent: &'a Agent,
        incident: Incident,
        failed: &BTreeSet<u64>,
        progress: fn(),
    ) -> Self {
        let (time_ns, unix_time) = (clock::monotonic_ns(), clock::unix_time());
        let running = matches!(incident, Incident::Requested | Incident::Hang { .. });
        let mut missing = agent.limits.clone();
        if let Err(error) = process_memory::open() {
            let why = format!("/proc/self/mem cannot be opened: {error}");
            missing.push(Missing::new("the contents of GPU memory", why));
        }
        // Before our own buffers can land where a freed one was.
        let host_mappings = match incident {
            Incident::MemoryFault { .. } => or_missing(live::host_mappings(), &mut missing),
            _ => Vec::new(),
        };
        let mut stopped = Stopped::none(agent, &incident);
        let access = match stopped {
            Some(_) => Access::default(),
            None => Access::obtain(agent, running, &mut missing),
        };
        progress();

        let (mut earlier, mut earlier_copies) = (Vec::new(), Vec::new());
        if running {
            let first = (stopped.take())
                .unwrap_or_else(|| Stopped::all(agent, &access, &incident, &mut Vec::new()));
            earlier = first.read(agent, |_| true, &mut Vec::new());
            stopped = Some(first).filter(Stopped::is_unsaved);
            earlier_copies = copy_queues::positions();
            progress();
            thread::sleep(BETWEEN_SAMPLES);
        }
        let copy_queues = copy_queues::read(agent, &earlier_copies);
        let stopped =
            stopped.unwrap_or_else(|| Stopped::all(agent, &access, &incident, &mut missing));
        let mut queues = stopped.read(agent, |id| running || !failed.contains(&id), &mut missing);
        for before in earlier {
            if let Some(queue) = queues.iter_mut().find(|queue| queue.id == before.id) {
                queue.earlier = Some(before.state);
            }
        }
        progress();

        let allocations = or_missing(buffers::allocations(), &mut missing);
        let target = LiveProcess {
            objects: or_missing(code_objects::all(), &mut missing),
            placeholders: or_missing(live::placeholders(&allocations), &mut missing),
            copies: Vec::new(),
        };
        let handlers = agent.devices.iter().map(|device| &device.trap_handler);
        missing.extend(
            handlers
                .enumerate()
                .filter_map(|(index, handler)| handler.missing(index)),
        );
        let dispatches = or_missing(launches::dispatches(&allocations, &queues), &mut missing);
        let (transfers, queued_copies) = or_missing(calls::copies(), &mut missing);
        let runtime = describe_runtime(agent, &access, &mut missing);
        let (major, minor) = runtime.kfd_version;
        let snapshot = Snapshot {
            time_ns,
            unix_time_ns: unix_time.as_nanos() as u64,
            runtime,
            platform: Some(Platform {
                kfd: (major != 0).then(|| format!("{major}.{minor}")),
                ..agent.platform.clone()
            }),
            gpus: agent
                .devices
                .iter()
                .map(|device| describe_gpu(device, &access.devices))
                .collect(),
            incident,
            queues,
            code_objects: or_missing(target.code_objects(), &mut missing),
            dispatches,
            allocations,
            failed_allocations: or_missing(calls::failed_allocations(), &mut missing),
            stray_unmaps: or_missing(calls::stray_unmaps(), &mut missing),
            transfers,
            queued_copies,
            copy_queues,
            waits: if running {
                or_missing(waits::all(), &mut missing)
            } else {
                Vec::new()
            },
            host_mappings,
            missing,
            ..Snapshot::default()
        };
        let snapshot = with_history(agent, snapshot);
        Self {
            snapshot,
            target,
            agent,
            stopped,
            _access: access,
        }
    }

    /// Notes that the incident has had its report, and returns the queues that it ended.
    pub fn acknowledge(&self) -> Vec<u64> {
        let ended = |queue: &&snapshot::Queue| match self.snapshot.incident {
            Incident::QueueError { queue: id, .. } => queue.id == id,
            Incident::MemoryFault { gpu, .. } | Incident::HardwareException { gpu, .. } => {
                queue.gpu == gpu
            }
            Incident::Abort => true,
            Incident::Breakpoint
            | Incident::BadAccess(_)
            | Incident::Hang { .. }
            | Incident::Requested => false,
        };
        let ended: Vec<_> = self.snapshot.queues.iter().filter(ended).collect();
        for (index, device) in (0..).zip(&self.agent.devices) {
            let Some(ring) = device.trap_handler.rings().map(|rings| &rings.faults) else {
                continue;
            };
            let here = ended.iter().filter(|queue| queue.gpu == Some(index));
            let doorbells: Vec<_> = here.filter_map(|queue| queue.doorbell_id).collect();
            if !doorbells.is_empty() && self.stopped.covers(device.node.gpu_id) {
                ring.retain(|record| !doorbells.contains(&(record.doorbell & DOORBELL_MASK)));
            }
            ring.mark_reported();
        }
        ended.iter().map(|queue| queue.id).collect()
    }
}

/// Adds what the host has done around a snapshot's launches, and what its stacks refer to.
fn with_history(agent: &Agent, mut snapshot: Snapshot) -> Snapshot {
    let mut missing = std::mem::take(&mut snapshot.missing);
    let launched = || snapshot.dispatches.iter().map(|it| &it.launched);
    let graphs = or_missing(graphs::replayed(launched()), &mut missing);
    let captured = graphs.captures.iter().flatten().map(|it| &it.launched);
    let blocks = or_missing(blocks::concerning(launched().chain(captured)), &mut missing);
    let autograd_nodes = or_missing(AUTOGRAD_NODES.around(launched()), &mut missing);
    let backward_calls = or_missing(BACKWARD_CALLS.all(), &mut missing);
    Snapshot {
        process: agent.settings.process.clone(),
        unloaded_code: or_missing(code_objects::unloaded(), &mut missing),
        blocks,
        backward_calls: backward_calls.into_iter().map(|it| it.0).collect(),
        autograd_nodes,
        graphs,
        // After the stacks that refer to them.
        host_modules: stack::modules(),
        python: stack::python_lines(&mut missing),
        library_paths: agent.settings.options.library_paths.clone(),
        missing,
        ..snapshot
    }
}

fn or_missing<T: Default>(part: Result<T, Missing>, missing: &mut Vec<Missing>) -> T {
    part.map_err(|why| missing.push(why)).unwrap_or_default()
}

/// Whether a wave has trapped, or the runtime has stopped a queue, with no report made of it.
/// Allocates nothing.
pub fn has_unreported_failure(agent: &Agent, failed: &BTreeSet<u64>) -> bool {
    let mut rings = agent
        .devices
        .iter()
        .filter_map(|device| device.trap_handler.rings());
    rings.any(|rings| rings.faults.has_news())
        || queues::any(|queue| {
            queue.percentage == 0
                && QueueIndices::read(queue).is_some_and(|queue| !failed.contains(&queue.id))
        })
}

fn describe_runtime(
    agent: &Agent,
    access: &Access,
    missing: &mut Vec<Missing>,
) -> snapshot::Runtime {
    let r_debug = agent.runtime.r_debug;
    let version = agent.kfd.version();
    missing.extend(
        version
            .as_ref()
            .err()
            .map(|error| Missing::new("driver version", error.to_string())),
    );
    snapshot::Runtime {
        kfd_version: version.unwrap_or_default(),
        r_debug,
        r_version: r_debug.and_then(process_memory::value),
        runtime_state: access.state.map(|state| state as u32),
        launch_ids_requested: access.launch_ids,
        precise_memory: agent.held_session.precise_memory,
        precise_alu: agent.held_session.precise_alu,
        guard: agent.settings.options.guard,
    }
}

fn describe_gpu(
    Device {
        gpu,
        node,
        isa,
        trap_handler,
    }: &Device,
    entries: &[DeviceEntry],
) -> snapshot::Gpu {
    let entry = entries
        .iter()
        .find(|entry| entry.gpu_id == node.gpu_id)
        .copied();
    let rings = trap_handler.rings();
    snapshot::Gpu {
        isa: isa.clone(),
        name: gpu.name.clone(),
        node: gpu.node,
        gpu_id: node.gpu_id,
        num_xcc: node.xcc_count(),
        array_count: node.number("array_count") / node.xcc_count(),
        simd_arrays_per_engine: node.number("simd_arrays_per_engine"),
        capability: node.number("capability"),
        debug_prop: node.number("debug_prop").into(),
        device_entry: entry
            .unwrap_or_else(|| topology::device_entry(node))
            .as_bytes()
            .to_vec(),
        runtime_handler: trap_handler.original,
        faults: rings.map(|rings| rings.faults.read()).unwrap_or_default(),
        debug_traps: rings
            .map(|rings| rings.debug_traps.read())
            .unwrap_or_default(),
    }
}
