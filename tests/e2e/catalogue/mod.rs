//! The catalogue's programs, bare and under the agent, across GPUs and runtimes.
//!
//! As plain HSA programs they run on every pairing. HIP takes several times as long to start, so
//! outside the full matrix each program runs on it for a few.

mod faults;
mod healthy;
mod several_gpus;

use crate::harness::{Need, Target, full_matrix, of_family, pairings, pairings_of, skip_for};

/// Every pairing of `isas` that has a HIP; in the full matrix, of all ISAs.
pub fn hip_pairings(isas: &[&'static str]) -> Vec<Target> {
    let mut targets = match full_matrix() {
        true => pairings(),
        false => pairings_of(isas),
    };
    targets.retain(|target| {
        let has_hip = target.runtime.library("amdhip64").is_some();
        if !has_hip {
            skip_for(Need::Optional, &format!("{target} has no HIP"));
        }
        has_hip
    });
    targets
}

/// The GPUs that can run wave64 code beside their usual wave32.
fn wave64_pairings() -> Vec<Target> {
    let all = of_family("wave32", Target::has_wave32, pairings());
    let mut isas: Vec<&str> = all.iter().map(|target| target.isa).collect();
    isas.dedup();
    isas.retain(|isa| full_matrix() || !["gfx1010", "gfx1151"].contains(isa));
    pairings_of(&isas)
}
