//! Copies that fault, never end, or come too late.

use serde_json::{Value, json};

use super::{ISAS, LOSE_MAPPING, assert_blames_no_kernel, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::brief::assert_row;
use crate::harness::{Outcome, Program, Run, Target, on_each, pairings_of, rocr_debug, targets};

const ABORT_ON_HANG: [&str; 2] = ["--hang-timeout=0.5", "--abort-on-hang"];

fn case(name: &str, target: &Target) -> Run {
    let program = Program::new("machine/copies").link("hsa-runtime64");
    Run::new(program, target)
        .args([name])
        .agent(["--core=gpu.core"])
}

/// One GPU on the runtimes of ROCm 5 and 6.
fn on_both_runtimes() -> impl Iterator<Item = Target> {
    let mut all = pairings_of(ISAS).into_iter().peekable();
    let first = all.peek().map(|it| it.isa);
    all.filter(move |it| Some(it.isa) == first)
}

/// The report of a run that aborts, which its core must give again.
fn diagnosed(run: Run, target: &Target) -> Diagnosed {
    let it = Diagnosed::new(run, target);
    let shown = Outcome::of(rocr_debug(), ["show".into(), it.outcome.path("gpu.core")]);
    it.outcome.assert_stderr_has(&shown.stdout);
    it
}

#[test]
fn a_fault_in_a_copy_names_the_copy_and_not_the_kernel_beside_it() {
    on_each(on_both_runtimes(), |target| {
        let it = diagnosed(case("to_freed_beside_kernel", target), target);
        it.outcome
            .assert_stderr_has("GPU memory fault: write to freed memory in a copy from the host\n");
        assert_blames_no_kernel(&it.report);
        let (copy, buffer) = (&it.report["copy"], it.outcome.printed("buffer"));
        assert_eq!(
            json!([copy["engine"], copy["size"], copy["destination"]["address"]]),
            json!(["sdma", 4 << 20, buffer])
        );
        it.assert_at(&copy["stack"], "gated copy");
        it.assert_at(&it.cause()["allocation"]["free_stack"], "free");
    });
}

#[test]
fn a_source_that_is_unmapped_while_its_copy_waits() {
    on_each(on_both_runtimes(), |target| {
        let it = diagnosed(case("from_unmapped", target), target);
        assert_eq!(
            [&it.cause()["kind"], &it.report["culprit"]["access"]],
            ["use_after_free", "read"]
        );
        it.assert_at(&it.report["copy"]["stack"], "late upload");
    });
}

#[test]
fn a_valid_copy_that_faults_is_named_whatever_carries_it_out() {
    let cases = [
        ("lost_in_upload", "upload", "a copy from the host", "sdma"),
        ("lost_in_device_copy", "device copy", "a copy", "kernel"),
        ("lost_in_fill", "fill", "a fill", "kernel"),
        (
            "lost_in_runtimes_fill",
            "runtime's fill",
            "a fill",
            "kernel",
        ),
        (
            "lost_in_runtimes_copy",
            "runtime's copy",
            "a copy from the host",
            "kernel",
        ),
    ];
    let check = |run: Run, target: &Target, (mark, what, engine): (&str, &str, &str)| {
        let it = diagnosed(run.sim([LOSE_MAPPING]), target);
        let copy = &it.report["copy"];
        assert_eq!(
            [&it.cause()["kind"], &copy["what"], &copy["engine"]],
            ["lost_mapping", what, engine]
        );
        it.assert_at(&copy["stack"], mark);
        assert!(!it.outcome.stderr.contains("compile it with"));
    };
    on_each(simulated_on(&["gfx90a"]), |target| {
        for (name, mark, what, engine) in cases {
            check(case(name, target), target, (mark, what, engine));
        }
        let without_engines = case("lost_in_upload", target).env("HSA_ENABLE_SDMA", "0");
        check(
            without_engines,
            target,
            ("upload", "a copy from the host", "kernel"),
        );
    });
}

#[test]
fn a_copy_that_waits_for_ever_is_a_hang_and_its_waiter_is_named() {
    on_each(on_both_runtimes(), |target| {
        let it = diagnosed(case("never_let_go", target).agent(ABORT_ON_HANG), target);
        it.outcome
            .assert_stderr_has("GPU hang: stuck, a copy from the host waiting for a signal\n");
        let [finding] = &it.report["hang"]["findings"].as_array().unwrap()[..] else {
            panic!("one finding");
        };
        assert_eq!(
            [&finding["copy"]["size"], &finding["signals"][0]["value"]],
            [4 << 20, 1]
        );
        it.assert_at(&finding["copy"]["stack"], "gated copy");
        it.assert_at(&finding["waiters"][0]["stack"], "wait");
    });
}

#[test]
fn a_stuck_engine_comes_before_the_queue_and_the_thread_that_wait_for_it() {
    on_each(simulated_on(&["gfx90a", "gfx1201"]), |target| {
        let run = case("stuck_before_kernel", target).sim(["--stuck-copy=3145728"]);
        let it = diagnosed(run.agent(ABORT_ON_HANG), target);
        assert_row(
            &it.outcome.stderr,
            "stalled a copy to the host standing still",
        );
        let findings = &it.report["hang"]["findings"];
        it.assert_at(&findings[0]["copy"]["stack"], "download");
        it.assert_at(
            &findings[1]["signals"][0]["completed_by_copy"]["stack"],
            "download",
        );
        it.assert_at(&findings[1]["waiters"][0]["stack"], "stream's wait");
    });
}

#[test]
fn an_upload_of_the_indices_that_the_launch_did_not_wait_for_is_pointed_out() {
    let last_given = |it: &Diagnosed| it.input("ids[9]", "1099511627776")["last_given"].clone();
    on_each(targets(ISAS).into_iter().take(2), |target| {
        let it = diagnosed(case("upload_then_launch", target), target);
        assert_eq!(last_given(&it)["pending"], true);
        it.assert_at(&last_given(&it)["stack"], "racing upload");
        it.outcome
            .assert_stderr_has("a copy from the host into it had not finished");

        // One that was asked for after the launch may be meant for the next.
        let it = diagnosed(case("launch_then_upload", target), target);
        assert_eq!(last_given(&it)["pending"], Value::Null);
    });
}
