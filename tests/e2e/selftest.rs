//! `rocr-debug selftest`.

mod failures;
mod readings;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use crate::harness::{
    Outcome, Program, Run, Runtime, Target, agent_library, full_matrix, on_each, on_hardware,
    on_rocm_7, pairings, rocr_debug, simulated,
};

fn selftest(target: &Target) -> Run {
    let runtime = target.runtime.library("hsa-runtime64").unwrap();
    let run = Run::new(Program::from_source("selftest", ""), target);
    let run = run.no_agent().executable(rocr_debug()).limit_seconds(300);
    run.args(["selftest", "--runtime"]).args([runtime])
}

/// A child is a new run of the executable, so for a runtime with its own libc the executable itself
/// must name that loader.
fn with_own_loader(run: Run, runtime: Runtime) -> (Run, TempDir) {
    const USUAL: &[u8] = b"/lib64/ld-linux-x86-64.so.2";
    let directory = tempfile::tempdir_in("/tmp").unwrap();
    let [loader, copy, agent] =
        ["ld-own", "rocr-debug", "librocr_debug_agent64.so"].map(|it| directory.path().join(it));
    symlink(runtime.loader(), &loader).unwrap();
    symlink(agent_library(), agent).unwrap();
    let mut bytes = fs::read(rocr_debug()).unwrap();
    let start = bytes
        .windows(USUAL.len())
        .position(|it| it == USUAL)
        .unwrap();
    let name = format!("{:\0<1$}", loader.display().to_string(), USUAL.len());
    bytes[start..][..USUAL.len()].copy_from_slice(name.as_bytes());
    // Another test's fork would hold our descriptor, and the file could then not be run.
    let unexecutable = copy.with_extension("bytes");
    fs::write(&unexecutable, bytes).unwrap();
    Outcome::of("install", [&unexecutable, &copy]).assert_success();
    let search = format!("LD_LIBRARY_PATH={}", runtime.directory().display());
    (run.under(["env", &search]).executable(copy), directory)
}

fn finish(run: Run, target: &Target) -> Outcome {
    if target.runtime == Runtime::Rocm7 {
        let (run, _directory) = with_own_loader(run, target.runtime);
        return run.finish();
    }
    run.finish()
}

/// The verdict or the reading in a row, and the row's text with that of the lines under it.
#[track_caller]
fn row(outcome: &Outcome, name: &str) -> (String, String) {
    let start = format!("  {name:21}");
    let mut lines = outcome.stdout.lines();
    let first = lines.find_map(|line| line.strip_prefix(&start));
    let (word, text) = first
        .unwrap_or_else(|| panic!("no row {name}"))
        .split_at(14);
    let more = lines
        .take_while(|line| line.starts_with("   "))
        .map(str::trim);
    let text: Vec<_> = [text].into_iter().chain(more).collect();
    (word.trim().into(), text.join(" "))
}

#[track_caller]
fn assert_row(outcome: &Outcome, name: &str, word: &str, part: &str) {
    let (found, text) = row(outcome, name);
    assert!(
        found == word && text.contains(part),
        "{name}: {found} {text}"
    );
}

#[track_caller]
fn assert_failed(outcome: &Outcome) {
    assert_eq!(outcome.status.code(), Some(1));
    assert!(!outcome.stdout.contains("Passed"));
}

#[test]
fn it_passes_on_every_family_and_skips_only_what_would_hang() {
    let mut targets = pairings();
    targets.retain(|it| {
        let sample: &[&str] = match it.runtime {
            Runtime::Rocm5 => &["gfx90a", "gfx1030"],
            Runtime::Rocm6 => &["gfx908", "gfx1010", "gfx1100", "gfx1201"],
            _ => &[],
        };
        full_matrix() || it.runtime == Runtime::Other || sample.contains(&it.isa)
    });
    if !on_hardware() {
        targets.extend(on_rocm_7(&["gfx950"]));
    }
    on_each(targets, |target| {
        let hang = full_matrix().then_some("--hang");
        let outcome = finish(selftest(target).args(hang), target);
        outcome.assert_healthy();
        assert!(outcome.stdout.starts_with("This makes the GPU fault"));
        outcome.assert_stdout_has(&format!(" {}, ", target.isa));
        outcome.assert_stdout_has("\nPassed: ");
        if on_hardware() {
            return;
        }
        let is_old = |isa| target.runtime.is_old() && target.isa == isa;
        let verdict = if is_old("gfx90a") { "limited" } else { "ok" };
        assert_row(&outcome, "bad-index", verdict, "thread");
        assert_row(
            &outcome,
            "use-after-free",
            verdict,
            "address, cause, buffer",
        );
        for step in ["aperture", "trap", "illegal-instruction"] {
            match step {
                "trap" if target.has_traps_off() => {
                    assert_row(&outcome, step, "limited", "lacks record:")
                }
                _ if target.has_traps_off() || is_old("gfx1030") => {
                    assert_row(&outcome, step, "skipped", "it would hang")
                }
                _ => assert_row(&outcome, step, verdict, "line"),
            }
        }
        let hang = if hang.is_some() { verdict } else { "skipped" };
        assert_eq!(row(&outcome, "hang").0, hang);
        let applies = |switch| row(&outcome, switch).0 != "n/a";
        assert_eq!(applies("untrapped-exception"), target.has_traps_off());
        assert_eq!(
            applies("old-launch-ids"),
            target.runtime.is_old() && target.isa != "gfx90a"
        );
        assert_row(&outcome, "xnack", "off", "");
        assert!(!outcome.stdout.contains("OTHER") && !outcome.stdout.contains("not seen"));
    });
}

