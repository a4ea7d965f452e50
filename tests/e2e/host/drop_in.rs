//! The options and variables of AMD's two agents.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use super::{assert_missing, assert_trap_reported, on, steps};
use crate::harness::{Loading, Outcome, agent_library, since_rocm_6};

fn elf_files(outcome: &Outcome, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(outcome.path(directory))
        .unwrap()
        .map(Result::unwrap);
    let elf = entries.filter(|entry| fs::read(entry.path()).unwrap().starts_with(b"\x7fELF"));
    let mut names: Vec<_> = elf
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn under_amds_name_the_format_is_classic_unless_chosen() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        agent_library(),
        directory.path().join("librocm-debug-agent.so.2"),
    )
    .unwrap();
    for target in on("gfx908") {
        let run = steps(&target, "trap hang")
            .loading(Loading::Manual)
            .env("HSA_TOOLS_LIB", "librocm-debug-agent.so.2")
            .env("LD_LIBRARY_PATH", directory.path());
        run.finish().assert_stderr_has("scalar registers:");
        let brief = run.agent(["--format=brief"]).finish();
        brief.assert_stderr_has("(stopped, reason: ASSERT_TRAP)");
        assert!(!brief.stderr.contains("scalar registers:"));
    }
}

#[test]
fn code_objects_are_saved_when_used_or_at_load() {
    for target in on("gfx908") {
        let used = steps(&target, "make-spares trap hang")
            .agent(["-s"])
            .finish();
        let names = elf_files(&used, ".");
        assert!(
            names.len() == 1 && names[0].starts_with("1_file___"),
            "{names:?}"
        );

        let at_load = steps(&target, "make-spares")
            .agent(["-c", "-s", "kept %p"])
            .finish();
        assert_eq!(
            elf_files(&at_load, &format!("kept {}", at_load.pid)).len(),
            2
        );

        steps(&target, "make-spares")
            .agent(["-s"])
            .finish()
            .assert_healthy();
        assert_trap_reported(&steps(&target, "trap hang").agent(["-z"]).finish());
    }
}

#[test]
fn a_code_object_outlives_the_programs_copy_unless_lazy() {
    for target in on("gfx908") {
        let run = steps(&target, "load-and-free trap hang");
        assert_trap_reported(&run.finish());
        let lazy = run.agent(["--lazy"]).finish();
        lazy.assert_aborted();
        assert_missing(&lazy.report(), "--lazy kept no copy");
    }
}

#[test]
fn hip_may_load_its_code_at_start_or_on_first_use() {
    for target in on("gfx908") {
        for deferred in ["0", "1"] {
            let run = crate::harness::Run::new("trap", &target);
            let outcome = run.env("HIP_ENABLE_DEFERRED_LOADING", deferred).finish();
            let line = &outcome.report()["culprit"]["frames"][0]["line"];
            assert_eq!(*line, outcome.line("fault"));
        }
    }
}

#[test]
fn precise_memory_works_where_the_gpu_has_it_and_warns_elsewhere() {
    let mut both = since_rocm_6([on("gfx942"), on("gfx908")].concat());
    both.dedup_by_key(|it| it.isa);
    for target in both {
        if target.is_cdna2_or_later() {
            let outcome = steps(&target, "fault hang").agent(["-p"]).finish();
            outcome.assert_aborted();
            assert_eq!(outcome.report()["culprit"]["confidence"], "exact");
            assert!(!outcome.stderr.contains("rocr-debug-agent:"));
        } else {
            let outcome = steps(&target, "trap hang").agent(["-p", "-e"]).finish();
            outcome.assert_stderr_has("--precise-memory has no effect: not all GPUs support it");
            outcome.assert_stderr_has("Precise memory not supported for all the agents");
            let missing = assert_trap_reported(&outcome)["missing"].to_string();
            let has_precise_alu = target.isa.starts_with("gfx12");
            assert_eq!(
                missing.contains("--precise-alu-exceptions"),
                !has_precise_alu,
                "{missing}"
            );
        }
    }
}

#[test]
fn the_log_level_and_help() {
    for target in on("gfx908") {
        let said = |options: [&str; 2]| {
            steps(&target, "start")
                .loading(Loading::ToolsLib)
                .agent(options)
                .finish()
                .stderr
        };
        assert_eq!(said(["-p", "--log-level=none"]), "");
        assert!(said(["-l", "info"]).contains("loaded") && !said(["-l", "info"]).contains("queue"));
        assert!(said(["-l", "verbose"]).contains("code object 1 loaded"));
        assert!(said(["-h", "-a"]).contains("--save-code-objects"));
    }
}

#[test]
fn the_variables_of_the_2019_agent() {
    for target in on("gfx908") {
        let outcome = steps(&target, "make-spares trap hang")
            .env("ROCM_DEBUG_WAVE_STATE_DUMP", "file")
            .env("ROCM_DEBUG_SAVE_CODE_OBJECT", "saved")
            .env("ROCM_DEBUG_ENABLE_AGENTLOG", "my")
            .finish();
        assert_eq!(
            elf_files(&outcome, "saved"),
            ["ROCm_Code_Object_0", "ROCm_Code_Object_1"]
        );
        assert!(
            outcome
                .read("saved/ROCm_Wave_State_Dump")
                .contains("abort_wave")
        );
        assert!(
            outcome
                .read(format!("my_AgentLog_PID_{}.log", outcome.pid))
                .contains("loaded")
        );

        let outcome = steps(&target, "trap hang")
            .env("ROCM_DEBUG_WAVE_STATE_DUMP", "stdout")
            .env("ROCM_DEBUG_ENABLE_AGENTLOG", "stdout")
            .finish();
        outcome.assert_stdout_has("End of disassembly");
        outcome.assert_stdout_has("rocr-debug-agent: loaded");
    }
}

#[test]
fn sigint_and_sigterm_report_before_they_end_the_process_if_asked() {
    for target in on("gfx908") {
        for (signal, asked) in [
            (libc::SIGINT, "1"),
            (libc::SIGTERM, "1"),
            (libc::SIGTERM, "0"),
        ] {
            let run = steps(&target, "spin hang").under(["env", "--default-signal"]);
            let mut running = run.env("ROCM_DEBUG_ENABLE_LINUX_SIGNALS", asked).spawn();
            running.wait_for("step=hang");
            running.signal(signal);
            let outcome = running.finish();
            assert_eq!(outcome.status.signal(), Some(signal));
            assert_eq!(
                outcome.stderr.contains("count_until_released"),
                asked == "1"
            );
        }
    }
}
