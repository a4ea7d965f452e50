//! The rows about the launch: its sizes, its arguments, its stack and its neighbours.

use super::{arguments, bare_name, host_stack};
use crate::model::{Launch, LaunchState, Report};
use crate::render::text::page::Page;

const MAX_LAUNCHES_IN_LINE: usize = 3;
const MAX_CANDIDATE_LINES: usize = 4;

pub(super) fn write(report: &Report, page: &mut Page) {
    let process = match report.process.rank {
        Some(rank) => format!("rank {rank} on {}", report.process.host),
        None => format!("pid {} on {}", report.process.pid, report.process.host),
    };
    let Some(dispatch) = &report.dispatch else {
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
            .map(|gpu| format!("GPU {} ({}), ", gpu.index, gpu.isa));
        return page.row("process", gpu.unwrap_or_default() + &process);
    };
    let gpu = dispatch
        .gpu
        .zip(dispatch.isa.as_ref())
        .map(|(gpu, isa)| format!("GPU {gpu} ({isa}), "))
        .unwrap_or_default();
    let (kernel, grid, block) = (
        name(&dispatch.kernel),
        dimensions(dispatch.grid),
        dimensions(dispatch.block),
    );
    page.row(
        "kernel",
        format!(
            "{kernel}<<<{grid}, {block}>>>, queue {}, {gpu}{process}",
            dispatch.queue
        ),
    );
    arguments::write(dispatch, report.cause.as_ref(), page);
    if !dispatch.launch_stack.is_empty() {
        page.row("launch", host_stack(&dispatch.launch_stack));
    }
    if dispatch.graph {
        page.more("(the replay of a graph, whose arguments were fixed when it was built)");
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

pub(super) fn name(kernel: &Option<String>) -> String {
    kernel
        .as_deref()
        .map_or_else(|| "an unknown kernel".to_owned(), bare_name)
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
        let text = format!(
            "{}, queue {}   {}",
            brief(launch),
            launch.queue,
            host_stack(&launch.launch_stack)
        );
        page.row(if index == 0 { "maybe" } else { "" }, text.trim_end());
    }
}
