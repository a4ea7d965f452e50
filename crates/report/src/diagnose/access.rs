//! Finds the wave and the access that a memory fault came from.

mod backtrack;
mod forward;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::HashSet;

pub use verdict::{BadAccess, Fault, Verdict, is_misaligned};

use super::budget::Budget;
use super::emulated_wave::EmulatedWave;
use super::emulator::Emulator;
use super::grid;
use super::replay::{Ending, Manner};
use crate::process_memory::PAGE_SIZE;
use crate::wave::{Reasons, Wave};

/// Instructions evaluated for one set of waves, and for each method on one wave.
const STEPS_FOR_WAVES: usize = 200_000;
const STEPS_FOR_METHOD: usize = 30_000;
/// For the one wave that is left when all that has failed.
const STEPS_WITH_PATIENCE: usize = 200_000;
/// Fetching a wave's registers costs about as much as this many steps.
const STEPS_TO_START: usize = 50;

/// A wave, and what it has to do with the fault.
pub struct Suspect<'a> {
    pub emulated: EmulatedWave<'a>,
    pub verdict: Verdict,
}

impl Suspect<'_> {
    /// The access to describe, if any is known to the byte.
    pub fn access(&self) -> Option<&BadAccess> {
        let faulted = self.emulated.wave.reasons.intersects(Reasons::MEMORY);
        self.verdict.hit.as_ref().or(self
            .verdict
            .stray
            .as_ref()
            .filter(|_| faulted && self.verdict.doubts.is_empty()))
    }

    /// Replays the wave at length, and keeps the verdict if that has the fault's access.
    pub fn examine_patiently(&mut self, fault: &Fault) {
        let budget = Budget::new(STEPS_WITH_PATIENCE);
        // In unoptimised code the registers may be the same in every turn of a loop.
        let manner = if fault.recent_only {
            Manner::PATIENT
        } else {
            Manner::PATIENT.with_sure_goal()
        };
        let verdict = forward::from_launch(&self.emulated, fault, &budget, manner);
        // A replay that took the wrong turn for the last has kept the walk back from being tried.
        let walked = || {
            let budget = Budget::new(STEPS_FOR_METHOD);
            (self.verdict.is_clean())
                .then(|| backtrack::from_stop(&self.emulated, fault, &budget, true))?
        };
        let has_hit = |verdict: &Verdict| verdict.hit.is_some();
        if let Some(verdict) = (verdict.ok().filter(has_hit)).or_else(|| walked().filter(has_hit)) {
            self.verdict = verdict;
        }
    }

    pub fn is_proved(&self) -> bool {
        self.verdict.hit.is_some()
    }

    fn rank(&self) -> impl Ord + use<> {
        (
            self.is_proved(),
            self.verdict.stray.is_some(),
            !self.verdict.is_clean(),
        )
    }
}

/// Tries the methods in order of how little they assume.
fn examine(emulated: &EmulatedWave, fault: &Fault, budget: &Budget) -> Verdict {
    budget.spend(STEPS_TO_START);
    let (mut best, mut too_long) = (None::<Verdict>, false);
    for (replays, reread) in [(true, false), (false, false), (true, true), (false, true)] {
        let manner = [Manner::CAUTIOUS, Manner::REREADING][usize::from(reread)];
        let verdict = budget.share(STEPS_FOR_METHOD, |budget| match replays {
            true if !too_long => forward::from_launch(emulated, fault, budget, manner)
                .inspect_err(|&ending| too_long = ending == Ending::TooLong)
                .ok(),
            false if !emulated.is_hypothetical() => {
                backtrack::from_stop(emulated, fault, budget, reread)
            }
            _ => None,
        });
        let Some(verdict) = verdict else { continue };
        let all_known = verdict.doubts.is_empty() && (verdict.complete || verdict.stray.is_some());
        if verdict.hit.is_some() || all_known {
            return verdict;
        }
        if best
            .as_ref()
            .is_none_or(|best| verdict.stray.is_some() && best.stray.is_none())
        {
            best = Some(verdict);
        }
    }
    // The launch's other waves will be no shorter.
    if too_long && emulated.is_hypothetical() {
        budget.spend(usize::MAX);
    }
    best.unwrap_or_default()
}

/// The search among one set of waves, which are in the order of their threads.
struct Search<'f, 'a> {
    emulator: &'f Emulator<'a>,
    fault: &'f Fault<'f>,
    wave: &'f dyn Fn(u64) -> Wave<'a>,
    budget: Budget,
    tried: HashSet<u64>,
    best: Option<Suspect<'a>>,
}

