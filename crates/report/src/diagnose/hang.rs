//! Tells stuck from slow, from two samples of each queue, and names what is being waited for.

mod copies;
mod holder;
mod observe;
mod origin;
mod signals;
mod spin;

use std::collections::{BTreeMap, BTreeSet};

use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::{Queue, Snapshot};

use super::blocks::{self, Moment};
use super::budget::Budget;
use super::buffers::Buffers;
use super::copies::Carrier;
use super::emulated_wave::EmulatedWave;
use super::emulator::Emulator;
use super::host_stacks::HostStacks;
use super::launch::Launches;
use crate::missing::MissingLog;
use crate::model::{
    Activity, Address, Confidence, Culprit, Finding, Frame, Hang, Missing, Poll, Progress,
};
use crate::process_memory::ProcessMemory;
use crate::wave::Wave;
use observe::{Observed, observe};
pub use signals::Signals;
use spin::Polled;

const MAX_FINDINGS: usize = 32;
/// For the replays of all the findings.
const MAX_STEPS: usize = 100_000;

/// What the two samples show.
pub struct Comparison<'a> {
    pub hang: Hang,
    /// The waves to blame, if the GPU is stuck.
    pub culprit: Option<Culprit>,
    /// A wave of the most telling finding.
    pub first_wave: Option<&'a Wave<'a>>,
}

/// What comparing the samples draws on.
pub struct Samples<'b, 'a> {
    pub snapshot: &'a Snapshot,
    pub memory: &'a ProcessMemory<'a>,
    pub emulator: &'b Emulator<'a>,
    pub stacks: &'a HostStacks<'a>,
    pub launches: &'a Launches<'a>,
    pub buffers: &'b Buffers<'a>,
}

