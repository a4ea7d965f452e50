//! Finds the culprit, the cause and the launch; or, for a dump, what the GPU is waiting for.
//!
//! A wrong claim is worse than a missing one: every fact here is derived, or else left out.

mod buffers;
mod cause;
mod code;
mod culprit;
mod grid;
mod hang;
mod launch;
mod search;
mod subject;
mod trace;
pub(crate) mod units;
mod unwind;

use rocr_debug_snapshot::Incident;

use crate::Context;
use crate::model::{Address, Cause, CauseKind, Confidence, Culprit, Kind, Missing, Report};
use crate::wave::{Reasons, Wave};
use buffers::{Buffers, has_gpu};
use cause::Case;
use code::Programs;
use launch::{Launches, Packet};
use search::{Fault, Finding};
use subject::Subject;
use trace::Space;

/// Pending launches that are replayed when no wave explains a fault.
const MAX_REPLAYED_LAUNCHES: usize = 4;

/// Fills in the report's `culprit`, `cause`, `dispatch` and `hang`.
pub(crate) fn diagnose(cx: &Context, report: &mut Report) {
    let diagnosis = Diagnosis {
        cx,
        programs: Programs::new(cx),
        buffers: Buffers::new(cx.snapshot()),
        launches: Launches::new(cx),
        gpu: report.gpu.as_ref().map(|gpu| gpu.index),
    };
    match report.kind {
        Kind::MemoryFault => diagnosis.memory_fault(report),
        Kind::Trap if cx.snapshot().incident == Incident::Breakpoint => {
            diagnosis.stop(Reasons::DEBUG_TRAP, report)
        }
        Kind::Trap if !diagnosis.stopped_by(Reasons::ASSERT_TRAP).is_empty() => {
            diagnosis.stop(Reasons::ASSERT_TRAP, report)
        }
        Kind::Trap => diagnosis.stop(Reasons::ANY_TRAP, report),
        Kind::IllegalInstruction => diagnosis.stop(Reasons::ILLEGAL_INSTRUCTION, report),
        Kind::AluException => diagnosis.stop(Reasons::ALU, report),
        Kind::QueueError | Kind::HardwareException => _ = diagnosis.blame_pending(report),
        Kind::Hang | Kind::Requested => diagnosis.hang(report),
        Kind::Unknown | Kind::Unrecognised(_) => {}
    }
}

struct Diagnosis<'c, 's> {
    cx: &'c Context<'s>,
    programs: Programs<'c, 's>,
    buffers: Buffers<'s>,
    launches: Launches<'c, 's>,
    /// The GPU of the incident.
    gpu: Option<u32>,
}

impl<'c, 's> Diagnosis<'c, 's> {
    /// Whether the incident can have come from a queue.
    fn concerns(&self, gpu: Option<u32>, queue: Option<u64>) -> bool {
        let named = match self.cx.snapshot().incident {
            Incident::QueueError { queue, .. } => Some(queue),
            _ => None,
        };
        self.gpu.zip(gpu).is_none_or(|(a, b)| a == b)
            && named.zip(queue).is_none_or(|(a, b)| a == b)
    }

    fn waves(&self) -> impl Iterator<Item = &'c Wave<'s>> {
        let concerned = |wave: &&Wave| {
            self.concerns(
                Some(wave.gpu as u32),
                self.cx.queue(wave).map(|queue| queue.id),
            )
        };
        self.cx.waves().iter().filter(concerned)
    }

    fn stopped_by(&self, reasons: Reasons) -> Vec<&'c Wave<'s>> {
        self.waves()
            .filter(|wave| wave.reasons.intersects(reasons))
            .collect()
    }