impl<'a> Search<'_, 'a> {
    fn is_over(&self) -> bool {
        self.budget.is_spent() || self.best.as_ref().is_some_and(Suspect::is_proved)
    }

    /// Examines one wave, and says whether the first guilty one would come no later.
    fn probe(&mut self, index: u64) -> bool {
        self.tried.insert(index);
        let mut emulated = self.emulator.load(&(self.wave)(index));
        if let Some(page) = self.fault.page.filter(|_| !self.fault.writes_only) {
            emulated.unreadable = page..page.saturating_add(PAGE_SIZE);
        }
        let suspect = Suspect {
            verdict: examine(&emulated, self.fault, &self.budget),
            emulated,
        };
        let beyond = suspect
            .verdict
            .stray
            .as_ref()
            .is_some_and(|stray| Some(stray.address) > self.fault.page);
        let proved = suspect.is_proved();
        if proved
            || self
                .best
                .as_ref()
                .is_none_or(|best| suspect.rank() > best.rank())
        {
            self.best = Some(suspect);
        }
        proved || beyond
    }

    /// Addresses mostly rise with the thread, so bisection finds one page's waves among thousands.
    /// After that come the `likely` waves, and then all the others.
    fn run(mut self, count: u64, likely: impl Iterator<Item = u64>) -> Option<Suspect<'a>> {
        if count > 0 {
            self.probe(0);
        }
        let (mut low, mut high) = (1, if self.is_over() { 0 } else { count });
        while low < high && !self.budget.is_spent() {
            let middle = low + (high - low) / 2;
            if self.probe(middle) {
                high = middle
            } else {
                low = middle + 1
            }
        }
        let mut rest = likely.chain(0..count);
        while !self.is_over() {
            let Some(index) = rest.find(|index| !self.tried.contains(index)) else {
                break;
            };
            self.probe(index);
        }
        self.best
    }
}

fn search<'a>(
    emulator: &Emulator<'a>,
    fault: &Fault,
    wave: &dyn Fn(u64) -> Wave<'a>,
    count: u64,
    likely: impl Iterator<Item = u64>,
) -> Option<Suspect<'a>> {
    Search {
        emulator,
        fault,
        wave,
        budget: Budget::new(STEPS_FOR_WAVES),
        tried: HashSet::new(),
        best: None,
    }
    .run(count, likely)
}

/// The guilty one of `waves`, or else the most suspect.
pub fn among<'a>(
    emulator: &Emulator<'a>,
    fault: &Fault,
    mut waves: Vec<&Wave<'a>>,
) -> Option<Suspect<'a>> {
    waves.sort_by_key(|wave| wave.thread_order());
    let count = waves.len() as u64;
    let first_to_arrive = (0..count).filter(|&index| {
        waves[index as usize]
            .arrival
            .is_some_and(|order| order <= 4)
    });
    let holding_page = (0..count).filter(|&index| {
        fault
            .page
            .is_some_and(|page| mentions(waves[index as usize], page))
    });
    search(
        emulator,
        fault,
        &|index| waves[index as usize].clone(),
        count,
        first_to_arrive.chain(holding_page),
    )
}

/// Whether some register pair of a wave points at a page.
fn mentions(wave: &Wave, page: u64) -> bool {
    let Some(registers) = &wave.registers else {
        return false;
    };
    (1..registers.vgpr_count()).any(|high| {
        (0..wave.lanes).any(|lane| {
            registers.vgpr(high, lane) == Some((page >> 32) as u32)
                && registers
                    .vgpr(high - 1, lane)
                    .is_some_and(|low| u64::from(low ^ page as u32) < PAGE_SIZE)
        })
    })
}

/// A thread of a pending launch that would make the faulting access. This is for a wave that ended
/// with its store in flight, or a queue whose waves could not be read.
pub fn in_launch<'a>(
    emulator: &Emulator<'a>,
    fault: &Fault,
    queue: usize,
    index: u64,
) -> Option<Suspect<'a>> {
    let snapshot = emulator.snapshot;
    let packet = snapshot.queues[queue].state.dispatch(index)?;
    let first = Wave::of_launch(snapshot, emulator.code, queue, index)?;
    let lanes = first.lanes;
    let product = |sizes: [u32; 3]| {
        sizes.iter().try_fold(1_u64, |product, &size| {
            product.checked_mul(size.max(1).into())
        })
    };
    let (blocks, waves_in_block) = (
        grid::blocks(&packet),
        product(packet.workgroup_size)?.div_ceil(lanes.into()),
    );
    let wave = |number: u64| Wave {
        workgroup: Some(grid::unflatten(number / waves_in_block, blocks)),
        wave_in_group: Some((number % waves_in_block) as u32),
        ..first.clone()
    };
    search(
        emulator,
        fault,
        &wave,
        product(blocks)?.checked_mul(waves_in_block)?,
        std::iter::empty(),
    )
    .filter(Suspect::is_proved)
}
