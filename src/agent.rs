//! The agent's state from `OnLoad` to `OnUnload`.

mod device;
mod platform;
pub mod session;

use std::io;
use std::sync::{Arc, Mutex};

use rocr_debug_host::module;
use rocr_debug_host::topology::Node;
use rocr_debug_snapshot::{Missing, Platform};

pub use device::Device;

use crate::driver::{Kfd, topology};
use crate::hsa::{Gpu, Runtime};
use crate::log::log;
use crate::settings::Settings;
use crate::sys::process_memory;
use crate::sys::wait::lock;
use crate::trap_handler::{self, Site, TrapHandler};
use session::HeldSession;

static CURRENT: Mutex<Option<Arc<Agent>>> = Mutex::new(None);

/// What the hooks and the reporting thread share.
pub struct Agent {
    /// What the user asked for.
    pub settings: Settings,
    /// The runtime.
    pub runtime: Runtime,
    /// The driver.
    pub kfd: Kfd,
    /// The GPUs that the runtime shows.
    pub devices: Vec<Device>,
    /// Every GPU that a debug session would cover, those hidden from the runtime included.
    pub nodes: Vec<Node>,
    /// The cards and the versions.
    pub platform: Platform,
    /// The session that an option needs from the start.
    pub held_session: HeldSession,
    /// What every report of this process will lack.
    pub limits: Vec<Missing>,
}

/// The running agent.
pub fn current() -> Option<Arc<Agent>> {
    lock(&CURRENT).clone()
}

/// Sets the running agent, and returns the one before.
pub fn replace(agent: Option<Arc<Agent>>) -> Option<Arc<Agent>> {
    std::mem::replace(&mut lock(&CURRENT), agent)
}

impl Agent {
    /// Opens the driver, and installs the trap handlers.
    pub fn new(settings: Settings, runtime: Runtime) -> io::Result<Self> {
        let kfd = Kfd::open()?;
        // Each report says so if this fails.
        let _ = process_memory::open();

        let mut limits = Vec::new();
        if let Err(error) = runtime.table.check_amd() {
            log!(Warning, "page faults will not be reported: {error}");
            limits.push(
                Missing::new("page faults and buffers", error.to_string())
                    .remedy("update the agent"),
            );
        }

        let (gpus, nodes) = (runtime.gpus(), rocr_debug_host::topology::nodes());
        let bundle = trap_handler::bundle(settings.options.trap_handlers.as_deref());
        let has_cwsr = module::has_cwsr();
        let device = |gpu: &Gpu| {
            let node = topology::find(&nodes, gpu).cloned().unwrap_or_default();
            let isa = topology::real_isa(&node, gpu);
            let site = Site {
                runtime: &runtime,
                kfd: &kfd,
                gpus: &gpus,
                gpu,
                isa: &isa,
                node: &node,
                has_cwsr,
            };
            Device {
                trap_handler: TrapHandler::install(&site, &bundle),
                gpu: gpu.clone(),
                node,
                isa,
            }
        };
        let devices: Vec<_> = gpus.iter().map(device).collect();
        let held_session =
            HeldSession::open(&kfd, &devices, &settings.options, has_cwsr, &mut limits);
        Ok(Self {
            platform: platform::describe(&runtime, &kfd, &devices, has_cwsr),
            settings,
            runtime,
            kfd,
            devices,
            nodes,
            held_session,
            limits,
        })
    }

    /// Gives the runtime its trap handlers back, and the driver its session.
    pub fn release_gpus(&self) {
        // hsa_shut_down would wait for ever for an open session to answer.
        self.held_session.close();
        for device in &self.devices {
            device.trap_handler.uninstall(&self.kfd);
        }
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
