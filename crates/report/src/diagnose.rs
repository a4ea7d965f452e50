//! Finds the culprit, the cause and the launch; or, for a dump, what the GPU is waiting for.
//!
//! A wrong claim is worse than a missing one: every fact here is derived, or else left out. This
//! file runs the stages. Each is given only what it needs, and fails alone.

mod access;
mod bad_access;
mod blocks;
mod budget;
mod buffers;
mod cause;
mod check;
mod code_fault;
mod copies;
mod copy_fault;
mod culprit;
mod derivation;
mod emulated_wave;
mod emulator;
mod extrapolation;
mod fault;
mod first_use;
#[cfg(test)]
mod fixtures;
mod grid;
mod hang;
mod hoisted;
mod host_stacks;
mod launch;
mod memory_fault;
mod names;
mod replay;
mod retrace;
mod scope;
mod shared_values;
mod way;
mod why;

use rocr_debug_snapshot::{Allocation, AllocationKind, Incident, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::code::LoadedCode;
use crate::host_symbols::HostSymbols;
use crate::missing::MissingLog;
use crate::model::{Cause, Culprit, Dispatch, Hang, Kind, Missing, Transfer};
use crate::process_memory::ProcessMemory;
use crate::wave::{Reasons, Wave, WaveDecoder};
use blocks::Moment;
pub(crate) use buffers::{Buffers, end};
use culprit::Blame;
use emulator::Emulator;
use hang::Samples;
use host_stacks::HostStacks;
use launch::{Launches, Packet};
use scope::Scope;

/// The parts of a report that are inferred.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Diagnosis {
    pub culprit: Option<Culprit>,
    pub cause: Option<Cause>,
    pub dispatch: Option<Dispatch>,
    pub copy: Option<Transfer>,
    pub hang: Option<Hang>,
}

impl Diagnosis {
    /// Whether `other` has a field or an item, at any depth, that this has not.
    pub fn lacks_facts_of(&self, other: &Self) -> bool {
        fn lacks(own: &Value, other: &Value) -> bool {
            match other {
                Value::Object(fields) => fields.iter().any(|(name, it)| lacks(&own[name], it)),
                Value::Array(items) => (0..items.len()).any(|at| lacks(&own[at], &items[at])),
                _ => own.is_null(),
            }
        }
        let [own, other] = [self, other].map(|it| serde_json::to_value(it).unwrap_or_default());
        lacks(&own, &other)
    }
}

/// All that the stages draw on.
pub(crate) struct Evidence<'a> {
    pub snapshot: &'a Snapshot,
    pub waves: &'a [Wave<'a>],
    pub kind: Kind,
    /// The GPU of the incident.
    pub gpu: Option<u32>,
    pub code: &'a LoadedCode<'a>,
    pub memory: &'a ProcessMemory<'a>,
    pub host_symbols: &'a HostSymbols<'a>,
    pub missing: &'a MissingLog,
}

impl<'a> Evidence<'a> {
    fn stacks(&self) -> HostStacks<'a> {
        HostStacks {
            modules: &self.snapshot.host_modules,
            symbols: self.host_symbols,
            backward_calls: &self.snapshot.backward_calls,
            memory: self.memory,
        }
    }
}

pub(crate) fn diagnose(evidence: &Evidence) -> Diagnosis {
    let &Evidence {
        snapshot,
        waves,
        kind,
        gpu,
        code,
        memory,
        missing,
        ..
    } = evidence;
    let stacks = evidence.stacks();
    let launches = Launches::new(snapshot, waves, code, &stacks);
    let stages = Stages {
        evidence,
        missing,
        scope: Scope::new(snapshot, waves, gpu, &launches),
        emulator: Emulator::new(snapshot, code, memory),
        buffers: Buffers::new(snapshot),
        stacks: &stacks,
        launches: &launches,
    };
    let diagnosis = match kind {
        Kind::MemoryFault => stages.memory_fault(),
        Kind::Trap if snapshot.incident == Incident::Breakpoint => stages.stop(Reasons::DEBUG_TRAP),
        Kind::Trap if !stages.scope.stopped_by(Reasons::ASSERT_TRAP).is_empty() => {
            stages.stop(Reasons::ASSERT_TRAP)
        }
        Kind::Trap => stages.stop(Reasons::ANY_TRAP),
        Kind::IllegalInstruction => stages.stop(Reasons::ILLEGAL_INSTRUCTION),
        Kind::AluException => stages.stop(Reasons::ALU),
        Kind::BadAccess => match &snapshot.incident {
            Incident::BadAccess(found) => stages.bad_access(found),
            _ => Diagnosis::default(),
        },
        Kind::HardwareException if is_ecc(&snapshot.incident) => Diagnosis::default(),
        Kind::QueueError | Kind::HardwareException => stages.without_wave(),
        Kind::Hang | Kind::Requested => stages.hang(),
        Kind::Unknown | Kind::Unrecognised(_) => Diagnosis::default(),
    };
    stages.note_unreadable_buffers();
    diagnosis
}

/// The blocks as they were for the snapshot's first launch.
pub(crate) fn blocks_at_launch(evidence: &Evidence) -> Vec<Allocation> {
    let (snapshot, stacks) = (evidence.snapshot, evidence.stacks());
    if snapshot.blocks.all.is_empty() && !snapshot.allocations.iter().any(|it| it.kind.is_block()) {
        return Vec::new();
    }
    let launches = Launches::new(snapshot, &[], evidence.code, &stacks);
    let first = launches.started(None).into_iter().next();
    blocks::at(
        first.map_or(Moment::Unknown, |it| launches.moment(&it)),
        snapshot,
    )
}

