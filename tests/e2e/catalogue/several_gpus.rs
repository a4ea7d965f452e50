//! Several GPUs of different families in one process.

use serde_json::json;

use crate::harness::{Program, Run, simulated, since_rocm_6};

const ISAS: [&str; 3] = ["gfx908", "gfx942", "gfx1201"];

fn three_families(program: Program) -> Option<Run> {
    let target = since_rocm_6(simulated(&ISAS[..1])).into_iter().next()?;
    Some(
        Run::new(program, &target)
            .another_gpu(ISAS[1])
            .another_gpu(ISAS[2]),
    )
}

#[test]
fn each_gpu_gets_its_own_handler() {
    let Some(run) = three_families(Program::new("several_gpus").plain_hsa()) else {
        return;
    };
    let healthy = run.finish();
    healthy.assert_healthy();
    assert_eq!(healthy.printed("gpus"), "3");
    for (index, isa) in ISAS.into_iter().enumerate() {
        let outcome = run.clone().args([index.to_string()]).finish();
        outcome.assert_aborted();
        let report = outcome.report();
        assert_eq!(report["gpu"]["index"], index);
        assert_eq!(report["gpu"]["isa"], isa);
        assert_eq!(report["culprit"]["block"], json!([2, 0, 0]));
        assert_eq!(
            report["culprit"]["frames"][0]["line"],
            outcome.line("fault")
        );
        assert_eq!(report["trap_records"][0]["gpu"], index);
    }
}

#[test]
fn gpus_are_numbered_as_rocr_visible_devices_shows_them() {
    let Some(run) = three_families(Program::new("several_gpus")) else {
        return;
    };
    let outcome = run.env("ROCR_VISIBLE_DEVICES", "2,0").args(["0"]).finish();
    outcome.assert_aborted();
    assert_eq!(outcome.printed("gpus"), "2");
    let report = outcome.report();
    assert_eq!(report["gpu"]["index"], 0);
    assert_eq!(report["gpu"]["isa"], "gfx1201");
    assert_eq!(
        report["culprit"]["frames"][0]["line"],
        outcome.line("fault")
    );
}

/// The simulator runs no code on gfx803, so the program keeps to the first GPU.
#[test]
fn an_unsupported_gpu_costs_the_others_nothing() {
    for target in simulated(&["gfx908"]) {
        let run = Run::new(Program::new("trap").plain_hsa(), &target);
        let outcome = run.sim(["--gpu", "gfx803"]).finish();
        outcome.assert_aborted();
        let report = outcome.report();
        assert_eq!(report["culprit"]["block"], json!([2, 1, 0]));
        assert_eq!(
            report["culprit"]["frames"][0]["line"],
            outcome.line("fault")
        );
        assert_eq!(report["trap_records"][0]["trap_id"], 2);
    }
}
