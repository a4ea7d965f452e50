//! The agent as a guest: how it loads, what it leaves alone, and how it fails.

mod degraded;
mod drop_in;
mod dumps;
mod files;
mod large_modules;
mod lifetime;
mod loading;
mod stress;
mod unusual;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::harness::{
    Outcome, Program, Run, Running, Runtime, Target, clang, has_simulator, pairings_of, repository,
    rocr_debug, sample_of, targets,
};

/// One fat binary serves all these tests.
const ISAS: &[&str] = &["gfx908", "gfx942", "gfx1100"];

fn program() -> Program {
    Program::new("host/scripted").plain_hsa()
}

/// A run of the steps of `host/scripted.hip`.
fn steps(target: &Target, steps: &str) -> Run {
    Run::new(program(), target).args(steps.split(' '))
}

/// `isa`, as a sample, on the newest runtime.
fn on(isa: &str) -> Vec<Target> {
    let mut targets = sample_of(&[isa], targets(ISAS));
    targets.retain(|target| target.runtime != Runtime::Rocm5);
    targets
}

/// The same, for a test that needs the simulator's options.
fn simulated_on(isa: &str) -> Vec<Target> {
    match has_simulator() {
        true => on(isa),
        false => Vec::new(),
    }
}

/// gfx908, as a sample, on the runtimes of both exception paths.
fn on_both_paths() -> Vec<Target> {
    sample_of(&["gfx908"], pairings_of(ISAS))
}

/// Compiles a file of `tests/catalogue/host` into a shared library.
fn library(source: &str, flags: &[&str]) -> PathBuf {
    let (name, _) = source.split_once('.').unwrap();
    let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("lib{name}.so"));
    let mut compile = Command::new(clang());
    compile
        .args(flags)
        .args(["-shared", "-fPIC", "-o"])
        .arg(&library);
    compile.arg(repository().join("tests/catalogue/host").join(source));
    assert!(compile.status().unwrap().success());
    library
}

pub fn c_library(name: &str) -> PathBuf {
    library(&format!("{name}.c"), &["-xc"])
}

fn other_tool() -> &'static PathBuf {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        library(
            "other_tool.cpp",
            &["-xc++", "-std=c++17", "-I/usr/include/hsa"],
        )
    });
    &LIBRARY
}

pub fn dump(running: &Running) -> Outcome {
    Outcome::of(rocr_debug(), ["dump", &running.pid().to_string()])
}

/// Loads the other tool, told what it `does`, before the agent.
pub fn after_other_tool(run: Run, does: &str) -> Run {
    run.env(
        "HSA_TOOLS_LIB",
        format!("{:?} {:?}", other_tool(), crate::harness::agent_library()),
    )
    .env("OTHER_TOOL", other_tool())
    .env("OTHER_TOOL_DOES", does)
    .loading(crate::harness::Loading::Manual)
}

#[track_caller]
fn assert_missing(report: &Value, cause: &str) {
    let missing = report["missing"].to_string();
    assert!(missing.contains(cause), "{cause:?} is not in {missing}");
}

/// Asserts that the program died of its `trap` step, and that the report names the line.
#[track_caller]
fn assert_trap_reported(outcome: &Outcome) -> Value {
    outcome.assert_aborted();
    let report = outcome.report();
    assert_eq!(report["kind"], "trap");
    assert_eq!(report["culprit"]["frames"][0]["line"], outcome.line("trap"));
    report
}

fn json_reports(outcome: &Outcome) -> Vec<String> {
    outcome
        .files()
        .into_iter()
        .filter(|name| name.ends_with(".json"))
        .collect()
}
