//! Holds a report against the truth that its program printed, fact by fact.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::harness::{Outcome, Target};

/// The facts that are counted, in the order of the published table.
const FACTS: [&str; 8] = [
    "kernel", "line", "access", "block", "thread", "address", "cause", "buffer",
];

/// Counts over any number of reports.
#[derive(Clone, Default)]
pub struct Score {
    pub runs: u32,
    /// For each fact, how often it was given, and how often it could have been.
    facts: BTreeMap<&'static str, (u32, u32)>,
    pub wrong: Vec<String>,
    pub missing: Vec<String>,
}

fn coordinates(value: &Value) -> Option<String> {
    Some(format!("{},{},{}", value.get(0)?, value[1], value[2]))
}

/// The innermost frame in the program's own source, which a failed `assert` buries under HIP's.
pub fn own_frames(frames: &Value) -> Vec<&Value> {
    let is_own = |frame: &&Value| {
        frame["file"]
            .as_str()
            .is_some_and(|file| file.ends_with(".hip"))
    };
    frames
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_own)
        .collect()
}

impl Score {
    /// Scores one run.
    pub fn of(name: &str, target: &Target, outcome: &Outcome) -> Self {
        outcome.assert_aborted();
        let report = outcome.report();
        let (culprit, cause) = (&report["culprit"], &report["cause"]);
        let told = |key: &str| {
            outcome
                .stdout
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let mut score = Self {
            runs: 1,
            ..Self::default()
        };
        let mut check =
            |fact: &'static str, claim: Option<String>, is_true: &mut dyn FnMut(&str) -> bool| {
                let counts = score.facts.entry(fact).or_default();
                *counts = (u32::from(claim.is_some()), 1);
                match claim {
                    Some(claim) if !is_true(&claim) => score
                        .wrong
                        .push(format!("{name} on {target}: {fact} {claim}")),
                    None => score.missing.push(format!("{name} on {target}: {fact}")),
                    _ => {}
                }
            };
        check("kernel", text(&culprit["kernel"]), &mut |claim| {
            claim.split('(').next() == told("kernel")
        });
        let line = own_frames(&culprit["frames"])
            .first()
            .and_then(|frame| frame["line"].as_u64());
        check("line", line.map(|line| line.to_string()), &mut |claim| {
            claim == outcome.line(outcome.printed("mark")).to_string()
        });

        // Block, thread and address must all be those of one guilty thread.
        let guilty = outcome
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("guilty="));
        let mut guilty: Vec<Vec<&str>> = guilty.map(|line| line.split(' ').collect()).collect();
        assert!(!guilty.is_empty(), "{name} printed no guilty thread");
        let mut narrow = |column: usize, claim: &str| {
            guilty.retain(|row| row[column] == claim || row[column] == "0" && claim == "0x0");
            !guilty.is_empty()
        };
        // On gfx90a, ROCm 5.2 cannot ask for the ids.
        let has_ids = target.isa != "gfx90a" || !target.runtime.is_old();
        for (column, fact) in ["block", "thread"].into_iter().enumerate() {
            if has_ids || culprit.get(fact).is_some() {
                check(fact, coordinates(&culprit[fact]), &mut |claim| {
                    narrow(column, claim)
                });
            }
        }
        if let Some(access) = told("access") {
            check("access", text(&culprit["access"]), &mut |claim| {
                claim == access
            });
            check("cause", text(&cause["kind"]), &mut |claim| {
                Some(claim) == told("cause")
            });
            // A program does not know where the loader put a variable.
            let buffer =
                text(&cause["allocation"]["address"]).filter(|_| told("variable").is_none());
            if buffer.is_some() || told("buffer").is_some() {
                check("buffer", buffer, &mut |claim| Some(claim) == told("buffer"));
            }
            // Nor where its stack lies, but the driver names the page.
            let on_page = |claim: &str| {
                culprit["page"]
                    .as_str()
                    .is_none_or(|page| page[..page.len() - 3] == claim[..claim.len() - 3])
            };
            check("address", text(&culprit["address"]), &mut |claim| {
                if told("address_unknown").is_some() {
                    on_page(claim)
                } else {
                    narrow(2, claim)
                }
            });
        }
        score
    }

    /// The score of a run that could not be scored.
    pub fn failed(name: &str) -> Self {
        Self {
            runs: 1,
            wrong: vec![format!("{name} failed")],
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        for (fact, (given, possible)) in &other.facts {
            let counts = self.facts.entry(fact).or_default();
            *counts = (counts.0 + given, counts.1 + possible);
        }
        self.wrong.extend_from_slice(&other.wrong);
        self.missing.extend_from_slice(&other.missing);
    }

    fn percent(&self, facts: &[&str]) -> f64 {
        let counts = facts.iter().filter_map(|fact| self.facts.get(fact));
        let (given, possible) =
            counts.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
        100.0 * f64::from(given) / f64::from(possible)
    }

    /// The bar that the diagnosis is held to. A fact that no run could give does not meet it.
    #[track_caller]
    pub fn assert_good(&self) {
        assert!(self.wrong.is_empty(), "wrong claims: {:#?}", self.wrong);
        assert!(self.runs > 0, "nothing was run");
        for fact in FACTS {
            let percent = self.percent(&[fact]);
            assert!(percent >= 95.0, "{fact} in {percent}%: {:#?}", self.missing);
        }
    }

    /// The head of a Markdown table whose rows are a label and a score.
    pub fn header() -> String {
        format!(
            "| | Runs | Wrong | {} | All |\n{}|",
            FACTS.join(" | "),
            "|---".repeat(FACTS.len() + 4)
        )
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| {} | {} |", self.runs, self.wrong.len())?;
        FACTS
            .iter()
            .try_for_each(|fact| write!(f, " {:.1} |", self.percent(&[fact])))?;
        write!(f, " {:.1} |", self.percent(&FACTS))
    }
}

#[test]
#[should_panic = "nothing was run"]
fn no_runs_are_no_good_score() {
    Score::default().assert_good();
}

#[test]
#[should_panic = "cause in 90%"]
fn the_other_facts_do_not_make_up_for_one() {
    let given = |fact| (fact, (if fact == "cause" { 90 } else { 100 }, 100));
    let score = Score {
        runs: 100,
        facts: FACTS.map(given).into(),
        ..Score::default()
    };
    score.assert_good();
}
