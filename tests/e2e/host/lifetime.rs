//! The program forks, restarts the runtime, handles signals, and carries on during a report.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{fs, thread};

use super::{assert_trap_reported, json_reports, on, on_both_paths, steps};
use crate::harness::{Outcome, Run, since_rocm_6};

/// Runs up to a `read` step with a report held open, lets the next step begin, and only then lets
/// the report end. Returns its text, and what the program had printed by then.
fn during_a_report(run: Run) -> (Outcome, String, String) {
    let directory = tempfile::tempdir().unwrap();
    let pipe = directory.path().join("text");
    Outcome::of("mkfifo", [&pipe]).assert_success();
    let mut running = run.agent(["--output".as_ref(), pipe.as_os_str()]).spawn();
    // The JSON is written first; then the agent waits for the pipe to have a reader.
    running.wait_until("the JSON", |it| {
        it.path("report.json").exists() && it.stdout().ends_with("step=read\n")
    });
    running.send_line("");
    running.wait_until("the next step", |it| !it.stdout().ends_with("step=read\n"));
    thread::sleep(Duration::from_millis(200));
    let printed = running.stdout();
    let text = thread::spawn(move || fs::read_to_string(pipe).unwrap());
    (running.finish(), text.join().unwrap(), printed)
}

#[test]
fn a_queue_or_executable_is_destroyed_only_after_the_report() {
    for target in on_both_paths() {
        for step in ["destroy-queue", "destroy-executable"] {
            let script = format!("make-spares spin release quit read {step} shut-down");
            let (outcome, text, printed) = during_a_report(steps(&target, &script));
            outcome.assert_success();
            assert!(printed.ends_with(&format!("step={step}\n")), "{printed}");
            assert_ne!(text, "");
        }
    }
}

#[test]
fn exit_during_a_dump_waits_for_it() {
    for target in on_both_paths() {
        let (outcome, text, _) = during_a_report(steps(&target, "spin quit read exit"));
        outcome.assert_success();
        assert!(text.contains("count_until_released"), "{text}");
    }
}

#[test]
fn neither_exit_nor_sigquit_nor_fork_overtakes_a_fatal_report() {
    for target in on_both_paths() {
        for step in ["exit", "quit hang", "fork hang"] {
            let (outcome, text, _) = during_a_report(steps(&target, &format!("trap read {step}")));
            assert_trap_reported(&outcome);
            assert!(text.contains("End of disassembly"), "{text}");
        }
    }
}

#[test]
fn a_forked_child_is_inert() {
    for target in on_both_paths() {
        let outcome = steps(&target, "spin fork fork-quit release").finish();
        outcome.assert_healthy();
        assert_eq!(outcome.printed("child_status"), "7");
        assert_eq!(outcome.printed("child_signal"), libc::SIGQUIT.to_string());
        assert_trap_reported(&steps(&target, "start fork trap hang").finish());
    }
}

#[test]
fn the_runtime_can_be_restarted_again_and_again() {
    let cycles = "spin release shut-down restart ".repeat(3);
    for target in on_both_paths() {
        steps(&target, &format!("{cycles}shut-down"))
            .finish()
            .assert_healthy();
        let report = assert_trap_reported(&steps(&target, &format!("{cycles}trap hang")).finish());
        assert_eq!(
            report["trap_records"].as_array().unwrap().len(),
            usize::from(!target.has_traps_off())
        );
    }
}

#[test]
fn every_restart_finds_the_runtimes_handler_among_the_remains_of_earlier_ones() {
    let script = "start shut-down restart ".repeat(20) + "start";
    for target in on_both_paths() {
        let outcome = steps(&target, &script).agent(["-linfo"]).finish();
        outcome.assert_success();
        assert_eq!(outcome.stderr.matches("loaded, on").count(), 21);
        assert!(!outcome.stderr.contains("no trap handler"));
    }
}

#[test]
fn a_held_session_does_not_hang_the_shutdown() {
    for target in since_rocm_6(on("gfx942")) {
        let script = "spin-on-debug-traps release shut-down restart spin release shut-down";
        let holds_a_session = match target.is_cdna2_or_later() {
            true => "--precise-memory",
            false => "--breakpoints",
        };
        steps(&target, script)
            .agent([holds_a_session])
            .finish()
            .assert_healthy();
    }
}

#[test]
fn the_programs_signal_handlers_still_run() {
    for target in on_both_paths() {
        let mut running = steps(
            &target,
            "handle-signals spin quit read release cooperate trap hang",
        )
        .spawn();
        running.wait_for("count_until_released");
        let outcome = running.finish();
        outcome.assert_aborted();
        outcome.assert_stdout_has("handled=quit");
        outcome.assert_stdout_has("handled=abort");
        assert_eq!(outcome.json("report.2.json")["kind"], "trap");
    }
}

#[test]
fn after_shutdown_sigquit_does_what_it_did_before() {
    for target in on_both_paths() {
        let outcome = steps(&target, "start shut-down quit").finish();
        assert_eq!(outcome.status.signal(), Some(libc::SIGQUIT));
    }
}

#[test]
fn the_programs_own_abort_is_not_reported() {
    for target in on_both_paths() {
        let outcome = steps(&target, "spin abort").finish();
        outcome.assert_aborted();
        assert_eq!((outcome.stderr.as_str(), outcome.files().len()), ("", 0));
    }
}

#[test]
fn a_program_that_survives_errors_gets_each_one_reported_once() {
    for target in on_both_paths() {
        let outcome = steps(&target, "survive-a-trap survive-a-trap abort").finish();
        outcome.assert_aborted();
        assert_eq!(
            outcome
                .stdout
                .matches("callback=0x1016 with its data")
                .count(),
            2
        );
        assert_eq!(json_reports(&outcome), ["report.2.json", "report.json"]);
        for report in json_reports(&outcome).iter().map(|name| outcome.json(name)) {
            assert_eq!(report["wave_count"], 1);
            assert_eq!(
                report["trap_records"].as_array().unwrap().len(),
                usize::from(!target.has_traps_off())
            );
        }
    }
}
