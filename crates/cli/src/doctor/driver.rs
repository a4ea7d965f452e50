//! What the KFD driver says of itself and its GPUs.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

/// The minor version of KFD's interface that brought the debug ioctl.
pub const FIRST_WITH_DEBUG: u32 = 13;

/// A GPU node of the driver's topology.
pub struct Gpu {
    pub node: u32,
    pub isa: String,
    /// Its render node, and whether this user can open that.
    pub device: (String, io::Result<()>),
    /// `HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED`.
    pub has_debug_firmware: bool,
}

fn open(path: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// The minor version of the driver's interface. The major has always been 1.
pub fn version() -> io::Result<u32> {
    const GET_VERSION: libc::Ioctl = libc::_IOR::<[u32; 2]>(b'K' as u32, 1);
    let kfd = open("/dev/kfd")?;
    let mut version = [0u32; 2];
    // SAFETY: the request writes two u32, as its number encodes, and `version` holds them.
    match unsafe { libc::ioctl(kfd.as_raw_fd(), GET_VERSION, &mut version) } {
        0 => Ok(version[1]),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The GPUs whose properties this process may read. A container's limits hide the others.
pub fn gpus() -> Vec<Gpu> {
    let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes")
        .into_iter()
        .flatten()
        .flatten();
    let gpus = nodes.filter_map(|node| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let property = |name: &str| {
            let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
            pairs.find(|pair| pair.0 == name)?.1.parse::<u64>().ok()
        };
        property("simd_count").filter(|&count| count > 0)?;
        let isa = property("gfx_target_version").map_or("unknown".into(), |version| {
            format!(
                "gfx{}{:x}{:x}",
                version / 10000,
                version / 100 % 100,
                version % 100
            )
        });
        let device = format!("/dev/dri/renderD{}", property("drm_render_minor")?);
        let access = open(&device).map(drop);
        Some(Gpu {
            node: node.file_name().to_str()?.parse().ok()?,
            isa,
            device: (device, access),
            has_debug_firmware: property("capability")? & 0x2000_0000 != 0,
        })
    });
    let mut gpus: Vec<Gpu> = gpus.collect();
    gpus.sort_by_key(|gpu| gpu.node);
    gpus
}
