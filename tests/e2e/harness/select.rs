//! Narrowing a list of targets. A test that is left with none says why.

use std::path::Path;
use std::process::Command;

use super::tally::assert_explained;
use super::{Need, Target, clang, on_hardware, on_rocm_7, pairings_of, skip_for};

/// Whether the simulator's options can be given. On hardware the test is skipped.
pub fn has_simulator() -> bool {
    if on_hardware() {
        skip_for(Need::Simulator, "its options, a second GPU, or itself");
    }
    !on_hardware()
}

/// Those with one of `isas`, as a smaller sample that shares the fat binary. On hardware, all.
pub fn sample_of(isas: &[&str], mut targets: Vec<Target>) -> Vec<Target> {
    if on_hardware() {
        return targets;
    }
    let had_some = !targets.is_empty();
    targets.retain(|it| isas.contains(&it.isa));
    if had_some && targets.is_empty() {
        super::skip(&format!("needs one of {isas:?}"));
    }
    targets
}

/// `isa` on each release of ROCm. On hardware, the one pairing.
pub fn on_every_runtime(isa: &'static str) -> Vec<Target> {
    let mut targets = [pairings_of(&[isa]), on_rocm_7(&[isa])].concat();
    targets.dedup_by_key(|it| it.runtime);
    targets
}

/// For a test of `what` only some GPUs have: those of `targets` that have it.
pub fn of_family(
    what: &str,
    has_it: impl Fn(&Target) -> bool,
    targets: Vec<Target>,
) -> Vec<Target> {
    only(Need::Family, what, has_it, targets)
}

/// For a test of `what` only some releases of ROCm have: those of `targets` that have it.
pub fn of_release(
    what: &str,
    has_it: impl Fn(&Target) -> bool,
    targets: Vec<Target>,
) -> Vec<Target> {
    only(Need::Release, what, has_it, targets)
}

/// For a test of the new exception path, or of what else came with ROCm 6.
pub fn since_rocm_6(targets: Vec<Target>) -> Vec<Target> {
    of_release("6 or later", |it| !it.runtime.is_old(), targets)
}

/// For a test of ROCm 5's own behaviour.
pub fn before_rocm_6(targets: Vec<Target>) -> Vec<Target> {
    of_release("5", |it| it.runtime.is_old(), targets)
}

/// For a test of what the agent's trap handler records.
pub fn with_traps_on(targets: Vec<Target>) -> Vec<Target> {
    of_family("traps on", |it| !it.has_traps_off(), targets)
}

/// For a test of the runtime's own core file, which it does not write for gfx11.
pub fn writing_gpu_cores(targets: Vec<Target>) -> Vec<Target> {
    let has_cores = |it: &Target| !it.isa.starts_with("gfx11");
    of_family("the runtime's core files", has_cores, since_rocm_6(targets))
}

/// For a test that needs to hear of a trap, which ROCm 5 does not on gfx10.3.
pub fn reporting_traps(targets: Vec<Target>) -> Vec<Target> {
    let reports = |it: &Target| !(it.runtime.is_old() && it.isa.starts_with("gfx103"));
    of_release("6 or later, for a trap on gfx10.3", reports, targets)
}

/// For a test of OpenMP offload. Clang has a device runtime for only some GPUs.
pub fn with_openmp(targets: Vec<Target>) -> Vec<Target> {
    let resources = Command::new(clang()).arg("-print-resource-dir").output();
    let resources = String::from_utf8(resources.unwrap().stdout).unwrap();
    let runtime = |isa| format!("{}/../../libomptarget-amdgpu-{isa}.bc", resources.trim());
    let has_it = |it: &Target| Path::new(&runtime(it.isa)).exists();
    only(
        Need::Optional,
        "clang's OpenMP runtime for this GPU",
        has_it,
        targets,
    )
}

fn only(
    need: Need,
    what: &str,
    has_it: impl Fn(&Target) -> bool,
    mut targets: Vec<Target>,
) -> Vec<Target> {
    assert_explained(targets.is_empty());
    let had_some = !targets.is_empty();
    targets.retain(has_it);
    if had_some && targets.is_empty() {
        skip_for(need, what);
    }
    targets
}
