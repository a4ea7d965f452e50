//! The program chains, ignores or waits for signals, and cancels its threads.

use super::{as_bare, as_bare_despite, assert_diagnosed, hip, hsa};
use crate::host::{dump, on, on_both_paths};

#[test]
fn a_handler_that_chains_to_ours_finishes_and_the_abort_is_fatal() {
    for target in on("gfx908") {
        let outcome = as_bare(&hsa(&target, "launch chain-abort send-abort"));
        outcome.assert_aborted();
        assert_eq!(outcome.printed("handler"), "finished");
        assert_diagnosed(&as_bare(&hsa(&target, "launch chain-abort fault")));
    }
}

#[test]
fn a_pending_cancellation_does_not_strike_inside_the_agent() {
    for target in on_both_paths() {
        for step in ["enqueue", "allocate"] {
            let run = hip(
                &target,
                &format!("launch allocate cancelled: {step} launch"),
            );
            let outcome = as_bare(&run.agent(["--log-level=verbose"]));
            outcome.assert_success();
            assert_eq!(outcome.printed("cancelled"), "1");
        }
    }
}

#[test]
fn children_inherit_the_signals_that_are_ignored() {
    for target in on("gfx908") {
        let run = hsa(&target, "launch fork-and-exec spawn")
            .under(["env", "--ignore-signal=QUIT,PIPE,ABRT,TERM"])
            .env("ROCM_DEBUG_ENABLE_LINUX_SIGNALS", "1");
        assert_eq!(as_bare(&run).stdout.matches("5024\n").count(), 2);
    }
}

#[test]
fn a_scripts_background_job_still_dumps_on_sigquit() {
    for target in on("gfx908") {
        let run =
            hsa(&target, "launch read fork-and-exec").under(["env", "--ignore-signal=INT,QUIT"]);
        let outcome = as_bare_despite(&run, |running| {
            running.signal(libc::SIGQUIT);
            running.wait_for("GPU dump");
        });
        outcome.assert_stdout_has("0006\n");
    }
}

#[test]
fn the_program_sees_no_child_of_the_agents() {
    for target in on("gfx908") {
        for start in ["launch", "adopt-orphans launch"] {
            let script = format!("{start} count-children read look-for-children");
            let outcome = as_bare_despite(&hsa(&target, &script), |running| {
                // The second shows that the first is over.
                (0..2).for_each(|_| dump(running).assert_stdout_has("GPU dump: idle"));
            });
            assert_eq!(outcome.printed("children"), "0 -1");
        }
    }
}

#[test]
fn an_abort_needs_no_room_on_a_small_signal_stack() {
    for target in on("gfx908") {
        as_bare(&hsa(&target, "launch use-a-small-signal-stack send-abort")).assert_aborted();
    }
}

#[test]
fn a_collector_that_stops_threads_one_by_one_is_not_deadlocked() {
    for target in on("gfx908") {
        as_bare(&hsa(&target, "launch collect-garbage")).assert_success();
    }
}
