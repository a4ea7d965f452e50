//! `rocr-debug selftest`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::harness::unknowns::SWITCHES;
use crate::harness::{
    Outcome, Program, Run, Runtime, Target, agent_library, full_matrix, on_each, on_hardware,
    on_rocm_7, pairings, pairings_of, repository, rocr_debug, simulated, skip,
};
use crate::host::c_library;

static LIAR: LazyLock<PathBuf> = LazyLock::new(|| c_library("liar"));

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
        ["ld", "rocr-debug", "librocr_debug_agent64.so"].map(|it| directory.path().join(it));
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

/// A GPU, whether its runtime is the old one, and readings that it is given together.
const READINGS: [(&str, bool, &str); 6] = [
    (
        "gfx1100",
        false,
        "failed-load=keep run-on=longest store-in-flight=trap good-lanes=complete \
        untrapped-exception=halt approximation=exact fault-page=first",
    ),
    (
        "gfx1201",
        false,
        "failed-load=zero run-on=longest store-in-flight=late good-lanes=drop \
        approximation=low fault-page=last",
    ),
    (
        "gfx908",
        true,
        "failed-load=garbage run-on=shortest store-in-flight=end approximation=high \
        fault-reason=none old-launch-ids=address",
    ),
    (
        "gfx908",
        true,
        "run-on=varied store-in-flight=late fault-reason=access old-launch-ids=index",
    ),
    (
        "gfx942",
        false,
        "run-on=varied store-in-flight=trap fault-reason=page-table",
    ),
    ("gfx1100", false, "untrapped-exception=ignore"),
];

fn assert_readings(target: &Target, readings: &[&str], more_options: &[&str]) {
    let mut steps = vec!["--only=load-probe,store-probe"];
    if readings
        .iter()
        .any(|it| it.starts_with("fault-reason") || it.ends_with("ignore"))
    {
        steps.push("--only=bad-index,use-after-free");
    }
    let options = readings.iter().map(|it| format!("--unknown={it}"));
    let run = selftest(target).sim(options).sim(more_options);
    let outcome = run.args(steps).finish();
    outcome.assert_healthy();
    for (switch, reading) in readings.iter().filter_map(|it| it.split_once('=')) {
        assert_row(&outcome, switch, reading, "");
    }
}

fn every_reading() -> impl Iterator<Item = &'static str> {
    let options = SWITCHES.iter().flatten();
    options.map(|it| it.trim_start_matches("--unknown="))
}

#[test]
fn it_tells_each_reading_of_each_switch() {
    let tried: BTreeSet<_> = READINGS.iter().flat_map(|it| it.2.split(' ')).collect();
    assert_eq!(tried, every_reading().collect());
    if on_hardware() {
        return skip("needs the simulator");
    }
    for (isa, is_old, readings) in READINGS {
        let mut targets = pairings_of(&[isa]);
        targets.retain(|it| it.runtime.is_old() == is_old);
        let readings: Vec<_> = readings.split(' ').collect();
        on_each(targets, |target| assert_readings(target, &readings, &[]));
    }
}

#[test]
fn it_tells_each_reading_alone_on_each_family() {
    let all = [
        "gfx900", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201",
    ];
    let isas = if full_matrix() { &all } else { &all[3..4] };
    on_each(simulated(isas), |target| {
        let applies = |reading: &&str| match reading.split_once('=').unwrap().0 {
            "store-in-flight" => true,
            "untrapped-exception" => target.has_traps_off(),
            "old-launch-ids" => target.runtime.is_old(),
            _ => full_matrix(),
        };
        for reading in every_reading().filter(applies) {
            // Before gfx11, a store's trap is only seen to be late if a load's is not.
            let sooner = reading
                .starts_with("store")
                .then_some("--unknown=run-on=varied");
            assert_readings(target, &[reading], sooner.as_slice());
        }
    });
}

#[test]
fn under_xnack_it_sees_waves_stop_on_the_access_and_keep_their_registers() {
    on_each(simulated(&["gfx90a"]), |target| {
        let run = selftest(target).sim(["--xnack", "--unknown=failed-load=zero"]);
        let outcome = run.args(["--only=bad-index,load-probe"]).finish();
        outcome.assert_healthy();
        outcome.assert_stdout_has("XNACK on");
        assert_row(&outcome, "bad-index", "ok", "");
        assert_row(&outcome, "xnack", "on", "on the access");
        assert_row(&outcome, "failed-load", "keep", "");
        assert_row(&outcome, "run-on", "n/a", "");
    });
}

