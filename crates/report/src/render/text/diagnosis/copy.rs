//! The rows about a copy or a fill.

use crate::model::{Transfer, TransferEnd};
use crate::render::text::page::Page;
use crate::render::text::stack;
use crate::units::bytes;

pub(super) fn write(label: &str, copy: &Transfer, page: &mut Page) {
    let from = copy.source.as_ref().map(|it| format!(" from {}", end(it)));
    let engine = match &*copy.engine {
        "sdma" => "a copy engine",
        "kernel" => "one of the runtime's kernels",
        other => other,
    };
    let (size, from, to) = (
        bytes(copy.size),
        from.unwrap_or_default(),
        end(&copy.destination),
    );
    page.row(label, format!("{size}{from} to {to}, by {engine}"));
    if !copy.stack.is_empty() {
        stack::host_row_with_source("", &copy.stack, page);
    }
}

fn end(end: &TransferEnd) -> String {
    let place = match &end.allocation {
        None => return end.address.to_string(),
        Some(buffer) => buffer
            .gpu
            .map_or(buffer.kind.clone(), |gpu| format!("GPU {gpu}")),
    };
    format!("{} ({place})", end.address)
}
