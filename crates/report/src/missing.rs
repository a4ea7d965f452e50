//! What a report lacks, and the containment of a part of it that panics.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rocr_debug_snapshot::Missing;

/// A part that is made for each wave is given up after this many panics.
const MAX_FAILURES: u32 = 3;

const BUG: &str = "a bug in rocr-debug";

/// The part whose failure leaves it unknown which waves are stopped.
pub(crate) const WAVE_GROUPS: &str = "wave groups";

/// Whether a line tells of a failure of ours, and not of a limit of the machine or the build.
pub(crate) fn is_our_failure(missing: &Missing) -> bool {
    missing.why.starts_with(BUG) || missing.what == "diagnosis"
}

/// The lines of a report's `missing`.
#[derive(Default)]
pub(crate) struct MissingLog {
    lines: RefCell<Vec<Missing>>,
    failures: RefCell<HashMap<&'static str, u32>>,
}

impl MissingLog {
    pub fn new(lines: Vec<Missing>) -> Self {
        Self {
            lines: lines.into(),
            ..Self::default()
        }
    }

    /// Notes something that could not be learned. Repeats are dropped.
    pub fn note(&self, missing: Missing) {
        let mut lines = self.lines.borrow_mut();
        if !lines.contains(&missing) {
            lines.push(missing);
        }
    }

    /// Puts other lines in place of these.
    pub fn replace(&self, lines: Vec<Missing>) {
        self.lines.replace(lines);
    }

    pub fn lines(&self) -> Vec<Missing> {
        self.lines.borrow().clone()
    }

    /// Makes one part of a report, or notes that it panicked.
    ///
    /// `make` must hand all its claims back in its result, and store only finished values in the
    /// caches that later parts share.
    pub fn attempt<T>(&self, part: &'static str, make: impl FnOnce() -> T) -> Option<T> {
        if self.failures.borrow().get(part) >= Some(&MAX_FAILURES) {
            return None;
        }
        let made = catch_unwind(AssertUnwindSafe(|| {
            let made = make();
            #[cfg(debug_assertions)]
            fail_on_request(part);
            made
        }));
        made.map_err(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied());
            let why = format!("{BUG} ({})", message.unwrap_or("a panic"));
            self.note(Missing::new(part, why).remedy("please report it, with a core file"));
            *self.failures.borrow_mut().entry(part).or_default() += 1;
        })
        .ok()
    }
}

/// Lets tests make a part panic once it has done all its work.
#[cfg(debug_assertions)]
fn fail_on_request(part: &str) {
    let requested = std::env::var_os("ROCR_TEST_PANIC_IN");
    assert!(
        requested.is_none_or(|name| name != part),
        "a test asked for this panic"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_costs_its_own_part_and_one_line() {
        let (log, cache) = (MissingLog::default(), RefCell::new(7));
        let mut tries = 0;
        for _ in 0..100 {
            let made: Option<()> = log.attempt("cause", || {
                tries += 1;
                let held = cache.borrow_mut();
                panic!("index {held}")
            });
            assert_eq!(made, None);
        }
        assert_eq!(tries, MAX_FAILURES);
        assert_eq!(log.attempt("launch", || *cache.borrow_mut()), Some(7));
        let [line] = &log.lines()[..] else {
            panic!("{:?}", log.lines())
        };
        assert_eq!(
            (&*line.what, &*line.why),
            ("cause", "a bug in rocr-debug (index 7)")
        );
    }
}
