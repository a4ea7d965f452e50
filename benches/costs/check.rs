//! The cost of `--check`, for a launch that has been seen and for a new one.

use crate::contender::median;
use crate::harness::{Outcome, Program, Run, Target, pairings_of};
use crate::table::{amount, heading};

const PROCESSES: usize = 9;

fn run(target: &Target) -> Run {
    let program = Program::from_source("checked", include_str!("../programs/checked.hip"));
    Run::new(program, target).sim(["--skip-kernels"]).no_json()
}

fn median_of(outcomes: &[Outcome], name: &str) -> f64 {
    median(
        outcomes
            .iter()
            .map(|it| it.printed(name).parse().unwrap())
            .collect(),
    )
    .unwrap()
}

/// A figure counts only if the work was done.
fn wholly_checked(run: Run, option: &str) -> Outcome {
    let outcome = run.agent([option, "--check-summary"]).finish();
    outcome.assert_stderr_has("no bad access found");
    outcome.assert_stderr_has(" wholly, 0 partly, 0 not at all");
    outcome
}

pub fn measure() {
    let targets = pairings_of(&["gfx90a"]);
    heading(
        "`--check`, a launch that has been seen",
        &["HIP", "Bare", "`--check`", "Result"],
    );
    for target in &targets {
        let seen = || run(target).args(["seen"]);
        let turn = |_| {
            (
                seen().no_agent().finish(),
                wholly_checked(seen(), "--check"),
            )
        };
        let (bare, checked): (Vec<_>, Vec<_>) = (0..PROCESSES).map(turn).unzip();
        let [bare, checked] = [bare, checked].map(|it| median_of(&it, "seen_ns"));
        let version = if target.runtime.is_old() {
            "5.2.3"
        } else {
            "6.3.3"
        };
        let cells = [
            amount(bare, "ns"),
            amount(checked, "ns"),
            amount(checked / bare, "times"),
        ];
        println!("| {version} | {} |", cells.join(" | "));
    }
    let columns = [
        "Blocks",
        "Median",
        "Slowest",
        "A kernel's first",
        "The program's first",
    ];
    heading("`--check`, a new launch", &columns);
    let target = targets.iter().find(|it| !it.runtime.is_old()).unwrap();
    for blocks in ["100", "10000", "10000000"] {
        let outcomes =
            [(); 5].map(|()| wholly_checked(run(target).args(["new", blocks]), "--check=all"));
        let cells = ["later_ms", "slowest_ms", "first_ms", "start_ms"]
            .map(|it| amount(median_of(&outcomes, it), "ms"));
        println!("| {blocks} | {} |", cells.join(" | "));
    }
}
