//! The program closes, reuses, changes or uses up descriptors.

use std::fs::File;
use std::io::Read;
use std::thread;
use std::time::Duration;

use rocr_debug_host::dump_request::ThreadName;

use super::{as_bare, as_bare_despite, assert_diagnosed, hsa};
use crate::harness::{Outcome, Running};
use crate::host::{dump, on, on_both_paths};

#[test]
fn files_that_get_the_agents_numbers_are_left_alone() {
    for target in on("gfx908") {
        for ending in ["exit-at-once", "send-abort"] {
            let run = hsa(
                &target,
                &format!("launch reuse-all-descriptors read check-inputs {ending}"),
            );
            let outcome =
                as_bare_despite(&run.env("ROCM_DEBUG_ENABLE_AGENTLOG", "log"), |running| {
                    running.signal(libc::SIGQUIT);
                    running.wait_for("GPU dump");
                });
            assert_eq!(outcome.printed("inputs"), "intact");
        }
    }
}

#[test]
fn the_agent_opens_anew_what_the_program_has_closed() {
    for target in on_both_paths() {
        assert_diagnosed(&as_bare(&hsa(
            &target,
            "launch reuse-the-agents-descriptors fault",
        )));

        let run = hsa(
            &target,
            "launch reuse-the-agents-descriptors read launch check-inputs",
        );
        let outcome = as_bare_despite(&run, |running| {
            running.wait_until("a dump", |running| dump(running).status.success());
        });
        assert_eq!(outcome.printed("inputs"), "intact");
    }
}

fn has_dumped(running: &Running) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap();
    let names = threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("comm")).ok());
    names
        .filter_map(|name| ThreadName::parse(&name))
        .any(|name| name.dumps == 1)
}

#[test]
fn with_no_descriptor_left_every_report_is_whole() {
    for target in on_both_paths() {
        let run = hsa(
            &target,
            "launch use-up-descriptors read use-up-descriptors fault",
        )
        .agent(["--core=gpu.core"]);
        let outcome = as_bare_despite(&run, |running| {
            dump(running).assert_success();
            // The reply comes before the agent has taken its spare descriptors back.
            running.wait_until("the end of the dump", has_dumped);
            for name in ["report.json", "gpu.core"] {
                std::fs::remove_file(running.path(name)).unwrap();
            }
        });
        assert!(
            !assert_diagnosed(&outcome)["missing"]
                .to_string()
                .contains("open files")
        );
        assert!(outcome.path("gpu.core").exists());
    }
}

#[test]
fn a_non_blocking_stderr_gets_all_of_a_long_report() {
    for target in on("gfx908") {
        let directory = tempfile::tempdir().unwrap();
        let pipe = directory.path().join("stderr");
        Outcome::of("mkfifo", [&pipe]).assert_success();
        let mut running = hsa(&target, "make-stderr-non-blocking fault-in-many-waves")
            .under(["sh", "-c", "exec \"$@\" 2>\"$0\"", pipe.to_str().unwrap()])
            .agent(["--format=classic"])
            .spawn();
        let (mut stderr, mut text) = (File::open(&pipe).unwrap(), String::new());
        running.wait_until("the JSON", |it| it.path("report.json").exists());
        thread::sleep(Duration::from_secs(1));
        stderr.read_to_string(&mut text).unwrap();
        let waves = running.finish().report()["wave_count"].as_u64().unwrap();
        assert!(
            text.len() > 1 << 17,
            "a pipe holds all {} bytes",
            text.len()
        );
        assert_eq!(text.matches("End of disassembly").count() as u64, waves);
    }
}
