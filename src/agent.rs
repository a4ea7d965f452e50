//! The agent's state from `OnLoad` to `OnUnload`, and the order in which its parts start and stop.

use std::io;
use std::sync::{Arc, Mutex};

use once_cell::sync::Lazy;
use rocr_debug_report::snapshot::Missing;

use crate::capture::HeldSession;
use crate::code_objects::{self, CodeObjects};
use crate::driver::topology::{self, Node};
use crate::driver::{Kfd, watch};
use crate::hsa::{Gpu, Runtime, Table};
use crate::log::log;
use crate::memory::Memory;
use crate::patience::lock;
use crate::settings::Settings;
use crate::trap_handler::{self, Site, TrapHandler};
use crate::{debugger, events, files, ledger, queues, reporter, signals};

static CURRENT: Mutex<Option<Arc<Agent>>> = Mutex::new(None);

/// One of the runtime's GPUs.
pub struct Device {
    /// As the runtime describes it.
    pub gpu: Gpu,
    /// As the driver does.
    pub node: Node,
    /// Its second-level trap handler.
    pub trap_handler: TrapHandler,
}

/// What the hooks and the reporting thread share.
pub struct Agent {
    /// What the user asked for.
    pub settings: Settings,
    /// The runtime.
    pub runtime: Runtime,
    /// The driver.
    pub kfd: Kfd,
    /// The process's memory.
    pub memory: Memory,
    /// The GPUs that the runtime shows.
    pub devices: Vec<Device>,
    /// Every GPU that a debug session would cover, those hidden from the runtime included.
    pub nodes: Vec<Node>,
    /// The loaded code objects.
    pub code_objects: CodeObjects,
    /// The session that an option needs from the start.
    pub held_session: HeldSession,
    /// What every report of this process will lack.
    pub limits: Vec<Missing>,
}

/// Why the agent does nothing in this process.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A process can load two copies of the runtime, but only one can use the driver.
    #[error("another copy of the runtime has loaded the agent already")]
    SecondRuntime,
    /// A resource that nothing works without.
    #[error("cannot open {0}: {1}")]
    Unavailable(&'static str, io::Error),
}

/// The running agent.
pub fn current() -> Option<Arc<Agent>> {
    lock(&CURRENT).clone()
}

/// Starts everything.
pub fn start(table: Table) -> Result<(), StartError> {
    if let Some(agent) = current() {
        // A runtime that is given two names of one library calls it twice.
        let again = agent.runtime.table.address() == table.address();
        return if again {
            Ok(())
        } else {
            Err(StartError::SecondRuntime)
        };
    }
    Lazy::force(&files::STARTED);
    let agent = Arc::new(Agent::new(table)?);
    reporter::start(&agent).map_err(|error| StartError::Unavailable("a thread", error))?;
    *lock(&CURRENT) = Some(Arc::clone(&agent));

    debugger::lists::add_gpus(&agent);
    TrapHandler::watch_sampling(&agent.runtime);
    queues::hook(&agent.runtime);
    code_objects::hook(&table);
    let gpus: Vec<_> = agent
        .devices
        .iter()
        .map(|device| device.gpu.clone())
        .collect();
    ledger::install(&agent.runtime, &gpus, &agent.settings.options);
    events::listen(&table);
    signals::install(&agent.settings);
    log!(Info, "loaded, on {} GPUs", agent.devices.len());
    Ok(())
}

/// Stops everything, and says whether all could be released.
pub fn stop() -> bool {
    let Some(agent) = lock(&CURRENT).take() else {
        return true;
    };
    let reporter_ended = reporter::stop();
    signals::uninstall();
    // hsa_shut_down would wait for ever for an open session to answer.
    agent.held_session.close();
    agent
        .devices
        .iter()
        .for_each(|device| device.trap_handler.uninstall(&agent.kfd));
    queues::forget_all();
    ledger::reset();
    debugger::lists::clear();
    log!(Info, "unloaded");

    let Some(Agent {
        devices, runtime, ..
    }) = Arc::into_inner(agent)
    else {
        return false;
    };
    devices
        .into_iter()
        .for_each(|device| device.trap_handler.free(&runtime));
    reporter_ended
}

impl Agent {
    fn new(table: Table) -> Result<Self, StartError> {
        let settings = Settings::from_environment();
        let memory =
            Memory::open().map_err(|error| StartError::Unavailable("/proc/self/mem", error))?;
        let kfd = Kfd::open().map_err(|error| StartError::Unavailable("/dev/kfd", error))?;
        let runtime = Runtime::new(table);

        let mut limits = Vec::new();
        if let Err(error) = table.check_amd() {
            log!(Warning, "page faults will not be reported: {error}");
            limits.push(
                Missing::new("page faults and buffers", error.to_string())
                    .remedy("update the agent"),
            );
        }
        if !watch::start(&runtime) {
            log!(
                Info,
                "cannot watch the runtime's ioctls; reports will need a debug session"
            );
        }

        let (gpus, nodes) = (runtime.gpus(), topology::nodes());
        let bundle = trap_handler::bundle(settings.options.trap_handlers.as_deref());
        let device = |gpu: &Gpu| {
            let node = topology::find(&nodes, gpu).cloned().unwrap_or_default();
            let site = Site {
                runtime: &runtime,
                kfd: &kfd,
                memory: &memory,
                gpus: &gpus,
                gpu,
                gpu_id: node.gpu_id,
            };
            Device {
                gpu: gpu.clone(),
                node,
                trap_handler: TrapHandler::install(&site, &bundle),
            }
        };
        let devices: Vec<_> = gpus.iter().map(device).collect();
        let held_session = HeldSession::open(&kfd, &devices, &settings.options, &mut limits);
        let code_objects = CodeObjects::default();
        Ok(Self {
            settings,
            runtime,
            kfd,
            memory,
            devices,
            nodes,
            code_objects,
            held_session,
            limits,
        })
    }

    /// The index of the GPU behind one of the runtime's handles.
    pub fn gpu_of_agent(&self, handle: u64) -> Option<u32> {
        let index = self
            .devices
            .iter()
            .position(|device| device.gpu.agent.handle == handle)?;
        Some(index as u32)
    }

    /// The index of the GPU with one of the driver's ids.
    pub fn gpu_of_driver_id(&self, gpu_id: u32) -> Option<u32> {
        let index = self
            .devices
            .iter()
            .position(|device| device.node.gpu_id == gpu_id)?;
        Some(index as u32)
    }
}
