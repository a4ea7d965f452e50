//! The packages that users get, installed away from the checkout: `make test-packages`.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

mod enable;
mod installed;
mod old_glibc;

use std::path::Path;
use std::process::Command;

use harness::target::on_runtimes;
use harness::{Outcome, Program, Run, Running, Runtime, Target};
use installed::Installed;

fn target(runtime: Runtime) -> Target {
    on_runtimes(&[runtime], &["gfx908"]).remove(0)
}

/// A run of `python -c SCRIPT`, in which `gpu` is a HIP library that has not been called yet.
fn script(python: &Path, text: &str, target: &Target) -> Run {
    let library = Program::new("python/library").flag("-fPIC").flag("-shared");
    let start = "import ctypes, os, sys; gpu = ctypes.CDLL(os.environ['LIBRARY'])";
    Run::new(&library, target)
        .executable(python)
        .args(["-c", &format!("{start}\n{text}")])
        .env("LIBRARY", library.build(target))
        .no_agent()
}

#[track_caller]
fn assert_one_report(outcome: &Outcome) {
    outcome.assert_aborted();
    let headline = "GPU memory fault: write through a null pointer in store";
    assert_eq!(outcome.stderr.matches(headline).count(), 1);
}

#[test]
fn the_deb_and_the_wheel_each_run_the_demo() {
    let (debs, wheel) = (Installed::debs(), Installed::venv());
    for bin in [debs.path("usr/bin"), wheel.path("bin")] {
        let target = target(Runtime::Rocm5);
        let mut command = Command::new(debs.path("usr/bin/rocr-sim"));
        command.env_clear().args(["--gpu", target.isa, "--"]);
        command.arg(bin.join("rocr-debug")).args(["run", "--"]);
        command.arg(Program::new("demo").build(&target));
        let outcome = Running::on(&target, command).finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("at      demo.hip:13   cache.data[slot] = value;");
    }
}
