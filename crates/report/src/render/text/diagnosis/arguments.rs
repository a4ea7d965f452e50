//! The rows of a launch's arguments.

use crate::model::{Argument, Cause, Dispatch, Pointer, PointerState};
use crate::render::text::page::{Page, counted, shortened};
use crate::render::text::stack::leading_position;
use crate::stacks::is_openmp_region;
use crate::units::bytes;

const MAX_ARGUMENT_LINES: usize = 10;
const MAX_DECLARATION_WIDTH: usize = 32;
/// For the pointers of all structures together, beyond the first of each.
const MAX_POINTER_LINES: usize = 7;
/// What a line of 160 characters leaves, after the column of labels.
const ROW_WIDTH: usize = 150;
const MAX_MEMBER_WIDTH: usize = 80;
/// What clang passes to each region for its runtime, often as all ones.
const OPENMP_ENVIRONMENT: &str = "dyn_ptr";

fn is_sound(pointer: &Pointer) -> bool {
    matches!(
        pointer.state,
        PointerState::Live | PointerState::DeviceVariable
    )
}

pub(super) fn write(dispatch: &Dispatch, cause: Option<&Cause>, page: &mut Page) {
    let mut shown: Vec<_> = dispatch.arguments.iter().collect();
    if dispatch.kernel.as_deref().is_some_and(is_openmp_region) {
        shown.retain(|it| it.index != 0 || it.name.as_deref() != Some(OPENMP_ENVIRONMENT));
    }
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
    let structures = shown.iter().filter(|it| it.pointers.len() > 1).count();
    let most = 1 + MAX_POINTER_LINES / structures.max(1);
    for argument in shown {
        let head = format!("{:<2} {:width$}  ", argument.index, declaration(argument));
        let room = ROW_WIDTH.saturating_sub(head.chars().count());
        let value = argument.value.as_deref().map(|value| cut(value, room));
        let notes = pointer_notes(argument, cause, most);
        let value_and_gap = value.as_ref().map(|value| format!("{value}   "));
        let line = head + &value_and_gap.unwrap_or_default();
        match &notes[..] {
            [note] if line.chars().count() + note.chars().count() <= ROW_WIDTH => {
                page.more(line + note);
            }
            _ => {
                page.more(line.trim_end());
                (notes.iter()).for_each(|note| page.more(format!("     {note}")));
            }
        }
    }
    if hidden > 0 {
        page.more(format!(
            "and {}, which --json lists",
            counted(hidden as u64 + 1, "more argument")
        ));
    }
}

/// A structure's value, with as many members as fit.
fn cut(value: &str, room: usize) -> String {
    if value.chars().count() <= room {
        return value.to_owned();
    }
    let kept = value.rmatch_indices(", ").map(|(at, _)| &value[..at]);
    let mut shorter = kept.map(|members| format!("{members}, ...}}"));
    let fitting = shorter.find(|it| it.chars().count() <= room);
    fitting.unwrap_or_else(|| "{...}".to_owned())
}

/// A line for each of the pointers that matter most, and one for the rest.
fn pointer_notes(argument: &Argument, cause: Option<&Cause>, most: usize) -> Vec<String> {
    let mut pointers: Vec<_> = argument.pointers.iter().collect();
    pointers.sort_by_key(|pointer| {
        (
            !pointer.guilty,
            !is_in_blamed(pointer, cause),
            // Structures are full of null and host pointers that no kernel follows.
            pointer.allocation.is_none(),
            is_sound(pointer),
        )
    });
    let hidden = match pointers.len() > most + 1 {
        true => pointers.drain(most..).count(),
        false => 0,
    };
    pointers.sort_by_key(|pointer| pointer.offset);
    let notes = (pointers.iter()).map(|pointer| pointer_note(argument, pointer, cause));
    let rest = (hidden > 0).then(|| format!("and {hidden} more pointers, which --json lists"));
    notes.chain(rest).collect()
}

/// The last parts of a long path of members.
fn path_end(member: &str) -> String {
    if member.chars().count() <= MAX_MEMBER_WIDTH {
        return member.to_owned();
    }
    let mut ends = member.match_indices('.').map(|(at, _)| &member[at..]);
    let end = ends.find(|end| end.chars().count() <= MAX_MEMBER_WIDTH);
    end.map_or_else(|| member.to_owned(), |end| format!("..{end}"))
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
                format!("that {}", buffer.noun())
            } else {
                let made =
                    leading_position(&buffer.allocation_stack).map(|it| format!(" from {it}"));
                buffer.sized() + &made.unwrap_or_default()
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
        Some(member) => format!("{} -> {target}", path_end(member)),
        None if argument.size > 8 => format!("byte {} -> {target}", pointer.offset),
        None => format!("-> {target}"),
    }
}
