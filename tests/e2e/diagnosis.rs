//! The diagnosis of faults, against programs that print the truth themselves.

mod cases;
mod causes;
mod checks;
mod diagnosed;
mod generator;
mod innocent;
mod inputs;
mod lifetimes;
mod remedies;
mod score;
mod symbols;
mod triton;

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{iter, thread};

use crate::harness::{
    Run, Target, full_matrix, on_hardware, pairings, targets, test_name, unknowns,
};
pub use diagnosed::Diagnosed;
use score::Score;

const ISAS: [&str; 6] = [
    "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
];
const LEVELS: [&str; 2] = ["-O0", "-O2"];
const GENERATED: u64 = 200;
/// How many of those one build runs: by default, and in the full matrix.
const SHARES: [u64; 2] = [3, 50];
const BUILDS_AT_ONCE: usize = 4;

/// Each ISA, on its newest runtime, at each level of optimisation.
fn builds() -> Vec<(Target, &'static str)> {
    let mut targets = targets(&ISAS);
    if targets.is_empty() {
        targets = pairings();
    }
    targets.dedup_by_key(|target| target.isa);
    // Asked for one at a time, so that a program is compiled only for the ISAs that run it.
    let alone = targets
        .iter()
        .filter_map(|target| self::targets(&[target.isa]).into_iter().next());
    alone
        .flat_map(|target| LEVELS.map(|level| (target.clone(), level)))
        .collect()
}

/// Simulator options that give each seed its own mix of readings.
fn readings(seed: u64, build: usize) -> Vec<String> {
    let mut options = unknowns::mixed(seed * 100 + build as u64);
    options.retain(|option| match &**option {
        // Only the wave itself reports an aperture violation, so one that has ended goes unnoticed.
        "--unknown=store-in-flight=end" => !generator::violates_aperture(seed),
        "--xnack" => !generator::uses_host_memory(seed),
        _ => true,
    });
    options
}

/// A run that fails outright counts as wrong, so that the rest of the table is still made.
fn attempt(name: &str, run: impl FnOnce() -> Score) -> Score {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Score::failed(name))
}

/// The score of one build over its share of the seeds; in the full matrix, over the cases too.
/// There every seed runs on three builds, and at both levels.
fn score(build: usize, target: &Target, level: &str) -> Score {
    let share = SHARES[usize::from(full_matrix())];
    let isa = ISAS.iter().position(|&isa| isa == target.isa).unwrap_or(0) as u64;
    let first =
        (isa + if level == LEVELS[0] {
            0
        } else {
            ISAS.len() as u64
        }) * share
            % GENERATED;
    let program = generator::program(first..first + share).flag(level);
    let mut score = Score::default();
    // With its traps off, a GPU tells nobody of an aperture violation.
    let is_silent = |&seed: &u64| target.has_traps_off() && generator::violates_aperture(seed);
    for seed in (first..first + share).filter(|seed| !is_silent(seed)) {
        let mut run = Run::new(&program, target).args([seed.to_string()]);
        if !on_hardware() {
            run = run.sim(readings(seed, build));
        }
        let name = format!("seed {seed} at {level}");
        score.add(&attempt(&name, || Score::of(&name, target, &run.finish())));
    }
    for case in cases::ALL.iter().filter(|_| full_matrix()) {
        score.add(&attempt(case.name, || case.run(target, level)));
    }
    score
}

/// In the full matrix, prints a table of them.
#[test]
fn scores() {
    let builds = builds();
    if builds.is_empty() {
        return;
    }
    let scores: Vec<Score> = thread::scope(|scope| {
        let start = |(build, (target, level)): (usize, &(Target, &'static str))| {
            let (target, level) = (target.clone(), *level);
            // Under the test's name, in which it may skip a case.
            let worker = thread::Builder::new().name(test_name());
            worker
                .spawn_scoped(scope, move || score(build, &target, level))
                .unwrap()
        };
        let mut builds = builds.iter().enumerate();
        let batches = iter::repeat_with(|| {
            builds
                .by_ref()
                .take(BUILDS_AT_ONCE)
                .map(start)
                .collect::<Vec<_>>()
        });
        batches
            .take_while(|batch| !batch.is_empty())
            .flatten()
            .map(|worker| worker.join().unwrap())
            .collect()
    });
    let (mut total, mut table) = (Score::default(), Score::header());
    for ((target, level), score) in builds.iter().zip(&scores) {
        total.add(score);
        table += &format!("\n| {} `{level}` {score}", target.isa);
    }
    if full_matrix() {
        // Written directly, since the test runner hides what a passing test prints.
        let missing = total.missing.join("\n");
        writeln!(
            io::stderr(),
            "Missing:\n{missing}\n\n{table}\n| All {total}"
        )
        .unwrap();
    }
    total.assert_good();
}

#[test]
fn the_pointer_is_found_where_the_address_alone_does_not_tell_it() {
    // A wild pointer from a table beside a 64-bit offset; and unoptimised code after a long loop.
    for (seed, isa, level) in [
        (7, "gfx942", "-O2"),
        (38, "gfx908", "-O0"),
        (102, "gfx942", "-O0"),
    ] {
        for target in targets(&[isa]) {
            let program = generator::program(seed..seed + 1).flag(level);
            let outcome = Run::new(program, &target).args([seed.to_string()]).finish();
            let score = Score::of(level, &target, &outcome);
            assert_eq!((score.wrong, score.missing), (vec![], vec![]));
        }
    }
}
