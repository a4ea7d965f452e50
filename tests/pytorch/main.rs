//! PyTorch on the simulator: `make test-pytorch`.
//!
//! This is PyTorch's CUDA build passed to HIP (`tests/outside/pytorch`). No ROCm build has been run.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

mod on_hip;
mod readme;
mod reports;

use harness::{Outcome, simulated};
use on_hip::pytorch;
use serde_json::Value;

/// Runs the cases in one process on each GPU.
fn each(isas: &[&'static str], cases: &[&str], options: &[&str], check: impl Fn(Outcome)) {
    let targets = simulated(isas);
    for target in targets.iter().filter(|target| !target.runtime.is_old()) {
        if let Some(run) = pytorch("cases.py", target) {
            check(run.args(cases).agent(options).finish());
        }
    }
}

fn healthy(isas: &[&'static str], cases: &[&str]) {
    // So they also show that `--check` raises no false alarm.
    each(isas, cases, &["--check=all"], |outcome| {
        outcome.assert_healthy();
        for case in cases {
            assert_eq!(outcome.printed(case), "ok");
        }
    });
}

#[test]
fn eager_operations_autograd_graphs_and_triton_equal_the_cpu() {
    let cases = ["eager", "autograd", "graph", "triton_on_tensors"];
    healthy(&["gfx942", "gfx1100"], &cases);
}

#[test]
fn a_compiled_training_step_equals_the_cpu() {
    healthy(&["gfx942"], &["compiled_training"]);
}

/// Gives `check` the cause of a case's fault, which must be in this kernel.
fn faulty(case: &str, kernel: &str, check: impl Fn(&Outcome, &Value)) {
    each(&["gfx942", "gfx1100"], &[case], &[], |outcome| {
        outcome.assert_aborted();
        let report = outcome.report();
        let name = report["culprit"]["kernel"].as_str().unwrap();
        assert!(name.contains(kernel), "{name}");
        check(&outcome, &report["cause"]);
    });
}

#[track_caller]
fn assert_failed_check(outcome: &Outcome, cause: &Value, [element, value, verdict]: [&str; 3]) {
    assert_eq!(cause["kind"], "failed_check");
    let input = &cause["inputs"][0];
    assert_eq!(input["value"], value);
    assert!(input["name"].as_str().unwrap().starts_with(element));
    outcome.assert_stderr_has(&format!(" {value}, which is {verdict}"));
}

#[test]
fn a_token_beyond_an_embedding_is_named() {
    faulty("bad_token", "vectorized_gather_kernel", |outcome, cause| {
        assert_failed_check(outcome, cause, ["element 37 ", "50257", "not below"]);
        assert!(cause["evidence"].as_str().unwrap().ends_with(" 100"));
    });
}

#[test]
fn a_negative_label_of_a_gather_is_named() {
    faulty("ignored_label", "_scatter_gather_", |outcome, cause| {
        assert_failed_check(outcome, cause, ["element 5 ", "-100", "negative"]);
    });
}

/// The kernel's argument is a structure of three pointers: the output, and then the inputs.
#[test]
fn a_freed_storage_is_a_null_input() {
    faulty("freed_storage", "CUDAFunctor_add", |_, cause| {
        assert_eq!(cause["kind"], "null_pointer");
        assert_eq!(cause["argument"], 2);
        assert_eq!(cause["pointer"], "byte 8 of argument 2");
    });
}

#[test]
fn an_overlong_stride_overruns_its_input() {
    faulty("overlong_stride", "CUDAFunctor_add", |outcome, cause| {
        assert_eq!(cause["kind"], "overrun");
        assert_eq!(cause["argument"], 1);
        assert_eq!(cause["pointer"], "byte 616 of argument 1");
        assert_eq!(cause["allocation"]["address"], outcome.printed("pointer"));
        assert_eq!(cause["inputs"][0]["value"], (4 << 20).to_string());
    });
}

#[test]
fn a_kernel_with_no_stand_in_ends_the_run_with_its_name() {
    each(&["gfx942"], &["lacking_kernel"], &[], |outcome| {
        outcome.assert_aborted();
        outcome.assert_stderr_has("aten.hip has no kernel");
        outcome.assert_stderr_has("sin_kernel");
    });
}
