//! Every stack of a report.

use super::{Buffer, Frame, Launch, Report};

type Stacks<'a> = Vec<&'a mut Vec<Frame>>;

impl Report {
    /// Its host and device stacks.
    pub(crate) fn stacks_mut(&mut self) -> Stacks<'_> {
        let mut stacks = Stacks::new();
        let mut buffers: Vec<&mut Buffer> = Vec::new();
        let mut launches: Vec<&mut Launch> = Vec::new();
        if let Some(culprit) = &mut self.culprit {
            stacks.extend([&mut culprit.frames, &mut culprit.stopped_at]);
            let accesses = culprit.candidate_accesses.iter_mut();
            stacks.extend(accesses.map(|access| &mut access.frames));
            launches.extend(&mut culprit.candidate_kernels);
        }
        if let Some(cause) = &mut self.cause {
            buffers.extend(cause.allocation.iter_mut().chain(&mut cause.candidates));
            for input in &mut cause.inputs {
                stacks.push(&mut input.frames);
                stacks.extend(input.last_given.as_mut().map(|given| &mut given.stack));
            }
        }
        if let Some(dispatch) = &mut self.dispatch {
            stacks.extend([&mut dispatch.launch_stack, &mut dispatch.capture_stack]);
            launches.extend(dispatch.history.iter_mut().chain(&mut dispatch.concurrent));
            let pointers = dispatch
                .arguments
                .iter_mut()
                .flat_map(|it| &mut it.pointers);
            buffers.extend(pointers.flat_map(|pointer| &mut pointer.allocation));
        }
        stacks.extend(self.copy.as_mut().map(|copy| &mut copy.stack));
        for finding in self.hang.iter_mut().flat_map(|hang| &mut hang.findings) {
            stacks.extend([&mut finding.frames, &mut finding.waiting_for]);
            let polls = finding.polls.iter_mut().chain(&mut finding.read_once);
            buffers.extend(polls.flat_map(|it| &mut it.allocation));
            stacks.extend(finding.copy.as_mut().map(|copy| &mut copy.stack));
            stacks.extend(finding.waiters.iter_mut().map(|waiter| &mut waiter.stack));
            for signal in &mut finding.signals {
                launches.extend(&mut signal.completed_by);
                stacks.extend(
                    signal
                        .completed_by_copy
                        .as_mut()
                        .map(|copy| &mut copy.stack),
                );
            }
        }
        stacks.extend(self.wave_groups.iter_mut().map(|group| &mut group.frames));
        stacks.extend(launches.into_iter().map(|launch| &mut launch.launch_stack));
        for buffer in buffers {
            stacks.extend([&mut buffer.allocation_stack, &mut buffer.free_stack]);
        }
        stacks
    }
}
