//! Whatever fails, the report is the best that is possible and names the cause.

use serde_json::{Value, json};

use super::{
    after_other_tool, assert_missing, assert_trap_reported, json_reports, on_both_paths,
    simulated_on, steps,
};
use crate::harness::{Outcome, full_matrix, has_simulator, with_traps_on};

/// A page fault comes to the agent before the runtime's own core dump, which would meet the same
/// trouble and can leave its session open.
#[track_caller]
fn assert_fault_reported(outcome: &Outcome) -> Value {
    outcome.assert_aborted();
    let report = outcome.report();
    assert_eq!(
        report["culprit"]["frames"][0]["line"],
        outcome.line("fault")
    );
    assert_eq!(report["cause"]["kind"], "null_pointer");
    report
}

#[test]
fn without_a_debug_session_the_report_is_whole() {
    let cases = [
        (["--kfd", "1.11"], "KFD 1.13"),
        (["--debug-session", "taken"], "ROCgdb"),
        (["--debug-session", "busy"], "busy"),
        (["--debug-session", "error"], "failed to activate"),
    ];
    for target in simulated_on("gfx908") {
        for (options, cause) in cases {
            let outcome = steps(&target, "fault hang")
                .sim(options)
                .agent(["--registers"])
                .finish();
            let report = assert_fault_reported(&outcome);
            assert_eq!(report["culprit"]["thread"], json!([0, 0, 0]));
            assert_missing(&report, cause);
            // Only the save area has these.
            outcome.assert_stderr_has("v0:");
        }
    }
}

#[test]
fn several_save_areas_are_read_without_a_session_too() {
    for target in simulated_on("gfx942") {
        let outcome = steps(&target, "trap hang")
            .sim(["--debug-session", "taken"])
            .agent(["--registers"])
            .finish();
        assert_trap_reported(&outcome);
        outcome.assert_stderr_has("v0:");
    }
}

/// Each call that only the agent makes, with its name in messages.
const CALLS: [(&str, &str); 7] = [
    ("debug-enable", "ENABLE"),
    ("device-snapshot", "GET_DEVICE_SNAPSHOT"),
    ("queue-snapshot", "GET_QUEUE_SNAPSHOT"),
    ("suspend-queues", "SUSPEND_QUEUES"),
    ("resume-queues", "RESUME_QUEUES"),
    ("debug-disable", "DISABLE"),
    ("set-trap-handler", "SET_TRAP_HANDLER"),
];

fn injection(call: &str, effect: &str) -> [String; 2] {
    // The runtime's own call comes first.
    let from = if call == "set-trap-handler" { "@2" } else { "" };
    ["--inject".to_owned(), format!("{call}={effect}{from}")]
}

fn assert_survives(call: &str, name: &str, effect: &str) {
    for target in simulated_on("gfx908") {
        let outcome = steps(&target, "fault hang")
            .sim(injection(call, effect))
            .finish();
        let report = assert_fault_reported(&outcome);
        match (call, effect) {
            (_, "interrupt") => assert_eq!(report["missing"], json!([]), "{call}"),
            // These come after the report is out.
            ("resume-queues" | "debug-disable", _) => outcome.assert_stderr_has(name),
            _ => assert_missing(&report, name),
        }
    }
}

#[test]
fn any_one_call_may_fail() {
    CALLS
        .iter()
        .for_each(|(call, name)| assert_survives(call, name, "EIO"));
}

#[test]
fn an_interrupted_call_costs_nothing() {
    CALLS
        .iter()
        .for_each(|(call, name)| assert_survives(call, name, "interrupt"));
}

#[test]
fn any_one_call_may_stall() {
    if !has_simulator() {
        return;
    }
    // In a dump, since on an error the runtime's own core dump would stall in the same calls.
    let survives = |call, name| {
        for target in simulated_on("gfx908") {
            let mut running = steps(&target, "spin quit read release")
                .sim(injection(call, "stall"))
                .sim(["--preemption-timeout=1000"])
                .spawn();
            running.wait_for("End of disassembly");
            let outcome = running.finish();
            outcome.assert_success();
            outcome.assert_stderr_has(&format!("{name} stalled"));
            assert_eq!(outcome.report()["wave_count"], 2);
        }
    };
    // Each waits out the agent's limit, so they wait together.
    std::thread::scope(|scope| {
        for (call, name) in CALLS {
            scope.spawn(move || survives(call, name));
        }
    });
}

#[test]
fn trap_records_stand_in_when_the_waves_cannot_be_read() {
    let effects = if full_matrix() {
        &["EIO", "stall"][..]
    } else {
        &["EIO"]
    };
    for target in simulated_on("gfx908") {
        for effect in effects {
            let outcome = steps(&target, "trap hang")
                .sim(["--debug-session", "taken"])
                .sim(injection("get-queue-wave-state", effect))
                .finish();
            assert_missing(&assert_trap_reported(&outcome), "GET_QUEUE_WAVE_STATE");
        }
    }
}

#[test]
fn a_program_goes_on_after_a_dump_in_which_a_call_failed() {
    let without_session = [("update-queue", "UPDATE_QUEUE")];
    for target in simulated_on("gfx908") {
        for (call, name) in CALLS[..6].iter().chain(&without_session) {
            let session = if *call == "update-queue" {
                "taken"
            } else {
                "free"
            };
            let mut running = steps(&target, "spin quit read release shut-down")
                .sim(["--debug-session", session])
                .sim(injection(call, "EIO"))
                .spawn();
            running.wait_for(name);
            let outcome = running.finish();
            outcome.assert_success();
            assert_eq!(outcome.printed("result"), "ok");
        }
    }
}

