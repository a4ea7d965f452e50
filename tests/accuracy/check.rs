//! Scores `--check` on the recorded launches. The simulator says how far each reaches into its
//! buffers. With buffers of just that size there must be no finding, and with any one of them an
//! element shorter there must be one.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::Outcome;
use crate::launch::Launch;
use crate::record::Recording;
use crate::replay::{address, run_fitted};
use crate::workers::{in_parallel, say};

/// How many of a launch's buffers are shortened, each for a launch of its own.
const MAX_SHORTENED: usize = 3;
const DEPTHS: [&str; 2] = ["--check", "--check=all"];

/// What `--check` made of one launch.
#[derive(Default)]
struct Marks {
    false_alarms: usize,
    is_wholly_checked: bool,
    shortened: usize,
    found: usize,
    /// What the misses and the false alarms printed.
    notes: String,
}

/// The bytes that a launch touches through each pointer. None if it does not repeat.
fn reach(isa: &str, launch: &Launch) -> Option<BTreeMap<u64, u64>> {
    let file = launch.directory.join("reach.json");
    if !file.exists() {
        let outcome = run_fitted(
            isa,
            &launch.directory,
            &["--touched", "touched.jsonl"],
            &[],
            &[BTreeMap::new()],
        );
        let lines = outcome.read("touched.jsonl");
        let lines = lines
            .lines()
            .filter_map(|it| serde_json::from_str::<Value>(it).ok());
        let ends: BTreeMap<_, _> = lines
            .filter_map(|it| address(&it["start"]).zip(address(&it["end"])))
            .collect();
        let used = buffers(&outcome)
            .into_iter()
            .filter_map(|(offset, start)| Some((offset, ends.get(&start)? - start)));
        let reach = outcome
            .status
            .success()
            .then(|| used.collect::<BTreeMap<_, _>>());
        fs::write(&file, serde_json::to_string(&reach).unwrap()).unwrap();
    }
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

/// Each pointer's offset and value, for one launch after the other.
fn buffers(outcome: &Outcome) -> Vec<(u64, u64)> {
    let buffer = |line: &str| {
        let mut numbers = line
            .strip_prefix("buffer=")?
            .split(' ')
            .map(|it| it.parse().unwrap());
        numbers.next().zip(numbers.next())
    };
    outcome.stdout.lines().filter_map(buffer).collect()
}

/// An element is taken to be a word, or less where the buffer's size says so.
fn one_element_less(bytes: u64) -> u64 {
    bytes - (1 << bytes.trailing_zeros().min(2))
}

fn mark(isa: &str, launch: &Launch, reach: &BTreeMap<u64, u64>, depth: &str) -> Marks {
    let mut random = fastrand::Rng::with_seed(crc32fast::hash(launch.symbol.as_bytes()).into());
    let is_shortenable =
        |it: &(&u64, &u64)| launch.pointers.contains_key(it.0) && one_element_less(*it.1) > 0;
    let chosen = random.choose_multiple(reach.iter().filter(is_shortenable), MAX_SHORTENED);
    let run = |sizes: &[BTreeMap<u64, u64>]| {
        let options = [depth, "--check-summary", "--json=report.json"];
        let outcome = run_fitted(isa, &launch.directory, &["--skip-kernels"], &options, sizes);
        outcome.assert_success();
        let names = outcome
            .files()
            .into_iter()
            .filter(|it| it.starts_with("report."));
        (
            names.map(|it| outcome.json(it)).collect::<Vec<_>>(),
            outcome,
        )
    };
    let (alarms, fitting) = run(std::slice::from_ref(reach));
    let mut marks = Marks {
        false_alarms: alarms.len(),
        is_wholly_checked: fitting.stderr.contains(": 1 wholly"),
        shortened: chosen.len(),
        ..Marks::default()
    };
    let shorter = |&(&pointer, &bytes): &(&u64, &u64)| {
        reach
            .clone()
            .into_iter()
            .chain([(pointer, one_element_less(bytes))])
            .collect()
    };
    let (reports, outcome) = run(&chosen.iter().map(shorter).collect::<Vec<_>>());
    let (given, mut right) = (buffers(&outcome), 0);
    for (index, (launched, &(pointer, &bytes))) in given
        .chunks(given.len().max(1) / chosen.len().max(1))
        .zip(&chosen)
        .enumerate()
    {
        let start = launched.iter().find(|it| it.0 == *pointer).map(|it| it.1);
        let is_it = |report: &&Value| {
            let (cause, last) = (
                &report["cause"],
                report["culprit"]["access_size"].as_u64().unwrap_or(0),
            );
            let reached = cause["offset"]
                .as_u64()
                .is_some_and(|it| it + last > one_element_less(bytes) && it + last <= bytes);
            (cause["kind"] == "overrun" && reached && report["dispatch"]["packet_index"] == index)
                && address(&cause["allocation"]["address"]) == start
        };
        let count = reports.iter().filter(is_it).count();
        (marks.found, right) = (marks.found + usize::from(count > 0), right + count);
        if count == 0 {
            writeln!(
                marks.notes,
                "missed: the pointer at {pointer}, with {bytes} bytes"
            )
            .unwrap();
        }
    }
    marks.false_alarms += reports.len() - right;
    if marks.false_alarms > 0 {
        marks.notes += &format!("FALSE ALARM\n{}", outcome.stderr);
    }
    if !marks.notes.is_empty() || !marks.is_wholly_checked {
        marks.notes = format!(
            "{depth} {} {}\n{reach:?}\n{}{}\n",
            launch.directory.display(),
            launch.symbol,
            marks.notes,
            fitting.stderr
        );
    }
    marks
}

/// `is_wanted` is given a kernel's symbol.
pub fn score(
    launches: &[(&Recording, PathBuf)],
    is_wanted: impl Fn(&str) -> bool + Sync,
    results: &Path,
) {
    let scored = in_parallel(launches, |(recording, directory)| {
        let launch = Some(Launch::read(directory)).filter(|it| is_wanted(&it.symbol))?;
        let reach = reach(recording.isa, &launch)?;
        let quick = mark(recording.isa, &launch, &reach, DEPTHS[0]);
        Some((
            recording.program,
            launch.symbol.clone(),
            [quick, mark(recording.isa, &launch, &reach, DEPTHS[1])],
        ))
    });
    let scored: Vec<_> = scored.into_iter().flatten().collect();
    let mut table = "| | Option | Launches | Wholly checked | False alarms | Shortened | Found | Found, % |\n|---|---|---|---|---|---|---|---|\n".to_owned();
    let mut programs: Vec<_> = scored.iter().map(|it| it.0).chain(["all"]).collect();
    programs.dedup();
    for (index, depth) in DEPTHS.into_iter().enumerate() {
        for &program in &programs {
            let marks = || {
                scored
                    .iter()
                    .filter(|it| [it.0, "all"].contains(&program))
                    .map(|it| &it.2[index])
            };
            let sum = |part: fn(&Marks) -> usize| marks().map(part).sum::<usize>();
            let (shortened, found) = (sum(|it| it.shortened), sum(|it| it.found));
            let (whole, alarms) = (
                sum(|it| it.is_wholly_checked.into()),
                sum(|it| it.false_alarms),
            );
            let share = 100.0 * found as f64 / shortened as f64;
            writeln!(table, "| {program} | `{depth}` | {} | {whole} | {alarms} | {shortened} | {found} | {share:.1} |", marks().count()).unwrap();
        }
    }
    let all = || scored.iter().flat_map(|it| &it.2);
    fs::write(results.join("check.md"), &table).unwrap();
    fs::write(
        results.join("check-misses.txt"),
        all().map(|it| &*it.notes).collect::<String>(),
    )
    .unwrap();
    say(&format!("{table}\nThe misses are in {}", results.display()));
    assert_eq!(
        all().map(|it| it.false_alarms).sum::<usize>(),
        0,
        "false alarms"
    );
    assert_ne!(all().map(|it| it.found).sum::<usize>(), 0, "findings");
}
