//! The helper process fails, or its library changes.

use std::fs;
use std::process::Command;

use super::{as_bare, assert_diagnosed, assert_undiagnosed, hsa};
use crate::harness::{Loading, Outcome, Running, agent_library, exhaustive, rocr_debug};
use crate::host::{c_library, on};

#[test]
fn an_analysis_that_crashes_or_hangs_leaves_the_waves_the_json_and_the_core() {
    let disassembler = c_library("crashing_disassembler");
    for target in on("gfx908") {
        let crashes = hsa(&target, "fault")
            .agent(["--core=gpu.core"])
            .env("ROCR_DEBUG_DISASSEMBLER", &disassembler);
        let hangs = crashes
            .clone()
            .env("ROCR_TEST_DISASSEMBLER_HANGS", "1")
            .limit_seconds(120);
        let cases = [
            (crashes, "the helper process crashed"),
            (hangs, "the helper process took more than"),
        ];
        // The second waits out the agent's limit.
        for (run, why) in &cases[..if exhaustive() { 2 } else { 1 }] {
            let outcome = as_bare(run);
            assert_undiagnosed(&outcome, &target, why);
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

/// How many helpers are alive in a program's process group.
fn helpers_of(pid: u32) -> usize {
    let is_helper = |stat: &String| {
        let fields = stat
            .split_once("(rocr-debug-help) ")
            .map(|(_, rest)| rest.split(' '));
        let fields: Vec<_> = fields.into_iter().flatten().collect();
        matches!(fields[..], [state, _, group, ..] if state != "Z" && group == pid.to_string())
    };
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let stats =
        processes.filter_map(|process| fs::read_to_string(process.path().join("stat")).ok());
    stats.filter(is_helper).count()
}

#[test]
fn a_helper_ends_with_its_report_or_with_the_program() {
    for target in on("gfx908") {
        for is_killed in [false, true] {
            // The report lasts until the pipe has a reader.
            let mut running = hsa(&target, "launch read").agent(["--output=pipe"]).spawn();
            running.wait_for("step=read");
            Outcome::of("mkfifo", [running.path("pipe")]).assert_success();
            running.signal(libc::SIGQUIT);
            let pid = running.pid();
            running.wait_until("a helper", |_| helpers_of(pid) == 1);
            match is_killed {
                true => running.signal(libc::SIGKILL),
                false => drop(fs::File::open(running.path("pipe")).unwrap()),
            }
            Running::command(Command::new("cat")).wait_until("its end", |_| helpers_of(pid) == 0);
        }
    }
}

#[test]
fn a_variable_too_long_for_exec_costs_nothing() {
    for target in on("gfx908") {
        assert_diagnosed(&as_bare(&hsa(&target, "set-a-long-variable fault")));
    }
}

#[test]
fn a_debuggers_breakpoints_in_libc_do_not_reach_the_helper() {
    let commands = [
        "set breakpoint pending on",
        "break syscall if 0",
        "break execve",
        "break dup2",
        "run",
        "continue",
    ];
    for target in on("gfx908") {
        let outcome = hsa(&target, "fault")
            .loading(Loading::ToolsLib)
            .under(["gdb", "-nx", "-batch"])
            .under(commands.iter().flat_map(|command| ["-ex", command]))
            .under(["--args"])
            .finish();
        assert_eq!(outcome.report()["cause"]["kind"], "null_pointer");
    }
}
