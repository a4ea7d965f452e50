//! The loader holds its lock while a constructor or a destructor runs.

use serde_json::json;

use super::{as_bare, as_bare_despite, assert_diagnosed, hip, hsa, program};
use crate::harness::{Loading, Outcome, agent_library};
use crate::host::{c_library, dump, json_reports, on_both_paths, simulated_on};

#[test]
fn a_runtime_that_starts_in_a_constructor_loses_nothing() {
    for target in simulated_on("gfx942") {
        for loading in [Loading::Launcher, Loading::ToolsLib] {
            let run = hsa(&target, "in-constructor: start fault").another_gpu("gfx942");
            let report = assert_diagnosed(&as_bare(&run.loading(loading)));
            assert_eq!(report["missing"], json!([]));
            assert_eq!(report["trap_records_dropped"], 0);
        }
    }
}

#[test]
fn a_fault_is_diagnosed_while_the_loader_is_held() {
    let scripts = [
        "launch in-constructor: fault",
        "launch in-destructor: fault",
        "launch block-the-loader fault",
    ];
    for target in on_both_paths() {
        for script in scripts {
            assert_diagnosed(&as_bare(&hsa(&target, script).limit_seconds(30)));
        }
        assert_diagnosed(&as_bare(&hip(&target, scripts[0]).limit_seconds(30)));
    }
}

#[test]
fn so_is_a_trap() {
    for target in on_both_paths() {
        let outcome = as_bare(&hsa(&target, "launch in-constructor: trap").limit_seconds(30));
        assert_eq!(
            outcome.report()["culprit"]["frames"][0]["line"],
            program().line("trap")
        );
        outcome.assert_stderr_has("s_trap 2");
    }
}

#[test]
fn dumps_do_not_freeze_a_program_that_opens_and_closes_libraries() {
    for target in on_both_paths() {
        let outcome = as_bare_despite(
            &hsa(&target, "launch open-and-close-plugins launch"),
            |running| {
                (0..20).for_each(|_| dump(running).assert_success());
            },
        );
        outcome.assert_success();
        assert_eq!(json_reports(&outcome).len(), 20);
        assert!(!outcome.stderr.contains("stalled"));
    }
}

#[test]
fn preloading_leaves_the_environment_intact_for_a_thread_that_is_reading_it() {
    // Of two preloaded libraries, the second is initialised first.
    let (agent, reader) = (agent_library(), c_library("environment_reader"));
    let preload = format!("LD_PRELOAD={}:{}", agent.display(), reader.display());
    let outcome = Outcome::of("env", [&preload, "/bin/true"]);
    assert_eq!(outcome.printed("array"), "intact");
    assert_eq!(outcome.printed("tools"), agent.to_str().unwrap());
}
