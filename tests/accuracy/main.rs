//! Scores the diagnosis on spoilt launches of outside programs: `make accuracy`.
//!
//! `docs/accuracy.md` has the method, and the variables that choose the cases.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[path = "../pytorch/on_hip.rs"]
mod on_hip;

mod launch;
mod llama;
mod record;
mod replay;
mod round;
mod score;
mod survey;
mod table;
mod workers;

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use score::Mark;
use survey::Case;
use workers::{in_parallel, say};

fn setting(name: &str) -> Option<String> {
    let value = env::var(format!("ROCR_TEST_ACCURACY_{name}")).ok();
    value.filter(|value| !value.is_empty())
}

fn directory(name: &str, default: PathBuf) -> PathBuf {
    let directory = path::absolute(setting(name).map_or(default, PathBuf::from)).unwrap();
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// The cases of the chosen programs, which are recorded and surveyed if they have not been.
fn all_cases(root: &Path) -> Vec<Case> {
    let recordings = record::recordings(root, setting("PROGRAMS").as_deref());
    let mut launches = Vec::new();
    for recording in &recordings {
        launches.extend(recording.launches().into_iter().map(|it| (recording, it)));
    }
    let cases = in_parallel(&launches, |(recording, it)| survey::cases(recording, it));
    let barren = cases.iter().filter(|it| it.is_empty()).count();
    say(&format!(
        "{} launches, of which {barren} give no case",
        launches.len()
    ));
    cases.concat()
}

fn choose(mut cases: Vec<Case>) -> Vec<Case> {
    match setting("KERNELS").as_deref().unwrap_or("seen") {
        "seen" => cases.retain(|case| !case.is_unseen()),
        "unseen" => cases.retain(Case::is_unseen),
        "all" => {}
        other => panic!("the kernels are `seen`, `unseen` or `all`, not `{other}`"),
    }
    for word in setting("ONLY").unwrap_or_default().split_whitespace() {
        let is_in = |case: &Case, part: &str| match part.strip_prefix("kernel=") {
            Some(text) => case.symbol.contains(text),
            None => format!("-{}-", case.name).contains(&format!("-{part}-")),
        };
        cases.retain(|case| word.split(',').any(|part| is_in(case, part)));
    }
    if let Some(count) = setting("SAMPLE") {
        cases.sort_by_key(|case| {
            fastrand::Rng::with_seed(crc32fast::hash(case.name.as_bytes()).into()).u64(..)
        });
        cases.truncate(count.parse().expect("the sample is a number of cases"));
    }
    cases
}

fn describe([faults, kernels, tables]: [usize; 3]) -> String {
    format!("{faults} spoilt launches of {kernels} kernels, with {tables} index tables")
}

#[test]
fn no_claim_about_a_spoilt_launch_is_false() {
    let root = directory(
        "DIR",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("accuracy"),
    );
    let cases = all_cases(&root);
    say(&format!("Known: {}", describe(table::extent(cases.iter()))));
    let cases = choose(cases);

    let results = directory("RESULTS", root.join("results"));
    let misses = results.join("misses");
    if misses.exists() {
        fs::remove_dir_all(&misses).unwrap();
    }
    let runs = in_parallel(&cases, |case| round::score(case, &misses));
    let left_out = cases.iter().zip(&runs).filter(|(_, run)| run.is_none());
    let left_out: String = left_out
        .map(|(case, _)| format!("{}\n", case.name))
        .collect();
    let runs: Vec<_> = runs.into_iter().flatten().collect();
    assert!(!runs.is_empty(), "nothing was scored");

    let summary = format!(
        "Scored: {}. Left out, with no fault or with one elsewhere: {}.\n\n{}\n{}",
        describe(table::extent(runs.iter().map(|run| run.case))),
        cases.len() - runs.len(),
        table::by_fact(&runs),
        table::by_group(&runs),
    );
    let missed = runs.iter().filter(|run| !run.misses().is_empty());
    let missed =
        missed.map(|it| format!("{}\t{}\t{}\n", it.case.name, it.misses(), it.case.symbol));
    fs::write(results.join("misses.txt"), missed.collect::<String>()).unwrap();
    fs::write(results.join("left-out.txt"), left_out).unwrap();
    fs::write(results.join("summary.md"), &summary).unwrap();
    say(&format!(
        "{summary}\nThe misses are in {}",
        results.display()
    ));

    let with = |mark| runs.iter().filter(move |it| it.marks.contains(&Some(mark)));
    assert_eq!(with(Mark::False).count(), 0, "reports with a false claim");
    assert_ne!(with(Mark::Right).count(), 0, "reports with a true claim");
}
