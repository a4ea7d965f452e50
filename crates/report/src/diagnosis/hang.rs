//! Tells stuck from slow, from two samples of each queue, and names what is being waited for.

mod signals;
mod spin;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use rocr_debug_snapshot::Queue;

use super::code::Reg;
use super::culprit::{call_stack, thread_order};
use super::search::Budget;
use super::subject::Subject;
use super::trace::Space;
use super::{Diagnosis, buffers};
use crate::model::{
    Activity, Address, Confidence, Culprit, Finding, Frame, Hang, Missing, Poll, Progress, Report,
};
use crate::wave::{Reasons, Wave};
use spin::Spin;

/// Instructions run ahead: for the first wave at each pc, and for all the others together.
const STEPS_FOR_FIRST_WAVES: usize = 100_000;
const STEPS_FOR_OTHER_WAVES: usize = 50_000;
const STEPS_TO_START: usize = 50;
/// How many waves of the earlier sample are tried for one that has no launch ids.
const MAX_COMPARISONS: usize = 64;
const MAX_FINDINGS: usize = 32;

/// A wave, and what it is doing.
struct Observed<'c, 's> {
    wave: &'c Wave<'s>,
    activity: Activity,
    spin: Option<Rc<Spin>>,
}

impl Observed<'_, '_> {
    /// The instruction that stands for it. The waves of one spin are at many pcs.
    fn site(&self) -> u64 {
        self.spin
            .as_ref()
            .and_then(|spin| spin.polls.first())
            .map_or(self.wave.site(), |poll| poll.pc)
    }
}

/// Whether two samples hold the same in every register but the `ignored`.
fn same_registers(now: &Wave, before: &Wave, ignored: &BTreeSet<Reg>) -> bool {
    let compared = |first: Reg, count: u32| {
        (0..count).filter(move |&n| !ignored.contains(&first.plus(n as u16)))
    };
    let vectors = now.registers.map_or(0, |registers| registers.vgpr_count());
    compared(Reg(0), Reg::VCC.0.into()).all(|n| now.sgpr(n) == before.sgpr(n))
        && compared(Reg::V0, vectors)
            .all(|n| (0..now.lanes).all(|lane| now.vgpr(n, lane) == before.vgpr(n, lane)))
}

/// The earlier sample, by queue, packet and place in the grid.
struct Earlier<'c, 's> {
    waves: HashMap<Identity, Vec<&'c Wave<'s>>>,
}

type Identity = (Option<usize>, Option<u64>, Option<[u32; 3]>, Option<u32>);

fn identity(wave: &Wave) -> Identity {
    (
        wave.queue,
        wave.packet_index,
        wave.workgroup,
        wave.wave_in_group,
    )
}

impl<'c, 's> Earlier<'c, 's> {
    fn new(earlier: &'c [Wave<'s>]) -> Self {
        let mut waves: HashMap<_, Vec<_>> = HashMap::new();
        earlier
            .iter()
            .for_each(|wave| waves.entry(identity(wave)).or_default().push(wave));
        Self { waves }
    }

    /// Whether the `rank`th wave of its identity was there before, and passes a test; none if there
    /// are too many to tell. Without launch ids the order is a hint, no more.
    fn had(&self, wave: &Wave, rank: usize, test: impl Fn(&Wave) -> bool) -> Option<bool> {
        let Some(alike) = self.waves.get(&identity(wave)) else {
            return Some(false);
        };
        let found = alike
            .get(rank)
            .into_iter()
            .chain(alike.iter().take(MAX_COMPARISONS))
            .any(|before| test(before));
        (found || alike.len() <= MAX_COMPARISONS).then_some(found)
    }
}

/// Whether a queue's waves were read at both samples.
fn was_sampled_twice(queue: &Queue) -> bool {
    queue.earlier.as_ref().is_some_and(|earlier| {
        !earlier.save_areas.is_empty() || !earlier.pending().contains(&queue.state.read_index)
    })
}

