//! The rows about the launch: its sizes, its arguments, its stack and its neighbours.

use super::{arguments, platform};
use crate::model::{Dispatch, Frame, Launch, LaunchState, Report};
use crate::render::text::page::Page;
use crate::render::text::stack;
use crate::stacks::short_name;

const MAX_LAUNCHES_IN_LINE: usize = 3;
const MAX_CANDIDATE_LINES: usize = 4;

pub(super) fn write(report: &Report, page: &mut Page) {
    let with_process = |parts: &[Option<String>]| {
        let process = report.process.label();
        let known = parts.iter().chain([&process]).filter_map(Option::as_deref);
        known.collect::<Vec<_>>().join(", ")
    };
    let Some(dispatch) = report.dispatch.as_ref().filter(|_| report.copy.is_none()) else {
        candidates(
            report
                .culprit
                .as_ref()
                .map_or(&[], |culprit| &culprit.candidate_kernels),
            page,
        );
        let gpu = report
            .gpu
            .as_ref()
            .map(|gpu| platform::gpu(report, gpu.index, &gpu.isa));
        let place = with_process(&[gpu]);
        if !place.is_empty() {
            page.row("process", place);
        }
        return;
    };
    let gpu = dispatch
        .gpu
        .zip(dispatch.isa.as_ref())
        .map(|(gpu, isa)| platform::gpu(report, gpu, isa));
    let place = with_process(&[Some(format!("queue {}", dispatch.queue)), gpu]);
    let (kernel, grid, block) = (
        name(&dispatch.kernel),
        dimensions(dispatch.grid),
        dimensions(dispatch.block),
    );
    page.row("kernel", format!("{kernel}<<<{grid}, {block}>>>, {place}"));
    arguments::write(dispatch, report.cause.as_ref(), page);
    if !comes_first(report) {
        site(dispatch, page);
    }
    for (label, launches) in [
        ("before", &dispatch.history),
        ("beside", &dispatch.concurrent),
    ] {
        let shown: Vec<_> = launches
            .iter()
            .take(MAX_LAUNCHES_IN_LINE)
            .map(brief)
            .collect();
        if !shown.is_empty() {
            page.row(label, shown.join("     "));
        }
    }
}

/// Whether the launch is the only place where the report can point to a line of the user's.
pub(super) fn comes_first(report: &Report) -> bool {
    let has_own_line = |stack: &[Frame]| stack.iter().any(|it| it.is_own() && it.line.is_some());
    let culprit = report
        .culprit
        .iter()
        .flat_map(|it| [&it.frames, &it.stopped_at]);
    let findings = report.hang.iter().flat_map(|hang| &hang.findings);
    let mut on_device = culprit.chain(findings.map(|finding| &finding.frames));
    !on_device.any(|stack| has_own_line(stack))
        && report
            .dispatch
            .as_ref()
            .is_some_and(|it| has_own_line(&it.launch_stack))
}

/// The `launch` row.
pub(super) fn site(dispatch: &Dispatch, page: &mut Page) {
    if !dispatch.launch_stack.is_empty() {
        stack::host_row_with_source("launch", &dispatch.launch_stack, page);
    }
    if let Some(node) = &dispatch.autograd_node {
        page.more(format!("(in the backward pass, at the node {node})"));
    }
    if dispatch.graph {
        page.more("(the replay of a graph, whose arguments were fixed when it was built)");
    }
    if !dispatch.capture_stack.is_empty() {
        stack::host_row_with_source("capture", &dispatch.capture_stack, page);
    }
}

pub(super) fn name(kernel: &Option<String>) -> String {
    kernel
        .as_deref()
        .map_or_else(|| "an unknown kernel".to_owned(), short_name)
}

fn dimensions(sizes: [u32; 3]) -> String {
    match sizes {
        [x, 1, 1] => x.to_string(),
        sizes => super::coordinates(sizes),
    }
}

fn brief(launch: &Launch) -> String {
    let state = match launch.state {
        LaunchState::Done => "done",
        LaunchState::Running => "running",
        LaunchState::Pending => "pending",
        LaunchState::Unrecognised(state) => &state.to_string(),
    };
    format!("{state}  {}", name(&launch.kernel))
}

fn candidates(launches: &[Launch], page: &mut Page) {
    for (index, launch) in launches.iter().take(MAX_CANDIDATE_LINES).enumerate() {
        let lead = format!("{}, queue {}   ", brief(launch), launch.queue);
        let label = if index == 0 { "maybe" } else { "" };
        stack::host_row(label, &lead, &launch.launch_stack, page);
    }
}
