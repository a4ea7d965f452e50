//! The fullest trace that can be had of how a wave came to an access that has been found.

use rocr_debug_emulate::trace::{AccessRecord, Trace};

use super::access::BadAccess;
use super::budget::Budget;
use super::emulated_wave::EmulatedWave;
use super::replay::{Manner, Replay};
use super::way::Way;

const MAX_STEPS: usize = 200_000;

pub struct Retraced<'m> {
    pub trace: Trace<'m>,
    /// The return addresses before its first step.
    pub callers: Vec<u64>,
    /// The access's.
    pub step: usize,
}

/// A replay tells more than the way back that found the access, if it comes to the same.
pub fn access<'m>(emulated: &'m EmulatedWave, bad: &BadAccess) -> Option<Retraced<'m>> {
    let manners = [Manner::PATIENT, Manner::REREADING, Manner::CAUTIOUS];
    let replay = manners
        .into_iter()
        .find_map(|it| replayed(emulated, bad, it));
    let along = |way: &Way, reread| {
        let trace = way.solve(emulated, &Budget::new(MAX_STEPS), reread)?;
        let step = trace
            .accesses()
            .find(|it| is_it(it, bad) == Some(true))?
            .step;
        Some(Retraced {
            trace,
            callers: way.callers(),
            step,
        })
    };
    replay.or_else(|| {
        // The access may be found a few steps back, and its pointer many more, behind a load.
        let way = bad.way.as_deref()?;
        let longer = (way.clone()).while_only_one(emulated, &Budget::new(MAX_STEPS));
        (longer.and_then(|it| along(&it, true))).or_else(|| along(way, bad.reread))
    })
}

/// None if the lane's address is not known.
fn is_it(access: &AccessRecord, bad: &BadAccess) -> Option<bool> {
    match (access.exec.zeros | access.dropped) >> bad.address_lane & 1 {
        0 if access.pc == bad.pc => Some(access.addresses.get(bad.address_lane)? == bad.flat),
        _ => Some(false),
    }
}

/// In a loop, a replay that does not know an address cannot tell which turn it was of.
fn runs_once(emulated: &EmulatedWave, bad: &BadAccess) -> bool {
    let body = emulated.program.body(bad.pc);
    let is_in_kernel = emulated.code.kernel_containing(bad.pc).is_some();
    is_in_kernel && body.is_some_and(|body| !body.is_in_loop(bad.pc))
}

fn replayed<'m>(
    emulated: &'m EmulatedWave,
    bad: &BadAccess,
    manner: Manner,
) -> Option<Retraced<'m>> {
    let replay = Replay {
        emulated,
        budget: &Budget::new(MAX_STEPS),
        manner: manner.with_sure_goal(),
        goal: &|trace| {
            trace
                .last_access()
                .is_some_and(|it| is_it(&it, bad) != Some(false))
        },
    };
    let (trace, _) = replay.run()?;
    let steps = |sought| {
        let found = trace.accesses().filter(|it| is_it(it, bad) == sought);
        found.map(|it| it.step).collect::<Vec<_>>()
    };
    let is_active = |step| {
        trace
            .access(step)
            .is_some_and(|it| it.exec.ones >> bad.address_lane & 1 != 0)
    };
    let step = match (&steps(Some(true))[..], &steps(None)[..]) {
        (&[step, ..], _) => step,
        // A replay lacks an address that rests on an atomic, or on memory that has changed.
        // One that does not even know the lane to be active tells less than the way back.
        ([], &[only]) if !trace.has_gaps() && is_active(only) && runs_once(emulated, bad) => only,
        _ => return None,
    };
    Some(Retraced {
        trace,
        callers: Vec::new(),
        step,
    })
}
