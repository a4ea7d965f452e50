//! Many threads under dumps and injected faults. `make stress` sets `ROCR_TEST_STRESS_RUNS`.

use std::{env, thread};

use super::json_reports;
use crate::harness::{Outcome, Program, Run, Target, exhaustive, has_simulator, pairings_of};

const ISAS: &[&str] = &["gfx908", "gfx1100"];
const ENDINGS: [(&str, Option<&str>); 3] = [
    ("exit", None),
    ("trap", Some("trap")),
    ("fault", Some("memory_fault")),
];
const DUMPS: usize = 2;
const AT_ONCE: u64 = 6;

fn run(target: &Target, ending: &str) -> Run {
    // ROCr 5.2.3 needs no room made, and would hang making it, even without the agent: on an idle
    // machine, one `hsa_queue_destroy` in several hundred misses its wake-up.
    let make_room = (!target.runtime.is_old()).then_some("make-room");
    Run::new(Program::new("host/stress").plain_hsa(), target)
        .args([ending])
        .args(make_room)
}

fn assert_outcome(outcome: &Outcome, kind: Option<&str>) {
    match kind {
        Some(_) => outcome.assert_aborted(),
        None => outcome.assert_success(),
    }
    let mut kinds: Vec<_> = json_reports(outcome)
        .iter()
        .map(|name| outcome.json(name)["kind"].to_string())
        .collect();
    let mut expected: Vec<_> = ["requested"; DUMPS]
        .into_iter()
        .chain(kind)
        .map(|kind| format!("{kind:?}"))
        .collect();
    kinds.sort();
    expected.sort();
    assert_eq!(kinds, expected);
    assert!(!outcome.stderr.contains("panicked"));
}

#[test]
fn no_hang_no_changed_status_and_no_lost_report() {
    if !has_simulator() {
        return;
    }
    let calls = [
        "debug-enable",
        "debug-disable",
        "queue-snapshot",
        "device-snapshot",
        "suspend-queues",
        "resume-queues",
        "get-queue-wave-state",
    ];
    let runs = env::var("ROCR_TEST_STRESS_RUNS").map_or(6, |runs| runs.parse().unwrap());
    let targets = pairings_of(ISAS);
    let run_seed = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (ending, kind) = ENDINGS[seed as usize % ENDINGS.len()];
        let (call, effect) = (
            random.choice(calls).unwrap(),
            random
                .choice(["EIO", "ENOMEM", "interrupt", "stall:5"])
                .unwrap(),
        );
        let injection = format!("{call}={effect}@{}", random.u32(1..4));
        let session = random.choice(["free", "free", "taken", "busy"]).unwrap();
        let options = ["--inject", &injection, "--debug-session", session];
        assert_outcome(
            &run(random.choice(&targets).unwrap(), ending)
                .sim(options)
                .finish(),
            kind,
        );
    };
    // A run mostly waits, so several go at once.
    thread::scope(|scope| {
        for first in 0..AT_ONCE {
            scope.spawn(move || (first..runs).step_by(AT_ONCE as usize).for_each(run_seed));
        }
    });
    println!("{runs} runs");
}

#[test]
fn valgrind_finds_no_error_or_leak_of_ours() {
    let script = "make-spares spin quit release destroy-queue survive-a-trap shut-down";
    for target in super::on("gfx908") {
        let valgrind = [
            "valgrind",
            "--trace-children=yes",
            "--fair-sched=yes",
            "--leak-check=full",
            "--show-leak-kinds=definite",
            "--num-callers=40",
            "--child-silent-after-fork=yes",
            "--log-file=valgrind.%p.log",
        ];
        let outcome = super::steps(&target, script)
            .under(valgrind)
            .loading(crate::harness::Loading::ToolsLib)
            .env(
                "ROCR_DEBUG_DISASSEMBLER",
                if exhaustive() { "llvm" } else { "none" },
            )
            .limit_seconds(600)
            .finish();
        outcome.assert_success();
        assert_eq!(json_reports(&outcome).len(), 2);
        // The program's, and those of its helpers.
        let logs = outcome
            .files()
            .into_iter()
            .filter(|it| it.ends_with(".log"));
        let log: String = logs.map(|name| outcome.read(name)).collect();
        assert!(log.contains("ERROR SUMMARY") && log.contains("/proc/self/fd/1"));
        let findings = log
            .split("== \n")
            .filter(|finding| finding.contains("   at 0x"));
        let ours: Vec<_> = findings.filter(|finding| is_ours(finding)).collect();
        assert_eq!(ours, [""; 0]);
    }
}

/// Whether the agent is on a finding's stack other than as a hook that passed the call on.
fn is_ours(finding: &str) -> bool {
    // glibc's loader compares a library's `$ORIGIN` a word at a time, past the string's end.
    if finding.contains(": strncmp (") && finding.contains(": is_dst (") {
        return false;
    }
    let frames = finding
        .lines()
        .filter(|line| line.contains(" 0x") && line.contains(": "));
    let mut above_runtime =
        frames.take_while(|frame| !frame.contains("libhsa") && !frame.contains("rocr_sim"));
    above_runtime.any(|frame| frame.contains("rocr_debug"))
}
