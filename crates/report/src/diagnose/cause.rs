//! The verdict on a faulting address: the rules' findings for each pointer that it may have come
//! from, joined and put into words.

mod computed;
mod rules;
mod wording;

use rocr_debug_emulate::instruction::{Addressing, MemoryOp};
use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::{Allocation, Incident, Snapshot};

use super::access::{BadAccess, Suspect, is_misaligned};
use super::buffers::{BLOCK_SIZE, Buffers, end, holds};
use super::copy_fault::BadCopy;
use super::derivation::Derivation;
use super::host_stacks::HostStacks;
use super::launch::{Launches, Packet};
use super::names::{Names, Pointer};
use super::why::Why;
use crate::code::LoadedCode;
use crate::model::{Access, Buffer, Cause, CauseKind, Dispatch, Missing};
use crate::wave::Reasons;
use rules::{BELOW_MAPPINGS, Doubt, Facts, Finding, Region};
use wording::Wording;

/// `s_load_dwordx16`
const MAX_ACCESS_SIZE: u64 = 64;
/// From a fault to its report.
pub const LONGEST_FAULT_DELAY_NS: u64 = 1_000_000_000;

/// What the earlier stages found.
pub struct Case<'c> {
    pub snapshot: &'c Snapshot,
    pub code: &'c LoadedCode<'c>,
    pub buffers: &'c Buffers<'c>,
    pub stacks: &'c HostStacks<'c>,
    pub launches: &'c Launches<'c>,
    pub page: Option<u64>,
    pub gpu: Option<u32>,
    pub suspect: Option<&'c Suspect<'c>>,
    pub derivation: Option<&'c Derivation>,
    pub access: Option<Access>,
    pub packet: Option<Packet<'c>>,
    pub dispatch: Option<&'c Dispatch>,
    /// In place of a suspect.
    pub copy: Option<BadCopy<'c>>,
}

/// A cause, and the offset among the arguments of the pointer that it blames.
pub type Verdict = Result<(Cause, Option<u64>), Missing>;

fn unknown(why: impl Into<String>) -> Missing {
    Missing::new("cause", why.into())
}

