//! What this machine can be asked to do, and what its reports are known to lack (docs/support.md).

use anyhow::{Context, Result};
use rocr_debug_host::module;
use rocr_debug_report::model::{Card, Platform};
use rocr_debug_snapshot::isa::Isa;

use super::step::{Step, Truth};
use crate::{driver, runtime};

/// The GPU under test, with its driver and runtime.
pub struct Machine {
    pub platform: Platform,
    pub index: usize,
    pub card: Card,
    /// The real processor.
    pub isa: &'static Isa,
    /// The one whose kernels and runtime handler it runs.
    runs_as: &'static Isa,
    pub is_on_old_path: bool,
    pub has_cwsr: bool,
    lacks_atomics: bool,
}

impl Machine {
    /// From what the healthy step and its report say.
    pub fn new(index: usize, truth: &Truth, platform: Option<&Platform>) -> Result<Self> {
        let platform = platform.context("the report does not describe the machine")?;
        let card = platform
            .gpus
            .get(index)
            .context("the report lacks the GPU")?;
        let supported =
            |name: &str| Isa::named(name).with_context(|| format!("{name} is not supported"));
        let gpus = driver::gpus();
        let upgrade = runtime::upgrade_for_new_path(truth.r_version, driver::version()?, &gpus);
        Ok(Self {
            platform: platform.clone(),
            index,
            card: card.clone(),
            isa: supported(&card.isa)?,
            runs_as: supported(&truth.isa)?,
            is_on_old_path: upgrade.is_some(),
            has_cwsr: module::has_cwsr(),
            lacks_atomics: gpus.iter().any(|it| it.isa == card.isa && it.lacks_atomics),
        })
    }

    pub fn has_traps_off(&self) -> bool {
        self.isa.traps.off_without_session
    }

    /// Whether the driver's own handler halts a failed wave, which it first moves back.
    pub fn driver_moves_stopped_waves(&self) -> bool {
        self.is_on_old_path && !self.runs_as.traps.has_old_handler && !self.has_traps_off()
    }

    /// Whether waves may be launched without their block's index.
    pub fn may_lack_launch_ids(&self) -> bool {
        self.is_on_old_path && self.isa.driver.launch_ids_on_request
    }

    /// Why a step would hang here, or could show nothing.
    pub fn obstacle(&self, step: Step) -> Option<String> {
        let name = self.isa.name;
        let is_heard = self.isa.traps.heard_on_old_path && self.runs_as.traps.heard_on_old_path;
        // Where traps are off, clang's code for a trap tells the runtime by itself.
        let tells_by_itself = step == Step::Trap && self.runs_as.traps.off_without_session;
        match step {
            Step::LoadProbe | Step::StoreProbe | Step::Hang if !self.has_cwsr => {
                Some("with amdgpu.cwsr_enable=0 the driver saves no wave to look at".into())
            }
            Step::Aperture | Step::Trap | Step::IllegalInstruction => {
                if self.is_on_old_path && !is_heard {
                    Some(format!(
                        "it would hang: without debug support, {name} does not tell the runtime of it"
                    ))
                } else if self.has_traps_off() && !tells_by_itself {
                    Some(format!(
                        "it would hang: {name} does not tell the runtime of it"
                    ))
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// Why the agent's trap handler records nothing here.
    pub fn why_no_trap_records(&self) -> Option<&'static str> {
        let reasons = [
            (!self.has_cwsr, "amdgpu.cwsr_enable is 0"),
            (self.has_traps_off(), "this GPU runs no trap handler"),
            (self.lacks_atomics, "there are no PCIe atomics"),
            (
                self.isa.family != self.runs_as.family,
                "the GPU runs as one of another family",
            ),
        ];
        reasons.iter().find(|it| it.0).map(|it| it.1)
    }
}