impl<'c, 's> Diagnosis<'c, 's> {
    pub(super) fn hang(&self, report: &mut Report) {
        let observed = self.observe();
        let mut groups: BTreeMap<_, Vec<&Observed>> = BTreeMap::new();
        for one in &observed {
            // Advancing waves are all over their kernel; where they are is in `wave_groups`.
            let site = Some(one.site())
                .filter(|_| !matches!(one.activity, Activity::Advancing | Activity::Unknown));
            groups
                .entry((one.activity, one.wave.queue, one.wave.packet_index, site))
                .or_default()
                .push(one);
        }
        let mut findings: Vec<_> = groups
            .values()
            .take(MAX_FINDINGS)
            .map(|group| self.waves_finding(group, &observed))
            .collect();
        let queues = &self.cx.snapshot().queues;
        let has_waves: BTreeSet<_> = observed.iter().filter_map(|one| one.wave.queue).collect();
        findings.extend(
            (0..queues.len())
                .filter(|index| !has_waves.contains(index))
                .filter_map(|index| self.queue_finding(index)),
        );
        findings.sort_by_key(|finding| finding.kind);

        let activities: BTreeSet<_> = findings
            .iter()
            .map(|finding| finding.kind)
            .chain(groups.keys().map(|key| key.0))
            .collect();
        let state = match activities.last() {
            None => Progress::Idle,
            _ if activities.contains(&Activity::Advancing) => Progress::Slow,
            Some(Activity::Unknown) => Progress::Unknown,
            Some(_) => Progress::Stuck,
        };
        if state == Progress::Unknown {
            self.cx.missing(Missing::new(
                "progress",
                "some queue's waves could not be compared between two samples",
            ));
        }
        if let Some(first) = groups.values().next().map(|group| group[0].wave) {
            self.describe_launch(first, report);
        }
        report.culprit = findings
            .first()
            .filter(|finding| state == Progress::Stuck && finding.waves > 0)
            .map(|finding| Culprit {
                kernel: finding.kernel.clone(),
                block: finding.block,
                frames: finding.frames.clone(),
                confidence: Some(Confidence::Exact),
                wave: groups.values().next().map(|group| group[0].wave.id.into()),
                waves: Some(finding.waves),
                ..Culprit::default()
            });
        // With traps off, a dump is the only report that such a wave gets.
        let fatal = Reasons::ILLEGAL_INSTRUCTION.with(Reasons::ASSERT_TRAP);
        if let Some(halted) = observed
            .iter()
            .find(|one| one.wave.reasons.intersects(fatal))
        {
            report.culprit = Some(Subject::new(&self.programs, halted.wave).blame_stop());
            self.describe_launch(halted.wave, report);
        }
        let interval = |queue: &Queue| {
            queue
                .state
                .time_ns
                .checked_sub(queue.earlier.as_ref()?.time_ns)
        };
        report.hang = Some(Hang {
            state,
            interval_ms: queues
                .iter()
                .filter_map(interval)
                .min()
                .map(|time| time / 1_000_000),
            findings,
        });
    }

    fn observe(&self) -> Vec<Observed<'c, 's>> {
        let earlier = Earlier::new(self.cx.earlier_waves());
        let mut waves: Vec<_> = self
            .cx
            .waves()
            .iter()
            .filter(|wave| wave.registers.is_some() || !wave.reasons.is_empty())
            .collect();
        waves.sort_by_key(|wave| thread_order(wave));
        let budgets = [STEPS_FOR_FIRST_WAVES, STEPS_FOR_OTHER_WAVES].map(Budget::new);
        let mut first_at: HashMap<_, Option<Rc<Spin>>> = HashMap::new();
        let mut ranks: HashMap<Identity, usize> = HashMap::new();
        let observe = |wave: &'c Wave<'s>| {
            let place = (wave.queue, wave.packet_index, wave.pc);
            let budget = &budgets[usize::from(first_at.contains_key(&place))];
            let own = (!wave.halted && budget.spend(STEPS_TO_START)).then(|| {
                spin::look_ahead(&Subject::new(&self.programs, wave), budget).map(Rc::new)
            });
            let first = first_at
                .entry(place)
                .or_insert_with(|| own.clone().flatten());
            // Past the limit, a wave is taken to be in the loop of the first one at its pc.
            let spin = own
                .filter(|_| !budget.is_spent())
                .unwrap_or_else(|| first.clone());
            let rank = *ranks
                .entry(identity(wave))
                .and_modify(|rank| *rank += 1)
                .or_default();
            let activity =
                self.activity(wave, spin.as_deref(), |test| earlier.had(wave, rank, test));
            Observed {
                wave,
                activity,
                spin: spin.filter(|_| activity == Activity::Spinning),
            }
        };
        waves.into_iter().map(observe).collect()
    }

