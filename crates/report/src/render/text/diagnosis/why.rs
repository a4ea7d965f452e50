//! The rows about the values that led to a fault or a trap.

use std::mem::take;

use crate::model::{Cause, CauseKind, Input};
use crate::render::text::page::Page;
use crate::render::text::stack;
use crate::stacks::{leading_frame, position, short_name};

pub(super) fn write(cause: &Cause, page: &mut Page) {
    let mut label = "why";
    let is_said = cause
        .inputs
        .first()
        .is_some_and(|it| cause.evidence.starts_with(&it.name));
    if cause.kind == CauseKind::FailedCheck && !is_said {
        page.row(take(&mut label), &cause.evidence);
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
        let text = if is_pointer {
            line(&in_hex(input))
        } else {
            line(input)
        };
        page.row(take(&mut label), text);
        if let Some(given) = &input.last_given {
            let lead = match given.pending {
                true => format!("{} into it had not finished  ", given.what),
                false => format!("last given to {}  ", short_name(&given.what)),
            };
            stack::host_row("", &lead, &given.stack, page);
            if given.pending {
                page.more(
                    "nothing made this launch wait for that: use one stream for both, or an event",
                );
            }
        }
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
    let located = leading_frame(&input.frames).filter(|frame| frame.line.is_some());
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
        located.and_then(|frame| Some(format!(" in {}", frame.library.as_ref()?))),
        input
            .now
            .as_ref()
            .map(|now| format!("; it now holds {now}")),
        neighbours,
    ];
    parts.into_iter().flatten().collect()
}
