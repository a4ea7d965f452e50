//! Stacks as text: the user's frames first, and a word for the libraries'.

use super::page::{Page, counted};
use crate::model::Frame;
use crate::stacks::{Outline, Step, leading_frame, position, short_name};

const MAX_HOST_FRAMES: usize = 4;
const MAX_DEVICE_FRAMES: usize = 4;
const CALLED_BY: &str = "  <-  ";

/// A host stack in a row, after `lead`. With `--all` each further frame has a line below.
pub(super) fn host_row(label: &str, lead: &str, stack: &[Frame], page: &mut Page) {
    host(label, lead, stack, false, page);
}

/// The same, with the text of the first frame's line where that is known.
pub(super) fn host_row_with_source(label: &str, stack: &[Frame], page: &mut Page) {
    host(label, "", stack, true, page);
}

fn host(label: &str, lead: &str, stack: &[Frame], with_source: bool, page: &mut Page) {
    let outline = Outline::of(stack, MAX_HOST_FRAMES);
    let first = outline.steps.first();
    let source = first.and_then(|step| step.frame.source.as_ref().filter(|_| with_source));
    let mut parts = chain(&outline);
    if let Some(source) = source {
        parts[0] = format!("{}   {source}", described(&outline.steps[0]));
        parts[0].extend(outline.via.iter().map(|via| format!("   via {via}")));
    }
    page.row(label, format!("{lead}{}", parts.join(CALLED_BY)).trim_end());
    whole(stack, &outline, page);
}

/// An outline on one line.
pub fn on_one_line(outline: &Outline) -> String {
    chain(outline).join(CALLED_BY)
}

fn chain(outline: &Outline) -> Vec<String> {
    let gap = |count: usize| (count != 0).then(|| format!("{count} more"));
    let mut parts = Vec::new();
    for step in &outline.steps {
        parts.extend(gap(step.left_out));
        parts.push(described(step));
    }
    parts.extend(gap(outline.left_out));
    if let (Some(first), Some(via)) = (parts.first_mut(), &outline.via) {
        *first += &format!("  via {via}");
    }
    parts
}

/// `file.hip:6   a[i] = 0;   via atomicAdd`, for the frame that a device stack leads with.
pub(super) fn device_place(stack: &[Frame]) -> Option<String> {
    let outline = Outline::of(stack, 1);
    let frame = outline.steps.first()?.frame;
    let via = match &frame.library {
        Some(library) => Some(format!("in {library}")),
        None => outline.via.map(|via| format!("via {via}")),
    };
    let parts = [Some(position(frame)), frame.source.clone(), via];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("   "))
}

/// The frames that led to [`device_place`], a line for each.
pub(super) fn device_callers(stack: &[Frame], page: &mut Page) {
    // A library's inner calls explain nothing to its user.
    let has_own = stack.iter().any(Frame::is_own);
    let outline = Outline::of(stack, if has_own { MAX_DEVICE_FRAMES } else { 1 });
    let gap = |count: usize, page: &mut Page| {
        if count != 0 {
            page.more(format!("... {}", counted(count as u64, "more frame")));
        }
    };
    if let Some(first) = outline.steps.first().filter(|step| step.times > 1) {
        let again = Step {
            times: first.times - 1,
            ..*first
        };
        page.more(format!("called from {}", described(&again)));
    }
    for step in outline.steps.iter().skip(1) {
        gap(step.left_out, page);
        let how = if step.holds_inlined {
            "inlined into"
        } else {
            "called from"
        };
        page.more(format!("{how} {}", described(step)));
    }
    if has_own {
        gap(outline.left_out, page);
    }
    whole(stack, &outline, page);
}

/// With `--all`, every frame of a stack of which the outline lacks some.
fn whole(stack: &[Frame], outline: &Outline, page: &mut Page) {
    let shown: usize = outline.steps.iter().map(|step| step.times).sum();
    if !page.shows_whole_stacks() || shown == stack.len() {
        return;
    }
    let mut number = 0;
    for step in Outline::whole(stack).steps {
        let library = step.frame.library.as_ref().map(|it| format!("  [{it}]"));
        let (frame, library) = (described(&step), library.unwrap_or_default());
        page.more(format!("  #{number:<3}{frame}{library}"));
        number += step.times;
    }
}

/// The position of the frame that a stack leads with.
pub(super) fn leading_position(stack: &[Frame]) -> Option<String> {
    leading_frame(stack).map(position)
}

/// `function  file.hip:6  (3 times)`
fn described(step: &Step) -> String {
    let Step { frame, times, .. } = *step;
    let place = match &frame.function {
        Some(function) if frame.file.is_some() && frame.line.is_some() => {
            format!("{}  {}", short_name(function), position(frame))
        }
        _ => position(frame),
    };
    match times {
        1 => place,
        _ => format!("{place}  ({times} times)"),
    }
}
