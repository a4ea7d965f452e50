//! The cause of an access that `--check` has worked out.

use rocr_debug_emulate::expression::Expression;
use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::check::{BadAccess, Wrong};

use super::rules::{Finding, Region};
use super::{Case, Verdict, unknown, wording};
use crate::diagnose::buffers::{end, holds};
use crate::diagnose::names::Names;
use crate::diagnose::why::Why;
use crate::model::{Cause, CauseKind};

impl Case<'_> {
    pub fn computed(&self, found: &BadAccess) -> Verdict {
        let (suspect, nothing) = (
            self.suspect
                .ok_or_else(|| unknown("the thread is not known"))?,
            Expression::default(),
        );
        let expression = self.derivation.map_or(&nothing, |it| &it.expression);
        let names = Names::new(&suspect.emulated, expression, self.buffers);
        let why = Why {
            names: &names,
            launches: self.launches,
            packet: self.packet,
        };
        let inputs = |range| {
            self.derivation
                .map(|it| why.of_address(it, range))
                .unwrap_or_default()
        };
        if found.wrong == Wrong::OutsideShared {
            let (size, start) = (
                self.packet.map_or(0, |it| it.fields.group_segment_size),
                Space::Shared(0).flat(),
            );
            let offset = found.address as i64;
            let kind = if offset < 0 {
                CauseKind::Underrun
            } else {
                CauseKind::Overrun
            };
            let evidence = wording::shared_memory(
                if offset < 0 {
                    offset
                } else {
                    offset.max(size.into())
                },
                size,
            );
            return Ok((
                Cause {
                    inputs: inputs(start..start + u64::from(size)),
                    ..Cause::new(kind, evidence)
                },
                None,
            ));
        }
        let traced = self
            .derivation
            .map(|it| names.pointers(it.address).candidates)
            .unwrap_or_default();
        let pointer = found.pointer.map(|(value, source)| {
            let is_it = |it: &_| matches!(it, &super::Pointer { value: its, place, .. } if its == value && place.is_none_or(|it| Some(it) == source));
            traced.into_iter().find(is_it).unwrap_or_else(|| names.read_at(value, source))
        });
        let finding = self
            .finding(found)
            .ok_or_else(|| unknown("its buffer has been forgotten since"))?;
        // An access may begin in its buffer, and end outside.
        let address = match &finding {
            Finding::Outside(region) if holds(&region.range, found.address) => end(&region.range),
            _ => found.address,
        };
        let evidence = self
            .wording(pointer.as_ref(), address, true)
            .evidence(&finding);
        let inputs = match &finding {
            Finding::Outside(Region { range, .. }) | Finding::Wrapped(Region { range, .. }, _) => {
                inputs(range.address..end(range))
            }
            _ => pointer
                .as_ref()
                .map(|it| why.of_pointer(it))
                .unwrap_or_default(),
        };
        let evidence = match self.operation().filter(|_| address != found.address) {
            Some(op) => format!("{} bytes that reach {evidence}", op.size),
            None => evidence,
        };
        let cause = Cause {
            inputs,
            ..Cause::new(wording::kind(&finding, address), evidence)
        };
        Ok(self.blame(cause, finding.region(), pointer.as_ref()))
    }

    fn finding(&self, found: &BadAccess) -> Option<Finding<'_>> {
        Some(match &found.wrong {
            Wrong::Outside(range) => {
                let region = (self.buffers.whole(range.start).as_ref().map(Region::from))
                    .or_else(|| self.variable_at(range.start))?;
                let unwrapped = self
                    .derivation
                    .map(|it| it.expression.unwrapped(it.address));
                match unwrapped
                    .into_iter()
                    .flatten()
                    .find(|it| range.contains(it) && !range.contains(&found.address))
                {
                    Some(meant) => Finding::Wrapped(region, meant),
                    None => Finding::Outside(region),
                }
            }
            Wrong::Freed => Finding::Freed(self.buffers.stale(found.address)?.into()),
            Wrong::Host => Finding::Host(self.buffers.host(found.address)?),
            Wrong::Null => Finding::Null(None),
            Wrong::OutsideShared | Wrong::Wild => Finding::Wild,
        })
    }
}
