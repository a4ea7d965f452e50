//! Finds the culprit, the cause and the launch; or, for a dump, what the GPU is waiting for.
//!
//! A wrong claim is worse than a missing one: every fact here is derived, or else left out. This
//! file runs the stages. Each is given only what it needs, and fails alone.

mod access;
mod blocks;
mod budget;
mod buffers;
mod cause;
mod check;
mod code_fault;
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
mod names;
mod replay;
mod retrace;
mod scope;
mod shared_values;
mod way;
mod why;

use rocr_debug_snapshot::{Incident, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::code::LoadedCode;
use crate::host_symbols::HostSymbols;
use crate::missing::MissingLog;
use crate::model::{Cause, Culprit, Dispatch, Hang, Kind, Missing};
use crate::process_memory::ProcessMemory;
use crate::wave::{Reasons, Wave, WaveDecoder};
use blocks::Moment;
use buffers::Buffers;
use cause::Case;
use code_fault::BadCall;
use culprit::Blame;
use derivation::Derivation;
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

pub(crate) fn diagnose(evidence: &Evidence) -> Diagnosis {
    let &Evidence {
        snapshot,
        waves,
        kind,
        gpu,
        code,
        memory,
        host_symbols,
        missing,
    } = evidence;
    let stacks = HostStacks {
        modules: &snapshot.host_modules,
        symbols: host_symbols,
        backward_calls: &snapshot.backward_calls,
        memory,
    };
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
    match kind {
        Kind::MemoryFault => stages.memory_fault(),
        Kind::Trap if snapshot.incident == Incident::Breakpoint => stages.stop(Reasons::DEBUG_TRAP),
        Kind::Trap if !stages.scope.stopped_by(Reasons::ASSERT_TRAP).is_empty() => {
            stages.stop(Reasons::ASSERT_TRAP)
        }
        Kind::Trap => stages.stop(Reasons::ANY_TRAP),
        Kind::IllegalInstruction => stages.stop(Reasons::ILLEGAL_INSTRUCTION),
        Kind::AluException => stages.stop(Reasons::ALU),
        Kind::QueueError | Kind::HardwareException => stages.without_wave(),
        Kind::Hang | Kind::Requested => stages.hang(),
        Kind::Unknown | Kind::Unrecognised(_) => Diagnosis::default(),
    }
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
            hang: None,
        }
    }

    fn without_wave(&self) -> Diagnosis {
        Diagnosis {
            culprit: self
                .missing
                .attempt("culprit", || self.blame_pending())
                .flatten(),
            dispatch: self.launch(self.scope.only_pending()),
            ..Diagnosis::default()
        }
    }

    fn memory_fault(&self) -> Diagnosis {
        let fault = fault::of(&self.scope, &self.buffers, self.launches);
        let faulted = self.scope.stopped_by(if fault.page.is_some() {
            Reasons::MEMORY_VIOLATION
        } else {
            Reasons::MEMORY
        });
        let call = self
            .missing
            .attempt("culprit", || self.bad_call(&faulted, fault.page));
        if let Some(diagnosis) = call.flatten() {
            return diagnosis;
        }
        let search = self.missing.attempt("culprit", || {
            let suspect = fault::find(&self.emulator, &self.scope, &fault, &faulted);
            let culprit = match &suspect {
                Some(suspect) => Some(Culprit {
                    waves: Some(faulted.len() as u64).filter(|&count| count != 0),
                    ..Blame::new(&suspect.emulated, self.missing)
                        .fault(suspect, fault.page.is_some())
                }),
                None => self.blame_pending(),
            };
            (suspect, culprit)
        });
        let searched = search.is_some();
        let (suspect, mut culprit) = search.unwrap_or_default();
        let same_launch =
            |a: &Wave, b: &Wave| (a.queue, a.packet_index) == (b.queue, b.packet_index);
        let packet = match (&suspect, &faulted[..]) {
            (Some(suspect), _) => self.packet_of(&suspect.emulated.wave),
            (None, _) if searched => self.scope.only_pending(),
            (None, [first, rest @ ..]) if rest.iter().all(|wave| same_launch(wave, first)) => {
                self.packet_of(first)
            }
            (None, _) => None,
        };
        let mut dispatch = self.launch(packet);
        let judge = |buffers: &Buffers| {
            let snapshot = self.evidence.snapshot;
            let unloaded = (packet.zip(fault.page)).and_then(|(it, page)| {
                code_fault::unloaded_kernel(snapshot, self.stacks, &it, page)
            });
            let derivation = suspect.as_ref().and_then(Derivation::of);
            let case = Case {
                snapshot,
                code: self.evidence.code,
                buffers,
                stacks: self.stacks,
                launches: self.launches,
                page: fault.page,
                gpu: self.evidence.gpu,
                suspect: suspect.as_ref(),
                derivation: derivation.as_ref(),
                access: culprit.as_ref().and_then(|culprit| culprit.access),
                packet,
                dispatch: dispatch.as_ref(),
            };
            unloaded.map_or_else(|| case.verdict(), |cause| Ok((cause, None)))
        };
        // The rules take an absent fact as one that cannot be known, and would judge by less.
        let verdict = if searched && packet.is_some() == dispatch.is_some() {
            self.missing.attempt("cause", || self.as_at(packet, judge))
        } else {
            Some(Err(Missing::new("cause", "it rests on a part that failed")))
        };
        let verdict = verdict.and_then(|it| it.map_err(|why| self.missing.note(why)).ok());
        let (cause, guilty) = verdict.unzip();
        if let Some(dispatch) = &mut dispatch {
            if let Some((packet, offset)) = packet.as_ref().zip(guilty.flatten()) {
                let decoder = launch::Decoder {
                    packet,
                    buffers: &self.buffers,
                    memory: self.evidence.memory,
                    missing: self.missing,
                };
                decoder.mark_guilty(self.evidence.code, &mut dispatch.arguments, offset);
            }
            if let Some(culprit) = culprit.as_mut().filter(|it| it.wave.is_some()) {
                culprit.kernel = culprit.kernel.take().or_else(|| dispatch.kernel.clone());
            }
        }
        Diagnosis {
            culprit,
            cause,
            dispatch,
            hang: None,
        }
    }

    fn bad_call(&self, faulted: &[&Wave<'a>], page: Option<u64>) -> Option<Diagnosis> {
        let astray = faulted
            .iter()
            .filter(|it| self.evidence.code.loaded_at(it.pc).is_none());
        let emulated = self
            .emulator
            .load(astray.min_by_key(|it| it.thread_order())?);
        let call = BadCall::of(&emulated, page)?;
        let dispatch = self.launch(self.packet_of(&emulated.wave));
        Some(Diagnosis {
            culprit: Some(Culprit {
                waves: Some(faulted.len() as u64),
                ..Blame::new(&emulated, self.missing).call(&call)
            }),
            cause: Some(call.cause(&self.buffers, self.stacks, dispatch.as_ref())),
            dispatch,
            hang: None,
        })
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
            let why = "the wave cannot be tied to one packet of a queue";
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