    fn activity(
        &self,
        wave: &Wave,
        spin: Option<&Spin>,
        had: impl Fn(&dyn Fn(&Wave) -> bool) -> Option<bool>,
    ) -> Activity {
        if wave.halted || !wave.reasons.is_empty() {
            return Activity::Halted;
        }
        if !self.cx.queue(wave).is_some_and(was_sampled_twice) {
            return Activity::Unknown;
        }
        let unchanged =
            had(&|before| before.pc == wave.pc && same_registers(wave, before, &BTreeSet::new()));
        let at_barrier = || {
            let body = self.programs.of(wave).body(wave.pc);
            body.is_some_and(|body| {
                [body.at(wave.pc), body.before(wave.pc)]
                    .into_iter()
                    .flatten()
                    .any(|near| near.is_barrier())
            })
        };
        match (unchanged, spin) {
            (Some(true), _) if at_barrier() && spin.is_none_or(|spin| spin.polls.is_empty()) => {
                Activity::Barrier
            }
            (_, Some(spin)) => match had(&|before| same_registers(wave, before, &spin.scratch)) {
                Some(true) => Activity::Spinning,
                Some(false) => Activity::Advancing,
                None => Activity::Unknown,
            },
            (Some(true), None) => Activity::Stalled,
            // Where the code cannot be read, a spin looks like progress.
            (Some(false), None) if self.programs.of(wave).at(wave.pc).is_some() => {
                Activity::Advancing
            }
            _ => Activity::Unknown,
        }
    }

    fn frames(&self, one: &Observed<'c, 's>) -> Vec<Frame> {
        let subject = Subject::new(&self.programs, one.wave);
        let mut callers = subject.callers();
        // The loop may call other functions: keep the calls that lead to the one that polls.
        let holds_site = |pc: u64| {
            subject
                .program
                .body(pc)
                .is_some_and(|body| body.range.contains(&one.site()))
        };
        if one.site() != one.wave.site() && !holds_site(one.wave.pc) {
            let depth = callers.iter().position(|&address| holds_site(address));
            callers.drain(..depth.map_or(callers.len(), |depth| depth + 1));
        }
        call_stack(self.cx, one.site(), &callers)
    }

    fn waves_finding(&self, group: &[&Observed<'c, 's>], all: &[Observed<'c, 's>]) -> Finding {
        let first = group[0];
        let poll = |polled: &spin::Polled| {
            let (address, shared) = match polled.space {
                Space::Global(address) => (address, false),
                Space::Shared(offset) | Space::Private(offset) => (offset.into(), true),
            };
            let allocation = self
                .buffers
                .live(address)
                .filter(|_| !shared)
                .map(|buffer| buffers::with_stacks(self.cx, buffer));
            Poll {
                address: Address(address),
                shared,
                size: polled.size,
                value: polled.value,
                allocation,
            }
        };
        let is_awaited = |other: &&Observed| {
            first.activity == Activity::Barrier
                && other.activity != Activity::Barrier
                && other.wave.leader.is_some()
                && other.wave.leader == first.wave.leader
        };
        Finding {
            kind: first.activity,
            queue: self.cx.queue(first.wave).map_or(0, |queue| queue.id),
            kernel: self
                .cx
                .kernel_of(first.wave)
                .and_then(|kernel| kernel.name.clone()),
            waves: group.len() as u64,
            block: first.wave.workgroup,
            frames: self.frames(first),
            polls: first
                .spin
                .iter()
                .flat_map(|spin| &spin.polls)
                .map(poll)
                .collect(),
            waiting_for: all
                .iter()
                .find(is_awaited)
                .map(|other| self.frames(other))
                .unwrap_or_default(),
            signals: Vec::new(),
        }
    }

    /// What a queue without waves is doing; none if it has nothing to do.
    fn queue_finding(&self, position: usize) -> Option<Finding> {
        let queue = &self.cx.snapshot().queues[position];
        let moved = queue
            .earlier
            .as_ref()
            .map(|earlier| earlier.read_index != queue.state.read_index);
        let is_empty = queue.state.pending().is_empty();
        let signals = if is_empty || moved == Some(true) {
            Vec::new()
        } else {
            self.awaited_signals(queue)
        };
        let head = self
            .launches
            .packet(position, queue.state.read_index)
            .filter(|_| !is_empty);
        let kind = match moved {
            Some(true) => Activity::Advancing,
            _ if is_empty => return None,
            Some(false) if !signals.is_empty() => Activity::Signal,
            Some(false) if head.is_none() || !queue.state.save_areas.is_empty() => {
                Activity::Stalled
            }
            _ => Activity::Unknown,
        };
        let kernel = head.and_then(|packet| self.launches.brief(&packet).kernel);
        Some(Finding {
            kind,
            queue: queue.id,
            kernel,
            signals,
            ..Finding::default()
        })
    }
}
