//! KFD's description of each GPU, from sysfs.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use super::DeviceEntry;
use crate::hsa::Gpu;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// The properties in a [`DeviceEntry`], in order. The topology lacks the three PCI ids.
pub const ENTRY_PROPERTIES: [&str; 15] = [
    "location_id",
    "vendor_id",
    "device_id",
    "revision_id",
    "subsystem_vendor_id",
    "subsystem_device_id",
    "fw_version",
    "gfx_target_version",
    "simd_count",
    "max_waves_per_simd",
    "array_count",
    "simd_arrays_per_engine",
    "num_xcc",
    "capability",
    "debug_prop",
];

/// From gfx9 on (KFD `kfd_flat_memory.c: kfd_init_apertures_v9`).
const APERTURES: [u64; 6] = [
    1 << 48,
    1 << 48 | 0xffff_ffff,
    2 << 48,
    2 << 48 | 0xffff_ffff,
    0x1_0000,
    (1 << 47) - 1,
];

/// One GPU, whether or not the runtime shows it.
#[derive(Clone, Default)]
pub struct Node {
    /// The id that ioctls take.
    pub gpu_id: u32,
    properties: HashMap<String, u64>,
}

/// All the GPUs that this process may see.
pub fn nodes() -> Vec<Node> {
    let entries = fs::read_dir(NODES).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Node::read(&entry.path()))
        .collect()
}

/// The node of one of the runtime's GPUs, whose own node numbers can differ from those in sysfs.
pub fn find<'a>(nodes: &'a [Node], gpu: &Gpu) -> Option<&'a Node> {
    nodes.iter().find(|node| match gpu.driver_id {
        Some(id) => node.gpu_id == id,
        None => (node.number("domain"), node.number("location_id")) == gpu.pci,
    })
}

impl Node {
    fn read(directory: &Path) -> Option<Self> {
        let gpu_id = fs::read_to_string(directory.join("gpu_id"))
            .ok()?
            .trim()
            .parse()
            .ok();
        let gpu_id = gpu_id.filter(|&id| id != 0)?;
        let property = |line: &str| {
            let (name, value) = line.split_once(' ')?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        let text = fs::read_to_string(directory.join("properties")).ok()?;
        Some(Self {
            gpu_id,
            properties: text.lines().filter_map(property).collect(),
        })
    }

    /// A property's low 32 bits, or 0.
    pub fn number(&self, name: &str) -> u32 {
        self.properties.get(name).map_or(0, |&value| value as u32)
    }

    /// How many save areas a queue has. Older drivers lack the property.
    pub fn xcc_count(&self) -> u32 {
        self.number("num_xcc").max(1)
    }

    /// On gfx1100 to gfx1103 a debug session halves the GPU, and one that fails to open resets
    /// every queue's CU mask (KFD `kfd_debug.h: kfd_dbg_has_cwsr_workaround`).
    pub fn session_disturbs(&self) -> bool {
        (110_000..=110_003).contains(&self.number("gfx_target_version"))
    }

    /// What a debug session would say of this GPU.
    pub fn device_entry(&self) -> DeviceEntry {
        let properties = ENTRY_PROPERTIES.map(|name| match name {
            "num_xcc" => self.xcc_count(),
            // The topology counts the arrays of all XCCs, the snapshot those of one.
            "array_count" => self.number(name) / self.xcc_count(),
            _ => self.number(name),
        });
        DeviceEntry {
            exception_status: 0,
            apertures: APERTURES,
            gpu_id: self.gpu_id,
            properties,
        }
    }
}
