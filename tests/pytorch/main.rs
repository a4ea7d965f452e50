//! PyTorch on the simulator: `make test-pytorch`.
//!
//! This is PyTorch's CUDA build passed to HIP (`tests/outside/pytorch`). No ROCm build has been run.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

mod on_hip;

use harness::{Outcome, simulated};
use on_hip::pytorch;

/// Runs the cases in one process on each GPU.
fn each(isas: &[&'static str], cases: &[&str], check: impl Fn(Outcome)) {
    let targets = simulated(isas);
    for target in targets.iter().filter(|target| !target.runtime.is_old()) {
        if let Some(run) = pytorch("cases.py", target) {
            check(run.args(cases).finish());
        }
    }
}

fn healthy(isas: &[&'static str], cases: &[&str]) {
    each(isas, cases, |outcome| {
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

#[test]
fn a_bad_index_is_reported_in_its_kernel() {
    each(&["gfx942"], &["bad_token"], |outcome| {
        outcome.assert_aborted();
        let culprit = &outcome.report()["culprit"];
        assert!(
            culprit["kernel"]
                .as_str()
                .unwrap()
                .contains("vectorized_gather_kernel")
        );
    });
}

#[test]
fn a_freed_storage_is_reported_in_its_kernel() {
    each(&["gfx942"], &["freed_storage"], |outcome| {
        outcome.assert_aborted();
        let report = outcome.report();
        assert_eq!(report["kind"], "memory_fault");
        assert!(
            report["culprit"]["kernel"]
                .as_str()
                .unwrap()
                .contains("CUDAFunctor_add")
        );
    });
}

#[test]
fn a_kernel_with_no_stand_in_ends_the_run_with_its_name() {
    each(&["gfx942"], &["lacking_kernel"], |outcome| {
        outcome.assert_aborted();
        outcome.assert_stderr_has("aten.hip has no kernel");
        outcome.assert_stderr_has("sin_kernel");
    });
}
