//! What the copy engines are doing, and which host threads wait for whom.

use std::collections::BTreeSet;

use rocr_debug_snapshot::{CopyQueue, HostEvent, Incident, Snapshot, Transfer};

use super::signals::Signals;
use crate::diagnose::copies::{Carrier, linear_size};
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
    let head = signals.head(carrier);
    let awaited = if has_moved {
        Vec::new()
    } else {
        signals.holding(carrier)
    };
    // That another queue has stood still says nothing of this engine, which may have a backlog.
    let still_ms = match snapshot.incident {
        Incident::Hang { .. } => queue.stalled_ms,
        _ => queue.stalled_ms.or(Some(interval_ms)),
    };
    // A large copy takes its time within one packet.
    let of_packet = || queue.stalled_ms.and(linear_size(&queue.unread));
    let size = head.map(|it| it.transfer.size).or_else(of_packet);
    let is_overdue = (size.zip(still_ms)).is_some_and(|(size, ms)| size / SLOWEST_RATE < ms);
    Some(Finding {
        kind: match () {
            () if has_moved => Activity::Advancing,
            () if !awaited.is_empty() => Activity::Signal,
            () if is_overdue => Activity::Stalled,
            () => Activity::Unknown,
        },
        gpu: queue.gpu,
        copy_engine: true,
        copy: head.map(|it| signals.describe(it)),
        stalled_ms: queue.stalled_ms,
        signals: awaited,
        waiters: waiters(carrier, snapshot, signals),
        ..Finding::default()
    })
}

/// Why the engines leave it open whether the GPU is stuck, though nothing advances. The host may
/// queue a copy long before it lets it go, or let a backlog go one by one.
pub fn doubt(findings: &[Finding], incident: &Incident, signals: &Signals) -> Option<&'static str> {
    let &Incident::Hang { only_copies, .. } = incident else {
        return None;
    };
    let is_hosts = |it: &Finding| signals.may_wait_for_host_or(None, it.signals.clone());
    let copies = || findings.iter().filter(|it| it.is_of_copy());
    let has_moved = |it: &Finding| it.copy_engine && it.stalled_ms.is_none();
    let is_parked = |it: &Finding| it.waiters.is_empty() && is_hosts(it);
    let mut awaited = findings.iter().flat_map(|it| &it.signals);
    let holds_queue = awaited.any(|it| it.completed_by_copy.is_some());
    if copies().any(|it| has_moved(it) && is_hosts(it) && (holds_queue || !is_parked(it))) {
        Some("a copy waits for the host, but its engine has moved within the timeout")
    } else if only_copies
        && copies().any(is_parked)
        && copies().all(|it| is_parked(it) || has_moved(it))
    {
        Some("a copy waits for the host, and no thread waits for the copy")
    } else {
        None
    }
}

/// Puts what waits for a copy, be it through other queues, after that copy.
pub fn sort(findings: &mut [Finding]) {
    let follows = |finding: &Finding, followers: &BTreeSet<u64>| {
        finding.signals.iter().any(|it| {
            it.completed_by_copy.is_some()
                || it
                    .completed_by_queue
                    .is_some_and(|id| followers.contains(&id))
        })
    };
    let mut followers = BTreeSet::new();
    while let Some(next) = (findings.iter())
        .find(|it| !it.copy_engine && !followers.contains(&it.queue) && follows(it, &followers))
    {
        followers.insert(next.queue);
    }
    findings.sort_by_key(|it| (follows(it, &followers), it.kind));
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
