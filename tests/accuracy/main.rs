//! Scores the diagnosis on spoilt launches of outside programs: `make accuracy`.
//!
//! `docs/contributing/accuracy.md` has the method, and the variables that choose the cases.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[path = "../pytorch/on_hip.rs"]
mod on_hip;

mod check;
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
use std::sync::LazyLock;
use std::{env, fs};

use record::Recording;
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

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    directory(
        "DIR",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("accuracy"),
    )
});

/// The launches of the chosen programs, which are recorded if they have not been.
fn launches() -> Vec<(&'static Recording, PathBuf)> {
    static RECORDINGS: LazyLock<Vec<Recording>> =
        LazyLock::new(|| record::recordings(&ROOT, setting("PROGRAMS").as_deref()));
    let of = |recording: &'static Recording| {
        recording
            .launches()
            .into_iter()
            .map(move |it| (recording, it))
    };
    RECORDINGS.iter().flat_map(of).collect()
}

/// Their cases, which are surveyed if they have not been.
fn all_cases() -> Vec<Case> {
    let launches = launches();
    let cases = in_parallel(&launches, |(recording, it)| survey::cases(recording, it));
    let barren = cases.iter().filter(|it| it.is_empty()).count();
    say(&format!(
        "{} launches, of which {barren} give no case",
        launches.len()
    ));
    cases.concat()
}

/// A third of the kernels are kept from whoever works on the diagnosis.
fn is_chosen(symbol: &str) -> bool {
    let is_unseen = crc32fast::hash(symbol.as_bytes()).is_multiple_of(3);
    match setting("KERNELS").as_deref().unwrap_or("seen") {
        "seen" => !is_unseen,
        "unseen" => is_unseen,
        "all" => true,
        other => panic!("the kernels are `seen`, `unseen` or `all`, not `{other}`"),
    }
}

fn choose(mut cases: Vec<Case>) -> Vec<Case> {
    cases.retain(|case| is_chosen(&case.symbol));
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
fn check_finds_short_buffers_and_raises_no_false_alarm() {
    let mut launches = launches();
    if let Some(count) = setting("SAMPLE") {
        fastrand::Rng::with_seed(1).shuffle(&mut launches);
        launches.truncate(count.parse().expect("the sample is a number of launches"));
        launches.sort_by_key(|it| it.0.program);
    }
    check::score(
        &launches,
        is_chosen,
        &directory("RESULTS", ROOT.join("results")),
    );
}

#[test]
fn no_claim_about_a_spoilt_launch_is_false() {
    let cases = all_cases();
    say(&format!("Known: {}", describe(table::extent(cases.iter()))));
    let cases = choose(cases);

    let results = directory("RESULTS", ROOT.join("results"));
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
