//! Sums up a round as Markdown.

use std::collections::{BTreeMap, BTreeSet};

use crate::replay::Spoil;
use crate::round::Scored;
use crate::score::{FACTS, Mark};
use crate::survey::Case;

/// How many faults, kernels and index tables the cases have.
pub fn extent<'a>(cases: impl Iterator<Item = &'a Case> + Clone) -> [usize; 3] {
    let kernels: BTreeSet<_> = cases.clone().map(|case| &case.symbol).collect();
    let indices = cases
        .clone()
        .filter(|it| matches!(it.spoil, Spoil::Index { .. }));
    let tables: BTreeSet<_> = indices
        .map(|it| (&it.isa, &it.symbol, it.pointer))
        .collect();
    [cases.count(), kernels.len(), tables.len()]
}

fn marks_of(fact: usize, runs: &[&Scored]) -> Vec<Mark> {
    runs.iter().filter_map(|run| run.marks[fact]).collect()
}

fn count(marks: &[Mark], mark: Mark) -> usize {
    marks.iter().filter(|&&it| it == mark).count()
}

fn percent_right(marks: &[Mark]) -> String {
    match marks.len() {
        0 => String::new(),
        all => format!(
            "{:.1}",
            100.0 * count(marks, Mark::Right) as f64 / all as f64
        ),
    }
}

fn markdown(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut text = format!(
        "| {} |\n{}|\n",
        heading.join(" | "),
        "|---".repeat(heading.len())
    );
    text.extend(rows.map(|row| format!("| {} |\n", row.join(" | "))));
    text
}

pub fn by_fact(runs: &[Scored]) -> String {
    let runs: Vec<_> = runs.iter().collect();
    let rows = FACTS.iter().enumerate().map(|(fact, name)| {
        let marks = marks_of(fact, &runs);
        let counts = [Mark::Right, Mark::Among, Mark::Absent, Mark::False]
            .map(|it| count(&marks, it).to_string());
        [&[name.to_string()][..], &counts, &[percent_right(&marks)]].concat()
    });
    markdown(
        &[
            "Fact",
            "Right",
            "Among candidates",
            "Absent",
            "False",
            "Right, %",
        ],
        rows,
    )
}

/// The percentage of each fact that is right, for each program, GPU and spoil.
pub fn by_group(runs: &[Scored]) -> String {
    let mut groups: BTreeMap<_, Vec<&Scored>> = BTreeMap::new();
    for run in runs {
        let names = [&*run.case.program, &run.case.isa, run.case.spoil.name()];
        for group in names.into_iter().enumerate() {
            groups.entry(group).or_default().push(run);
        }
    }
    let rows = groups.into_iter().map(|((_, name), runs)| {
        let [faults, kernels, _] = extent(runs.iter().map(|run| run.case));
        let wrong = runs
            .iter()
            .filter(|it| it.marks.contains(&Some(Mark::False)));
        let mut row = vec![name.to_owned()];
        row.extend([faults, kernels, wrong.count()].map(|it| it.to_string()));
        row.extend((0..FACTS.len()).map(|fact| percent_right(&marks_of(fact, &runs))));
        row
    });
    let heading = ["", "Faults", "Kernels", "With a false claim"];
    markdown(&[&heading[..], &FACTS].concat(), rows)
}
