//! Runs one case under the agent, and keeps the evidence of a miss.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::Outcome;
use crate::replay::Truth;
use crate::score::{FACTS, Mark, Marks, kinds, marks};
use crate::survey::Case;

const AGENT_OPTIONS: [&str; 2] = ["--json=report.json", "--core=gpu.core"];

pub struct Scored<'a> {
    pub case: &'a Case,
    pub marks: Marks,
}

impl Scored<'_> {
    /// The facts that are not right, such as `thread=Absent cause=False`.
    pub fn misses(&self) -> String {
        let marks = FACTS.iter().zip(self.marks);
        let missed =
            marks.filter_map(|(fact, mark)| Some((fact, mark.filter(|&it| it != Mark::Right)?)));
        let missed: Vec<_> = missed
            .map(|(fact, mark)| format!("{fact}={mark:?}"))
            .collect();
        missed.join(" ")
    }
}

/// The case's marks, unless it did not fault or also faulted elsewhere. The report has no say in that.
pub fn score<'a>(case: &'a Case, misses: &Path) -> Option<Scored<'a>> {
    let (outcome, truth) = case.replay().run(&AGENT_OPTIONS, &[]);
    if !truth.faults_only_through(case.base.pointer, case.base.shift) {
        return None;
    }
    let report = match outcome.path("report.json").exists() {
        true => outcome.report(),
        false => Value::Null,
    };
    let marks = marks(&report, case, &truth);
    let scored = Scored { case, marks };
    if !scored.misses().is_empty() {
        keep(&scored, &outcome, &truth, &misses.join(&case.name));
    }
    Some(scored)
}

fn keep(scored: &Scored, outcome: &Outcome, truth: &Truth, directory: &Path) {
    let case = scored.case;
    fs::create_dir_all(directory).unwrap();
    for name in outcome.files() {
        fs::copy(outcome.path(&name), directory.join(name)).unwrap();
    }
    fs::write(directory.join("report.txt"), &outcome.stderr).unwrap();

    let command = case.replay().command(&AGENT_OPTIONS[..1]);
    let command = shlex::try_join(command.iter().map(String::as_str)).unwrap();
    fs::write(directory.join("repeat"), command + "\n").unwrap();

    let mut text = format!(
        "missed  {}\nkernel  {}\nspoil   {:?} of the pointer at {}\ncause   {}\nbase    {:?}\nfirst   {}\n",
        scored.misses(),
        case.symbol,
        case.spoil,
        case.pointer,
        kinds(case).join(" or "),
        case.base,
        truth.faults[0].line,
    );
    for (offset, buffer) in &truth.buffers {
        let (pointer, start) = (buffer.pointer, buffer.start);
        writeln!(
            text,
            "pointer at {offset}: {pointer:#x}, allocated at {start:#x}"
        )
        .unwrap();
    }
    fs::write(directory.join("expected.txt"), text).unwrap();
}