    fn pending(&self) -> Vec<Packet<'s>> {
        let mut pending = self.launches.started(self.gpu);
        pending.retain(|packet| self.concerns(packet.queue.gpu, Some(packet.queue.id)));
        pending
    }

    /// Reports the launch of a wave.
    fn describe_launch(&self, wave: &Wave, report: &mut Report) -> Option<Packet<'s>> {
        let packet = wave
            .queue
            .zip(wave.packet_index)
            .and_then(|(queue, index)| self.launches.packet(queue, index));
        report.dispatch = packet.map(|packet| self.launches.describe(&packet, &self.buffers));
        if packet.is_none() {
            self.cx.missing(Missing::new(
                "launch",
                "the wave cannot be tied to one packet of a queue",
            ));
        }
        packet
    }

    /// An incident at which the wave stops on the spot.
    fn stop(&self, reasons: Reasons, report: &mut Report) {
        let waves = self.stopped_by(reasons);
        let Some(wave) = waves
            .iter()
            .min_by_key(|wave| (wave.exec == 0, culprit::thread_order(wave)))
        else {
            self.blame_pending(report);
            return;
        };
        report.culprit = Some(Culprit {
            waves: Some(waves.len() as u64),
            ..Subject::new(&self.programs, wave).blame_stop()
        });
        self.describe_launch(wave, report);
    }

    /// With no wave to go by, names the kernels that were pending, or else those that ended last.
    fn blame_pending(&self, report: &mut Report) -> Option<Packet<'s>> {
        let pending = self.pending();
        let only = pending.first().copied().filter(|_| pending.len() == 1);
        let mut candidates: Vec<_> = pending
            .iter()
            .map(|packet| self.launches.candidate(packet))
            .collect();
        if candidates.is_empty() && report.kind == Kind::MemoryFault {
            candidates = self.launches.last_finished(self.gpu);
        }
        if !matches!(report.kind, Kind::QueueError | Kind::HardwareException) {
            let why = match self.cx.snapshot().incident {
                Incident::MemoryFault { .. } => {
                    "no faulted wave was found: it has ended or was not saved, or a copy engine faulted"
                }
                _ => "no wave that stopped for this reason was found",
            };
            self.cx.missing(Missing::new("the guilty wave", why));
        }
        report.dispatch = only.map(|packet| self.launches.describe(&packet, &self.buffers));
        report.culprit = (!candidates.is_empty()).then(|| Culprit {
            kernel: report
                .dispatch
                .as_ref()
                .and_then(|dispatch| dispatch.kernel.clone()),
            confidence: Some(Confidence::Candidate),
            evidence: only.map(|_| "no other kernel can have been running".to_owned()),
            candidate_kernels: candidates,
            ..Culprit::default()
        });
        only
    }

    fn fault(&self) -> Fault<'_> {
        let page = match self.cx.snapshot().incident {
            Incident::MemoryFault { page, .. } => Some(page),
            _ => None,
        };
        let read_only = |page| {
            let by_ledger = self
                .buffers
                .live(page)
                .zip(self.gpu)
                .is_some_and(|(buffer, gpu)| has_gpu(buffer.read_only_for, gpu as usize));
            by_ledger || self.buffers.is_code(page)
        };
        let launched = self
            .pending()
            .iter()
            .filter_map(|packet| self.launches.time(packet))
            .min();
        let freed = page
            .and_then(|page| self.buffers.freed(page)?.freed.as_ref())
            .map(|freed| freed.time_ns);
        Fault {
            page,
            writes_only: page.is_some_and(read_only),
            recent_only: freed
                .zip(launched)
                .is_some_and(|(freed, launched)| freed > launched),
            buffers: &self.buffers,
        }
    }

    /// Looks among the waves that faulted, then among the others, whose store may yet be in flight,
    /// and then among the threads that have ended.
    fn find(&self, fault: &Fault, faulted: Vec<&Wave<'s>>) -> Option<Finding<'c, 's>> {
        let suspect = search::among(&self.programs, fault, faulted);
        if suspect
            .as_ref()
            .is_some_and(|finding| finding.access().is_some() || !finding.verdict.doubts.is_empty())
        {
            return suspect;
        }
        let others = self
            .waves()
            .filter(|wave| !wave.reasons.intersects(Reasons::MEMORY))
            .collect();
        let ended = || {
            let mut pending = self.pending().into_iter().take(MAX_REPLAYED_LAUNCHES);
            pending.find_map(|packet| {
                search::in_launch(&self.programs, fault, packet.position, packet.index)
            })
        };
        let unmarked = search::among(&self.programs, fault, others).filter(Finding::is_proved);
        unmarked
            .or_else(|| suspect.is_none().then(ended)?)
            .or(suspect)
    }

    fn memory_fault(&self, report: &mut Report) {
        let fault = self.fault();
        let faulted = self.stopped_by(if fault.page.is_some() {
            Reasons::MEMORY_VIOLATION
        } else {
            Reasons::MEMORY
        });
        let count = Some(faulted.len() as u64).filter(|&count| count != 0);
        let finding = self.find(&fault, faulted);
        let packet = match &finding {
            Some(finding) => {
                report.culprit = Some(Culprit {
                    waves: count,
                    ..finding.blame(fault.page.is_some())
                });
                self.describe_launch(&finding.subject.wave, report)
            }
            None => self.blame_pending(report),
        };
        if let Some(page) = fault.page {
            report.culprit.get_or_insert_default().page = Some(Address(page));
        }
        report.cause = self
            .cause(&fault, finding.as_ref(), packet, report)
            .map_err(|missing| self.cx.missing(missing))
            .ok();
    }

    fn cause(
        &self,
        fault: &Fault,
        finding: Option<&Finding>,
        packet: Option<Packet>,
        report: &Report,
    ) -> Result<Cause, Missing> {
        let access = finding.and_then(Finding::access);
        let stack_size = finding.and_then(|finding| finding.subject.stack_size());
        let overflow = |needed: Option<u64>| {
            needed
                .zip(stack_size)
                .filter(|(needed, size)| needed > size)
                .map(|(needed, size)| cause::stack_overflow(needed, size))
        };
        let deep = overflow(finding.and_then(|finding| finding.subject.stack_depth()));
        match (access.map(|access| access.space), deep) {
            (Some(Space::Private(offset)), deep) => {
                let why = || Missing::new("cause", "the address lies in the thread's own stack");
                deep.or_else(|| overflow(Some(u64::from(offset) + 1)))
                    .ok_or_else(why)
            }
            (Some(Space::Shared(offset)), _) => {
                let size = packet.map_or(0, |packet| packet.fields.group_segment_size);
                let evidence = format!(
                    "byte {offset} of a block's shared memory, which has {}",
                    units::bytes(size.into())
                );
                Ok(Cause {
                    kind: CauseKind::Overrun,
                    evidence,
                    allocation: None,
                    offset: None,
                    argument: None,
                })
            }
            (None, Some(deep)) => Ok(deep),
            (_, deep) => {
                let address = access.map(|access| access.address).or(fault.page);
                let verdict = Case {
                    cx: self.cx,
                    buffers: &self.buffers,
                    gpu: self
                        .gpu
                        .ok_or_else(|| Missing::new("cause", "the faulting GPU is not known"))?
                        as usize,
                    address: address.ok_or_else(|| {
                        Missing::new(
                            "cause",
                            "the driver gives no address for an aperture violation",
                        )
                    })?,
                    to_the_byte: access.is_some(),
                    access: report.culprit.as_ref().and_then(|culprit| culprit.access),
                    origins: access.map_or(&[], |access| &access.origins),
                    dispatch: report.dispatch.as_ref(),
                    kernarg_address: packet.map(|packet| packet.fields.kernarg_address),
                    launch_time: packet.and_then(|packet| self.launches.time(&packet)),
                }
                .verdict();
                // A stack that has overflowed explains a pointer that nothing else does.
                deep.filter(|_| {
                    verdict
                        .as_ref()
                        .map_or(true, |cause| cause.kind == CauseKind::Wild)
                })
                .map_or(verdict, Ok)
            }
        }
    }
}
