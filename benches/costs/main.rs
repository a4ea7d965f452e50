//! Measures what the agent costs, and prints the tables of `docs/performance.md`.
//!
//! Arguments name the parts to run; the default is all. `PEER_AGENT` names AMD's agent.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;

#[path = "../../tests/pytorch/on_hip.rs"]
mod on_hip;

mod calls;
mod check;
mod code_objects;
mod contender;
mod long_runs;
mod merge;
mod pytorch;
mod reports;
mod scenarios;
mod table;

use std::env;
use std::process::ExitCode;

const PARTS: [(&str, fn()); 10] = [
    ("calls", calls::measure),
    ("pytorch", pytorch::measure),
    ("check", check::measure),
    ("start", scenarios::start_and_load),
    ("rocblas", scenarios::rocblas),
    ("memory", long_runs::measure),
    ("reports", reports::measure),
    ("scaling", reports::scaling),
    ("simulator", scenarios::simulator),
    ("merge", merge::measure),
];

fn main() -> ExitCode {
    let asked: Vec<_> = env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = asked.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!(
            "no part is called {unknown}; there are {}",
            names.join(", ")
        );
        return ExitCode::from(2);
    }
    for (name, measure) in PARTS {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            measure();
        }
    }
    ExitCode::SUCCESS
}
