//! A memory fault: what its page implies, where to look for it, and what to judge it by.

use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::Incident;

use super::access::{self, Fault, Suspect};
use super::buffers::{Buffers, has_gpu};
use super::cause::{self, Case};
use super::emulator::Emulator;
use super::host_stacks::HostStacks;
use super::launch::{Launches, Packet};
use super::scope::Scope;
use crate::code::LoadedCode;
use crate::model::{Access, Cause, CauseKind, Dispatch, Missing};
use crate::units;
use crate::wave::{Reasons, Wave};

/// Pending launches that are replayed when no wave explains a fault.
const MAX_REPLAYED_LAUNCHES: usize = 4;

pub fn of<'a>(scope: &Scope, buffers: &'a Buffers<'a>, launches: &Launches) -> Fault<'a> {
    let page = match *scope.incident {
        Incident::MemoryFault { page, .. } => Some(page),
        _ => None,
    };
    let read_only = |page| {
        let by_ledger = buffers
            .live(page)
            .zip(scope.gpu)
            .is_some_and(|(buffer, gpu)| has_gpu(buffer.read_only_for, gpu as usize));
        by_ledger || buffers.is_code(page)
    };
    let launched = scope
        .pending
        .iter()
        .filter_map(|packet| launches.time(packet))
        .min();
    let freed = page
        .and_then(|page| buffers.freed(page)?.freed.as_ref())
        .map(|freed| freed.time_ns);
    Fault {
        page,
        writes_only: page.is_some_and(read_only),
        recent_only: freed
            .zip(launched)
            .is_some_and(|(freed, launched)| freed > launched),
        buffers,
    }
}

/// Looks among the waves that faulted, then among the others, whose store may yet be in flight,
/// and then among the threads that have ended.
pub fn find<'a>(
    emulator: &Emulator<'a>,
    scope: &Scope<'a>,
    fault: &Fault,
    faulted: &[&Wave<'a>],
) -> Option<Suspect<'a>> {
    let suspect = access::among(emulator, fault, faulted.to_vec());
    if suspect
        .as_ref()
        .is_some_and(|suspect| suspect.access().is_some() || !suspect.verdict.doubts.is_empty())
    {
        return suspect;
    }
    let others = scope
        .waves
        .iter()
        .copied()
        .filter(|wave| !wave.reasons.intersects(Reasons::MEMORY))
        .collect();
    let ended = || {
        let mut pending = scope.pending.iter().take(MAX_REPLAYED_LAUNCHES);
        pending.find_map(|packet| access::in_launch(emulator, fault, packet.position, packet.index))
    };
    let unmarked = access::among(emulator, fault, others).filter(Suspect::is_proved);
    unmarked
        .or_else(|| suspect.is_none().then(ended)?)
        .or(suspect)
}

/// What the earlier stages found.
pub struct FaultFacts<'a> {
    pub page: Option<u64>,
    pub gpu: Option<u32>,
    pub suspect: Option<&'a Suspect<'a>>,
    pub access: Option<Access>,
    pub packet: Option<Packet<'a>>,
    pub dispatch: Option<&'a Dispatch>,
    pub launch_time: Option<u64>,
}

impl FaultFacts<'_> {
    /// The cause, or why none can be named.
    pub fn cause(
        &self,
        buffers: &Buffers,
        stacks: &HostStacks,
        code: &LoadedCode,
    ) -> Result<Cause, Missing> {
        let (suspect, packet) = (self.suspect, self.packet);
        let access = suspect.and_then(Suspect::access);
        let stack_size = suspect.and_then(|suspect| suspect.emulated.stack_size());
        let overflow = |needed: Option<u64>| {
            needed
                .zip(stack_size)
                .filter(|(needed, size)| needed > size)
                .map(|(needed, size)| cause::stack_overflow(needed, size))
        };
        let deep = overflow(suspect.and_then(|suspect| suspect.emulated.stack_depth()));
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
                let address = access.map(|access| access.address).or(self.page);
                let verdict = Case {
                    buffers,
                    stacks,
                    is_read_only: &|address| code.is_read_only(address),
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
                    access: self.access,
                    origins: access.map_or(&[], |access| &access.origins),
                    dispatch: self.dispatch,
                    kernarg_address: packet.map(|packet| packet.fields.kernarg_address),
                    launch_time: self.launch_time,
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
