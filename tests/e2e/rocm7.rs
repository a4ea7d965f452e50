//! ROCm 7.2, beyond the catalogue's plain HSA programs: its HIP, and its ways of sharing memory.

use serde_json::json;

use crate::harness::{Program, Run, Target, of_release, on_rocm_7, since_rocm_6};

#[test]
fn hip_programs_run_silently() {
    for target in on_rocm_7(&["gfx942", "gfx1100"]) {
        for name in ["streams", "printf_assert"] {
            let outcome = Run::new(name, &target).finish();
            outcome.assert_healthy();
            assert_eq!(outcome.printed("result"), "ok");
        }
    }
}

#[test]
fn faults_under_hip_are_reported_and_end_the_program_as_they_would() {
    let is_7 = |it: &Target| it.runtime.directory().join("libamdhip64.so.7").exists();
    for target in of_release("7", is_7, on_rocm_7(&["gfx942"])) {
        for name in ["memory_fault", "trap"] {
            // HIP 7's default: with core dumps off, the next call returns an error.
            let run = Run::new(name, &target).env("HIP_SKIP_ABORT_ON_GPU_ERROR", "1");
            let (bare, watched) = (run.clone().no_agent().finish(), run.finish());
            assert_eq!(bare.status.code(), Some(3));
            assert_eq!(watched.status, bare.status);
            let culprit = &watched.report()["culprit"];
            assert_eq!(culprit["frames"][0]["line"], watched.line("fault"));
            assert_eq!(culprit["block"], json!([2, 1, 0]));
        }
    }
}

#[test]
fn memory_is_shared_through_a_dma_buf() {
    for target in since_rocm_6(on_rocm_7(&["gfx942"])) {
        let run = Run::new(Program::new("simulator/sharing").plain_hsa(), &target);
        for legacy in ["0", "1"] {
            let run = run.clone().env("HSA_ENABLE_IPC_MODE_LEGACY", legacy);
            run.args(["ipc"]).finish().assert_healthy();
        }
    }
}
