//! What a dump says of programs that are stuck, slow or idle.

use serde_json::{Value, json};

use crate::harness::{
    Outcome, Program, Run, Target, before_rocm_6, full_matrix, on_each, pairings_of, targets,
};
use crate::report::missing;

const ISAS: [&str; 6] = [
    "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
];

fn program(level: &str) -> Program {
    Program::new("diagnosis/hangs").plain_hsa().flag(level)
}

/// Dumps the program `count` times while it waits, then lets it end with the right result.
fn dumped(name: &str, target: &Target, level: &str, count: usize) -> Outcome {
    let mut running = Run::new(program(level), target)
        .args([name])
        .limit_seconds(300)
        .spawn();
    running.wait_for("ready=1");
    for dump in 1..=count {
        running.signal(libc::SIGQUIT);
        running.wait_until("a dump", |running| {
            running.stderr().matches("GPU dump: ").count() == dump
        });
    }
    running.wait_until("the JSON", |running| running.path("report.json").exists());
    running.send_line("go");
    let outcome = running.finish();
    outcome.assert_success();
    assert_eq!(outcome.printed("result"), "ok");
    outcome
}

/// Checks the first dump on each ISA: at both levels in the full matrix, else at each in turn.
fn check(name: &str, check: impl Fn(&Outcome, &Value)) {
    on_each(targets(&ISAS), |target| {
        let turn = ISAS.iter().position(|&isa| isa == target.isa).unwrap_or(0) + name.len();
        for (_, level) in (0..)
            .zip(["-O0", "-O2"])
            .filter(|(index, _)| full_matrix() || turn % 2 == *index)
        {
            let outcome = dumped(name, target, level, 1);
            check(&outcome, &outcome.report()["hang"]);
        }
    });
}

fn own_line(frames: &Value) -> &Value {
    let is_own = |frame: &&Value| {
        frame["file"]
            .as_str()
            .is_some_and(|file| file.ends_with(".hip"))
    };
    &frames.as_array().unwrap().iter().find(is_own).unwrap()["line"]
}

fn assert_spins(outcome: &Outcome, finding: &Value, mark: &str) {
    assert_eq!(finding["kind"], "spinning");
    assert_eq!(own_line(&finding["frames"]), outcome.line(mark));
    let polls = finding["polls"].as_array().unwrap();
    assert_eq!(polls.len(), 1);
    assert_eq!(
        (&polls[0]["address"], &polls[0]["value"]),
        (&json!(outcome.printed("address")), &json!(7))
    );
}

fn assert_all_spin(outcome: &Outcome, hang: &Value) {
    assert_eq!(hang["state"], "stuck");
    assert_spins(outcome, &hang["findings"][0], "spin");
    assert_eq!(hang["findings"][0]["waves"], outcome.report()["wave_count"]);
    outcome.assert_stderr_has(&format!(
        "polls flag[0] at {} (byte 12 of a host buffer",
        outcome.printed("address")
    ));
}

#[test]
fn a_spin_that_counts_its_turns_is_stuck() {
    check("spin", assert_all_spin);
}

#[test]
fn a_spin_is_named_without_launch_ids() {
    for target in &before_rocm_6(pairings_of(&["gfx90a"])) {
        let outcome = dumped("spin", target, "-O2", 1);
        let report = outcome.report();
        assert_all_spin(&outcome, &report["hang"]);
        assert_eq!(report["hang"]["findings"][0].get("block"), None);
        let why = missing(&report, "block")["why"].as_str().unwrap();
        assert!(why.contains("no launch ids"), "{why}");
    }
}

#[test]
fn a_barrier_names_the_wave_that_never_comes() {
    check("barrier", |outcome, hang| {
        assert_eq!(hang["state"], "stuck");
        let [spin, barrier] = &hang["findings"].as_array().unwrap()[..] else {
            panic!("{hang}")
        };
        assert_spins(outcome, spin, "lock");
        assert_eq!(
            (&spin["waves"], &barrier["kind"]),
            (&json!(1), &json!("barrier"))
        );
        assert_eq!(own_line(&barrier["frames"]), outcome.line("barrier"));
        assert_eq!(own_line(&barrier["waiting_for"]), outcome.line("lock"));
    });
}

#[test]
fn a_signal_that_nothing_completes_is_named() {
    for target in pairings_of(&["gfx908"]) {
        let outcome = dumped("signal", &target, "-O2", 1);
        let hang = &outcome.report()["hang"];
        let finding = &hang["findings"][0];
        assert_eq!(
            (&hang["state"], &finding["kind"]),
            (&json!("stuck"), &json!("signal"))
        );
        assert_eq!(finding["queue"].to_string(), outcome.printed("queue"));
        assert_eq!(
            finding["signals"],
            json!([{"handle": outcome.printed("signal"), "value": 3, "condition": "== 0"}])
        );
        outcome.assert_stderr_has("no pending packet completes it");
    }
}

#[test]
fn a_signal_is_traced_to_the_kernel_that_should_complete_it() {
    for target in targets(&["gfx90a"]) {
        let outcome = dumped("chain", &target, "-O2", 1);
        let hang = &outcome.report()["hang"];
        let signal = &hang["findings"][1]["signals"][0];
        assert_eq!(
            (&hang["state"], &hang["findings"][0]["kind"]),
            (&json!("stuck"), &json!("spinning"))
        );
        assert_eq!(
            signal["completed_by_queue"].to_string(),
            outcome.printed("producer_queue")
        );
        assert_eq!(
            own_line(&signal["completed_by"]["launch_stack"]),
            outcome.line("producer")
        );
    }
}

#[test]
fn a_long_loop_is_slow_and_not_stuck() {
    check("slow", |outcome, hang| {
        assert_eq!(
            (&hang["state"], &hang["findings"][0]["kind"]),
            (&json!("slow"), &json!("advancing"))
        );
        assert_eq!(outcome.report().get("culprit"), None);
        outcome.assert_stderr_has("GPU dump: slow, not stuck");
    });
}

#[test]
fn an_idle_gpu_is_idle() {
    for target in targets(&["gfx908"]) {
        assert_eq!(
            dumped("idle", &target, "-O2", 1).report()["hang"]["state"],
            "idle"
        );
    }
}

#[test]
fn a_program_gives_the_right_result_after_many_dumps() {
    let count = if full_matrix() { 100 } else { 10 };
    for target in targets(&["gfx90a"]) {
        let outcome = dumped("slow", &target, "-O2", count);
        assert_eq!(
            outcome.stderr.matches("GPU dump: slow, not stuck").count(),
            count
        );
    }
}
