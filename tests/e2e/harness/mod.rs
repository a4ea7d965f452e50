//! Compiles catalogue programs and runs them on a simulated or physical GPU.
//!
//! `docs/contributing/testing.md` has an example, and the variables that choose what to run on.

pub mod brief;
mod outcome;
pub mod outside;
mod process;
mod product;
mod program;
mod run;
mod select;
mod tally;
pub mod target;
pub mod unknowns;

use std::env;
use std::path::Path;

pub use outcome::Outcome;
pub use process::Running;
pub use product::{agent_library, rocr_debug, rocr_sim};
pub use program::{Program, clang, compile_module};
pub use run::{Loading, Run};
pub use select::{
    before_rocm_6, has_simulator, of_family, of_release, on_every_runtime, reporting_traps,
    sample_of, since_rocm_6, with_openmp, with_traps_on, writing_gpu_cores,
};
pub use tally::{Need, skip, skip_for, test_name};
pub use target::{Runtime, Target, on_each, on_rocm_7, pairings, pairings_of, simulated, targets};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Whether to sweep everything rather than a sample. On hardware, with its one GPU, always.
pub fn full_matrix() -> bool {
    exhaustive() || on_hardware()
}

/// Whether to add the long waits and the many rounds that ask nothing more of a GPU.
pub fn exhaustive() -> bool {
    switch("ROCR_TEST_FULL")
}

/// Whether programs run on a physical GPU.
pub fn on_hardware() -> bool {
    switch("ROCR_TEST_HARDWARE")
}

fn switch(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}
