//! The stages for a memory fault: of a call, of a copy, or of a kernel's access.

use super::blocks::{self, Moment};
use super::buffers::Buffers;
use super::cause::{Case, LONGEST_FAULT_DELAY_NS};
use super::code_fault::{self, BadCall};
use super::copy_fault::BadCopy;
use super::culprit::Blame;
use super::derivation::Derivation;
use super::fault::Finished;
use super::launch;
use super::{Diagnosis, Evidence, Stages, copies, fault};
use crate::model::{Address, Confidence, Culprit, Missing};
use crate::wave::{Reasons, Wave};

impl<'a> Stages<'a> {
    pub(super) fn memory_fault(&self) -> Diagnosis {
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
        let is_runtimes = |wave: &&Wave| {
            wave.queue_in(self.evidence.snapshot)
                .is_some_and(|it| it.internal)
        };
        let copy = (fault.page.filter(|_| faulted.iter().all(is_runtimes)))
            .and_then(|page| self.missing.attempt("culprit", || self.bad_copy(page))?);
        if let Some(diagnosis) = copy {
            return diagnosis;
        }
        let search = self.missing.attempt("culprit", || {
            let suspect = fault::find(&self.emulator, &self.scope, &fault, &faulted, &|| {
                self.finished_before(fault.page)
            });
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
            (None, _) if searched => self.scope.only_suspect(),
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
                copy: None,
            };
            unloaded.map_or_else(|| case.verdict(), |cause| Ok((cause, None)))
        };
        // The rules take an absent fact as one that cannot be known, and would judge by less.
        let verdict = if searched && packet.is_some() == dispatch.is_some() {
            self.missing.attempt("cause", || self.as_at(packet, judge))
        } else {
            Some(Err(Missing::new(
                "cause",
                "it depends on a part that failed",
            )))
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
        let record = packet.and_then(|it| self.launches.record(&it));
        let copy =
            record.and_then(|it| copies::of_launch(self.evidence.snapshot, self.evidence.code, it));
        Diagnosis {
            culprit,
            cause,
            dispatch,
            copy: copy.map(|it| it.describe(&self.buffers, self.stacks)),
            hang: None,
        }
    }

    /// The launches that have just finished, and at whose time nothing was mapped on a page. When
    /// one ended is not known, so an old one counts only if no other work can be behind the fault.
    fn finished_before(&self, page: Option<u64>) -> Vec<Finished<'a>> {
        let snapshot = self.evidence.snapshot;
        let launched = snapshot.dispatches.iter().map(|it| &it.launched);
        let asked = launched.chain(snapshot.transfers.iter().map(|it| &it.asked));
        let latest = asked.map(|it| it.time_ns).max();
        let is_idle = self.scope.pending.is_empty() && self.launches.copies.is_empty();
        let suspect = |packet| {
            let (page, time) = page.zip(self.launches.time(&packet))?;
            let is_last_work = is_idle && latest == Some(time);
            let is_recent = snapshot.time_ns.saturating_sub(time) < LONGEST_FAULT_DELAY_NS;
            let was_vacant = self.buffers.holder(page, time).is_none();
            (was_vacant && (is_last_work || is_recent)).then_some(Finished {
                packet,
                is_last_work,
            })
        };
        let finished = (self.launches).just_finished(self.scope.gpu, self.evidence.memory);
        finished.into_iter().filter_map(suspect).collect()
    }

    fn bad_copy(&self, page: u64) -> Option<Diagnosis> {
        let &Evidence {
            snapshot,
            gpu,
            code,
            memory,
            ..
        } = self.evidence;
        let bad = BadCopy::find(&self.launches.copies, gpu, page, memory)?;
        let moment = Moment::At(bad.copy.transfer.asked.time_ns);
        blocks::with(moment, snapshot, |buffers| {
            let case = Case {
                snapshot,
                code,
                buffers,
                stacks: self.stacks,
                launches: self.launches,
                page: Some(page),
                gpu,
                suspect: None,
                derivation: None,
                access: Some(bad.access),
                packet: None,
                dispatch: None,
                copy: Some(bad),
            };
            let verdict = case.verdict().map_err(|why| self.missing.note(why));
            Some(Diagnosis {
                culprit: Some(Culprit {
                    access: Some(bad.access),
                    address: Some(Address(bad.address)),
                    confidence: Some(Confidence::Matched),
                    evidence: Some(
                        "this copy was under way, and covers the faulting page".to_owned(),
                    ),
                    ..Culprit::default()
                }),
                cause: verdict.ok().map(|verdict| verdict.0),
                copy: Some(bad.copy.describe(buffers, self.stacks)),
                ..Diagnosis::default()
            })
        })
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
            ..Diagnosis::default()
        })
    }
}
