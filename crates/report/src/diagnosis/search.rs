//! Finds the wave and the access that a memory fault came from.

mod backtrack;
mod replay;
mod verdict;

use std::cell::Cell;
use std::collections::HashSet;

pub use verdict::{BadAccess, Fault, PAGE_SIZE, Verdict};

use replay::Ending;

use super::code::Programs;
use super::grid;
use super::subject::Subject;
use crate::wave::{Reasons, Wave};
use rocr_debug_snapshot::isa::Isa;

/// Instructions evaluated for one set of waves, and for each method on one wave. The limits count
/// steps and not time, so that a core file gives the same report as the live process.
const STEPS_FOR_WAVES: usize = 200_000;
const STEPS_FOR_METHOD: usize = 30_000;
/// Fetching a wave's registers costs about as much as this many steps.
const STEPS_TO_START: usize = 50;

/// A limit on work.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    /// False once nothing is left.
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    /// Runs one method on a share of what is left.
    fn share<T>(&self, method: impl FnOnce(&Self) -> T) -> T {
        let share = Self::new(STEPS_FOR_METHOD);
        let result = method(&share);
        self.spend(STEPS_FOR_METHOD - share.0.get());
        result
    }
}

/// A wave, and what it has to do with the fault.
pub struct Finding<'a, 's> {
    pub subject: Subject<'a, 's>,
    pub verdict: Verdict,
}

impl Finding<'_, '_> {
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
fn examine(subject: &Subject, fault: &Fault, budget: &Budget) -> Verdict {
    budget.spend(STEPS_TO_START);
    let (mut best, mut too_long) = (None::<Verdict>, false);
    for (replays, reread) in [(true, false), (false, false), (true, true), (false, true)] {
        let verdict = budget.share(|budget| match replays {
            true if !too_long => replay::from_launch(subject, fault, budget, reread)
                .inspect_err(|&ending| too_long = ending == Ending::TooLong)
                .ok(),
            false if !subject.is_hypothetical() => {
                backtrack::from_stop(subject, fault, budget, reread)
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
    if too_long && subject.is_hypothetical() {
        budget.spend(usize::MAX);
    }
    best.unwrap_or_default()
}

/// The search among one set of waves, which are in the order of their threads.
struct Search<'f, 'a, 's> {
    programs: &'f Programs<'a, 's>,
    fault: &'f Fault<'f>,
    wave: &'f dyn Fn(u64) -> Wave<'s>,
    budget: Budget,
    tried: HashSet<u64>,
    best: Option<Finding<'a, 's>>,
}

impl<'a, 's> Search<'_, 'a, 's> {
    fn is_over(&self) -> bool {
        self.budget.is_spent() || self.best.as_ref().is_some_and(Finding::is_proved)
    }

    /// Examines one wave, and says whether the first guilty one would come no later.
    fn probe(&mut self, index: u64) -> bool {
        self.tried.insert(index);
        let mut subject = Subject::new(self.programs, &(self.wave)(index));
        if let Some(page) = self.fault.page.filter(|_| !self.fault.writes_only) {
            subject.unreadable = page..page.saturating_add(PAGE_SIZE);
        }
        let finding = Finding {
            verdict: examine(&subject, self.fault, &self.budget),
            subject,
        };
        let beyond = finding
            .verdict
            .stray
            .as_ref()
            .is_some_and(|stray| Some(stray.address) > self.fault.page);
        let proved = finding.is_proved();
        if proved
            || self
                .best
                .as_ref()
                .is_none_or(|best| finding.rank() > best.rank())
        {
            self.best = Some(finding);
        }
        proved || beyond
    }

    /// Addresses mostly rise with the thread, so bisection finds one page's waves among thousands.
    /// After that come the `likely` waves, and then all the others.
    fn run(mut self, count: u64, likely: impl Iterator<Item = u64>) -> Option<Finding<'a, 's>> {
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

fn search<'a, 's>(
    programs: &Programs<'a, 's>,
    fault: &Fault,
    wave: &dyn Fn(u64) -> Wave<'s>,
    count: u64,
    likely: impl Iterator<Item = u64>,
) -> Option<Finding<'a, 's>> {
    Search {
        programs,
        fault,
        wave,
        budget: Budget::new(STEPS_FOR_WAVES),
        tried: HashSet::new(),
        best: None,
    }
    .run(count, likely)
}

/// The guilty one of `waves`, or else the most suspect.
pub fn among<'a, 's>(
    programs: &Programs<'a, 's>,
    fault: &Fault,
    mut waves: Vec<&Wave<'s>>,
) -> Option<Finding<'a, 's>> {
    waves.sort_by_key(|wave| super::culprit::thread_order(wave));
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
        programs,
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
pub fn in_launch<'a, 's>(
    programs: &Programs<'a, 's>,
    fault: &Fault,
    queue: usize,
    index: u64,
) -> Option<Finding<'a, 's>> {
    let snapshot = programs.cx.snapshot();
    let gpu = snapshot.queues[queue].gpu? as usize;
    let isa = Isa::named(&snapshot.gpus.get(gpu)?.isa)?;
    let packet = snapshot.queues[queue].state.dispatch(index)?;
    let lanes = if isa.has_wave32 {
        programs.cx.kernel(packet.kernel_object)?.descriptor.lanes()
    } else {
        64
    };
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
        id: 0,
        isa,
        gpu,
        queue: Some(queue),
        xcc: 0,
        lanes,
        pc: 0,
        trap_pc: None,
        reasons: Reasons::default(),
        halted: false,
        exec: 0,
        packet_index: Some(index),
        packet_inferred: true,
        workgroup: Some(grid::unflatten(number / waves_in_block, blocks)),
        wave_in_group: Some((number % waves_in_block) as u32),
        leader: None,
        scratch: None,
        registers: None,
        arrival: None,
    };
    search(
        programs,
        fault,
        &wave,
        product(blocks)?.checked_mul(waves_in_block)?,
        std::iter::empty(),
    )
    .filter(Finding::is_proved)
}
