//! The stages for an access that `--check` has worked out. What is wrong is known; this names it.

use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::check::{self, Wrong};

use super::access::{BadAccess, Suspect, Verdict};
use super::buffers::Buffers;
use super::cause::Case;
use super::culprit::Blame;
use super::derivation::Derivation;
use super::launch::{Decoder, Packet};
use super::{Diagnosis, Stages};
use crate::model::{Confidence, Culprit};
use crate::wave::Wave;

impl<'a> Stages<'a> {
    pub(super) fn bad_access(&self, found: &check::BadAccess) -> Diagnosis {
        let packet = self.scope.pending.first().copied();
        let mut dispatch = self.launch(packet);
        let suspect = packet.and_then(|it| self.suspect(&it, found));
        let Some((suspect, access)) = suspect.as_ref().and_then(|it| Some((it, it.access()?)))
        else {
            return Diagnosis {
                dispatch,
                ..Diagnosis::default()
            };
        };
        let evidence = match found.is_first {
            true => "worked out from the launch, not observed",
            false => "worked out from the launch, not observed; an earlier thread may do the same",
        };
        let culprit = self.missing.attempt("culprit", || Culprit {
            confidence: Some(Confidence::Computed),
            evidence: Some(evidence.into()),
            block: Some(found.block),
            thread: Some(found.thread),
            lanes: None,
            ..Blame::new(&suspect.emulated, self.missing).access(access)
        });
        let derivation = self
            .missing
            .attempt("the values behind the address", || Derivation::of(suspect));
        let judge = |buffers: &Buffers| {
            let case = Case {
                snapshot: self.evidence.snapshot,
                code: self.evidence.code,
                buffers,
                stacks: self.stacks,
                launches: self.launches,
                page: None,
                gpu: self.evidence.gpu,
                suspect: Some(suspect),
                derivation: derivation.as_ref().and_then(Option::as_ref),
                access: culprit.as_ref().and_then(|it| it.access),
                packet,
                dispatch: dispatch.as_ref(),
                copy: None,
            };
            case.computed(found)
                .map_err(|why| self.missing.note(why))
                .ok()
        };
        let (cause, guilty) = self
            .missing
            .attempt("cause", || self.as_at(packet, judge))
            .flatten()
            .unzip();
        if let (Some(dispatch), Some(packet), Some(offset)) =
            (&mut dispatch, &packet, guilty.flatten())
        {
            let decoder = Decoder {
                packet,
                buffers: &self.buffers,
                memory: self.evidence.memory,
                missing: self.missing,
            };
            decoder.mark_guilty(self.evidence.code, &mut dispatch.arguments, offset);
        }
        Diagnosis {
            culprit,
            cause,
            dispatch,
            ..Diagnosis::default()
        }
    }

    fn suspect(&self, packet: &Packet, found: &check::BadAccess) -> Option<Suspect<'a>> {
        let first = Wave::of_launch(
            self.evidence.snapshot,
            self.evidence.code,
            packet.position,
            packet.index,
        )?;
        let fields = &packet.fields;
        let size = |axis: usize| {
            (fields.grid_size[axis] - found.block[axis] * fields.workgroup_size[axis])
                .min(fields.workgroup_size[axis])
        };
        let [x, y, z] = found.thread;
        let number = x + size(0) * (y + size(1) * z);
        let lane = (number % first.lanes) as usize;
        let wave = Wave {
            workgroup: Some(found.block),
            wave_in_group: Some(number / first.lanes),
            ..first
        };
        let space = match found.wrong {
            Wrong::OutsideShared => Space::Shared(found.address as u32),
            _ => Space::Global(found.address),
        };
        let hit = BadAccess {
            pc: found.pc,
            lanes: 1 << lane,
            address: space.flat(),
            space,
            flat: space.flat(),
            address_lane: lane,
            way: None,
            callers: found.callers.clone(),
            reread: false,
        };
        Some(Suspect {
            emulated: self.emulator.load(&wave),
            verdict: Verdict {
                hit: Some(hit),
                ..Verdict::default()
            },
        })
    }
}
