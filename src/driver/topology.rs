//! What the agent makes of KFD's description of each GPU.

use rocr_debug_host::topology::Node;
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::kfd::{DeviceEntry, processor_name};

use crate::hsa::Gpu;

/// From gfx9 on (KFD `kfd_flat_memory.c: kfd_init_apertures_v9`).
const APERTURES: [u64; 6] = [
    1 << 48,
    1 << 48 | 0xffff_ffff,
    2 << 48,
    2 << 48 | 0xffff_ffff,
    0x1_0000,
    (1 << 47) - 1,
];

/// The node of one of the runtime's GPUs, whose own node numbers can differ from those in sysfs.
pub fn find<'a>(nodes: &'a [Node], gpu: &Gpu) -> Option<&'a Node> {
    nodes.iter().find(|node| match gpu.driver_id {
        Some(id) => node.gpu_id == id,
        None => (node.number("domain"), node.number("location_id")) == gpu.pci,
    })
}

/// The GPU's real processor. The runtime names the one that it was told to take it for.
pub fn real_isa(node: &Node, gpu: &Gpu) -> String {
    match node.number("gfx_target_version") {
        0 => gpu.isa.clone(),
        version => processor_name(version),
    }
}

/// Whether a debug session would disturb a program that runs on this GPU.
pub fn session_disturbs(node: &Node) -> bool {
    let isa = Isa::named(&processor_name(node.number("gfx_target_version")));
    isa.is_some_and(|isa| isa.driver.session_disturbs)
}

/// What a debug session would say of this GPU. The topology lacks three of the PCI ids.
pub fn device_entry(node: &Node) -> DeviceEntry {
    DeviceEntry {
        apertures: APERTURES,
        gpu_id: node.gpu_id,
        location_id: node.number("location_id"),
        vendor_id: node.number("vendor_id"),
        device_id: node.number("device_id"),
        fw_version: node.number("fw_version"),
        gfx_target_version: node.number("gfx_target_version"),
        simd_count: node.number("simd_count"),
        max_waves_per_simd: node.number("max_waves_per_simd"),
        array_count: node.number("array_count") / node.xcc_count(),
        simd_arrays_per_engine: node.number("simd_arrays_per_engine"),
        num_xcc: node.xcc_count(),
        capability: node.number("capability"),
        debug_prop: node.number("debug_prop"),
        ..DeviceEntry::default()
    }
}
