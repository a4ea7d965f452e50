//! Describes the machine once, at start-up.

use std::env;
use std::path::Path;

use rocr_debug_host::module;
use rocr_debug_snapshot::{Card, Platform};

use super::Device;
use crate::driver::Kfd;
use crate::hip;
use crate::hsa::Runtime;

/// By how their names start: an override may end in a node's number.
const VARIABLES: [&str; 6] = [
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_XNACK",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

/// All but the version of KFD, which each report asks for.
pub fn describe(runtime: &Runtime, kfd: &Kfd, devices: &[Device], cwsr: bool) -> Platform {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let variables = env::vars_os().map(|(name, value)| (text(name), text(value)));
    Platform {
        gpus: devices.iter().map(card).collect(),
        xnack: kfd.xnack().ok(),
        cwsr,
        linux: rustix::system::uname().release().to_string_lossy().into(),
        amdgpu: module::version(),
        kfd: None,
        rocr: runtime.version().or_else(|| version_in(runtime.path()?)),
        hip: hip::libraries().find_map(|library| version_in(&library.path)),
        agent: env!("CARGO_PKG_VERSION").into(),
        variables: variables
            .filter(|(name, _)| VARIABLES.iter().any(|it| name.starts_with(it)))
            .collect(),
    }
}

/// What follows `.so.` in the name of the file that a library's links lead to.
fn version_in(library: &Path) -> Option<String> {
    let file = library.canonicalize().ok()?;
    Some(file.file_name()?.to_str()?.split_once(".so.")?.1.to_owned())
}

fn card(device: &Device) -> Card {
    let (domain, location) = device.gpu.pci;
    let (bus, slot, function) = (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
    Card {
        isa: device.isa.clone(),
        runs_as: Some(device.gpu.isa.clone()).filter(|isa| *isa != device.isa),
        name: device.gpu.name.clone(),
        pci: format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"),
        firmware: device.node.number("fw_version"),
        sdma_firmware: device.node.number("sdma_fw_version"),
    }
}
