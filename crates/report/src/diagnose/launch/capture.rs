//! Finds a launch of a graph's replay among those that were captured.

use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Dispatch, HostEvent, LaunchShape, Snapshot};

use crate::code::LoadedCode;

/// The captured launch that a replayed one is.
pub struct Capture<'s> {
    pub launched: &'s HostEvent,
    /// False if it may be any of several, which all have this stack.
    pub is_the_one: bool,
}

/// HIP does not say which node a packet is for, so this goes by the kernel, its sizes and the order.
pub fn of<'s>(record: &Dispatch, snapshot: &'s Snapshot, code: &LoadedCode) -> Option<Capture<'s>> {
    let mut replays = snapshot.graphs.replays.iter();
    let (replay, graph) = replays.rfind(|(span, _)| span.made(&record.launched))?;
    let fields = |it: &Dispatch| {
        let packet = DispatchPacket::parse(&it.packet)?;
        Some((
            packet.kernel_object,
            packet.grid_size,
            packet.workgroup_size,
        ))
    };
    let (kernel, threads, block) = fields(record)?;
    let shape = LaunchShape::new(
        code.kernel(kernel)?.symbol.as_ref()?.as_bytes(),
        threads,
        block,
    );
    let captured = snapshot.graphs.captures.get(*graph as usize)?.iter();
    let alike: Vec<_> = captured.filter(|it| it.shape == shape).collect();

    let in_order = || {
        let queue = || {
            snapshot
                .dispatches
                .iter()
                .filter(|it| it.queue == record.queue)
        };
        let replayed: Vec<_> = (queue().filter(|it| fields(it) == fields(record)))
            .filter(|it| replay.made(&it.launched))
            .collect();
        let has_start = replayed.len() == alike.len()
            || queue()
                .any(|it| it.launched.thread != 0 && it.launched.time_ns < replay.begun.time_ns);
        // The launches of one stream keep their order. Those of several go to several queues.
        let is_one_stream = snapshot.graphs.captures[*graph as usize]
            .iter()
            .all(|it| it.is_on_stream);
        let before = replayed
            .iter()
            .filter(|it| it.packet_index < record.packet_index);
        alike
            .get(before.count())
            .filter(|_| has_start && is_one_stream)
    };
    let first = alike.first()?;
    let the_one = if alike.len() == 1 {
        Some(first)
    } else {
        in_order()
    };
    let is_one_place = alike
        .iter()
        .all(|it| it.launched.stack == first.launched.stack);
    Some(Capture {
        launched: &the_one.or(is_one_place.then_some(first))?.launched,
        is_the_one: the_one.is_some(),
    })
}
