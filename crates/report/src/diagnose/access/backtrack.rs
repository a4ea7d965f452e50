//! Walks back from where a wave stopped, along every way that it can have come.
//!
//! A way whose instructions contradict the saved registers is dropped. What the rest agree on holds.

use std::rc::Rc;

use super::{Fault, Verdict};
use crate::diagnose::budget::Budget;
use crate::diagnose::emulated_wave::EmulatedWave;
use crate::diagnose::way::{Frontier, Way};

/// The first way is this long, and each later one at most four times its parent.
const FIRST_LENGTH: usize = 24;
const MAX_LENGTH: usize = 1500;
/// How many times to look further back without learning anything, with a hit and without one.
const FRUITLESS_LOOKS_WITH_HIT: u32 = 3;
const FRUITLESS_LOOKS: u32 = 7;

struct Walk<'w> {
    emulated: &'w EmulatedWave<'w>,
    fault: &'w Fault<'w>,
    budget: &'w Budget,
    reread: bool,
}

/// With `reread`, loads from global memory are taken to have returned what it holds now.
pub fn from_stop(
    emulated: &EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    reread: bool,
) -> Option<Verdict> {
    let way = Way::at_stop(emulated)?;
    Walk {
        emulated,
        fault,
        budget,
        reread,
    }
    .explore(way, &Verdict::default(), 0)
}

impl Walk<'_> {
    /// None if the wave cannot have come this way.
    fn explore(&self, mut way: Way, parent: &Verdict, fruitless: u32) -> Option<Verdict> {
        let limit = (way.len() * 4).clamp(FIRST_LENGTH, MAX_LENGTH);
        let frontier = way.extend(self.emulated, limit)?;
        let verdict = self.judge(&way, matches!(frontier, Frontier::Launch))?;
        let moved = verdict
            .hit
            .as_ref()
            .is_some_and(|hit| parent.hit.as_ref().is_none_or(|known| !known.is_same(hit)));
        let fruitless = if moved { 0 } else { fruitless + 1 };
        let allowed = if verdict.hit.is_some() && verdict.doubts.is_empty() {
            FRUITLESS_LOOKS_WITH_HIT
        } else {
            FRUITLESS_LOOKS
        };
        let Frontier::Edges(edges) = frontier else {
            return Some(verdict);
        };
        if fruitless >= allowed || way.len() >= MAX_LENGTH || self.budget.is_spent() {
            return Some(verdict);
        }
        let mut longer: Vec<Verdict> = Vec::new();
        for edge in edges {
            let mut way = way.clone();
            way.prepend(edge);
            longer.extend(self.explore(way, &verdict, fruitless));
        }
        (!longer.is_empty()).then(|| self.merge(verdict, longer))
    }

    /// Joins the verdicts of all the feasible ways that end in the one that gave `own`.
    fn merge(&self, own: Verdict, mut longer: Vec<Verdict>) -> Verdict {
        // A wave that faulted did not come by a way without a bad access.
        if !self.emulated.wave.reasons.is_empty() && !longer.iter().all(Verdict::is_clean) {
            longer.retain(|verdict| !verdict.is_clean());
        }
        if longer.len() == 1 {
            return longer.remove(0);
        }
        let mut merged = Verdict {
            complete: longer.iter().all(|verdict| verdict.complete),
            ..own
        };
        let hits: Vec<_> = longer
            .iter()
            .filter_map(|verdict| verdict.hit.as_ref())
            .collect();
        let unanimous = hits
            .first()
            .filter(|first| hits.iter().all(|hit| hit.is_same(first)));
        let mut doubts: Vec<u64> = longer
            .iter()
            .flat_map(|verdict| verdict.doubts.clone())
            .collect();
        match unanimous {
            Some(&hit) if hits.len() == longer.len() => {
                let mut hit = hit.clone();
                hit.lanes = hits
                    .iter()
                    .fold(hit.lanes, |lanes, other| lanes & other.lanes);
                if hits.iter().any(|other| other.callers != hit.callers) {
                    hit.callers.clear();
                }
                // Only the part that the ways share is known to have been taken.
                if let Some(own) = merged.hit.as_ref().filter(|own| own.is_same(&hit)) {
                    hit.way = own.way.clone();
                }
                merged.hit = Some(hit);
            }
            _ => doubts.extend(hits.iter().map(|hit| hit.pc)),
        }
        doubts.sort_unstable();
        doubts.dedup();
        Verdict { doubts, ..merged }
    }

    fn judge(&self, way: &Way, from_launch: bool) -> Option<Verdict> {
        let trace = way.solve(self.emulated, self.budget, self.reread)?;
        let mut verdict = self.fault.judge(self.emulated, &trace, &way.callers());
        for access in verdict.hit.iter_mut().chain(&mut verdict.stray) {
            access.way = Some(Rc::new(way.clone()));
        }
        Some(Verdict {
            complete: from_launch,
            ..verdict
        })
    }
}
