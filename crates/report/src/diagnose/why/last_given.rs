//! The launch or the copy that can last have written a value.

use std::ops::RangeInclusive;

use rocr_debug_snapshot::bytes::u64_at;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Dispatch, HostEvent, Transfer};

use super::Why;
use crate::model::LastGiven;

impl Why<'_> {
    /// `span` runs from the pointer that the value was read through to the value. An allocator may
    /// keep many arrays in one buffer, so a pointer elsewhere in the buffer does not count.
    pub(super) fn last_given(&self, span: RangeInclusive<u64>) -> Option<LastGiven> {
        let (snapshot, buffers) = (self.names.emulated.snapshot, self.names.buffers);
        let born = buffers.live(*span.end())?.allocated.time_ns;
        let lifetime = born..self.launches.time(&self.packet?)?;
        let copy = |it: &Transfer| {
            let what = match it.source.map(|source| buffers.live(source)) {
                None => "a fill",
                Some(Some(buffer)) if buffer.gpu.is_some() => "a copy",
                Some(_) => "a copy from the host",
            };
            (span.end().wrapping_sub(it.destination) < it.size).then(|| what.to_owned())
        };
        let launch = |it: &Dispatch| {
            let mut words = (0..it.arguments.len())
                .step_by(8)
                .filter_map(|at| u64_at(&it.arguments, at));
            words.find(|word| span.contains(word))?;
            let name = self
                .launches
                .kernel_name(DispatchPacket::parse(&it.packet)?.kernel_object)?;
            Some(match name.strip_prefix("__amd_rocclr_") {
                Some(blit) if blit.starts_with("fill") => "a fill".to_owned(),
                Some(_) => "a copy".to_owned(),
                None => name,
            })
        };
        let is_timely = |event: &HostEvent| lifetime.contains(&event.time_ns);
        let copies = snapshot.transfers.iter().filter(|it| is_timely(&it.asked));
        let launches = snapshot
            .dispatches
            .iter()
            .filter(|it| is_timely(&it.launched));
        let (what, event) = (copies.filter_map(|it| Some((copy(it)?, &it.asked))))
            .chain(launches.filter_map(|it| Some((launch(it)?, &it.launched))))
            .max_by_key(|(_, event)| event.time_ns)?;
        Some(LastGiven {
            what,
            stack: self.launches.stacks.user_frames(&event.stack),
        })
    }
}
