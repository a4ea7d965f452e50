//! The rows of a launch's arguments.

use crate::model::{Argument, Cause, Dispatch, Pointer, PointerState};
use crate::render::text::page::{Page, counted, shortened};
use crate::units::bytes;

const MAX_ARGUMENT_LINES: usize = 10;
const MAX_DECLARATION_WIDTH: usize = 32;

pub(super) fn write(dispatch: &Dispatch, cause: Option<&Cause>, page: &mut Page) {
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
