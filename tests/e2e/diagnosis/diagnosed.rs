//! One case of a catalogue program with its report, for tests of single facts.

use serde_json::Value;

use super::score::{Score, own_frames};
use crate::harness::brief::rows;
use crate::harness::{Outcome, Program, Run, Target, full_matrix, on_each, since_rocm_6, targets};

/// A CDNA and an RDNA GPU; in the full matrix, one more of each.
pub fn gpus() -> Vec<Target> {
    since_rocm_6(match full_matrix() {
        true => targets(&["gfx90a", "gfx942", "gfx1030", "gfx1201"]),
        false => targets(&["gfx942", "gfx1201"]),
    })
}

/// Runs a case of `diagnosis/PROGRAM` on each of [`gpus`]. Its report must give every fact that
/// the program prints, and pass `check`.
pub fn each(program: &str, case: &str, check: impl Fn(&Diagnosed)) {
    each_of(&Program::new(&format!("diagnosis/{program}")), case, |it| {
        it.assert_lacks_only(&[]);
        check(it);
    });
}

/// The same, but `check` says which facts may be absent.
pub fn each_of(program: &Program, case: &str, check: impl Fn(&Diagnosed)) {
    on_each(gpus(), |target| {
        check(&Diagnosed::new(
            Run::new(program, target).args(case.split(' ')),
            target,
        ));
    });
}

/// A run that ended with a report.
pub struct Diagnosed {
    pub outcome: Outcome,
    pub report: Value,
    target: Target,
}

impl Diagnosed {
    pub fn new(run: Run, target: &Target) -> Self {
        Self::of(run.finish(), target)
    }

    pub fn of(outcome: Outcome, target: &Target) -> Self {
        outcome.assert_aborted();
        Self {
            report: outcome.report(),
            outcome,
            target: target.clone(),
        }
    }

    /// Of the facts that the program printed, the report has none wrong, and all but these.
    #[track_caller]
    pub fn assert_lacks_only(&self, facts: &[&str]) {
        let mut score = Score::of("it", &self.target, &self.outcome);
        (score.missing).retain(|line| !facts.iter().any(|fact| line.ends_with(fact)));
        assert_eq!((score.wrong, score.missing), (vec![], vec![]));
    }

    pub fn cause(&self) -> &Value {
        &self.report["cause"]
    }

    /// The first value that is blamed, which must have this name and value, in the `why` row too.
    #[track_caller]
    pub fn input(&self, name: &str, value: &str) -> &Value {
        let input = &self.cause()["inputs"][0];
        assert_eq!([&input["name"], &input["value"]], [name, value]);
        self.assert_row_has("why", &format!("{name} = {value}"));
        input
    }

    /// Asserts that the text has a row with this label, and `text` in it.
    #[track_caller]
    pub fn assert_row_has(&self, label: &str, text: &str) {
        let mut rows = rows(&self.outcome.stderr).into_iter();
        let row = rows.find(|row| row.starts_with(&format!("{label} ")));
        let row = row.unwrap_or_else(|| panic!("no row {label}"));
        assert!(row.contains(text), "no {text:?} in {row:?}");
    }

    /// Asserts that the innermost of the frames in the program's own file is at a mark.
    #[track_caller]
    pub fn assert_at(&self, frames: &Value, mark: &str) {
        let line = own_frames(frames)
            .first()
            .and_then(|it| it["line"].as_u64());
        assert_eq!(line, Some(self.outcome.line(mark)), "{frames}");
    }

    /// The buffer that the program printed is blamed, or is one of a few candidates.
    #[track_caller]
    pub fn assert_blames_or_suspects_the_buffer(&self) {
        let (cause, truth) = (self.cause(), self.outcome.printed("buffer"));
        match cause["candidates"].as_array() {
            None => assert_eq!(cause["allocation"]["address"], truth),
            Some(few) => {
                assert!((2..=3).contains(&few.len()) && cause.get("allocation").is_none());
                assert!(few.iter().any(|it| it["address"] == truth), "{few:#?}");
                self.outcome.assert_stderr_has(truth);
            }
        }
    }

    /// Why the report lacks a fact, and what it advises.
    #[track_caller]
    pub fn missing(&self, what: &str) -> &Value {
        crate::report::missing(&self.report, what)
    }
}
