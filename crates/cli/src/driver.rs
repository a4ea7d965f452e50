//! What the KFD driver says of itself and its GPUs.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rocr_debug_host::ioctl::{self, GetVersion, Request};
use rocr_debug_host::topology::{self, Node};
use rocr_debug_snapshot::kfd::processor_name;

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
    /// Whether its link to the host lacks PCIe atomics.
    pub lacks_atomics: bool,
}

fn open(path: &str) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// The minor version of the driver's interface. The major has always been 1.
pub fn version() -> io::Result<u32> {
    let kfd = open(ioctl::DEVICE)?;
    let mut version = GetVersion::default();
    // SAFETY: the request's number is made from the size of its argument, which holds no address.
    match unsafe { libc::ioctl(kfd.as_raw_fd(), GetVersion::CODE, &mut version) } {
        0 => Ok(version.minor),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The GPUs that this process may see.
pub fn gpus() -> Vec<Gpu> {
    let describe = |node: &Node| {
        let device = format!("/dev/dri/renderD{}", node.number("drm_render_minor"));
        let access = open(&device).map(drop);
        Gpu {
            node: node.index,
            isa: match node.number("gfx_target_version") {
                0 => "unknown".into(),
                version => processor_name(version),
            },
            device: (device, access),
            has_debug_firmware: node.number("capability") & 0x2000_0000 != 0,
            lacks_atomics: node.lacks_atomics,
        }
    };
    topology::nodes().iter().map(describe).collect()
}
