//! Why a test skips, and the record of each test that `scripts/tally` counts.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::{env, thread};

use super::switch;

/// What a test may lack without failing `make test-hardware`.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// Its options or a second of its GPUs; or the simulator is what is tested.
    Simulator,
    /// A GPU whose own behaviour is what is tested.
    Family,
    /// A release of ROCm whose own behaviour is what is tested.
    Release,
    /// A machine on which to see that there is none.
    NoGpu,
    /// A tool, a download or a permission that `scripts/setup` cannot always provide.
    Optional,
}

impl Need {
    fn reason(self) -> &'static str {
        match self {
            Self::Simulator => "needs the simulator",
            Self::Family => "is about another GPU family",
            Self::Release => "is about another release of ROCm",
            Self::NoGpu => "needs a machine without a GPU",
            Self::Optional => "lacks an optional tool",
        }
    }
}

thread_local! {
    static HAS_SKIPPED: Cell<bool> = const { Cell::new(false) };
}

/// Says that part of a test cannot run here. Under CI that is a failure.
pub fn skip_for(need: Need, detail: &str) {
    say_skipped(&format!("{}: {detail}", need.reason()));
    record(&test_name(), &["skipped", need.reason(), detail]);
}

/// The same for any other reason, which also fails `make test-hardware`.
pub fn skip(reason: &str) {
    say_skipped(reason);
    record(&test_name(), &["unexcused", reason]);
}

fn say_skipped(reason: &str) {
    assert!(!switch("ROCR_TEST_NO_SKIP"), "may not skip: {reason}");
    HAS_SKIPPED.set(true);
    // Written directly, since the test runner hides what a passing test prints.
    let line = format!("SKIPPED in {}: {reason}\n", test_name());
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Fails a test that has nothing to run on and has not said why.
#[track_caller]
pub(super) fn assert_explained(is_empty: bool) {
    assert!(
        !is_empty || HAS_SKIPPED.get(),
        "no target, and no reason given"
    );
}

/// The runner names each test's thread after it.
pub fn test_name() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// Adds a line to the file that `scripts/tally` names, which describes the events.
pub(super) fn record(test: &str, event: &[&str]) {
    if let Some(path) = env::var_os("ROCR_TEST_TALLY") {
        let line = format!("{test}\t{}\n", event.join("\t"));
        let mut file = File::options().append(true).open(path).unwrap();
        file.write_all(line.as_bytes()).unwrap();
    }
}