impl<'a> Samples<'_, 'a> {
    pub fn compare(
        &self,
        waves: &'a [Wave<'a>],
        earlier: &[Wave],
        missing: &MissingLog,
    ) -> Comparison<'a> {
        let observed = observe(self.emulator, self.memory, waves, earlier);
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
        for group in groups.values_mut() {
            group.sort_by_key(|one| one.is_relayed);
        }
        let budget = Budget::new(MAX_STEPS);
        let mut findings: Vec<_> = groups
            .values()
            .take(MAX_FINDINGS)
            .map(|group| self.waves_finding(group, &observed, &budget))
            .collect();
        for group in groups.values().take(MAX_FINDINGS) {
            if group[0].wave.workgroup.is_none() {
                missing.note(group[0].wave.why_no_launch_ids());
            }
        }
        let queues = &self.snapshot.queues;
        let has_waves: BTreeSet<_> = observed.iter().filter_map(|one| one.wave.queue).collect();
        findings.extend(
            (0..queues.len())
                .filter(|index| !has_waves.contains(index))
                .filter_map(|index| self.queue_finding(index)),
        );
        let interval = |queue: &Queue| {
            let earlier = queue.earlier.as_ref()?;
            queue.state.time_ns.checked_sub(earlier.time_ns)
        };
        let interval_ms = queues
            .iter()
            .filter_map(interval)
            .min()
            .map(|time| time / 1_000_000);
        let signals = self.signals();
        for queue in queues {
            if let Some(first) = findings.iter_mut().find(|it| it.queue == queue.id) {
                first.waiters = copies::waiters(Carrier::Kernel(queue), self.snapshot, &signals);
            }
        }
        findings.extend(self.snapshot.copy_queues.iter().filter_map(|queue| {
            copies::finding(queue, self.snapshot, &signals, interval_ms.unwrap_or(0))
        }));
        copies::sort(&mut findings);

        let activities: BTreeSet<_> = findings
            .iter()
            .map(|finding| finding.kind)
            .chain(groups.keys().map(|key| key.0))
            .collect();
        let mut state = match activities.last() {
            None => Progress::Idle,
            _ if activities.contains(&Activity::Advancing) => Progress::Slow,
            Some(Activity::Unknown) => Progress::Unknown,
            Some(_) => Progress::Stuck,
        };
        if state == Progress::Unknown {
            let is_copy = |it: &Finding| it.copy_engine && it.kind == Activity::Unknown;
            let why = match findings.iter().any(is_copy) {
                true => "a copy engine stayed at one packet, which a large copy may do",
                false => "some queue's waves could not be compared between two samples",
            };
            missing.note(Missing::new("progress", why));
        } else if state == Progress::Stuck
            && let Some(why) = copies::doubt(&findings, &self.snapshot.incident, &signals)
        {
            state = Progress::Unknown;
            missing.note(Missing::new("progress", why));
        }
        let first_wave = groups.values().next().map(|group| group[0].wave);
        let culprit = findings
            .first()
            .filter(|finding| state == Progress::Stuck && finding.waves > 0)
            .map(|finding| Culprit {
                kernel: finding.kernel.clone(),
                block: finding.block,
                thread: finding.polls.first().and_then(|poll| poll.thread),
                frames: finding.frames.clone(),
                confidence: Some(Confidence::Exact),
                wave: first_wave.map(|wave| wave.id.into()),
                waves: Some(finding.waves),
                ..Culprit::default()
            });

        Comparison {
            hang: Hang {
                state,
                interval_ms,
                findings,
            },
            culprit,
            first_wave,
        }
    }

    fn signals(&self) -> Signals<'_> {
        Signals {
            queues: &self.snapshot.queues,
            memory: self.memory,
            launches: self.launches,
            buffers: self.buffers,
        }
    }

    fn frames(&self, one: &Observed<'a>, site: u64) -> Vec<Frame> {
        let emulated = self.emulator.load(one.wave);
        let mut callers = emulated.callers();
        // The loop may call other functions: keep the calls that lead to the one that polls.
        let holds_site = |pc: u64| {
            emulated
                .program
                .body(pc)
                .is_some_and(|body| body.range.contains(&site))
        };
        if site != one.wave.site() && !holds_site(one.wave.pc) {
            let depth = callers.iter().position(|&address| holds_site(address));
            callers.drain(..depth.map_or(callers.len(), |depth| depth + 1));
        }
        emulated.code.call_stack(site, &callers)
    }

    fn poll(&self, emulated: &EmulatedWave, polled: &Polled, budget: &Budget) -> Poll {
        let (address, shared) = match polled.space {
            Space::Global(address) => (address, false),
            Space::Shared(offset) | Space::Private(offset) => (offset.into(), true),
        };
        let place = emulated.wave.queue.zip(emulated.wave.packet_index);
        let packet = place.and_then(|(queue, index)| self.launches.packet(queue, index));
        let moment = packet.map_or(Moment::Unknown, |it| self.launches.moment(&it));
        let (name, allocation) = blocks::with(moment, self.snapshot, |buffers| {
            let buffer = buffers.live(address).filter(|_| !shared);
            let name = origin::name(emulated, buffers, budget, polled);
            (name, buffer.map(|it| self.stacks.buffer(it)))
        });
        Poll {
            name,
            address: Address(address),
            shared,
            size: polled.size,
            value: polled.value,
            allocation,
            thread: None,
            holder: None,
        }
    }

    /// The words that a wave's loop polls. If there are none, the one that it has read once, and
    /// the pc of its test.
    fn polls(&self, one: &Observed<'a>, budget: &Budget) -> (Vec<Poll>, Option<(Poll, u64)>) {
        let Some(spin) = &one.spin else {
            return (Vec::new(), None);
        };
        let emulated = &self.emulator.load(one.wave);
        let thread = |lane| emulated.threads()?.in_lane(lane);
        let holder = holder::lane(emulated, spin).and_then(thread);
        let poll = |polled: &Polled| Poll {
            thread: holder.and(thread(polled.lane)),
            holder,
            ..self.poll(emulated, polled, budget)
        };
        let read_once = (spin.polls.is_empty()).then(|| origin::read_once(emulated, budget, spin));
        (
            spin.polls.iter().map(poll).collect(),
            read_once.flatten().map(|(word, test)| (poll(&word), test)),
        )
    }

    fn waves_finding(
        &self,
        group: &[&Observed<'a>],
        all: &[Observed<'a>],
        budget: &Budget,
    ) -> Finding {
        let first = group[0];
        let (polls, read_once) = self.polls(first, budget);
        let (read_once, test) = read_once.unzip();
        let mut frames = self.frames(first, first.site());
        // What is left of such a loop may have no line. Its condition has.
        if let Some(test) = test.filter(|_| frames.iter().all(|frame| frame.line.is_none())) {
            frames = self.frames(first, test);
        }
        let is_awaited = |other: &&Observed| {
            first.activity == Activity::Barrier
                && other.activity != Activity::Barrier
                && other.wave.leader.is_some()
                && other.wave.leader == first.wave.leader
        };
        Finding {
            kind: first.activity,
            queue: first
                .wave
                .queue_in(self.snapshot)
                .map_or(0, |queue| queue.id),
            gpu: Some(first.wave.gpu as u32),
            kernel: first
                .wave
                .kernel_in(self.snapshot, self.emulator.code)
                .and_then(|kernel| kernel.name.clone()),
            waves: group.len() as u64,
            block: first.wave.workgroup,
            frames,
            polls,
            read_once,
            waiting_for: all
                .iter()
                .find(is_awaited)
                .map(|other| self.frames(other, other.site()))
                .unwrap_or_default(),
            ..Finding::default()
        }
    }

    /// What a queue without waves is doing; none if it has nothing to do.
    fn queue_finding(&self, position: usize) -> Option<Finding> {
        let queue = &self.snapshot.queues[position];
        let moved = queue
            .earlier
            .as_ref()
            .map(|earlier| earlier.read_index != queue.state.read_index);
        let is_empty = queue.state.pending().is_empty();
        let signals = if is_empty || moved == Some(true) {
            Vec::new()
        } else {
            self.signals().awaited_by(queue)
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
        let reader = self.signals();
        let copy = reader
            .head(Carrier::Kernel(queue))
            .filter(|_| queue.internal);
        Some(Finding {
            kind,
            copy: copy.map(|it| reader.describe(it)),
            queue: queue.id,
            gpu: queue.gpu,
            kernel,
            signals,
            ..Finding::default()
        })
    }
}
