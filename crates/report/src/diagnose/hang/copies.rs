//! What the copy engines are doing, and which host threads wait for whom.

use rocr_debug_snapshot::{CopyQueue, HostEvent, Incident, Snapshot, Transfer};

use super::signals::Signals;
use crate::diagnose::copies::Carrier;
use crate::model::{Activity, Finding, Waiter};

/// An engine that moves fewer bytes than this in a millisecond stands still. That is a tenth of what
/// one lane of PCIe 3 carries.
const SLOWEST_RATE: u64 = 100_000;
const MAX_WAITERS: usize = 8;

/// None if the engine has nothing to do. `interval_ms` is the time between the samples.
pub fn finding(
    queue: &CopyQueue,
    snapshot: &Snapshot,
    signals: &Signals,
    interval_ms: u64,
) -> Option<Finding> {
    let has_moved = queue.earlier_read_index? != queue.read_index;
    if queue.unread.is_empty() && !has_moved {
        return None;
    }
    let carrier = Carrier::Engine(queue);
    let head = signals
        .launches
        .copies
        .iter()
        .find(|it| it.carrier.is(carrier));
    let after = head
        .and_then(|it| it.part)
        .into_iter()
        .flat_map(|it| it.after);
    let awaited = if has_moved {
        Vec::new()
    } else {
        signals.unfinished(after)
    };
    let waited_ms = match snapshot.incident {
        Incident::Hang { stalled_ms } => stalled_ms,
        _ => interval_ms,
    };
    // A large copy takes its time within one packet.
    let is_overdue = head.is_some_and(|it| {
        let age_ms = snapshot.time_ns.saturating_sub(it.transfer.asked.time_ns) / 1_000_000;
        it.transfer.size / SLOWEST_RATE < waited_ms.min(age_ms + interval_ms)
    });
    Some(Finding {
        kind: match () {
            () if has_moved => Activity::Advancing,
            () if !awaited.is_empty() => Activity::Signal,
            () if is_overdue => Activity::Stalled,
            () => Activity::Unknown,
        },
        copy_engine: true,
        copy: head.map(|it| signals.describe(it)),
        signals: awaited,
        waiters: waiters(carrier, snapshot, signals),
        ..Finding::default()
    })
}

/// The threads that wait for any of a queue's pending packets.
pub fn waiters(carrier: Carrier, snapshot: &Snapshot, signals: &Signals) -> Vec<Waiter> {
    let completions = carrier.completions();
    let waits = snapshot
        .waits
        .iter()
        .filter(|it| completions.contains(&it.signal));
    let calls = (signals.launches.copies.iter())
        .filter(|it| it.carrier.is(carrier) && it.transfer.is_synchronous)
        .filter(|it| it.transfer.returned_ns == Transfer::IN_CALL);
    let waiter = |event: &HostEvent| Waiter {
        thread: event.thread,
        stack: signals.launches.stacks.frames_of(event),
    };
    let events = waits
        .map(|it| &it.begun)
        .chain(calls.map(|it| &it.transfer.asked));
    // HIP's own threads wait on the program's behalf.
    let own = events.map(waiter).filter(|it| !it.stack.is_empty());
    own.take(MAX_WAITERS).collect()
}
