//! `--breakpoints`, with gdb and without.

use super::{ISAS, START, assert_finished, assert_has, debug, outputs, plain, table};
use crate::harness::{
    Run, before_rocm_6, on_each, pairings, pairings_of, simulated, since_rocm_6, targets,
};

const PROGRAM: &str = "gdb/breakpoints";

#[test]
fn one_is_hit_twice_and_resumed_to_a_correct_result() {
    let hit = "continue\nrocm waves\nrocm report --all --format=classic";
    on_each(since_rocm_6(targets(ISAS)), |target| {
        let commands = [START, hit, hit, "continue"];
        let outcome = debug(plain(PROGRAM), target, &["--breakpoints"], &commands)
            .env("ROCR_DEBUG_DISASSEMBLER", "none")
            .finish();
        assert_finished(&outcome);
        let place = format!("breakpoints.hip:{}", outcome.line("breakpoint"));
        for round in 0..2 {
            let stop = outputs(&outcome, "continue")[round];
            assert_has(stop, "GPU breakpoint in void sums::accumulate");
            assert_has(stop, &format!("{place}: 1 wave"));

            let mut waves = table(outputs(&outcome, "rocm waves")[round]);
            waves.retain(|row| row[5] != "running");
            let wave_of_thread_70 = if target.has_wave32() { "2" } else { "1" };
            assert_eq!(waves.len(), 1);
            assert_eq!(waves[0][3..6], ["(1,0,0)", wave_of_thread_70, "DEBUG_TRAP"]);
            assert_eq!(waves[0][7], place);

            let lds = format!("0x0000: 5a0{round}0000 5a0{round}0001");
            let report = outputs(&outcome, "rocm report --all --format=classic")[round];
            assert_has(report, &lds);
        }
    });
}

#[test]
fn under_hip_a_wave_shows_its_lds_and_the_stops_can_be_switched_off() {
    let commands = [
        START,
        "continue\nrocm wave 1\nset rocm-breakpoints off\ncontinue",
    ];
    on_each(since_rocm_6(targets(&["gfx90a"])), |target| {
        let outcome = debug(PROGRAM.into(), target, &["--breakpoints"], &commands)
            .args(["everyone"])
            .finish();
        assert_finished(&outcome);
        assert_eq!(outcome.stdout.matches("GPU breakpoint in").count(), 1);
        assert_has(
            outputs(&outcome, "rocm wave 1")[0],
            "0x0000: 5a000000 5a000001",
        );
    });
}

#[test]
fn waves_go_on_when_gdb_detaches_at_one() {
    let commands = [
        START,
        "continue\nrocm waves\ndetach",
        "shell until grep -q '^result=' /dev/stdout; do sleep 0.05; done",
    ];
    on_each(since_rocm_6(targets(&["gfx90a"])), |target| {
        let outcome = debug(plain(PROGRAM), target, &["--breakpoints"], &commands).finish();
        assert_has(outputs(&outcome, "rocm waves")[0], "DEBUG_TRAP");
        assert_eq!(outcome.printed("result"), "ok");
    });
}

#[test]
fn without_gdb_all_waves_go_on() {
    on_each(since_rocm_6(pairings()), |target| {
        let run = Run::new(plain(PROGRAM), target).agent(["--breakpoints"]);
        let outcome = run.args(["everyone"]).finish();
        outcome.assert_healthy();
        outcome.assert_stdout_has("result=ok");
    });
}

#[test]
fn other_exceptions_end_the_program_as_they_do_without_the_option() {
    let runtime_said = |stderr: &str| {
        let causes = ["HSA_STATUS_ERROR_EXCEPTION", "Memory access fault by GPU"];
        causes.map(|cause| stderr.contains(cause))
    };
    // gfx12's handler is the only one that reports a trap together with another exception.
    let some = since_rocm_6(targets(&["gfx90a", "gfx1100", "gfx1201"]));
    on_each(some, |target| {
        for (mode, kind) in [
            ("other_trap", "trap"),
            ("assertion", "trap"),
            ("page_fault", "memory_fault"),
        ] {
            let run = Run::new(plain(PROGRAM), target)
                .args([mode])
                .env("ROCR_DEBUG_DISASSEMBLER", "none");
            let bare = run.clone().no_agent().finish();
            let outcome = run.agent(["--breakpoints"]).finish();
            outcome.assert_aborted();
            assert_eq!(outcome.stdout, bare.stdout);
            if mode == "other_trap" && target.has_traps_off() {
                // It is the debug session that turns traps on.
                bare.assert_success();
            } else {
                assert_eq!(outcome.status, bare.status);
                assert_eq!(runtime_said(&outcome.stderr), runtime_said(&bare.stderr));
            }
            assert_eq!(outcome.report()["kind"], kind);
            assert_eq!(outcome.files(), ["report.json"]);
        }
    });
}

#[test]
fn a_wave_that_cannot_be_resumed_is_an_error_and_no_hang() {
    on_each(simulated(&["gfx942"]), |target| {
        let outcome = Run::new(plain(PROGRAM), target)
            .sim(["--corrupt-save-area", "header"])
            .agent(["--breakpoints"])
            .finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("though it may be a breakpoint");
    });
}

#[test]
fn on_the_old_exception_path_the_option_is_refused_with_a_warning() {
    on_each(before_rocm_6(pairings_of(&["gfx90a"])), |target| {
        let run = Run::new(plain("vector_add"), target);
        let outcome = run.agent(["--breakpoints"]).finish();
        outcome.assert_success();
        outcome.assert_stderr_has("--breakpoints has no effect");
    });
}
