//! Stops the GPUs and fills a snapshot. Whatever fails costs a part of it, and is listed there.

mod live;
mod mappings;
mod queue;
mod session;
mod stop;

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rocr_debug_report::snapshot::{self, Incident, Missing, Snapshot};
use zerocopy::IntoBytes;

pub use queue::Descriptor;
pub use session::HeldSession;

use crate::agent::{Agent, Device};
use crate::driver::{DeviceEntry, watch};
use crate::{ledger, os, stack};
use live::LiveProcess;
use session::Access;
use stop::Stopped;

/// How long the queues run between the two samples that tell stuck from slow.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);

/// A snapshot, with the GPUs kept stopped until this is dropped.
pub struct Capture<'a> {
    /// What was learned.
    pub snapshot: Snapshot,
    /// Answers further questions.
    pub target: LiveProcess<'a>,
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
        let (time_ns, unix_time) = (
            os::monotonic_ns(),
            SystemTime::now().duration_since(UNIX_EPOCH),
        );
        let running = matches!(incident, Incident::Requested | Incident::Hang { .. });
        let mut missing = agent.limits.clone();
        // Before our own buffers can land where a freed one was.
        let host_mappings = match incident {
            Incident::MemoryFault { .. } => mappings::readable()
                .map_err(|why| missing.push(why))
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        let access = Access::obtain(agent, running, &mut missing);
        progress();

        let mut earlier = Vec::new();
        if running {
            let stopped = Stopped::all(agent, &access, &incident, &mut Vec::new());
            earlier = stopped.read(agent, |_| true, &mut Vec::new());
            drop(stopped);
            progress();
            thread::sleep(BETWEEN_SAMPLES);
        }
        let stopped = Stopped::all(agent, &access, &incident, &mut missing);
        let mut queues = stopped.read(agent, |id| running || !failed.contains(&id), &mut missing);
        for before in earlier {
            if let Some(queue) = queues.iter_mut().find(|queue| queue.id == before.id) {
                queue.earlier = Some(before.state);
            }
        }
        progress();

        let target = LiveProcess::new(agent);
        let handlers = agent.devices.iter().map(|device| &device.trap_handler);
        missing.extend(
            handlers
                .enumerate()
                .filter_map(|(index, handler)| handler.missing(index)),
        );
        let snapshot = Snapshot {
            process: agent.settings.process.clone(),
            time_ns,
            unix_time_ns: unix_time.unwrap_or_default().as_nanos() as u64,
            runtime: describe_runtime(agent, &access, &mut missing),
            gpus: agent
                .devices
                .iter()
                .map(|device| describe_gpu(device, &access.devices))
                .collect(),
            incident,
            queues,
            code_objects: target.code_objects(),
            allocations: ledger::allocations()
                .map_err(|why| missing.push(why))
                .unwrap_or_default(),
            dispatches: ledger::dispatches()
                .map_err(|why| missing.push(why))
                .unwrap_or_default(),
            // After the stacks that refer to them.
            host_modules: stack::modules(),
            host_mappings,
            missing,
        };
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
            Incident::Breakpoint | Incident::Hang { .. } | Incident::Requested => false,
        };
        let ended: Vec<_> = self.snapshot.queues.iter().filter(ended).collect();
        for (index, device) in (0..).zip(&self.agent.devices) {
            let Some(ring) = device.trap_handler.rings().map(|rings| &rings.faults) else {
                continue;
            };
            let here = ended.iter().filter(|queue| queue.gpu == Some(index));
            let doorbells: Vec<_> = here.filter_map(|queue| queue.doorbell_id).collect();
            if !doorbells.is_empty() && self.stopped.covers(device.node.gpu_id) {
                ring.retain(|record| {
                    !doorbells.contains(&(record.doorbell & queue::DOORBELL_MASK))
                });
            }
            ring.mark_reported();
        }
        ended.iter().map(|queue| queue.id).collect()
    }
}

/// Whether a wave has trapped, or the runtime has stopped a queue, with no report made of it.
/// Allocates nothing.
pub fn has_unreported_failure(agent: &Agent, failed: &BTreeSet<u64>) -> bool {
    let mut rings = agent
        .devices
        .iter()
        .filter_map(|device| device.trap_handler.rings());
    rings.any(|rings| rings.faults.has_news())
        || watch::any(|queue| {
            queue.percentage == 0
                && Descriptor::read(&agent.memory, queue)
                    .is_some_and(|queue| !failed.contains(&queue.id))
        })
}

fn describe_runtime(
    agent: &Agent,
    access: &Access,
    missing: &mut Vec<Missing>,
) -> snapshot::Runtime {
    let library = agent.runtime.library.as_ref();
    let r_debug = library
        .and_then(|library| library.symbol(c"_amdgpu_r_debug"))
        .map(|address| address as u64);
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
        r_version: r_debug.and_then(|address| agent.memory.value(address)),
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
        isa: gpu.isa.clone(),
        name: gpu.name.clone(),
        node: gpu.node,
        gpu_id: node.gpu_id,
        num_xcc: node.xcc_count(),
        array_count: node.number("array_count") / node.xcc_count(),
        simd_arrays_per_engine: node.number("simd_arrays_per_engine"),
        capability: node.number("capability"),
        debug_prop: node.number("debug_prop").into(),
        device_entry: entry
            .unwrap_or_else(|| node.device_entry())
            .as_bytes()
            .to_vec(),
        runtime_handler: trap_handler.original,
        faults: rings.map(|rings| rings.faults.read()).unwrap_or_default(),
        debug_traps: rings
            .map(|rings| rings.debug_traps.read())
            .unwrap_or_default(),
    }
}
