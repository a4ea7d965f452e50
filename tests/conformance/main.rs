//! AMD's dbgapi, the agent and the patterns that a kernel loaded must all agree.
//!
//! These tests need Debian unstable's ROCm: `make conformance` runs them there.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

mod compare;
mod witness;

use std::io::{self, Write};

use compare::Tally;
use harness::{Outcome, Program, Run, Target, pairings};

/// Runs the patterns kernel in two rows of `blocks`, and has dbgapi look after the agent has.
fn stop_waves(target: &Target, program: &Program, failure: &str, blocks: u32) -> Run {
    Run::new(program, target)
        .args([failure, &blocks.to_string()])
        .args([witness::library()])
        .agent(["--all", "--registers", "--output=report.txt"])
        .limit_seconds(600)
}

/// The kernel in each wave size that the GPU has.
fn programs(target: &Target) -> Vec<Program> {
    let program = Program::new("simulator/patterns").plain_hsa();
    let wave64 = target
        .has_wave32()
        .then(|| program.clone().flag("-mwavefrontsize64"));
    [program].into_iter().chain(wave64).collect()
}

fn compare_live(target: &Target, outcome: &Outcome) -> Tally {
    outcome.assert_success();
    compare::waves(
        target.isa,
        &outcome.report(),
        &witness::parse(&outcome.read("witness.jsonl")),
    )
}

/// Written directly, since the test runner hides what a passing test prints.
fn announce(what: &str, tally: Tally) {
    let Tally { waves, registers } = tally;
    writeln!(
        io::stderr(),
        "{what}: dbgapi agrees on {waves} waves and {registers} registers"
    )
    .unwrap();
}

#[test]
fn dbgapi_attached_to_the_process_sees_the_same_waves() {
    let mut total = Tally::default();
    for target in pairings() {
        let mut tally = Tally::default();
        // Without a debug session only a page fault reaches the runtime on these.
        let failures: &[&str] = match target.isa.starts_with("gfx110") {
            true => &["fault"],
            false => &["trap", "fault", "aperture", "illegal"],
        };
        for program in programs(&target) {
            for failure in failures {
                tally += compare_live(&target, &stop_waves(&target, &program, failure, 3).finish());
            }
        }
        announce(target.isa, tally);
        total += tally;
    }
    announce("all GPUs", total);
}

#[test]
fn dbgapi_sees_the_same_waves_across_eight_xccs() {
    for target in pairings().iter().filter(|target| target.isa == "gfx942") {
        let run = stop_waves(target, &programs(target)[0], "fault", 130);
        let tally = compare_live(target, &run.sim(["--full-size"]).finish());
        assert_eq!(tally.waves, 1040);
        announce("a whole gfx942", tally);
    }
}

#[test]
fn dbgapi_finds_the_same_waves_in_our_core_file() {
    let mut total = Tally::default();
    for target in pairings() {
        for program in programs(&target) {
            let outcome = Run::new(&program, &target)
                .args(["fault", "3"])
                .agent([
                    "--all",
                    "--registers",
                    "--output=report.txt",
                    "--core=gpu.core",
                ])
                .finish();
            outcome.assert_success();
            let waves = witness::of_core(&outcome.path("gpu.core"));
            total += compare::waves(target.isa, &outcome.report(), &waves);
        }
    }
    announce("core files", total);
}
