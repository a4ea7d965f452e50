//! Which reading of each unknown hardware behaviour the steps showed. The names are those of
//! `rocr-sim --list-unknowns`, so that a card's table says how to set up the simulator.

mod approximation;

use std::collections::BTreeSet;

use rocr_debug_snapshot::isa::LaunchIdLayout;
use rocr_debug_snapshot::packet::PACKET_SIZE;

use self::approximation::approximation;
use super::check::has_unread_waves;
use super::child::Played;
use super::machine::Machine;
use super::probe::{self, IDLE_INSTRUCTIONS, Position, ProbeWave};
use super::scene::{BEFORE_LOAD, DATA, PAGE};
use super::step::{Step, Truth};

/// For a behaviour that fits no reading.
const OTHER: &str = "OTHER";
const NOT_APPLICABLE: &str = "n/a";
const NOT_SEEN: &str = "not seen";

/// A reading, and what was seen or why nothing was.
pub type Reading = (&'static str, String);

/// Each switch with its reading.
pub fn all(machine: &Machine, steps: &[Played]) -> [(&'static str, Reading); 10] {
    let load = find(steps, Step::LoadProbe);
    let evidence = Evidence {
        machine,
        steps,
        loads: load.map(probe::waves).unwrap_or_default(),
    };
    let seen = |reading: Option<Reading>, why: &str| reading.unwrap_or((NOT_SEEN, why.into()));
    let of_load = |reading| seen(reading, "no wave was saved with a failed load");
    let of_pc = |reading| match machine.driver_moves_stopped_waves() {
        true => (
            NOT_SEEN,
            "the runtime has no trap handler, so the driver moves a stopped wave's pc".into(),
        ),
        false => seen(reading, "no wave was saved with that access failed"),
    };
    let results = evidence.truth(Step::Healthy).map(|it| &*it.reciprocals);
    [
        ("xnack", of_pc(evidence.xnack())),
        ("failed-load", of_load(evidence.failed_load())),
        ("good-lanes", of_load(evidence.good_lanes())),
        ("run-on", of_pc(evidence.run_on())),
        ("store-in-flight", of_pc(evidence.store_in_flight())),
        (
            "untrapped-exception",
            of_load(evidence.untrapped_exception()),
        ),
        (
            "approximation",
            seen(results.and_then(approximation), "there are no results"),
        ),
        (
            "fault-page",
            seen(
                evidence.fault_page(),
                "it takes two saved waves with failed loads",
            ),
        ),
        (
            "fault-reason",
            seen(
                evidence.fault_reason(),
                "it takes a bad read and a bad write",
            ),
        ),
        (
            "old-launch-ids",
            seen(evidence.old_launch_ids(), "no running wave was saved"),
        ),
    ]
}

fn find(steps: &[Played], step: Step) -> Option<&Played> {
    steps.iter().find(|it| it.step == step)
}

struct Evidence<'a> {
    machine: &'a Machine,
    steps: &'a [Played],
    /// The waves of the load probe.
    loads: Vec<ProbeWave<'a>>,
}

impl Evidence<'_> {
    fn truth(&self, step: Step) -> Option<&Truth> {
        find(self.steps, step)?.truth.as_ref()
    }

    /// The waves whose load has failed: they say so, or have passed the wait for it.
    fn failed(&self) -> impl Iterator<Item = &ProbeWave<'_>> {
        let is_done = |it: &ProbeWave| it.has_failed || it.position == Position::Beyond;
        self.loads
            .iter()
            .filter(move |it| it.tag > 0 && is_done(it))
    }

    /// The first and the last position of those.
    fn stops(&self) -> Option<(Position, Position)> {
        span(self.failed())
    }

    /// What every second lane of those holds, from lane `first`.
    fn lanes(&self, first: usize) -> Option<BTreeSet<u32>> {
        let lanes = self
            .failed()
            .flat_map(|it| it.loaded.iter().skip(first).step_by(2));
        Some(lanes.copied().collect::<BTreeSet<_>>()).filter(|it| !it.is_empty())
    }

    fn xnack(&self) -> Option<Reading> {
        let stops = self.stops()?;
        let seen = format!("waves stopped {}", describe(stops));
        Some(match (stops, self.machine.platform.xnack) {
            ((_, Position::OnAccess), Some(false)) => (OTHER, seen + ", though XNACK is off"),
            ((_, Position::OnAccess), _) => ("on", seen),
            ((Position::OnAccess, _), _) => (OTHER, seen),
            (_, Some(true)) => (OTHER, seen + ", though XNACK is on"),
            _ => ("off", "no wave stopped on the access".into()),
        })
    }

    fn failed_load(&self) -> Option<Reading> {
        let values = self.lanes(1)?;
        Some(match *Vec::from_iter(values.iter().copied()) {
            [BEFORE_LOAD] => ("keep", "the bad lanes kept what they held".into()),
            [0] => ("zero", "the bad lanes got 0".into()),
            _ => {
                let is_mixed = [BEFORE_LOAD, 0, DATA].iter().any(|it| values.contains(it));
                let reading = if is_mixed || values.len() == 1 {
                    OTHER
                } else {
                    "garbage"
                };
                (
                    reading,
                    format!(
                        "the bad lanes held {BEFORE_LOAD:#x}, and got {}",
                        sample(&values)
                    ),
                )
            }
        })
    }

    fn good_lanes(&self) -> Option<Reading> {
        let values = self.lanes(0)?;
        Some(match (values.contains(&DATA), values.len()) {
            (true, 1) => ("complete", "the other lanes got their data".into()),
            (false, _) => (
                "drop",
                format!("the other lanes hold {}, not their data", sample(&values)),
            ),
            (true, _) => (
                OTHER,
                format!("only some got their data, {DATA:#x}: {}", sample(&values)),
            ),
        })
    }

    fn run_on(&self) -> Option<Reading> {
        let stops = self.stops()?;
        let reading = match stops {
            (_, Position::OnAccess) => {
                return Some((NOT_APPLICABLE, "waves stop on the access".into()));
            }
            (Position::Beyond, _) if self.machine.has_traps_off() => {
                return Some((NOT_APPLICABLE, "a fault stops no wave".into()));
            }
            (Position::OnAccess, _) | (_, Position::Beyond) => OTHER,
            (_, Position::After(0)) => "shortest",
            (Position::After(IDLE_INSTRUCTIONS), _) => "longest",
            (first, last) if first == last => OTHER,
            _ => "varied",
        };
        let count = self.failed().count();
        Some((
            reading,
            format!("{count} waves stopped {}", describe(stops)),
        ))
    }

    fn store_in_flight(&self) -> Option<Reading> {
        if let (NOT_APPLICABLE, why) = self.run_on()? {
            return Some((NOT_APPLICABLE, why));
        }
        let played = find(self.steps, Step::StoreProbe)?;
        let report = played.report.as_ref().ok()?;
        if has_unread_waves(report) {
            return None;
        }
        if report.wave_count == 0 {
            return Some((
                "end",
                "every wave ended with its bad store in flight".into(),
            ));
        }
        let mut waves = probe::waves(played);
        waves.retain(|it| it.has_failed);
        let stops = span(waves.iter())?;
        let at_end = Position::After(IDLE_INSTRUCTIONS);
        let is_in_time = |it: &ProbeWave| it.tag == 1 && it.position == at_end;
        let (reading, seen) = match stops.0 {
            Position::OnAccess | Position::Beyond => (OTHER, &*describe(stops)),
            first if first < at_end => ("trap", &*describe(stops)),
            _ if waves.iter().any(is_in_time) => ("trap", "before they released their VGPRs"),
            _ if self.machine.isa.registers.releases_vgprs => {
                ("late", "at s_endpgm, but none before it released its VGPRs")
            }
            _ if self.stops()?.0 == at_end => (
                "trap or late",
                "at s_endpgm; where waves run on so far and keep their VGPRs, the two are alike",
            ),
            _ => (
                "late",
                "at s_endpgm, though a failed load stops them sooner",
            ),
        };
        Some((reading, format!("waves stopped {seen}")))
    }

    fn untrapped_exception(&self) -> Option<Reading> {
        if !self.machine.has_traps_off() {
            return Some((
                NOT_APPLICABLE,
                format!("{} runs a trap handler", self.machine.isa.name),
            ));
        }
        Some(match self.stops()? {
            (Position::Beyond, _) => ("ignore", "waves passed the wait for a failed load".into()),
            (_, Position::Beyond) => (
                OTHER,
                "only some waves passed the wait for a failed load".into(),
            ),
            _ => ("halt", "no wave passed the wait for a failed load".into()),
        })
    }

    fn fault_page(&self) -> Option<Reading> {
        let truth = self.truth(Step::LoadProbe)?;
        let page = truth.fault?.page;
        let orders: BTreeSet<u64> = self.failed().map(|it| it.tag.into()).collect();
        let count = Some(orders.len()).filter(|&count| count > 1)?;
        let place = orders
            .iter()
            .position(|order| truth.address + order * PAGE == page);
        let Some(place) = place.map(|it| it + 1) else {
            return Some((
                OTHER,
                format!("the runtime heard of {page:#x}, on which no saved wave failed"),
            ));
        };
        let reading = match place {
            1 => "first",
            _ if place == count => "last",
            _ => OTHER,
        };
        Some((
            reading,
            format!("the runtime heard of number {place} of {count} bad pages"),
        ))
    }

    fn fault_reason(&self) -> Option<Reading> {
        // `hsa_amd_memory_fault_reason_t`.
        const NOT_PRESENT: u32 = 1;
        const READ_ONLY: u32 = 2;
        let reasons = |step| Some(self.truth(step)?.fault?.reasons);
        let (read, write) = (reasons(Step::BadIndex)?, reasons(Step::UseAfterFree)?);
        let reading = match (read, write) {
            (NOT_PRESENT, NOT_PRESENT) => "page-table",
            (0, READ_ONLY) => "access",
            (0, 0) => "none",
            _ => OTHER,
        };
        Some((
            reading,
            format!("an unmapped page gave reason {read:#x} for a read and {write:#x} for a write"),
        ))
    }

    fn old_launch_ids(&self) -> Option<Reading> {
        let isa = self.machine.isa;
        if !self.machine.is_on_old_path {
            return Some((
                NOT_APPLICABLE,
                "this matters only without debug support".into(),
            ));
        }
        if isa.launch_ids != LaunchIdLayout::PacketInTtmp6 || isa.driver.launch_ids_on_request {
            return Some((
                NOT_APPLICABLE,
                format!(
                    "without debug support, ttmp6 need not name a packet on {}",
                    isa.name
                ),
            ));
        }
        // The runtime's handler rewrites the register, so this takes the wave that made no mistake.
        let bystander = self.loads.iter().find(|it| it.tag == 0 && !it.has_failed)?;
        let (word, truth) = (bystander.ttmp6?, self.truth(Step::LoadProbe)?);
        let (index, address) = (
            truth.packet_index,
            truth.ring + truth.packet_index * PACKET_SIZE,
        );
        let reading = match word {
            _ if word == address as u32 => "address",
            _ if u64::from(word & 0x1ff_ffff) == index => "index",
            _ => OTHER,
        };
        Some((
            reading,
            format!("ttmp6 held {word:#x} for packet {index} at {address:#x}"),
        ))
    }
}

fn span<'a>(waves: impl Iterator<Item = &'a ProbeWave<'a>>) -> Option<(Position, Position)> {
    let positions: BTreeSet<_> = waves.map(|it| it.position).collect();
    Some((*positions.first()?, *positions.last()?))
}

fn describe((first, last): (Position, Position)) -> String {
    let one = |position| match position {
        Position::OnAccess => "on the access".into(),
        Position::After(IDLE_INSTRUCTIONS) => {
            format!("after all {IDLE_INSTRUCTIONS} idle instructions")
        }
        Position::After(count) => format!("after {count} of {IDLE_INSTRUCTIONS} idle instructions"),
        Position::Beyond => "past the instruction that follows the idle ones".into(),
    };
    match (first, last) {
        _ if first == last => one(first),
        (Position::After(first), Position::After(last)) => {
            format!("after {first} to {last} of {IDLE_INSTRUCTIONS} idle instructions")
        }
        _ => format!("from {} to {}", one(first), one(last)),
    }
}

fn sample(values: &BTreeSet<u32>) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<_> = values
        .iter()
        .take(SHOWN)
        .map(|it| format!("{it:#x}"))
        .collect();
    match values.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
