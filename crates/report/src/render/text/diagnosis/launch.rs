//! The rows about the launch: its sizes, its arguments, its stack and its neighbours.

use super::{bare_name, host_stack};
use crate::model::{Argument, Cause, Dispatch, Launch, LaunchState, Pointer, PointerState, Report};
use crate::render::text::page::{Page, counted, shortened};
use crate::units::bytes;

const MAX_ARGUMENT_LINES: usize = 10;
const MAX_LAUNCHES_IN_LINE: usize = 3;
const MAX_CANDIDATE_LINES: usize = 4;
const MAX_DECLARATION_WIDTH: usize = 32;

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
    arguments(dispatch, report.cause.as_ref(), page);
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

fn arguments(dispatch: &Dispatch, cause: Option<&Cause>, page: &mut Page) {
    let is_sound = |pointer: &Pointer| {
        matches!(
            pointer.state,
            PointerState::Live | PointerState::DeviceVariable
        )
    };
    let mut shown: Vec<_> = dispatch.arguments.iter().collect();
    let hidden = shown.len().saturating_sub(MAX_ARGUMENT_LINES);
    if hidden > 0 {
        shown.sort_by_key(|argument| {
            (
                Some(argument.index) != cause.and_then(|cause| cause.argument),
                argument.pointers.iter().all(is_sound),
            )
        });
        shown.truncate(MAX_ARGUMENT_LINES - 1);
        shown.sort_by_key(|argument| argument.index);
    }
    let width = shown
        .iter()
        .map(|argument| declaration(argument).chars().count())
        .max()
        .unwrap_or(0)
        .min(MAX_DECLARATION_WIDTH);
    for argument in shown {
        // Of a structure's pointers, the one that matters most.
        let pointer = argument.pointers.iter().min_by_key(|pointer| {
            (
                !pointer.guilty,
                !is_in_blamed(pointer, cause),
                is_sound(pointer),
            )
        });
        let note = pointer
            .map(|pointer| pointer_note(argument, pointer, cause))
            .unwrap_or_default();
        let value = argument
            .value
            .as_deref()
            .map(|value| format!("{}   ", shortened(value)))
            .unwrap_or_default();
        page.more(
            format!(
                "{:<2} {:width$}  {value}{note}",
                argument.index,
                declaration(argument)
            )
            .trim_end(),
        );
    }
    if hidden > 0 {
        page.more(format!(
            "and {}, which --json lists",
            counted(hidden as u64 + 1, "more argument")
        ));
    }
}

fn declaration(argument: &Argument) -> String {
    let size = bytes(argument.size.into());
    match (argument.type_name.as_deref().map(shortened), &argument.name) {
        (Some(type_name), Some(name)) => format!("{type_name} {name}"),
        (Some(type_name), None) if argument.value.is_some() => type_name.into_owned(),
        (Some(type_name), None) => format!("{type_name}, {size}"),
        (None, Some(name)) => format!("{name}, {size}"),
        (None, None) => size,
    }
}

fn is_in_blamed(pointer: &Pointer, cause: Option<&Cause>) -> bool {
    let blamed = cause.and_then(|cause| cause.allocation.as_ref());
    pointer
        .allocation
        .as_ref()
        .zip(blamed)
        .is_some_and(|(own, blamed)| (own.address, own.freed) == (blamed.address, blamed.freed))
}

fn pointer_note(argument: &Argument, pointer: &Pointer, cause: Option<&Cause>) -> String {
    let target = match (&pointer.allocation, pointer.state) {
        (Some(buffer), state) => {
            let into = match pointer.value.0.wrapping_sub(buffer.address.0) {
                0 => String::new(),
                offset => format!("{} into ", bytes(offset)),
            };
            let which = if is_in_blamed(pointer, cause) {
                "that buffer".to_owned()
            } else {
                format!("a buffer of {}", bytes(buffer.size))
            };
            let flaw = match state {
                PointerState::Freed => " (FREED)",
                PointerState::OtherGpu => " (ANOTHER GPU'S)",
                PointerState::Unrecognised(state) => &format!(" ({state})"),
                _ => "",
            };
            format!("{into}{which}{flaw}")
        }
        (None, PointerState::Null) => "NULL".to_owned(),
        (None, PointerState::DeviceVariable) => "a device variable".to_owned(),
        (None, PointerState::Unrecognised(state)) => format!("({state})"),
        (None, _) => "no known buffer".to_owned(),
    };
    match &pointer.member {
        Some(member) => format!("{member} -> {target}"),
        None if argument.size > 8 => format!("byte {} -> {target}", pointer.offset),
        None => format!("-> {target}"),
    }
}
