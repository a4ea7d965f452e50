//! The latest calls that leave no range behind: failed allocations, copies and fills.

use std::collections::VecDeque;
use std::sync::Mutex;

use rocr_debug_snapshot::{FailedAllocation, HostEvent, Missing, Transfer};

use super::{clock, thread};
use crate::sys::allocator;
use crate::sys::boundary::contain;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

static FAILURES: Latest<FailedAllocation> =
    Latest::new("failed allocations", 16, |call| &mut call.asked);
static TRANSFERS: Latest<Transfer> = Latest::new("copies and fills", 1024, |call| &mut call.asked);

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

    fn add(&self, call: T) {
        let mut calls = lock(&self.calls);
        if calls.len() == self.limit {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    fn take_back(&self, when: (u64, u32)) {
        let mut calls = lock(&self.calls);
        let mut events = calls.iter_mut().map(self.event);
        if let Some(place) = events.rposition(|event| (event.time_ns, event.thread) == when) {
            calls.remove(place);
        }
    }

    fn all(&self) -> Result<Vec<T>, Missing> {
        let calls =
            lock_within(&self.calls, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(self.what))?;
        let mut all = allocator::collect(calls.iter().cloned())
            .map_err(|why| Missing::new(self.what, why.to_string()))?;
        drop(calls);
        let nanoseconds = clock::to_nanoseconds();
        for event in all.iter_mut().map(self.event) {
            event.time_ns = nanoseconds(event.time_ns);
        }
        Ok(all)
    }
}

pub(super) fn reset() {
    FAILURES.empty();
    TRANSFERS.empty();
}

/// The latest allocations that failed, oldest first.
pub fn failed_allocations() -> Result<Vec<FailedAllocation>, Missing> {
    FAILURES.all()
}

/// The latest copies and fills, oldest first.
pub fn transfers() -> Result<Vec<Transfer>, Missing> {
    TRANSFERS.all()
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
    let call = Call::enter();
    let noted = (call.is_outermost && size != 0).then(|| note_transfer(destination, source, size));
    let status = forward();
    if let Some(when) = noted.flatten().filter(|_| status != 0) {
        contain(|| TRANSFERS.take_back(when));
    }
    status
}

#[inline(never)]
fn note_transfer(destination: u64, source: Option<u64>, size: u64) -> Option<(u64, u32)> {
    contain(|| {
        let asked = thread::event();
        let when = (asked.time_ns, asked.thread);
        TRANSFERS.add(Transfer {
            destination,
            source,
            size,
            asked,
        });
        when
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
