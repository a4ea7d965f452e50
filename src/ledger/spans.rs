//! The latest calls during which launches are made on the caller's behalf.

use std::collections::VecDeque;
use std::sync::Mutex;

use rocr_debug_snapshot::{HostEvent, Missing, Span};

use super::clock;
use crate::sys::allocator;
use crate::sys::boundary::contain;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

/// The calls of `backward`, whose kernels are launched by threads of PyTorch's own.
pub static BACKWARD_CALLS: Spans<()> = Spans::new("calls of backward()", 256);
/// The nodes that those threads run, each with the address of its mangled type's name.
pub static AUTOGRAD_NODES: Spans<u64> = Spans::new("autograd nodes", 2048);

/// Calls of one kind, each with a `T`.
pub struct Spans<T> {
    what: &'static str,
    limit: usize,
    calls: Mutex<VecDeque<(Span, T)>>,
}

impl<T: Clone> Spans<T> {
    pub const fn new(what: &'static str, limit: usize) -> Self {
        Self {
            what,
            limit,
            calls: Mutex::new(VecDeque::new()),
        }
    }

    /// Notes a call, which lasts until the result is dropped.
    #[inline(never)]
    pub fn begin(&self, event: fn() -> HostEvent, detail: T) -> Option<Begun<'_, T>> {
        contain(|| {
            let begun = event();
            let when = (begun.time_ns, begun.thread);
            let mut calls = lock(&self.calls);
            if calls.len() == self.limit {
                calls.pop_front();
            }
            let ended_ns = None;
            calls.push_back((Span { begun, ended_ns }, detail));
            Begun { spans: self, when }
        })
    }

    pub fn clear(&self) {
        lock(&self.calls).clear();
    }

    /// Those in which their own thread made one of these launches.
    pub fn around<'e>(
        &self,
        launches: impl Iterator<Item = &'e HostEvent> + Clone,
    ) -> Result<Vec<(Span, T)>, Missing> {
        let mut all = self.all()?;
        all.retain(|(span, _)| launches.clone().any(|launch| span.made(launch)));
        Ok(all)
    }

    /// Oldest first.
    pub fn all(&self) -> Result<Vec<(Span, T)>, Missing> {
        let calls =
            lock_within(&self.calls, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(self.what))?;
        let mut all = allocator::collect(calls.iter().cloned())
            .map_err(|why| Missing::new(self.what, why.to_string()))?;
        drop(calls);
        let nanoseconds = clock::to_nanoseconds();
        for (span, _) in &mut all {
            span.begun.time_ns = nanoseconds(span.begun.time_ns);
            span.ended_ns = span.ended_ns.map(&nanoseconds);
        }
        Ok(all)
    }
}

/// A call in progress. An exception ends it too.
pub struct Begun<'s, T> {
    spans: &'s Spans<T>,
    when: (u64, u32),
}

impl<T> Drop for Begun<'_, T> {
    fn drop(&mut self) {
        contain(|| {
            let mut calls = lock(&self.spans.calls);
            let mut spans = calls.iter_mut().map(|it| &mut it.0);
            if let Some(span) = spans.rfind(|it| (it.begun.time_ns, it.begun.thread) == self.when) {
                span.ended_ns = Some(clock::ticks());
            }
        });
    }
}
