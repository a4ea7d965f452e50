//! The packages on glibc 2.28, with its own loader, and conda-forge's ROCm, which needs no more.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::outside::cpython;
use crate::harness::target::downloads;
use crate::harness::{Outcome, Program, Running, Runtime};
use crate::installed::{Installed, package};
use crate::{assert_one_report, target};

fn glibc() -> PathBuf {
    downloads().join("glibc-2.28/x86_64-conda-linux-gnu/sysroot/lib64")
}

fn with_old_loader(executable: PathBuf) -> PathBuf {
    let loader = glibc().join("ld-2.28.so");
    let words: [&Path; 3] = ["--set-interpreter".as_ref(), &loader, &executable];
    Outcome::of("patchelf", words).assert_success();
    executable
}

#[test]
fn each_package_asks_for_no_more() {
    package("rocr_debug", "-py3-none-manylinux_2_28_x86_64.whl");
    for name in ["rocr-debug-agent", "rocr-sim"] {
        let (deb, rpm) = (package(name, ".deb"), package(name, ".rpm"));
        let depends = Outcome::of("dpkg-deb", ["-f".as_ref(), &*deb, "Depends".as_ref()]);
        depends.assert_stdout_has("libc6 (>= 2.28)");
        let requires = Outcome::of("rpm", ["-qpR".as_ref(), &*rpm]).stdout;
        let minors = requires.split("(GLIBC_2.").skip(1);
        let minor = |rest: &str| rest.split(['.', ')']).next()?.parse::<u32>().ok();
        assert_eq!(minors.map(minor).max(), Some(Some(28)));
    }
}

#[test]
fn a_fault_is_diagnosed_there() {
    let Some(python) = cpython("3.11") else {
        return;
    };
    let (debs, wheel) = (Installed::debs(), Installed::for_python(&python));
    let simulator = with_old_loader(debs.path("usr/bin/rocr-sim"));
    let launcher = with_old_loader(debs.path("usr/bin/rocr-debug"));
    with_old_loader(wheel.path("bin/rocr-debug"));
    let target = target(Runtime::Rocm6);
    let library = Program::new("python/library").flag("-fPIC").flag("-shared");
    let search_path = env::join_paths([glibc(), target.runtime.directory()]).unwrap();

    let by_launcher = [&*launcher, "run".as_ref(), "--".as_ref()];
    for (launcher, start) in [
        (&by_launcher[..], ""),
        (&[], "import rocr_debug; rocr_debug.enable()"),
    ] {
        let text = format!(
            "{start}\nimport ctypes, os, sys\n\
             print(os.confstr('CS_GNU_LIBC_VERSION'), flush=True)\n\
             ctypes.CDLL(sys.argv[1]).fault()"
        );
        let mut command = Command::new(&simulator);
        command.env_clear().env("LD_LIBRARY_PATH", &search_path);
        command
            .env("PYTHONPATH", wheel.path(""))
            .env("HIP_SKIP_ABORT_ON_GPU_ERROR", "0");
        command.args(["--gpu", target.isa, "--"]).args(launcher);
        command.arg(glibc().join("ld-2.28.so")).arg(&python);
        command.args(["-c", &text]).arg(library.build(&target));
        let outcome = Running::on(&target, command).finish();
        assert_eq!(outcome.stdout, "glibc 2.28\n");
        assert_one_report(&outcome);
        for part in ["library.hip:", "<string>:4", "global_store_dword"] {
            outcome.assert_stderr_has(part);
        }
    }
}
