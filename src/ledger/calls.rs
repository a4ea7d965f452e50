//! The latest calls that leave no range behind: failed allocations, stray unmaps, copies and fills.

use std::collections::VecDeque;
use std::sync::Mutex;

use rocr_debug_snapshot::{FailedAllocation, HostEvent, Missing, QueuedCopy, StrayUnmap, Transfer};

use super::{clock, thread};
use crate::sys::allocator;
use crate::sys::boundary::contain;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

static FAILURES: Latest<FailedAllocation> =
    Latest::new("failed allocations", 16, |call| &mut call.asked);
static UNMAPS: Latest<StrayUnmap> = Latest::new("stray unmaps", 256, |call| &mut call.asked);
static TRANSFERS: Latest<Transfer> = Latest::new("copies and fills", 1024, |call| &mut call.asked);
static QUEUED: Latest<QueuedCopy> = Latest::new("queued copies", 1024, |call| &mut call.queued);

/// A call's time and thread.
type When = (u64, u32);

struct Latest<T> {
    what: &'static str,
    limit: usize,
    event: fn(&mut T) -> &mut HostEvent,
    calls: Mutex<VecDeque<T>>,
}

impl<T: Clone> Latest<T> {
    const fn new(what: &'static str, limit: usize, event: fn(&mut T) -> &mut HostEvent) -> Self {
        Self {
            what,
            limit,
            event,
            calls: Mutex::new(VecDeque::new()),
        }
    }

    /// Also makes all the room that it will need.
    fn empty(&self) {
        *lock(&self.calls) = VecDeque::with_capacity(self.limit);
    }

    /// Returns what finds it again.
    fn add(&self, mut call: T) -> When {
        let event = (self.event)(&mut call);
        let when = (event.time_ns, event.thread);
        let mut calls = lock(&self.calls);
        if calls.len() == self.limit {
            calls.pop_front();
        }
        calls.push_back(call);
        when
    }

    /// Completes the record of a call that has returned, or takes it back if its status is not zero.
    fn settle(&self, when: When, status: u32, complete: impl FnOnce(&mut T)) {
        let mut calls = lock(&self.calls);
        let mut events = calls.iter_mut().map(self.event);
        match events.rposition(|event| (event.time_ns, event.thread) == when) {
            Some(place) if status == 0 => complete(&mut calls[place]),
            Some(place) => _ = calls.remove(place),
            None => {}
        }
    }

    fn all(&self, nanoseconds: &impl Fn(u64) -> u64) -> Result<Vec<T>, Missing> {
        let calls =
            lock_within(&self.calls, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(self.what))?;
        let mut all = allocator::collect(calls.iter().cloned())
            .map_err(|why| Missing::new(self.what, why.to_string()))?;
        drop(calls);
        for event in all.iter_mut().map(self.event) {
            event.time_ns = nanoseconds(event.time_ns);
        }
        Ok(all)
    }
}

pub(super) fn reset() {
    FAILURES.empty();
    UNMAPS.empty();
    TRANSFERS.empty();
    QUEUED.empty();
}

/// The latest allocations that failed, oldest first.
pub fn failed_allocations() -> Result<Vec<FailedAllocation>, Missing> {
    FAILURES.all(&clock::to_nanoseconds())
}

/// The latest stray unmaps, oldest first.
pub fn stray_unmaps() -> Result<Vec<StrayUnmap>, Missing> {
    UNMAPS.all(&clock::to_nanoseconds())
}

/// Notes a call that is about to unmap what is not its to unmap.
#[cold]
pub fn note_stray_unmap(address: u64) {
    contain(|| {
        let asked = thread::moment();
        UNMAPS.add(StrayUnmap { address, asked });
    });
}

/// The latest copies and fills, and what the runtime was given for them, oldest first.
pub fn copies() -> Result<(Vec<Transfer>, Vec<QueuedCopy>), Missing> {
    // One scale for both, whose times may be nanoseconds apart.
    let nanoseconds = clock::to_nanoseconds();
    let mut transfers = TRANSFERS.all(&nanoseconds)?;
    for transfer in transfers
        .iter_mut()
        .filter(|it| it.returned_ns != Transfer::IN_CALL)
    {
        transfer.returned_ns = nanoseconds(transfer.returned_ns);
    }
    Ok((transfers, QUEUED.all(&nanoseconds)?))
}

/// Makes a call that allocates, and notes it if its status is not zero.
#[inline]
pub fn allocating(size: u64, forward: impl FnOnce() -> u32) -> u32 {
    let call = Call::enter();
    let status = forward();
    if status != 0 && size != 0 && call.is_outermost {
        note_failure(size);
    }
    status
}

#[cold]
fn note_failure(size: u64) {
    contain(|| {
        let asked = thread::event();
        FAILURES.add(FailedAllocation { size, asked });
    });
}

/// Makes a call that copies or fills. It is noted first, since the call may wait for the GPU, and
/// taken back if its status is not zero.
#[inline]
pub fn transferring(
    destination: u64,
    source: Option<u64>,
    size: u64,
    forward: impl FnOnce() -> u32,
) -> u32 {
    making(
        Transfer {
            destination,
            source,
            size,
            ..Transfer::default()
        },
        forward,
    )
}

/// [`transferring`], for a call that is described already, but for its times.
#[inline]
pub fn making(transfer: Transfer, forward: impl FnOnce() -> u32) -> u32 {
    let call = Call::enter();
    let noted = (call.is_outermost && transfer.size != 0).then(|| note_transfer(transfer));
    let status = forward();
    if let Some(when) = noted.flatten() {
        note_return(when, status);
    }
    status
}

#[inline(never)]
fn note_return(when: When, status: u32) {
    contain(|| TRANSFERS.settle(when, status, |it| it.returned_ns = clock::ticks()));
}

/// Makes the runtime's call for an asynchronous copy, inside [`transferring`].
pub fn queueing(copy: QueuedCopy, forward: impl FnOnce() -> u32) -> u32 {
    let noted = contain(|| {
        QUEUED.add(QueuedCopy {
            queued: thread::moment(),
            ..copy
        })
    });
    let status = forward();
    if let Some(when) = noted.filter(|_| status != 0) {
        contain(|| QUEUED.settle(when, status, |_| {}));
    }
    status
}

#[inline(never)]
fn note_transfer(transfer: Transfer) -> Option<When> {
    contain(|| {
        TRANSFERS.add(Transfer {
            asked: thread::event(),
            returned_ns: Transfer::IN_CALL,
            ..transfer
        })
    })
}

/// A call in progress. HIP makes one of its own out of several of the runtime's, such as a copy
/// through a staging buffer, and only the outermost is what the program asked for.
struct Call {
    is_outermost: bool,
}

impl Call {
    #[inline]
    fn enter() -> Self {
        Self {
            is_outermost: Self::mark(true) == Some(false),
        }
    }

    #[inline]
    fn mark(is_in_call: bool) -> Option<bool> {
        contain(|| thread::with(|thread| std::mem::replace(&mut thread.is_in_call, is_in_call)))?
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost {
            Self::mark(false);
        }
    }
}