#[test]
fn it_fails_without_a_gpu_that_it_can_test() {
    on_each(simulated(&["gfx908"]), |target| {
        let cases = [
            (selftest(target).args(["--gpu=1"]), "there is no GPU 1"),
            (
                selftest(target).env("ROCR_VISIBLE_DEVICES", "7"),
                "offers no GPU",
            ),
            (
                selftest(target).in_place_of_the_gpu("gfx803"),
                "no kernels for gfx803",
            ),
        ];
        for (run, why) in cases {
            let outcome = run.finish();
            assert_failed(&outcome);
            outcome.assert_stderr_has(why);
        }
    });
    if !Path::new("/dev/kfd").exists() {
        let outcome = Outcome::of(rocr_debug(), ["selftest"]);
        assert_failed(&outcome);
        outcome.assert_stderr_has("no GPU was tested: /dev/kfd");
    }
}

#[test]
fn it_ignores_the_users_options_and_leaves_only_what_it_is_asked_to_keep() {
    on_each(simulated(&["gfx942"]), |target| {
        let temporary = tempfile::Builder::new()
            .prefix("é 100%p ")
            .tempdir()
            .unwrap();
        let variable = format!("TMPDIR={}", temporary.path().display());
        let outcome = selftest(target)
            .under(["prlimit", "--core=4000000", "env", &variable])
            .env("ROCM_DEBUG_AGENT_OPTIONS", "--core=gpu.core -s --no-such")
            .env("ROCM_DEBUG_SAVE_CODE_OBJECT", ".")
            .args(["--only=trap", "--hang", "--keep=kept é"])
            .finish();
        outcome.assert_success();
        assert_row(&outcome, "hang", "ok", "spin, address, line");
        assert_eq!(outcome.files(), ["kept é"]);
        assert_eq!(outcome.json("kept é/trap.json")["kind"], "trap");
        assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    });
}

#[test]
fn without_cwsr_it_provokes_nothing_unless_told_to() {
    on_each(simulated(&["gfx942"]), |target| {
        let run = selftest(target).sim(["--no-cwsr", "--preemption-timeout=200"]);
        let outcome = run.clone().args(["--hang"]).finish();
        outcome.assert_healthy();
        outcome.assert_stdout_has("No fault was tried: 1 ok, 8 skipped.");
        assert_row(&outcome, "trap", "skipped", "resets the GPU");
        let outcome = run.args(["--risk-reset", "--only=trap"]).finish();
        outcome.assert_healthy();
        assert_row(&outcome, "trap", "limited", "amdgpu.cwsr_enable is 0");
    });
}

#[test]
fn what_a_machine_cannot_give_is_no_mismatch() {
    on_each(simulated(&["gfx1030"]), |target| {
        let passed = |run: Run, steps: &str| {
            let outcome = run.args(["--only", steps]).finish();
            outcome.assert_healthy();
            outcome
        };
        let run = selftest(target).sim(["--no-pcie-atomics"]);
        let outcome = passed(run.env("ROCR_DEBUG_DISASSEMBLER", "none"), "bad-index,trap");
        assert_row(&outcome, "bad-index", "limited", "no disassembler");
        assert_row(&outcome, "trap", "limited", "no PCIe atomics");

        let outcome = passed(selftest(target).sim(["--kfd=1.11"]), "bad-index,trap");
        assert_row(&outcome, "bad-index", "ok", "");
        assert_row(&outcome, "trap", "skipped", "without debug support");

        let run = selftest(target).in_place_of_the_gpu("gfx1010");
        let outcome = passed(run.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0"), "trap");
        outcome.assert_stdout_has("gfx1010, run as gfx1030");
        assert_row(&outcome, "trap", "limited", "another family");

        let run = selftest(target).another_gpu("gfx1151").args(["--gpu=1"]);
        let outcome = passed(run, "trap");
        outcome.assert_stdout_has("GPU 1 of 2, Simulated AMD GPU, gfx1151");
        assert_row(&outcome, "trap", "ok", "GPU");
    });
}