fn is_ecc(incident: &Incident) -> bool {
    matches!(incident, Incident::HardwareException { cause, .. } if cause & Incident::ECC != 0)
}

struct Stages<'a> {
    evidence: &'a Evidence<'a>,
    missing: &'a MissingLog,
    scope: Scope<'a>,
    emulator: Emulator<'a>,
    buffers: Buffers<'a>,
    stacks: &'a HostStacks<'a>,
    launches: &'a Launches<'a>,
}

impl<'a> Stages<'a> {
    /// An incident at which the wave stops on the spot.
    fn stop(&self, reasons: Reasons) -> Diagnosis {
        let waves = self.scope.stopped_by(reasons);
        let first = waves
            .iter()
            .min_by_key(|wave| (wave.exec == 0, wave.thread_order()));
        let Some(wave) = first else {
            return self.without_wave();
        };
        let (count, packet) = (Some(waves.len() as u64), self.packet_of(wave));
        let check = || {
            self.as_at(packet, |buffers| {
                check::failed(&self.emulator.load(wave), buffers, self.launches, packet)
            })
        };
        let is_failure = reasons == Reasons::ASSERT_TRAP;
        Diagnosis {
            culprit: self.blame_stop(wave).map(|culprit| Culprit {
                waves: count,
                ..culprit
            }),
            cause: is_failure
                .then(|| self.missing.attempt("cause", check)?)
                .flatten(),
            dispatch: self.launch(packet),
            ..Diagnosis::default()
        }
    }

    fn without_wave(&self) -> Diagnosis {
        Diagnosis {
            culprit: self
                .missing
                .attempt("culprit", || self.blame_pending())
                .flatten(),
            dispatch: self.launch(self.scope.only_suspect()),
            ..Diagnosis::default()
        }
    }

    /// Says so if a stage has wanted what only a GPU can read.
    fn note_unreadable_buffers(&self) {
        let holder = |&page: &u64| self.buffers.holder(page, u64::MAX);
        let pages = self.evidence.memory.unreadable_pages();
        let mut holders = pages
            .iter()
            .filter(|&&page| Some(page) != self.scope.incident.page())
            .filter_map(holder);
        if holders.any(|it| matches!(it.kind, AllocationKind::Mapped | AllocationKind::Ipc)) {
            let why = "the host cannot read the memory of hipMemMap, as in PyTorch's expandable segments, or an imported buffer";
            self.missing.note(Missing::new("values in memory", why));
        }
    }

    fn hang(&self) -> Diagnosis {
        let &Evidence {
            snapshot,
            waves,
            code,
            memory,
            missing,
            ..
        } = self.evidence;
        let mut diagnosis = Diagnosis::default();
        let compared = missing.attempt("progress", || {
            let earlier = WaveDecoder {
                snapshot,
                code,
                missing,
            }
            .earlier_waves();
            let samples = Samples {
                snapshot,
                memory,
                emulator: &self.emulator,
                stacks: self.stacks,
                launches: self.launches,
                buffers: &self.buffers,
            };
            samples.compare(waves, &earlier, missing)
        });
        if let Some(compared) = compared {
            diagnosis.dispatch = compared
                .first_wave
                .and_then(|wave| self.launch(self.packet_of(wave)));
            (diagnosis.hang, diagnosis.culprit) = (Some(compared.hang), compared.culprit);
        }
        // With traps off, a dump is the only report that such a wave gets.
        let fatal = Reasons::ILLEGAL_INSTRUCTION | Reasons::ASSERT_TRAP;
        let halted = waves.iter().filter(|wave| wave.reasons.intersects(fatal));
        if let Some(wave) = halted.min_by_key(|wave| wave.thread_order()) {
            diagnosis.culprit = self.blame_stop(wave);
            diagnosis.dispatch = self.launch(self.packet_of(wave));
        }
        diagnosis
    }

    fn blame_stop(&self, wave: &Wave<'a>) -> Option<Culprit> {
        let blame = || Blame::new(&self.emulator.load(wave), self.missing).stop();
        self.missing.attempt("culprit", blame)
    }

    fn blame_pending(&self) -> Option<Culprit> {
        culprit::among_launches(&self.scope, self.launches, self.evidence.kind, self.missing)
    }

    fn packet_of(&self, wave: &Wave) -> Option<Packet<'a>> {
        let place = wave.queue.zip(wave.packet_index);
        let packet = place.and_then(|(queue, index)| self.launches.packet(queue, index));
        if packet.is_none() {
            let why = "the wave cannot be tied to one launch";
            self.missing.note(Missing::new("launch", why));
        }
        packet
    }

    fn launch(&self, packet: Option<Packet>) -> Option<Dispatch> {
        let (packet, memory) = (packet?, self.evidence.memory);
        let describe = || {
            self.as_at(Some(packet), |buffers| {
                (self.launches).describe(&packet, buffers, memory, self.missing)
            })
        };
        self.missing.attempt("launch", describe)
    }

    /// Gives `work` the ledger with the blocks of a launch's time.
    fn as_at<T>(&self, packet: Option<Packet>, work: impl FnOnce(&Buffers) -> T) -> T {
        let moment = packet.map_or(Moment::Now, |it| self.launches.moment(&it));
        blocks::with(moment, self.evidence.snapshot, work)
    }
}
