//! The rows of the words that a spinning wave waits on.

use crate::model::{Finding, Poll};
use crate::render::text::diagnosis::coordinates;
use crate::render::text::page::Page;
use crate::render::text::stack;
use crate::units::bytes;

const MAX_POLLS: usize = 2;

pub(super) fn write(finding: &Finding, page: &mut Page) {
    for poll in finding.polls.iter().take(MAX_POLLS) {
        page.more(format!("polls {}", described(poll)));
        if let Some((waiter, holder)) = poll.thread.zip(poll.holder) {
            page.more(format!(
                "thread {} waits for this lock; thread {} of the same wave holds it, and cannot go on until the whole wave leaves the loop",
                coordinates(waiter),
                coordinates(holder)
            ));
        }
    }
    if let Some(poll) = &finding.read_once {
        page.more(format!("entered on {}", described(poll)));
        page.more(
            "the compiled loop never reads that again; to wait for it, read it with an atomic",
        );
    }
}

fn described(poll: &Poll) -> String {
    let place = match &poll.allocation {
        _ if poll.shared => " of shared memory".to_owned(),
        Some(buffer) => {
            let allocated = stack::leading_position(&buffer.allocation_stack)
                .map(|place| format!(" allocated at {place}"));
            let offset = poll.address.0.wrapping_sub(buffer.address.0);
            format!(
                " (byte {offset} of a {} buffer of {}{})",
                buffer.kind,
                bytes(buffer.size),
                allocated.unwrap_or_default()
            )
        }
        None => String::new(),
    };
    let name = poll.name.as_ref().map(|name| format!("{name} at "));
    let name = name.unwrap_or_default();
    format!("{name}{}{place}, which holds {}", poll.address, poll.value)
}
