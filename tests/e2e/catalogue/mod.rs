//! The catalogue's programs, bare and under the agent, across GPUs and runtimes.
//!
//! As plain HSA programs they run on every pairing. HIP takes several times as long to start, so
//! outside the full matrix each program runs on it for a few.

mod faults;
mod healthy;
mod several_gpus;

use crate::harness::{Target, full_matrix, pairings, pairings_of, skip};

/// Every pairing of `isas` that has a HIP; in the full matrix, of all ISAs.
fn hip_pairings(isas: &[&'static str]) -> Vec<Target> {
    let mut targets = match full_matrix() {
        true => pairings(),
        false => pairings_of(isas),
    };
    targets.retain(|target| {
        let has_hip = target.runtime.library("amdhip64").is_some();
        if !has_hip {
            skip(&format!("{target} has no HIP"));
        }
        has_hip
    });
    targets
}

/// The GPUs that can run wave64 code beside their usual wave32.
fn wave64_pairings() -> Vec<Target> {
    let all = pairings().into_iter().filter(Target::has_wave32);
    let mut isas: Vec<&str> = all.map(|target| target.isa).collect();
    isas.dedup();
    isas.retain(|isa| full_matrix() || !["gfx1010", "gfx1151"].contains(isa));
    pairings_of(&isas)
}
