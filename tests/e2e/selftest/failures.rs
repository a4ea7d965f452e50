//! An agent that is made to lie, and children that do not end.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{assert_failed, assert_row, selftest};
use crate::harness::{Outcome, Run, Target, on_each, repository, rocr_debug, simulated};
use crate::host::c_library;

static LIAR: LazyLock<PathBuf> = LazyLock::new(|| c_library("liar"));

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
            "line: the report says \"selftest.cl:10",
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
        (
            "load-probe",
            "\"sgprs\"",
            "\"unread\"",
            "MISSING",
            "lacks registers",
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
fn waves_that_cannot_be_read_are_not_taken_to_have_ended() {
    on_each(simulated(&["gfx1100"]), |target| {
        let run = selftest(target).sim(["--corrupt-save-area=control-stack"]);
        let outcome = run.args(["--only=bad-index"]).finish();
        assert_failed(&outcome);
        assert_row(&outcome, "bad-index", "MISSING", "is corrupt");
    });
}

#[test]
fn an_ecc_error_during_the_healthy_step_is_named() {
    on_each(simulated(&["gfx942"]), |target| {
        let outcome = selftest(target).sim(["--ecc-error=0"]).finish();
        assert_failed(&outcome);
        outcome.assert_stderr_has("ECC");
    });
}

#[test]
fn an_earlier_report_is_not_kept_for_a_step_that_gave_none() {
    on_each(simulated(&["gfx942"]), |target| {
        let kept = tempfile::tempdir().unwrap();
        let earlier = kept.path().join("trap.json");
        fs::write(&earlier, "{}").unwrap();
        let run = selftest(target).sim(["--skip-kernels"]);
        let run = run.args(["--only=trap", "--time-limit=8", "--keep"]);
        let outcome = run.args([kept.path()]).finish();
        assert_row(&outcome, "trap", "FAILED", "there is no report");
        assert!(!earlier.exists() && earlier.with_extension("log").exists());
    });
}