impl Case<'_> {
    /// The cause, or why none can be named.
    pub fn verdict(&self) -> Verdict {
        let emulated = self.suspect.map(|suspect| &suspect.emulated);
        let names = (emulated.zip(self.derivation))
            .map(|(emulated, it)| Names::new(emulated, &it.expression, self.buffers));
        let why = (names.as_ref().zip(self.derivation)).map(|(names, derivation)| {
            let why = Why {
                names,
                launches: self.launches,
                packet: self.packet,
            };
            (why, derivation)
        });
        let stack_size = emulated.and_then(|it| it.stack_size());
        let overflow = |needed: Option<u64>| {
            let (needed, size) = needed
                .zip(stack_size)
                .filter(|(needed, size)| needed > size)?;
            let evidence = wording::stack_overflow(needed, size);
            Some((Cause::new(CauseKind::StackOverflow, evidence), None))
        };
        let deep = overflow(emulated.and_then(|it| it.stack_depth()));
        let local = |offset: u32, size: u64, aperture: u64, evidence| {
            let inputs = why
                .as_ref()
                .map(|(why, it)| why.of_address(it, aperture..aperture + size));
            let kind = if (offset as i32) < 0 {
                CauseKind::Underrun
            } else {
                CauseKind::Overrun
            };
            Cause {
                inputs: inputs.unwrap_or_default(),
                ..Cause::new(kind, evidence)
            }
        };
        let access = self.suspect.and_then(Suspect::access);
        if let Some(cause) = access.and_then(|it| self.misplaced_base(it, stack_size)) {
            return Ok((cause, None));
        }
        match (access.map(|it| self.meant_space(it)), deep) {
            (Some(Space::Private(_)) | None, Some(deep)) => Ok(deep),
            (Some(Space::Private(offset)), None) => {
                let size = (stack_size.filter(|&size| u64::from(offset) >= size))
                    .ok_or_else(|| unknown("the address lies in the thread's own stack"))?;
                let evidence = wording::own_array(offset, size);
                match self.derivation.map(Derivation::is_indexed) {
                    Some(true) => Ok((
                        local(offset, size, Space::Private(0).flat(), evidence),
                        None,
                    )),
                    Some(false) => overflow(Some(u64::from(offset) + 1)).ok_or_else(|| unknown("")),
                    None => Err(unknown(
                        "an index or the calls led out of the thread's stack",
                    )),
                }
            }
            (Some(Space::Shared(offset)), _) => {
                let size = self.packet.map_or(0, |it| it.fields.group_segment_size);
                let evidence = wording::shared_memory(offset.into(), size);
                Ok((
                    local(offset, size.into(), Space::Shared(0).flat(), evidence),
                    None,
                ))
            }
            (_, deep) => match (self.in_global_memory(why.as_ref()), deep) {
                (Ok(verdict), _) if verdict.0.kind != CauseKind::Wild => Ok(verdict),
                // A stack that has overflowed explains a pointer that nothing else does.
                (verdict, deep) => deep.map_or(verdict, Ok),
            },
        }
    }

    /// Where an access would have gone, had the GPU added its offset before choosing the aperture.
    fn meant_space(&self, access: &BadAccess) -> Space {
        match self.operation() {
            Some(op) if op.addressing == Addressing::Flat => Space::of(access.flat),
            _ => access.space,
        }
    }

    /// An access within shared memory or the stack, whose base register lies outside the aperture.
    fn misplaced_base(&self, access: &BadAccess, stack_size: Option<u64>) -> Option<Cause> {
        let meant = Some(self.meant_space(access)).filter(|&it| it != access.space)?;
        let (offset, size, place) = match meant {
            Space::Shared(offset) => (
                offset,
                self.packet?.fields.group_segment_size.into(),
                "a block's shared memory",
            ),
            Space::Private(offset) => (offset, stack_size?, "the thread's stack"),
            Space::Global(_) => return None,
        };
        let evidence = wording::misplaced_base(offset, place);
        (u64::from(offset) < size).then(|| Cause::new(CauseKind::MisplacedBase, evidence))
    }

    /// When the guilty launch or copy was asked for.
    fn asked_ns(&self) -> Option<u64> {
        let of_copy = self.copy.map(|it| it.copy.transfer.asked.time_ns);
        of_copy.or_else(|| self.launches.time(&self.packet?))
    }

    /// Whether it is certain that this very access faulted on this page.
    fn is_proved(&self, address: u64) -> bool {
        // A store of a wave that has ended may have met the gap between two buffers at one address.
        let was_vacant = |it: &Allocation| {
            let freed = it.freed.as_ref().map_or(0, |it| it.time_ns);
            self.snapshot.time_ns.saturating_sub(freed) < LONGEST_FAULT_DELAY_NS
        };
        match self.suspect {
            Some(it) => {
                let has_faulted = it
                    .emulated
                    .wave
                    .reasons
                    .intersects(Reasons::MEMORY_VIOLATION);
                self.page.is_some() && it.is_proved() && has_faulted
            }
            None => self.copy.is_some() && !self.buffers.freed(address).is_some_and(was_vacant),
        }
    }

    /// Whether the program may have unmapped the live buffer at an address. Small buffers share the
    /// mapping of a block, which outlives them.
    fn was_unmapped(&self, address: u64) -> bool {
        let buffer = self.buffers.holder(address, self.snapshot.time_ns);
        buffer
            .filter(|it| it.freed.is_none())
            .is_some_and(|buffer| {
                (self.snapshot.stray_unmaps.iter()).any(|it| match buffer.size <= BLOCK_SIZE {
                    true => it.address.abs_diff(address) < BLOCK_SIZE,
                    false => {
                        holds(buffer, it.address) && it.asked.time_ns >= buffer.allocated.time_ns
                    }
                })
            })
    }

    fn operation(&self) -> Option<MemoryOp> {
        let suspect = self.suspect?;
        let instruction = suspect.emulated.program.at(suspect.access()?.pc)?;
        instruction.memory.clone()
    }

    fn in_global_memory(&self, why: Option<&(Why, &Derivation)>) -> Verdict {
        let access = self.suspect.and_then(Suspect::access);
        let byte = (access.map(|it| it.address)).or(self.copy.map(|it| it.address));
        let address = (byte.or(self.page)).ok_or_else(|| {
            unknown(match self.snapshot.incident {
                Incident::MemoryFault { .. } => "the driver gave no address",
                _ => "the driver gives no address for an aperture violation",
            })
        })?;
        // An access may begin in its buffer, and end on the faulting page.
        let address = (self
            .page
            .filter(|page| page.wrapping_sub(address) < MAX_ACCESS_SIZE))
        .unwrap_or(address);
        let gpu = self
            .gpu
            .ok_or_else(|| unknown("the faulting GPU is not known"))? as usize;
        if self.was_unmapped(address) {
            return Err(unknown(
                "the program called an unlock, a detach or an interop unmap on this buffer or one beside it, which can take it from the GPU",
            ));
        }
        let code = self.code;
        let unwrapped = self
            .derivation
            .map(|it| it.expression.unwrapped(it.address));
        let facts = Facts {
            buffers: self.buffers,
            failed: &self.snapshot.failed_allocations,
            variable_at: &|address| self.variable_at(address),
            is_read_only: &|address| code.is_read_only(address),
            gpu,
            address,
            may_write: self.access != Some(Access::Read),
            first: self.derivation.and_then(|it| it.first_use.home),
            unwrapped: &unwrapped.unwrap_or_default(),
            is_graph: self.dispatch.is_some_and(|dispatch| dispatch.graph),
            has_xnack: self.snapshot.has_xnack(),
            proved_at: self.asked_ns().filter(|_| self.is_proved(address)),
        };
        let found = why.map(|(why, it)| {
            let own = why.names.pointers(it.address);
            let early = it.early_turn.filter(|_| own.candidates.is_empty());
            early.map_or(own, |early| why.names.pointers(early))
        });
        let of_copy = self.copy.map(|it| {
            Pointer::named(
                it.pointer,
                if it.access == Access::Read {
                    "its source"
                } else {
                    "its destination"
                },
            )
        });
        let pointers = found
            .as_ref()
            .map_or(of_copy.as_slice(), |it| &it.candidates);
        let wording = |pointer| self.wording(pointer, address, byte.is_some());
        let misaligned = self
            .operation()
            .filter(|op| self.page.is_none() && is_misaligned(op, address));
        if let Some((op, region)) = misaligned.zip(facts.region_at(address)) {
            let pointer = pointers.first().filter(|_| pointers.len() == 1);
            let evidence = wording(pointer).misaligned(op.size, &region);
            let cause = Cause::new(CauseKind::Misaligned, evidence);
            return Ok(self.blame(cause, Some(&region), pointer));
        }

        let mut judged = judge(
            &facts,
            pointers,
            found.as_ref().is_some_and(|it| it.is_doubtful),
        );
        if judged.is_empty() {
            let cut = found
                .iter()
                .flat_map(|it| &it.low_words)
                .filter(|_| matches!((address << 16) as i64 >> 49, 0 | -1));
            let findings = match cut
                .into_iter()
                .find_map(|&word| facts.truncated(word.into()))
            {
                Some(truncated) => Ok(vec![truncated]),
                None => facts.by_address(self.argument_pointers().as_deref()),
            };
            judged.push((None, findings));
        }
        let mut findings: Vec<(Option<&Pointer>, Finding)> = Vec::new();
        for (pointer, found) in judged {
            for finding in found.map_err(|doubt: Doubt| unknown(wording(pointer).doubt(&doubt)))? {
                match findings.iter_mut().find(|known| known.1 == finding) {
                    Some(known) => known.0 = None,
                    None => findings.push((pointer, finding)),
                }
            }
        }
        let kind = |it: &(_, Finding)| wording::kind(&it.1, address);
        let (pointer, finding) = findings.first().ok_or_else(|| unknown("no rule applies"))?;
        if findings.iter().any(|it| kind(it) != kind(&findings[0])) {
            let each = findings.iter().map(|it| wording(it.0).alternative(&it.1));
            return Err(unknown(format!(
                "it is either {}",
                each.collect::<Vec<_>>().join("; or ")
            )));
        }
        let cause = Cause::new(kind(&findings[0]), wording(*pointer).evidence(finding));
        if findings.len() > 1 {
            let regions = findings.iter().filter_map(|it| it.1.region());
            let cause = Cause {
                evidence: wording(None).among(cause.kind, findings.len()),
                candidates: regions.map(|it| self.buffer(it)).collect(),
                ..cause
            };
            let shared = pointer.filter(|_| pointers.len() == 1);
            return Ok(self.blame(cause, None, shared));
        }
        let inputs = why.map(|(why, derivation)| match finding {
            Finding::Outside(Region { range, .. }) | Finding::Wrapped(Region { range, .. }, _) => {
                why.of_address(derivation, range.address..end(range))
            }
            Finding::LostMapping(_) => Vec::new(),
            _ => pointer.map(|it| why.of_pointer(it)).unwrap_or_default(),
        });
        let cause = Cause {
            inputs: inputs.unwrap_or_default(),
            ..cause
        };
        Ok(self.blame(cause, finding.region(), *pointer))
    }

    fn variable_at(&self, address: u64) -> Option<Region> {
        let (name, range) = self.code.variable_at(address)?;
        Some(Region {
            range: Allocation {
                address: range.start,
                size: range.end - range.start,
                ..Allocation::default()
            },
            variable: Some(name),
        })
    }

    fn wording<'w>(
        &'w self,
        pointer: Option<&'w Pointer>,
        address: u64,
        to_the_byte: bool,
    ) -> Wording<'w> {
        let work = if self.copy.is_some() {
            "copy"
        } else {
            "launch"
        };
        Wording {
            address,
            to_the_byte,
            pointer,
            gpu: self.gpu.unwrap_or_default() as usize,
            asked: self.asked_ns().map(|time| (time, work)),
            stacks: self.stacks,
            library_paths: &self.snapshot.library_paths,
            is_openmp: (self.dispatch.and_then(|it| it.kernel.as_deref()))
                .is_some_and(crate::stacks::is_openmp_region),
        }
    }

    fn argument_pointers(&self) -> Option<Vec<u64>> {
        let arguments = self.dispatch?.arguments.iter();
        let pointers: Vec<_> = arguments
            .flat_map(|it| &it.pointers)
            .map(|it| it.value.0)
            .collect();
        Some(pointers).filter(|pointers| !pointers.is_empty())
    }

    fn buffer(&self, region: &Region) -> Buffer {
        let buffer = self.stacks.buffer(&region.range);
        Buffer {
            kind: (region.variable.as_ref()).map_or(buffer.kind.clone(), |_| "variable".to_owned()),
            name: region.variable.clone().or(buffer.name.clone()),
            ..buffer
        }
    }

    fn blame(
        &self,
        cause: Cause,
        region: Option<&Region>,
        pointer: Option<&Pointer>,
    ) -> (Cause, Option<u64>) {
        let address = self.suspect.and_then(Suspect::access).map(|it| it.address);
        let address = address.or(self.copy.map(|it| it.address));
        let field = pointer.and_then(|pointer| pointer.field.as_ref());
        let cause = Cause {
            allocation: region.map(|region| self.buffer(region)),
            offset: (region.zip(address)).map(|(it, at)| at.wrapping_sub(it.range.address) as i64),
            argument: field.map(|field| field.index),
            pointer: pointer.and_then(|pointer| pointer.name.clone()),
            ..cause
        };
        let is_guilty = cause.kind != CauseKind::LostMapping;
        (cause, field.filter(|_| is_guilty).map(|field| field.offset))
    }
}

/// The findings for each pointer that remains plausible. Where the address bears some out, the
/// others are dropped; and where the pointer may be none of these, only such are kept.
fn judge<'p, 's>(
    facts: &Facts<'s>,
    pointers: &'p [Pointer],
    is_doubtful: bool,
) -> Vec<(Option<&'p Pointer>, rules::Findings<'s>)> {
    let mut judged: Vec<_> = (pointers.iter())
        .map(|pointer| (Some(pointer), facts.given(pointer.value)))
        .collect();
    let any = |findings: &rules::Findings, test: &dyn Fn(&Finding) -> bool| {
        findings.as_ref().is_ok_and(|all| all.iter().any(test))
    };
    let is_borne_out = |it: &(_, rules::Findings)| any(&it.1, &|it| it.holds(facts.address));
    if is_doubtful || judged.iter().any(is_borne_out) {
        judged.retain(is_borne_out);
    } else if judged.len() > 1 && facts.address >= BELOW_MAPPINGS {
        judged.retain(|it| !any(&it.1, &|it| matches!(it, Finding::Null(_))));
    }
    judged
}
