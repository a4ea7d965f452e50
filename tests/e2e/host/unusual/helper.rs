//! The helper process fails, or its library changes.

use std::fs;

use super::{as_bare, as_bare_despite, assert_diagnosed, assert_undiagnosed, hsa};
use crate::harness::{Loading, Outcome, agent_library, full_matrix, rocr_debug};
use crate::host::{c_library, dump, on};

#[test]
fn an_analysis_that_crashes_or_hangs_leaves_the_waves_the_json_and_the_core() {
    let disassembler = c_library("crashing_disassembler");
    for target in on("gfx908") {
        let crashes = hsa(&target, "fault")
            .agent(["--core=gpu.core"])
            .env("ROCR_DEBUG_DISASSEMBLER", &disassembler);
        let hangs = crashes
            .clone()
            .env("DISASSEMBLER_HANGS", "1")
            .limit_seconds(120);
        let cases = [
            (crashes, "the analysis crashed"),
            (hangs, "the analysis took more than"),
        ];
        // The second waits out the agent's limit.
        for (run, why) in &cases[..if full_matrix() { 2 } else { 1 }] {
            let outcome = as_bare(run);
            assert_undiagnosed(&outcome, why);
            assert_eq!(outcome.files(), ["gpu.core", "report.json"]);
            let shown = Outcome::of(rocr_debug(), ["show".into(), outcome.path("gpu.core")]);
            shown.assert_stdout_has("MEMORY_VIOLATION");
        }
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
