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
    for input in &cause.inputs {
        // A check's bound already stands in its first line.
        if input.address.is_none() && cause.evidence.ends_with(&assignment(input)) {
            continue;
        }
        lines.push(line(input));
        lines.extend(input.last_given.iter().map(|given| {
            let what = bare_name(&given.what);
            format!("last given to {what}  {}", host_stack(&given.stack))
        }));
    }
    for (index, line) in lines.iter().enumerate() {
        page.row(if index == 0 { "why" } else { "" }, line.trim_end());
    }
}

fn assignment(input: &Input) -> String {
    format!("{} = {}", input.name, input.value)
}

fn line(input: &Input) -> String {
    let located = input.frames.iter().find(|frame| frame.line.is_some());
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
