//! `--core`, and `rocr-debug show` of the result.

use std::fs;

use super::{plain, show};
use crate::harness::{
    Need, Outcome, Program, Run, pairings_of, rocr_debug, skip_for, targets, writing_gpu_cores,
};

#[test]
fn a_core_gives_the_live_report_without_the_program_or_a_disassembler() {
    let mut all = pairings_of(&["gfx90a"]);
    all.extend(targets(&["gfx942", "gfx1201"]));
    for (target, name) in all.iter().zip(["memory_fault", "trap"].into_iter().cycle()) {
        let directory = tempfile::tempdir().unwrap();
        let executable = directory.path().join("program");
        fs::copy(plain(name).build(target), &executable).unwrap();
        let outcome = Run::new(plain(name), target)
            .executable(&executable)
            .agent(["--core=core", "--output=text"])
            .finish();
        drop(directory);

        let elsewhere = "--source-map=/=/nonexistent";
        assert_eq!(
            show(&outcome.path("core"), &[elsewhere]).stdout,
            outcome.read("text"),
            "{target}"
        );
        assert_eq!(
            show(&outcome.path("core"), &[elsewhere, "--json"]).stdout,
            outcome.read("report.json"),
            "{target}"
        );
    }
}

#[test]
fn a_core_leaves_out_the_bulk_of_device_memory() {
    for target in targets(&["gfx942"]) {
        let outcome = Run::new(plain("report/crowd"), &target)
            .args(["16", "4096"])
            .agent(["--core=core"])
            .finish();
        assert_eq!(outcome.report()["wave_count"], 16 * 256 / target.lanes());
        let size = fs::metadata(outcome.path("core")).unwrap().len();
        assert!(size < 20 << 20, "{size} bytes");
    }
}

#[test]
fn a_source_map_finds_lines_that_the_live_report_could_not() {
    let source = "#include \"catalogue.h\"
        #line 2 \"/built/elsewhere/kernel.hip\"
        __global__ void fail() { __builtin_trap(); }
        int main() { LAUNCH(fail, 1, 1); synchronize(); }";
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(Program::from_source("moved", source).plain_hsa(), &target)
            .agent(["--core=core"])
            .finish();
        let directory = outcome.path("my sources");
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("kernel.hip"), "first\r\nthe second line\r\n").unwrap();
        let option = format!("--source-map=/built/elsewhere={}", directory.display());
        for file in ["core", "report.json"] {
            assert!(
                !show(&outcome.path(file), &[])
                    .stdout
                    .contains("the second line")
            );
            show(&outcome.path(file), &[&option])
                .assert_stdout_has("kernel.hip:2  the second line\n");
        }
    }
}

#[test]
fn show_refuses_what_is_no_report_and_names_the_cause() {
    for (path, message) in [
        (rocr_debug(), "not a core file"),
        ("/nonexistent".into(), "No such file"),
        ("/".into(), "not a regular file"),
    ] {
        let outcome = show(&path, &[]);
        assert_eq!(outcome.status.code(), Some(1));
        outcome.assert_stderr_has(message);
    }
}

#[test]
fn the_runtimes_own_core_is_read_and_what_it_lacks_is_named() {
    for target in &writing_gpu_cores(targets(&["gfx908", "gfx90a"])) {
        let outcome = Run::new(plain("trap"), target)
            .no_agent()
            // Or gfx90a would give its waves no ids.
            .env("HSA_ENABLE_DEBUG", "1")
            .under(["prlimit", "--core=1000000000:"])
            .finish();
        let gpu_core = outcome.path(format!("gpucore.{}", outcome.pid));
        let alone = show(&gpu_core, &[]);
        alone.assert_stdout_has("the runtime's core file does not hold them");
        alone.assert_stdout_has("--host-core");
        for claim in ["GPU trap", "pid 0"] {
            assert!(!alone.stdout.contains(claim), "{}", alone.stdout);
        }

        // Where the kernel hands cores to a crash collector, the host's is not to be had.
        if let Some(name) = outcome.files().iter().find(|name| name.starts_with("core")) {
            let option = format!("--host-core={}", outcome.path(name).display());
            show(&gpu_core, &[&option]).assert_stdout_has(&format!("({})\n", target.isa));
            let whole = show(&gpu_core, &[&option, "--json"]);
            let report: serde_json::Value = serde_json::from_str(&whole.stdout).unwrap();
            assert_eq!(report["kind"], "trap");
            let saved = outcome.path("shown.json");
            fs::write(&saved, &whole.stdout).unwrap();
            let merged = Outcome::of(rocr_debug(), ["merge".as_ref(), saved.as_os_str()]);
            merged.assert_stdout_has("trap in validate");
            assert!(!merged.stdout.contains("pid 0"), "{}", merged.stdout);
            assert_eq!(report["culprit"]["thread"], serde_json::json!([5, 9, 0]));
            assert_eq!(
                report["culprit"]["frames"][0]["line"],
                outcome.line("fault")
            );
        } else {
            skip_for(
                Need::Optional,
                "a kernel.core_pattern that writes in the working directory",
            );
        }
    }
}

#[test]
fn the_core_of_a_hang_holds_both_samples() {
    let source = "#include \"catalogue.h\"
        __global__ void spin(volatile int *flag) { while (!*flag) __builtin_amdgcn_s_sleep(8); }
        int main() {
          int zero = 0, *flag = device_array<int>(1);
          copy(flag, &zero, 1);
          LAUNCH(spin, 2, 64, flag);
          synchronize();
        }";
    for target in targets(&["gfx942"]) {
        let outcome = Run::new(Program::from_source("spin", source).plain_hsa(), &target)
            .agent(["--hang-timeout=0.3", "--abort-on-hang", "--core=core"])
            .finish();
        assert_eq!(outcome.report()["hang"]["state"], "stuck");
        let shown = show(&outcome.path("core"), &["--json"]);
        assert_eq!(shown.stdout, outcome.read("report.json"));
    }
}
