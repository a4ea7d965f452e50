//! A memory fault: what its page implies, and where to look for it.

use super::access::{self, Fault, Suspect};
use super::buffers::{Buffers, has_gpu};
use super::emulator::Emulator;
use super::launch::{Launches, Packet};
use super::scope::Scope;
use crate::wave::{Reasons, Wave};

/// Pending launches, and then finished ones, that are replayed when no wave explains a fault.
const MAX_REPLAYED_LAUNCHES: usize = 4;

/// A launch whose bad store may have outlived it.
pub struct Finished<'a> {
    pub packet: Packet<'a>,
    /// Whether no launch or copy can have changed memory since.
    pub is_last_work: bool,
}

pub fn of<'a>(scope: &Scope, buffers: &'a Buffers<'a>, launches: &Launches) -> Fault<'a> {
    let page = scope.incident.page();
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
/// and then among the threads that have ended: of the pending launches, and of the `finished`.
pub fn find<'a>(
    emulator: &Emulator<'a>,
    scope: &Scope<'a>,
    fault: &Fault,
    faulted: &[&Wave<'a>],
    finished: &dyn Fn() -> Vec<Finished<'a>>,
) -> Option<Suspect<'a>> {
    let mut suspect = access::among(emulator, fault, faulted.to_vec());
    if let Some(suspect) = suspect.as_mut().filter(|suspect| !suspect.is_proved()) {
        suspect.examine_patiently(fault);
    }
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
        let replay = |it: &Packet| access::in_launch(emulator, fault, it.position, it.index);
        let replay_finished = |it: &Finished| {
            let rereads = |suspect: &Suspect| suspect.access().is_some_and(|it| it.reread);
            replay(&it.packet).filter(|suspect| it.is_last_work || !rereads(suspect))
        };
        let pending = scope
            .pending
            .iter()
            .take(MAX_REPLAYED_LAUNCHES)
            .find_map(replay);
        pending.or_else(|| {
            finished()
                .iter()
                .take(MAX_REPLAYED_LAUNCHES)
                .find_map(replay_finished)
        })
    };
    let unmarked = access::among(emulator, fault, others).filter(Suspect::is_proved);
    unmarked
        .or_else(|| suspect.is_none().then(ended)?)
        .or(suspect)
}
