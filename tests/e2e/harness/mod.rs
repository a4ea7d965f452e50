//! Compiles catalogue programs and runs them on a simulated or physical GPU.
//!
//! `docs/testing.md` has an example, and the variables that choose what to run on.

pub mod brief;
mod outcome;
pub mod outside;
mod process;
mod product;
mod program;
mod run;
pub mod target;
pub mod unknowns;

use std::io::Write;
use std::path::Path;
use std::{env, io, thread};

pub use outcome::Outcome;
pub use process::Running;
pub use product::{agent_library, rocr_debug, rocr_sim};
pub use program::{Program, clang};
pub use run::{Loading, Run};
pub use target::{Runtime, Target, on_each, on_rocm_7, pairings, pairings_of, simulated, targets};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Whether to sweep everything rather than a sample. On hardware, with its one GPU, always.
pub fn full_matrix() -> bool {
    switch("ROCR_TEST_FULL") || on_hardware()
}

/// Whether programs run on a physical GPU.
pub fn on_hardware() -> bool {
    switch("ROCR_TEST_HARDWARE")
}

/// Says that part of a test cannot run here. Under CI that is a failure.
pub fn skip(reason: &str) {
    assert!(!switch("ROCR_TEST_NO_SKIP"), "may not skip: {reason}");
    let test = thread::current();
    // Written directly, since the test runner hides what a passing test prints.
    let line = format!("SKIPPED in {}: {reason}\n", test.name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).unwrap();
}

fn switch(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}
