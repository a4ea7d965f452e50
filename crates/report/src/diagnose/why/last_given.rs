//! The launch or the copy that can last have written a value.

use std::ops::RangeInclusive;
use std::rc::Rc;

use rocr_debug_snapshot::bytes::u64_at;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{AllocationKind, Dispatch, HostEvent, Transfer};

use super::Why;
use crate::code::Kernel;
use crate::diagnose::copies::{Carrier, Unfinished};
use crate::diagnose::hang::Signals;
use crate::diagnose::launch::Signature;
use crate::model::LastGiven;

/// So many packets of a queue may be barriers before its first launch. More mean lost records.
const MAX_UNRECORDED: u64 = 16;

impl Why<'_> {
    /// `span` runs from the pointer that the value was read through to the value. An allocator may
    /// keep many arrays in one buffer, so a pointer elsewhere in the buffer does not count.
    pub(super) fn last_given(&self, span: RangeInclusive<u64>) -> Option<LastGiven> {
        let (snapshot, buffers) = (self.names.emulated.snapshot, self.names.buffers);
        if let Some(copy) = self.unfinished_copy(*span.end()) {
            return self.pending(copy);
        }
        // The host writes its own memory unseen.
        let buffer = buffers
            .live(*span.end())
            .filter(|it| it.gpu.is_some() && it.kind != AllocationKind::Managed)?;
        let holder = buffers.holder(*span.end(), buffer.allocated.time_ns);
        if holder.is_some_and(|it| it.kind == AllocationKind::Managed) {
            return None;
        }
        let born = buffer.allocated.time_ns;
        let lifetime = born..self.launches.time(&self.packet?)?;
        let copy = |it: &Transfer| {
            let what = match it.source.map(|source| buffers.live(source)) {
                None => "a fill",
                Some(Some(buffer)) if buffer.gpu.is_some() => "a copy",
                Some(_) => "a copy from the host",
            };
            it.writes(*span.end()).then(|| what.to_owned())
        };
        let name = |it: &Dispatch| {
            self.launches
                .kernel_name(DispatchPacket::parse(&it.packet)?.kernel_object)
        };
        let launch = |it: &Dispatch| {
            let offsets = (0..it.arguments.len()).step_by(8);
            let mut given = offsets
                .filter(|&at| u64_at(&it.arguments, at).is_some_and(|it| span.contains(&it)));
            given.find(|&at| self.may_write_through(it, at))?;
            Some(name(it).unwrap_or_else(|| "an unknown kernel".to_owned()))
        };
        let is_timely = |event: &HostEvent| lifetime.contains(&event.time_ns);
        let copies = snapshot.transfers.iter().filter(|it| is_timely(&it.asked));
        let launches = snapshot
            .dispatches
            .iter()
            .filter(|it| is_timely(&it.launched));
        // HIP's own kernels carry out the copies, which are listed as such.
        let launches =
            launches.filter(|it| name(it).is_none_or(|it| !it.starts_with("__amd_rocclr_")));
        let last_launch = (launches.clone().rev()).find_map(|it| Some((launch(it)?, &it.launched)));
        let (what, event) = (copies.filter_map(|it| Some((copy(it)?, &it.asked))))
            .chain(last_launch)
            .max_by_key(|(_, event)| event.time_ns)?;
        // A later launch may have been given it too, if its arguments or its record are lost.
        // So may one that was given the buffer's end, as a reverse iterator holds.
        let end = Some(buffer.address.wrapping_add(buffer.size))
            .filter(|&end| buffers.live(end).is_none());
        let has_end = |it: &Dispatch| {
            let mut words = it.arguments.chunks_exact(8);
            end.is_some() && words.any(|word| u64_at(word, 0) == end)
        };
        let may_be_given =
            |it: &Dispatch| it.arguments.is_empty() && self.has_arguments(it) || has_end(it);
        let mut later = launches.filter(|it| it.launched.time_ns > event.time_ns);
        let is_whole = snapshot.queues.iter().all(|queue| {
            let oldest = snapshot.dispatches.iter().find(|it| it.queue == queue.id);
            oldest.is_none_or(|it| {
                it.packet_index <= MAX_UNRECORDED || it.launched.time_ns <= event.time_ns
            })
        });
        let is_last = is_whole && !later.any(may_be_given);
        is_last.then(|| LastGiven {
            what,
            stack: self.launches.stacks.frames_of(event),
            pending: false,
        })
    }

    /// A copy to an address that was asked for before this launch, and had not finished.
    fn unfinished_copy(&self, address: u64) -> Option<&Unfinished<'_>> {
        let launched = self.launches.time(&self.packet?)?;
        let mut copies = self.launches.copies.iter();
        copies.rfind(|it| it.transfer.writes(address) && it.transfer.asked.time_ns < launched)
    }

    /// None if the program may have ordered the two: by one queue, or by holding the copy back
    /// until the launch has ended.
    fn pending(&self, copy: &Unfinished) -> Option<LastGiven> {
        let queue = self.packet?.queue;
        let signals = Signals {
            queues: &self.names.emulated.snapshot.queues,
            memory: self.launches.stacks.memory,
            launches: self.launches,
            buffers: self.names.buffers,
        };
        let mut awaited = signals.holding(copy.carrier);
        awaited.extend(signals.unfinished(copy.part.iter().flat_map(|it| it.after)));
        if copy.carrier.is(Carrier::Kernel(queue))
            || signals.may_wait_for_host_or(Some(queue.id), awaited)
        {
            return None;
        }
        let copy = copy.describe(self.names.buffers, self.launches.stacks);
        Some(LastGiven {
            what: copy.what,
            stack: copy.stack,
            pending: true,
        })
    }

    fn kernel(&self, launch: &Dispatch) -> Option<Rc<Kernel>> {
        let code = self.names.emulated.code;
        code.kernel(DispatchPacket::parse(&launch.packet)?.kernel_object)
    }

    fn has_arguments(&self, launch: &Dispatch) -> bool {
        let code = self.names.emulated.code;
        self.kernel(launch)
            .is_none_or(|kernel| code.kernarg_size(&kernel) != Some(0))
    }

    /// False if the pointer at an offset among a launch's arguments is one to `const`.
    fn may_write_through(&self, launch: &Dispatch, offset: usize) -> bool {
        let signature = self
            .kernel(launch)
            .and_then(|it| Signature::of(self.names.emulated.code, &it));
        let element = signature.and_then(|it| it.field(offset as u64)?.element);
        element.is_none_or(|element| !element.is_const)
    }
}
