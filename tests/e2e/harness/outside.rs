//! Programs that others wrote and `scripts/setup` installs, such as Triton and llama.cpp.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::target::{downloads, on_runtimes};
use super::{Need, Program, Run, Runtime, Target, repository, skip_for};

/// The directory that `scripts/setup` fills under this name. Without it the test is skipped.
pub fn installed(name: &str) -> Option<PathBuf> {
    let directory = downloads().join(name);
    let is_complete = directory.join("installed").exists();
    if !is_complete {
        skip_for(
            Need::Optional,
            &format!("nothing is installed in {}", directory.display()),
        );
    }
    is_complete.then_some(directory)
}

/// conda-forge's build of a release of Python, such as `3.9`. Without it the test is skipped.
pub fn cpython(version: &str) -> Option<PathBuf> {
    let python = downloads().join(format!("python-{version}/bin/python"));
    if !python.exists() {
        skip_for(Need::Optional, &format!("there is no {}", python.display()));
    }
    python.exists().then_some(python)
}

/// A run of `executable`, which was not linked to the target's runtime, on that runtime. Its
/// other libraries are in `directories`.
///
/// The loader is given the directories itself. `LD_LIBRARY_PATH` would also reach the
/// compilers that the program starts.
pub fn outside(executable: &Path, target: &Target, directories: &[&Path]) -> Run {
    let runtime = target.runtime.directory();
    let search_path = env::join_paths([directories, &[&runtime]].concat()).unwrap();
    let run = Run::new(Program::from_source("outside", ""), target);
    run.executable(target.runtime.loader())
        .args(["--library-path".as_ref(), &*search_path])
        .args([executable])
        .limit_seconds(900)
}

/// A run of `tests/outside/SCRIPT` by the Python of `environment`, with Triton's cache kept.
pub fn python(environment: &Path, script: &str, target: &Target, directories: &[&Path]) -> Run {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("triton");
    outside(&environment.join("bin/python"), target, directories)
        .args([repository().join("tests/outside").join(script)])
        .env(
            "TRITON_LIBHIP_PATH",
            target.runtime.library("amdhip64").unwrap(),
        )
        .env("TRITON_CACHE_DIR", cache)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("OMP_NUM_THREADS", "1")
}

/// The GPU under the runtime that was unpacked with the programs.
#[allow(dead_code, reason = "the end-to-end tests do without")]
pub fn on_field(isa: &'static str) -> Option<Target> {
    installed("field")?;
    on_runtimes(&[Runtime::Field], &[isa]).pop()
}

/// rocBLAS looks for its kernels where Debian would have installed them.
#[allow(dead_code, reason = "the end-to-end tests do without")]
pub fn with_rocblas_kernels(run: Run) -> Run {
    let mut versions = fs::read_dir(Runtime::Field.directory().join("rocblas")).unwrap();
    let kernels = versions.next().unwrap().unwrap().path().join("library");
    run.env("ROCBLAS_TENSILE_LIBPATH", kernels)
}