fn with_liar(target: &Target, step: &str) -> Run {
    let run = selftest(target).args(["--only", step]);
    run.env("LD_PRELOAD", &*LIAR)
}

#[test]
fn it_fails_when_the_report_is_altered() {
    let lies = [
        (
            "trap",
            "\"thread\": [\n      5",
            "\"thread\": [6",
            "WRONG",
            "thread: the report says [6, 3, 0]",
        ),
        (
            "bad-index",
            "\"line\": ",
            "\"line\": 10",
            "WRONG",
            "line: the report says selftest.cl:10",
        ),
        (
            "use-after-free",
            "use_after_free",
            "overrun",
            "WRONG",
            "cause: the report says Overrun",
        ),
        (
            "bad-index",
            "\"thread\"",
            "\"unread\"",
            "MISSING",
            "lacks thread",
        ),
        ("trap", "{", "", "FAILED", "the report is damaged"),
    ];
    on_each(simulated(&["gfx942"]), |target| {
        for (step, from, to, verdict, text) in lies {
            let run = with_liar(target, step).env("LIAR_FROM", from);
            let outcome = run.env("LIAR_TO", to).finish();
            assert_failed(&outcome);
            assert_row(&outcome, step, verdict, text);
        }
    });
}

/// Builds the agent's trap handlers, but for a mix-up of two registers in each record.
fn wrong_handlers(directory: &Path) -> PathBuf {
    for entry in fs::read_dir(repository().join("trap_handlers")).unwrap() {
        let entry = entry.unwrap();
        let source = fs::read_to_string(entry.path()).unwrap();
        let wrong = source.replace(
            "store ttmp12, STATUS",
            "store ttmp12, STATUS\nstore ttmp9, TTMP6 + 8",
        );
        fs::write(directory.join(entry.file_name()), wrong).unwrap();
    }
    let [attributes, bundle] = ["attributes", "wrong.bin"].map(|it| directory.join(it));
    let words = ["bundle", "build", "--attributes"].map(OsString::from);
    let files = [attributes.into(), "-o".into(), bundle.clone().into()];
    Outcome::of(rocr_debug(), words.into_iter().chain(files)).assert_success();
    bundle
}

#[test]
fn it_fails_when_the_trap_handler_records_the_wrong_block() {
    on_each(simulated(&["gfx942"]), |target| {
        let directory = tempfile::tempdir().unwrap();
        let option = format!("--trap-handlers={:?}", wrong_handlers(directory.path()));
        let outcome = with_liar(target, "trap")
            .env("LIAR_OPTION", option)
            .finish();
        assert_failed(&outcome);
        assert_row(
            &outcome,
            "trap",
            "WRONG",
            "says [1, 1, 0], the truth is [2, 1, 0]",
        );
    });
}

#[test]
fn a_step_that_runs_out_of_time_fails_and_is_the_last() {
    on_each(simulated(&["gfx942"]), |target| {
        let run = with_liar(target, "bad-index,trap").env("LIAR_STALLS", "1");
        let outcome = run.args(["--time-limit=8"]).finish();
        assert_failed(&outcome);
        assert_row(&outcome, "bad-index", "FAILED", "time limit");
        assert_row(&outcome, "trap", "skipped", "may be stuck");
    });
}

#[test]
fn an_interrupted_run_fails_and_leaves_nothing() {
    on_each(simulated(&["gfx942"]), |target| {
        let run = with_liar(target, "trap").env("LIAR_STALLS", "1");
        let mut running = run.under(["env", "TMPDIR=."]).spawn();
        running.wait_for("healthy");
        running.signal(libc::SIGTERM);
        let outcome = running.finish();
        assert_failed(&outcome);
        outcome.assert_stderr_has("interrupted");
        assert_eq!(outcome.files(), [""; 0]);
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
        assert_row(&outcome, "trap", "limited", "CWSR is off");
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
        assert_row(&outcome, "trap", "skipped", "old exception path");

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
