//! The description of a simulated machine, which the launcher hands to the preloaded driver.

mod gpu;
mod inject;
mod model;
mod unknowns;

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};

pub use gpu::{Gpu, capability};
pub use inject::{Call, Corruption, DebugSession, Effect, Faults, Injection};
pub use model::{Generation, Model, Shape};
pub use unknowns::{FaultReason, Unknowns};

/// The variable that holds the [`Machine`], as JSON.
pub const MACHINE_VARIABLE: &str = "ROCR_SIM_MACHINE";
/// The variable that names the directory standing in for the driver's sysfs topology.
pub const TOPOLOGY_VARIABLE: &str = "ROCR_SIM_TOPOLOGY";
/// The most GPUs that one machine holds.
pub const MAX_GPUS: usize = 16;

/// Everything that the user can choose about the simulated machine.
#[derive(Args, Clone, Debug, Deserialize, Serialize)]
pub struct Machine {
    /// Add a GPU, such as gfx90a or gfx1100; repeat for several
    #[arg(long = "gpu", value_name = "ISA", default_value = "gfx908", value_parser = known_isa)]
    pub isas: Vec<String>,

    /// The driver's interface version; the debug ioctl came with 1.13
    #[arg(long = "kfd", value_name = "1.N", default_value = "1.17", value_parser = kfd_minor)]
    pub kfd_minor: u32,

    /// Retire the program's own dispatches unexecuted, to time the host side
    #[arg(long)]
    pub skip_kernels: bool,

    /// Give each GPU the compute units of the real card, not four per XCC
    #[arg(long)]
    pub full_size: bool,

    /// Hide VRAM from the CPU, as without a large PCI BAR
    #[arg(long)]
    pub small_bar: bool,

    /// Leave out the SVM ioctl, as a kernel built without CONFIG_HSA_AMD_SVM does
    #[arg(long)]
    pub no_svm: bool,

    /// Turn XNACK on by default, as amdgpu.noretry=0 does if all GPUs are gfx9
    #[arg(long)]
    pub xnack: bool,

    /// Save no waves, as with amdgpu.cwsr_enable=0
    #[arg(long)]
    pub no_cwsr: bool,

    /// Put the GPUs on links without PCIe atomics, which then leave host memory unchanged
    #[arg(long)]
    pub no_pcie_atomics: bool,

    /// How long the driver waits for a preemption before it resets the GPU
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 9000)]
    pub preemption_timeout: u64,

    /// Offer PC sampling sessions, as AMD's out-of-tree driver does; no sample is taken
    #[arg(long)]
    pub pc_sampling: bool,

    /// List each access that really faulted in FILE, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub truth: Option<PathBuf>,

    /// List in FILE how far waves have reached into each buffer, one JSON object a line
    #[arg(long, value_name = "FILE")]
    pub touched: Option<PathBuf>,

    /// Choose how the GPU behaves where real hardware's behaviour is unknown (see --list-unknowns)
    #[arg(long = "unknown", value_name = "SWITCH=VALUE", value_parser = unknowns::choice)]
    pub unknowns: Vec<(String, String)>,

    /// What is made to go wrong.
    #[command(flatten, next_help_heading = "Fault injection")]
    pub faults: Faults,
}

impl Machine {
    /// The GPUs, in the order of their topology nodes.
    pub fn gpus(&self) -> Vec<Gpu> {
        let models = self.isas.iter().filter_map(|isa| Model::find(isa));
        models
            .enumerate()
            .map(|(index, model)| Gpu {
                index,
                model,
                shape: if self.full_size {
                    model.shape
                } else {
                    model.shape.reduced()
                },
                has_debug_ioctl: self.has_debug_ioctl(),
                has_svm_ioctl: !self.no_svm,
                has_debug_firmware: !self.faults.old_firmware,
            })
            .collect()
    }

    /// The GPU whose render node has this minor number.
    pub fn render_node(&self, minor: u32) -> Option<Gpu> {
        self.gpus()
            .into_iter()
            .find(|gpu| gpu.render_minor() == minor)
    }

    /// Whether a process has XNACK on: by default, or else if it `asks` (`kfd_process_xnack_mode`).
    pub fn has_xnack(&self, asks: bool) -> bool {
        let allows = |gpu: &Gpu| match gpu.model.generation {
            Generation::Gfx8 => true,
            Generation::Gfx9 | Generation::Gfx908 => self.xnack,
            Generation::Gfx90a | Generation::Gfx942 | Generation::Gfx950 => self.xnack || asks,
            Generation::Gfx10 | Generation::Gfx11 | Generation::Gfx12 => false,
        };
        !self.no_svm && self.gpus().iter().all(allows) && (self.xnack || asks)
    }

    /// Whether the driver has the debug and runtime-enable ioctls.
    pub fn has_debug_ioctl(&self) -> bool {
        self.kfd_minor >= 13
    }
}

fn known_isa(name: &str) -> Result<String, String> {
    match Model::find(name) {
        Some(model) => Ok(model.isa.to_owned()),
        None => Err(format!("the simulated GPUs are {}", Model::names())),
    }
}

fn kfd_minor(version: &str) -> Result<u32, String> {
    version
        .strip_prefix("1.")
        .and_then(|minor| minor.parse().ok())
        .filter(|minor| (6..=17).contains(minor))
        .ok_or_else(|| "the simulated versions are 1.6 to 1.17".to_owned())
}
