//! Unusual programs end as they do without the agent, and still get their reports.

mod descriptors;
mod helper;
mod loader;
mod resources;
mod signals;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{c_library, dump};
use crate::harness::{
    Need, Outcome, Program, Run, Running, Target, agent_library, on_hardware, rocr_debug, rocr_sim,
    skip_for,
};

fn program() -> Program {
    Program::new("host/unusual").flag("-Wl,--export-dynamic")
}

/// A run of the steps of `host/unusual.hip`.
fn run_of(program: Program, target: &Target, steps: &str) -> Run {
    static PLUGIN: LazyLock<PathBuf> = LazyLock::new(|| c_library("plugin"));
    Run::new(program, target)
        .args(steps.split(' '))
        .env("PLUGIN", &*PLUGIN)
        .env("PLUGIN_DIRECTORY", PLUGIN.parent().unwrap())
}

fn hsa(target: &Target, steps: &str) -> Run {
    run_of(program().plain_hsa(), target, steps)
}

fn hip(target: &Target, steps: &str) -> Run {
    run_of(program(), target, steps)
}

/// Runs it with the agent, with `meanwhile` done at its `read` step, and without.
#[track_caller]
fn as_bare_despite(run: &Run, meanwhile: impl FnOnce(&mut Running)) -> Outcome {
    let bare = run.clone().no_agent().finish();
    let mut running = run.spawn();
    if bare.stdout.contains("step=read") {
        running.wait_for("step=read");
        meanwhile(&mut running);
    }
    let watched = running.finish();
    assert_eq!(
        (watched.status, &watched.stdout),
        (bare.status, &bare.stdout)
    );
    watched
}

#[track_caller]
fn as_bare(run: &Run) -> Outcome {
    as_bare_despite(run, |_| {})
}

#[track_caller]
fn as_bare_despite_a_dump(run: &Run) -> Outcome {
    as_bare_despite(run, |running| dump(running).assert_success())
}

/// Asserts that the `fault` step has its whole diagnosis.
#[track_caller]
fn assert_diagnosed(outcome: &Outcome) -> Value {
    outcome.assert_aborted();
    let report = outcome.report();
    assert_eq!(
        report["culprit"]["frames"][0]["line"],
        program().line("fault")
    );
    assert_eq!(report["culprit"]["thread"], json!([0, 0, 0]));
    assert_eq!(report["cause"]["kind"], "null_pointer");
    let stores = ["store_dword", "store_b32"];
    assert!(stores.iter().any(|it| outcome.stderr.contains(it)));
    assert!(!outcome.stderr.contains("stalled"));
    report
}

/// Asserts that the `fault` step has its wave, and a reason for having no more.
#[track_caller]
fn assert_undiagnosed(outcome: &Outcome, target: &Target, why: &str) {
    outcome.assert_aborted();
    let report = outcome.report();
    assert_eq!(
        (&report["kind"], &report["wave_count"]),
        (&json!("memory_fault"), &json!(64 / target.lanes()))
    );
    assert_eq!(report["cause"], Value::Null);
    super::assert_missing(&report, why);
    outcome.assert_stderr_has("MEMORY_VIOLATION");
    assert!(!outcome.stderr.contains("the driver's"));
}

/// The start of a command line that gives up root, but for the group that may open a card.
fn unprivileged_user() -> String {
    if !rustix::process::geteuid().is_root() {
        return String::new();
    }
    let groups = match fs::metadata("/dev/kfd") {
        Ok(kfd) if on_hardware() => format!("--groups={}", kfd.gid()),
        _ => "--clear-groups".into(),
    };
    format!("setpriv --reuid=65534 --regid=65534 {groups}")
}

/// Runs steps without the agent and with it, as a user whom limits and file modes bind. That user
/// may not be able to read the checkout, so all that runs is copied.
fn without_privileges(steps: &str, check: impl Fn(&Outcome, &Target)) {
    // The last is the system's own runtime.
    let Some(target) = super::on_both_paths().pop() else {
        return;
    };
    let user = unprivileged_user();
    let probe = format!("{user} test -r \"$0\"");
    let runtime = target.runtime.library("hsa-runtime64").unwrap();
    let can_read = Command::new("sh")
        .args(["-c", &probe])
        .arg(runtime)
        .status();
    if !can_read.unwrap().success() {
        return skip_for(Need::Optional, "a runtime that every user can read");
    }
    let gpu = match on_hardware() {
        true => String::new(),
        false => format!("./rocr-sim --gpu {} --", target.isa),
    };
    let directory = tempfile::tempdir().unwrap();
    let simulator = rocr_sim().with_file_name("librocr_sim.so");
    let files = [
        rocr_sim(),
        simulator,
        rocr_debug(),
        agent_library(),
        program().plain_hsa().build(&target),
    ];
    // cp, since a file that this process has open for writing could not be run.
    Outcome::of(
        "cp",
        files.iter().map(PathBuf::as_path).chain([directory.path()]),
    )
    .assert_success();
    Outcome::of("chmod", ["a+rwx".as_ref(), directory.path()]).assert_success();

    let [bare, watched] = ["", "./rocr-debug run --json=report.json --"].map(|agent| {
        let line = format!("{user} {gpu} {agent} ./unusual {steps}");
        let mut command = Command::new("env");
        command
            .args(["-u", "LD_LIBRARY_PATH"])
            .args(line.split_whitespace());
        command
            .current_dir(&directory)
            .env("TMPDIR", directory.path());
        Running::on(&target, command).finish()
    });
    assert_eq!(
        (watched.status, &watched.stdout),
        (bare.status, &bare.stdout)
    );
    fs::copy(
        directory.path().join("report.json"),
        watched.path("report.json"),
    )
    .unwrap();
    check(&watched, &target);
}
