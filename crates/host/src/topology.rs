//! KFD's description of each GPU, from sysfs.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// One GPU, whether or not the runtime shows it.
#[derive(Clone, Default)]
pub struct Node {
    /// Its number in sysfs, which can differ from the runtime's.
    pub index: u32,
    /// The id that ioctls take.
    pub gpu_id: u32,
    /// Whether its link to the host lacks PCIe atomics.
    pub lacks_atomics: bool,
    properties: HashMap<String, u64>,
}

/// The GPUs that this process may see, in order. A container's limits hide the others.
pub fn nodes() -> Vec<Node> {
    let entries = fs::read_dir(NODES).into_iter().flatten().flatten();
    let mut nodes: Vec<_> = entries
        .filter_map(|entry| Node::read(&entry.path()))
        .collect();
    nodes.sort_by_key(|node| node.index);
    nodes
}

impl Node {
    fn read(directory: &Path) -> Option<Self> {
        let text = |name| fs::read_to_string(directory.join(name)).ok();
        // `CRAT_IOLINK_FLAGS_NO_ATOMICS_32_BIT`. A GPU's first link is that to its CPU.
        const NO_ATOMICS: u64 = 1 << 2;
        let property = |line: &str| {
            let (name, value) = line.split_once(' ')?;
            Some((name.to_owned(), value.parse().ok()?))
        };
        let link = text("io_links/0/properties").unwrap_or_default();
        let mut link = link.lines().filter_map(property);
        Some(Self {
            lacks_atomics: link.any(|(name, value)| name == "flags" && value & NO_ATOMICS != 0),
            index: directory.file_name()?.to_str()?.parse().ok()?,
            gpu_id: text("gpu_id")?.trim().parse().ok().filter(|&id| id != 0)?,
            properties: text("properties")?.lines().filter_map(property).collect(),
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
}
