//! Code objects whose debug info is compressed, or in a file of its own.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{missing, plain, show};
use crate::harness::{Outcome, Run, Target, clang, targets};

const BUILD_ID: &str = "-Wl,--build-id=0xab0123456789";

/// Compiles a code object whose kernel traps on the given line.
fn compile(target: &Target, directory: &Path, line: usize, flags: &[&str]) -> PathBuf {
    let (source, object) = (
        directory.join("fail.cl"),
        directory.join("caf\u{e9} 100%.co"),
    );
    let blank_lines = "\n".repeat(line - 1);
    fs::write(
        &source,
        blank_lines + "kernel void fail() { __builtin_trap(); }",
    )
    .unwrap();
    let processor = format!("-mcpu={}", target.isa);
    let fixed = "--driver-mode=gcc --target=amdgcn-amd-amdhsa -mcode-object-version=4 -nogpulib -g";
    let words = fixed
        .split(' ')
        .chain(flags.iter().copied())
        .chain([&processor, "-o"]);
    let arguments = words.map(Path::new).chain([&*object, &*source]);
    Outcome::of(clang(), arguments).assert_success();
    object
}

fn objcopy(option: &str, from: &Path, to: &Path) {
    Outcome::of("llvm-objcopy-19", [Path::new(option), from, to]).assert_success();
}

fn run(target: &Target, object: &Path, debug_root: &Path) -> Outcome {
    let run = Run::new(plain("report/module"), target)
        .args([object])
        .agent(["--core=core"]);
    run.env("ROCR_DEBUG_FILE_PATH", debug_root).finish()
}

fn line(report: &Value) -> &Value {
    let group = &report["wave_groups"][0];
    assert_eq!(group["kernel"], "fail");
    &group["frames"][0]["line"]
}

#[test]
fn compressed_debug_info_gives_lines() {
    for target in targets(&["gfx908"]) {
        let directory = TempDir::new().unwrap();
        let object = compile(&target, directory.path(), 3, &[]);
        objcopy("--compress-debug-sections=zlib", &object, &object);
        assert_eq!(line(&run(&target, &object, directory.path()).report()), 3);
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_and_kept_in_the_core() {
    for target in targets(&["gfx908"]) {
        let (directory, root) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let object = compile(&target, directory.path(), 4, &[BUILD_ID]);
        let by_id = root.path().join(".build-id/ab");
        fs::create_dir_all(&by_id).unwrap();
        objcopy(
            "--only-keep-debug",
            &object,
            &by_id.join("0123456789.debug"),
        );
        objcopy("--strip-debug", &object, &object);

        let outcome = run(&target, &object, root.path());
        assert_eq!(line(&outcome.report()), 4);
        drop((directory, root));
        assert_eq!(
            show(&outcome.path("core"), &["--json"]).stdout,
            outcome.read("report.json")
        );
    }
}

#[test]
fn a_linked_debug_file_counts_only_while_it_matches() {
    for target in targets(&["gfx908"]) {
        let (directory, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let object = compile(&target, directory.path(), 5, &[]);
        let debug = directory.path().join("fail.debug");
        objcopy("--only-keep-debug", &object, &debug);
        objcopy("--strip-debug", &object, &object);
        objcopy(
            &format!("--add-gnu-debuglink={}", debug.display()),
            &object,
            &object,
        );
        assert_eq!(line(&run(&target, &object, other.path()).report()), 5);

        objcopy(
            "--only-keep-debug",
            &compile(&target, other.path(), 9, &[]),
            &debug,
        );
        let stale = run(&target, &object, other.path()).report();
        assert!(line(&stale).is_null());
        missing(&stale, "source line");
    }
}
