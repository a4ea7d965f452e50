//! What each wave is doing, from its two samples and a look ahead.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use rocr_debug_emulate::instruction::Reg;
use rocr_debug_snapshot::Queue;

use super::spin::{self, Spin};
use crate::diagnose::budget::Budget;
use crate::diagnose::emulator::Emulator;
use crate::model::Activity;
use crate::process_memory::ProcessMemory;
use crate::wave::Wave;

/// Instructions run ahead: for the first wave at each pc, and for all the others together.
const STEPS_FOR_FIRST_WAVES: usize = 100_000;
const STEPS_FOR_OTHER_WAVES: usize = 50_000;
const STEPS_TO_START: usize = 50;
/// How many waves of the earlier sample are tried for one that has no launch ids.
const MAX_COMPARISONS: usize = 64;

/// A wave, and what it is doing.
pub struct Observed<'a> {
    pub wave: &'a Wave<'a>,
    pub activity: Activity,
    pub spin: Option<Rc<Spin>>,
    /// Whether another wave of its block does the polling for it.
    pub is_relayed: bool,
}

impl Observed<'_> {
    /// The instruction that stands for it. The waves of one spin are at many pcs.
    pub fn site(&self) -> u64 {
        self.spin
            .as_ref()
            .and_then(|spin| spin.polls.first())
            .map_or(self.wave.site(), |poll| poll.pc)
    }
}

/// What running a wave on showed.
#[derive(Clone, Default)]
struct Outlook {
    spin: Option<Rc<Spin>>,
    /// Whether it may have found none for want of memory that cannot be read.
    lacked_memory: bool,
}

/// Whether two samples hold the same in every register but the `ignored`.
fn same_registers(now: &Wave, before: &Wave, ignored: &BTreeSet<Reg>) -> bool {
    let compared = |first: Reg, count: u32| {
        (0..count).filter(move |&n| !ignored.contains(&first.plus(n as u16)))
    };
    let vectors = now.registers.map_or(0, |registers| registers.vgpr_count());
    let is_ignored_vcc = |n: u32| {
        let half = now.registers.and_then(|it| n.checked_sub(it.vcc_sgpr()));
        half.is_some_and(|half| half < 2 && ignored.contains(&Reg::VCC.plus(half as u16)))
    };
    compared(Reg(0), Reg::VCC.0.into()).all(|n| is_ignored_vcc(n) || now.sgpr(n) == before.sgpr(n))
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

/// The waves in the order of their threads.
pub fn observe<'a>(
    emulator: &Emulator<'a>,
    memory: &ProcessMemory,
    waves: &'a [Wave<'a>],
    earlier: &[Wave],
) -> Vec<Observed<'a>> {
    let earlier = Earlier::new(earlier);
    let mut waves: Vec<_> = waves
        .iter()
        .filter(|wave| wave.registers.is_some() || !wave.reasons.is_empty())
        .collect();
    waves.sort_by_key(|wave| wave.thread_order());
    let budgets = [STEPS_FOR_FIRST_WAVES, STEPS_FOR_OTHER_WAVES].map(Budget::new);
    let mut first_at: HashMap<_, Outlook> = HashMap::new();
    let mut ranks: HashMap<Identity, usize> = HashMap::new();
    let observe = |wave: &'a Wave<'a>| {
        let place = (wave.queue, wave.packet_index, wave.pc);
        let budget = &budgets[usize::from(first_at.contains_key(&place))];
        let own = (!wave.halted && budget.spend(STEPS_TO_START)).then(|| {
            let (gaps, failures) = (memory.gaps(), memory.failures());
            let ahead = spin::look_ahead(&emulator.load(wave), budget);
            let is_blind = ahead.is_err() && memory.failures() != failures;
            let spin = ahead.ok().flatten().map(Rc::new);
            Outlook {
                lacked_memory: is_blind || spin.is_none() && memory.gaps() != gaps,
                spin,
            }
        });
        let first = first_at
            .entry(place)
            .or_insert_with(|| own.clone().unwrap_or_default());
        // Past the limit, a wave is taken to be in the loop of the first one at its pc.
        let outlook = own
            .filter(|_| !budget.is_spent())
            .unwrap_or_else(|| first.clone());
        let rank = *ranks
            .entry(identity(wave))
            .and_modify(|rank| *rank += 1)
            .or_default();
        let activity = activity(emulator, wave, &outlook, |test| {
            earlier.had(wave, rank, test)
        });
        Observed {
            wave,
            activity,
            spin: outlook.spin.filter(|_| activity == Activity::Spinning),
            is_relayed: false,
        }
    };
    let mut observed: Vec<_> = waves.into_iter().map(observe).collect();
    follow_relays(&mut observed);
    observed
}

/// A wave that polls what another of its block relays is in the spin of that one.
fn follow_relays(observed: &mut [Observed]) {
    let block = |one: &Observed| Some((one.wave.queue, one.wave.leader?));
    let relaying = |one: &Observed| {
        let spin = one.spin.as_ref().filter(|spin| !spin.relays.is_empty())?;
        Some((block(one)?, Rc::clone(spin)))
    };
    let relaying: HashMap<_, _> = observed.iter().filter_map(relaying).collect();
    for one in observed {
        if let Some(source) = block(one).and_then(|block| relaying.get(&block))
            && let Some(own) = one.spin.as_mut().filter(|own| !own.polls.is_empty())
            && (own.polls.iter()).all(|poll| source.relays.contains(&poll.space))
        {
            *own = Rc::clone(source);
            one.is_relayed = true;
        }
    }
}

fn activity(
    emulator: &Emulator,
    wave: &Wave,
    outlook: &Outlook,
    had: impl Fn(&dyn Fn(&Wave) -> bool) -> Option<bool>,
) -> Activity {
    if wave.halted || !wave.reasons.is_empty() {
        return Activity::Halted;
    }
    if !wave
        .queue_in(emulator.snapshot)
        .is_some_and(was_sampled_twice)
    {
        return Activity::Unknown;
    }
    let unchanged =
        had(&|before| before.pc == wave.pc && same_registers(wave, before, &BTreeSet::new()));
    let at_barrier = || {
        let body = emulator.program(wave).body(wave.pc);
        body.is_some_and(|body| {
            [body.at(wave.pc), body.before(wave.pc)]
                .into_iter()
                .flatten()
                .any(|near| near.is_barrier())
        })
    };
    let spin = outlook.spin.as_deref();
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
        // Where the code or the polled word cannot be read, a spin looks like progress.
        (Some(false), None)
            if !outlook.lacked_memory && emulator.program(wave).at(wave.pc).is_some() =>
        {
            Activity::Advancing
        }
        _ => Activity::Unknown,
    }
}
