//! Where a real machine differs from the simulator's simplest form. Each test makes the simulator
//! behave as the driver's or the runtime's source says.

mod card;
mod copies;
mod doubts;
mod hardware;
mod memory;
mod platform;
mod stops;

use serde_json::Value;

use crate::harness::{Run, Target, has_simulator, sample_of, since_rocm_6, targets};

/// The size whose mapping the programs expect to lose.
const LOSE_MAPPING: &str = "--lose-mapping=6291456";

/// One fat binary serves all these tests.
const ISAS: &[&str] = &["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1201"];

/// A sample of GPUs, on ROCm 6.
fn on(isas: &[&str]) -> Vec<Target> {
    since_rocm_6(sample_of(isas, targets(ISAS)))
}

/// The same, for a test that needs the simulator's options.
fn simulated_on(isas: &[&str]) -> Vec<Target> {
    match has_simulator() {
        true => on(isas),
        false => Vec::new(),
    }
}

/// A case of `machine/kernels.hip`.
fn case(name: &str, target: &Target) -> Run {
    Run::new("machine/kernels", target).args([name])
}

#[track_caller]
fn assert_blames_no_kernel(report: &Value) {
    assert_eq!(
        [&report["culprit"]["kernel"], &report["dispatch"]],
        [&Value::Null; 2]
    );
}
