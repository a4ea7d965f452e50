//! PyTorch's CUDA build, passed to HIP by the libraries of `tests/outside/pytorch`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::harness::outside::{installed, python};
use crate::harness::{Run, Running, Target, clang, repository};

/// A run of `tests/outside/pytorch/SCRIPT`, unless PyTorch is not installed.
pub fn pytorch(script: &str, target: &Target) -> Option<Run> {
    let (environment, installation) = (installed("triton")?, installed("pytorch")?);
    let libraries = stand_ins(&installation, target);
    let run = python(
        &environment,
        &format!("pytorch/{script}"),
        target,
        &[&libraries],
    );
    Some(
        run.env("PYTHONPATH", installation.join("packages"))
            .env("TORCHINDUCTOR_CACHE_DIR", libraries.join("inductor"))
            // HIP cannot export expandable segments as PyTorch would.
            .env("TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC", "0"),
    )
}

/// The directory of the libraries that stand in for NVIDIA's, built once in each process.
fn stand_ins(installation: &Path, target: &Target) -> PathBuf {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let name = format!("pytorch-{}-{:?}", target.isa, target.runtime);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut built = BUILT.lock().unwrap();
    if built.insert(directory.clone()) {
        fs::create_dir_all(&directory).unwrap();
        let mut build = Command::new("python3");
        build
            .current_dir(&directory)
            .arg(repository().join("tests/outside/pytorch/build.py"))
            .args([
                installation,
                clang(),
                &target.runtime.library("amdhip64").unwrap(),
            ])
            .arg(target.isa);
        Running::command(build).finish().assert_success();
    }
    directory
}
