//! The helper process fails, or its library changes.

use std::fs;

use super::{as_bare, as_bare_despite, assert_diagnosed, assert_undiagnosed, hsa};
use crate::harness::{Loading, Outcome, Run, Target, agent_library, full_matrix, rocr_debug};
use crate::host::{c_library, dump, on};

fn with_bad_disassembler(target: &Target, steps: &str) -> Run {
    static LIBRARY: std::sync::LazyLock<std::path::PathBuf> =
        std::sync::LazyLock::new(|| c_library("crashing_disassembler"));
    hsa(target, steps).env("ROCR_DEBUG_DISASSEMBLER", &*LIBRARY)
}

#[test]
fn a_crash_of_the_analysis_leaves_the_waves_the_json_and_the_core() {
    for target in on("gfx908") {
        let outcome = as_bare(&with_bad_disassembler(&target, "fault").agent(["--core=gpu.core"]));
        assert_undiagnosed(&outcome, "the analysis crashed");
        assert_eq!(outcome.files(), ["gpu.core", "report.json"]);
        let shown = Outcome::of(rocr_debug(), ["show".into(), outcome.path("gpu.core")]);
        shown.assert_stdout_has("MEMORY_VIOLATION");
    }
}

#[test]
fn so_does_an_analysis_that_never_ends() {
    // It waits out the agent's limit.
    for target in on("gfx908").filter(|_| full_matrix()) {
        let run = with_bad_disassembler(&target, "fault").env("DISASSEMBLER_HANGS", "1");
        assert_undiagnosed(
            &as_bare(&run.limit_seconds(120)),
            "the analysis took more than",
        );
    }
}

#[test]
fn a_library_that_is_upgraded_or_removed_meanwhile_still_reports() {
    for target in on("gfx908") {
        let directory = tempfile::TempDir::with_prefix("my tools é ").unwrap();
        let library = directory.path().join("librocr_debug_agent64.so");
        fs::copy(agent_library(), &library).unwrap();
        let mut running = hsa(&target, "launch read fault")
            .loading(Loading::Manual)
            .env("HSA_TOOLS_LIB", format!("\"{}\"", library.display()))
            .spawn();
        running.wait_for("step=read");
        drop(directory);
        assert_diagnosed(&running.finish());
    }
}

#[test]
fn no_helper_outlives_its_report() {
    for target in on("gfx908") {
        let mark = format!("HELPER_OF_TEST={}", std::process::id());
        let run = hsa(&target, "launch read").under(["env", &mark]);
        as_bare_despite(&run, |running| {
            dump(running).assert_success();
            let marked = |process: &fs::DirEntry| {
                let variables = fs::read(process.path().join("environ")).unwrap_or_default();
                variables
                    .split(|&byte| byte == 0)
                    .any(|it| it == mark.as_bytes())
            };
            running.wait_until("only the program is left", |_| {
                fs::read_dir("/proc")
                    .unwrap()
                    .flatten()
                    .filter(marked)
                    .count()
                    == 1
            });
        });
    }
}