#[test]
fn a_session_that_failed_to_activate_swallows_no_trap() {
    // It stays open for good; or the trap comes while it is briefly open.
    let cases = [
        ("debug-disable=EIO", "stays open"),
        ("device-snapshot=stall:1500", "step=read"),
    ];
    for target in simulated_on("gfx908") {
        for state in ["busy", "error"] {
            for (injection, cue) in cases {
                let mut running = steps(&target, "start quit read trap hang")
                    .sim(["--debug-session", state, "--inject", injection])
                    .spawn();
                running.wait_for(cue);
                std::thread::sleep(std::time::Duration::from_millis(200));
                let outcome = running.finish();
                outcome.assert_aborted();
                assert_eq!(outcome.json("report.2.json")["kind"], "trap");
            }
        }
    }
}

#[test]
fn a_corrupt_save_area_is_named() {
    for target in simulated_on("gfx908") {
        for part in ["header", "control-stack", "truncated"] {
            for session in ["free", "taken"] {
                let options = ["--corrupt-save-area", part, "--debug-session", session];
                let outcome = steps(&target, "trap hang").sim(options).finish();
                assert_missing(&assert_trap_reported(&outcome), "is corrupt");
            }
        }
    }
}

#[test]
fn a_hardware_exception_is_reported_before_the_runtime_aborts() {
    for target in simulated_on("gfx942") {
        let outcome = steps(&target, "spin hang")
            .sim(["--reset-after", "50"])
            .finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("HW Exception by GPU");
        let report = outcome.report();
        assert_eq!(report["kind"], "hardware_exception");
        assert!(report.to_string().contains("count_until_released"));
    }
}

#[test]
fn nothing_is_installed_where_the_runtimes_handler_is_not_found() {
    for target in simulated_on("gfx942") {
        let outcome = steps(&target, "fault hang")
            .sim(["--old-firmware"])
            .finish();
        outcome.assert_aborted();
        let report = outcome.report();
        assert_eq!(report["culprit"]["kernel"], "store(int*)");
        assert_missing(
            &report,
            "trap handler, which the agent's must call, was not found",
        );
    }
}

#[test]
fn pc_sampling_has_the_trap_handler_whether_it_begins_before_or_after() {
    for target in simulated_on("gfx942") {
        for (does, script) in [("sample", "trap hang"), ("nothing", "sample trap hang")] {
            let run = after_other_tool(steps(&target, script), does).sim(["--pc-sampling"]);
            // A tool that is loaded already counts as one that may have begun.
            let run = match does {
                "nothing" => run.env(
                    "HSA_TOOLS_LIB",
                    format!(
                        "{:?} {:?}",
                        crate::harness::agent_library(),
                        super::other_tool()
                    ),
                ),
                _ => run,
            };
            let outcome = run.finish();
            assert_eq!(outcome.printed("sampling"), "0");
            let report = assert_trap_reported(&outcome);
            assert_eq!(report["trap_records"], json!([]));
            assert_missing(
                &report,
                if does == "sample" {
                    "may have begun PC sampling"
                } else {
                    "began PC sampling"
                },
            );
        }
    }
}

#[test]
fn an_unknown_root_table_is_left_alone_with_one_message() {
    for target in on_both_paths() {
        let outcome = after_other_tool(steps(&target, "spin release"), "renumber-root").finish();
        outcome.assert_success();
        outcome.assert_stderr_has("major version 99");
        assert_eq!(outcome.stderr.lines().count(), 1);
    }
}

#[test]
fn an_unknown_amd_table_still_gives_traps() {
    for target in on_both_paths() {
        let outcome = after_other_tool(steps(&target, "trap hang"), "renumber-amd").finish();
        assert_missing(&assert_trap_reported(&outcome), "major version 99");
    }
}

#[test]
fn errors_that_the_runtime_aborts_on_without_calling_us_are_reported() {
    for target in on_both_paths() {
        assert_trap_reported(&steps(&target, "cooperate trap hang").finish());
    }
    // With its traps off, a GPU tells nobody of this one.
    for target in with_traps_on(on_both_paths()) {
        let outcome = steps(&target, "internal-error hang")
            .env("HSA_ENABLE_SDMA", "0")
            .finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("inactivated due to async error");
        assert_eq!(outcome.report()["kind"], "memory_fault");
        assert_eq!(json_reports(&outcome).len(), 1);
    }
}

#[test]
fn a_queue_without_a_callback_dies_with_the_runtimes_words() {
    let last_words = |stderr: &str| {
        let (_, words) = stderr.split_once(" inactivated due to").unwrap();
        words.to_owned()
    };
    for target in on_both_paths() {
        let run = steps(&target, "trap hang");
        let (bare, watched) = (run.clone().no_agent().finish(), run.finish());
        bare.assert_aborted();
        assert_trap_reported(&watched);
        assert_eq!(last_words(&watched.stderr), last_words(&bare.stderr));
    }
}

#[test]
fn faults_on_two_gpus_at_once_are_both_shown() {
    if !has_simulator() {
        return;
    }
    for target in on_both_paths() {
        // Both are under way before the first report can begin.
        let outcome = steps(&target, "start next-gpu start fault first-gpu fault hang")
            .another_gpu("gfx908")
            .sim(["--inject", "debug-enable=stall:500"])
            .finish();
        outcome.assert_aborted();
        assert_eq!(outcome.report()["wave_count"], 2);
        assert_eq!(json_reports(&outcome).len(), 1);
    }
}
