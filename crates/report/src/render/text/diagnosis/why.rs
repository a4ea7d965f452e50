//! The rows about the values that led to a fault or a trap.

use super::{bare_name, host_stack};
use crate::model::{Cause, CauseKind, Input};
use crate::render::text::page::{Page, position};

pub(super) fn write(cause: &Cause, page: &mut Page) {
    let mut lines = Vec::new();
    let is_said = cause
        .inputs
        .first()
        .is_some_and(|it| cause.evidence.starts_with(&it.name));
    if cause.kind == CauseKind::FailedCheck && !is_said {
        lines.push(cause.evidence.clone());
    }
    for (index, input) in cause.inputs.iter().enumerate() {
        // A check's bound already stands in its first line.
        if input.address.is_none() && cause.evidence.ends_with(&assignment(input)) {
            continue;
        }
        let is_pointer = index == 0
            && !matches!(
                cause.kind,
                CauseKind::Overrun
                    | CauseKind::Underrun
                    | CauseKind::IndexWrap
                    | CauseKind::FailedCheck
            );
        lines.push(if is_pointer {
            line(&in_hex(input))
        } else {
            line(input)
        });
        lines.extend(input.last_given.iter().map(|given| {
            let what = bare_name(&given.what);
            format!("last given to {what}  {}", host_stack(&given.stack))
        }));
    }
    for (index, line) in lines.iter().enumerate() {
        page.row(if index == 0 { "why" } else { "" }, line.trim_end());
    }
}

fn in_hex(input: &Input) -> Input {
    let hex = |text: &String| {
        text.parse::<u64>()
            .map_or(text.clone(), |it| format!("{it:#x}"))
    };
    Input {
        value: hex(&input.value),
        now: input.now.as_ref().map(hex),
        neighbours: input
            .neighbours
            .as_ref()
            .map(|both| both.each_ref().map(hex)),
        ..input.clone()
    }
}

fn assignment(input: &Input) -> String {
    format!("{} = {}", input.name, input.value)
}

fn line(input: &Input) -> String {
    let is_header = |file: &String| file.contains("/include/hip/");
    let located = input.frames.iter().filter(|frame| frame.line.is_some());
    let located = located.min_by_key(|frame| frame.file.as_ref().is_some_and(is_header));
    let neighbours = input
        .neighbours
        .as_ref()
        .map(|[least, greatest]| match least == greatest {
            true => format!("; its neighbours hold {least}"),
            false => format!("; its neighbours hold {least} to {greatest}"),
        });
    let parts = [
        Some(assignment(input)),
        input.remark.as_ref().map(|remark| format!(", {remark}")),
        located.map(|frame| format!(", read at {}", position(frame))),
        input
            .now
            .as_ref()
            .map(|now| format!("; it now holds {now}")),
        neighbours,
    ];
    parts.into_iter().flatten().collect()
}
