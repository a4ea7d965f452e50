//! The machine under the program: what a bug report to AMD needs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cards, and the versions of all that lies between them and the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Platform {
    /// The GPUs that the runtime shows, in its order.
    pub gpus: Vec<Card>,
    /// Whether the process has XNACK on; absent if the driver does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xnack: Option<bool>,
    /// Whether the driver saves waves when it stops a queue (`amdgpu.cwsr_enable`).
    pub cwsr: bool,
    /// The kernel's release, as `uname -r` gives it.
    pub linux: String,
    /// The version of AMD's own build of the driver; absent for the kernel's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amdgpu: Option<String>,
    /// The version of the driver's compute interface, such as `1.17`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kfd: Option<String>,
    /// The version of the HSA runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rocr: Option<String>,
    /// The version of HIP, if its file's name has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hip: Option<String>,
    /// The version of the agent.
    pub agent: String,
    /// The variables that were set and that hide, renumber or disguise GPUs, or choose XNACK.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

/// One GPU as the driver knows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Card {
    /// Its real processor, such as `gfx1031`.
    pub isa: String,
    /// The processor that the runtime takes it for, as under `HSA_OVERRIDE_GFX_VERSION`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_as: Option<String>,
    /// Its marketing name.
    pub name: String,
    /// Its PCI address, such as `0000:c1:00.0`.
    pub pci: String,
    /// The version of its compute firmware (MEC).
    pub firmware: u32,
    /// The version of its copy engines' firmware.
    pub sdma_firmware: u32,
}
