//! Finds the ROCm runtime and tells its age, for the child processes that start it.

#![allow(unsafe_code)]

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use libloading::os::unix::Library;

use crate::driver::{FIRST_WITH_DEBUG, Gpu};

const SONAME: &str = "libhsa-runtime64.so.1";

/// The `r_version` of ROCr 5.7, the first to use a mainline driver's debug interface.
const FIRST_NEW_RUNTIME: u32 = 9;

/// Loads the `chosen` library, or else the machine's own.
pub fn open(chosen: Option<PathBuf>) -> Result<Library> {
    // SAFETY: this process exists to run the library's constructors, whatever they do.
    let open = |path: &Path| unsafe { Library::new(path) };
    if let Some(path) = chosen {
        return Ok(open(&std::path::absolute(path)?)?);
    }
    let under = |root: PathBuf| root.join("lib").join(SONAME);
    let rocm_path = env::var_os("ROCM_PATH").map(|root| under(root.into()));
    let mut candidates = rocm_path
        .into_iter()
        .chain([SONAME.into(), under("/opt/rocm".into())]);
    candidates
        .find_map(|path| open(&path).ok())
        .ok_or(anyhow!("there is no {SONAME}"))
}

/// `_amdgpu_r_debug.r_version`, the only mark of its age that every runtime has; or 0.
pub fn r_version(runtime: &Library) -> u32 {
    // SAFETY: link.h begins the structure with its version.
    unsafe {
        let r_debug = runtime.get::<*const u32>("_amdgpu_r_debug");
        r_debug.map_or(0, |it| **it)
    }
}

/// What it would take to get the runtime off its old exception path, if it is on that (libhsakmt
/// `debug.c: hsaKmtRuntimeEnable`).
pub fn upgrade_for_new_path(r_version: u32, kfd_minor: u32, gpus: &[Gpu]) -> Option<&'static str> {
    if r_version < FIRST_NEW_RUNTIME {
        Some("ROCm 5.7 or later")
    } else if kfd_minor < FIRST_WITH_DEBUG {
        Some("a newer kernel")
    } else if gpus.iter().any(|gpu| !gpu.has_debug_firmware) {
        Some("newer firmware for every GPU")
    } else {
        None
    }
}

/// Whether the runtime has started the agent, going by the list that it keeps for debuggers.
pub fn agent_lists_a_gpu() -> bool {
    // The interface is packed, so it promises no alignment.
    #[repr(C, packed)]
    struct DebugInfo {
        version: u64,
        first_agent: usize,
    }
    // SAFETY: the preloaded agent exports this structure, and nothing changes it after hsa_init.
    unsafe {
        let info = Library::this().get::<*const DebugInfo>("_r_rocm_debug_info");
        info.is_ok_and(|info| (**info).first_agent != 0)
    }
}
