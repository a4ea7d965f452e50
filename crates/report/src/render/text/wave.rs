//! A wave's header and disassembly, in the words that scripts written for AMD's agent match.

use super::page::Page;
use crate::model::{Disassembly, ListedInstruction, WaveState};

pub(super) fn header(wave: &WaveState) -> String {
    let entry = wave
        .kernel_entry
        .map_or_else(|| "not available".to_owned(), |entry| entry.to_string());
    let name = wave
        .kernel
        .as_ref()
        .map(|name| format!(" <{name}>"))
        .unwrap_or_default();
    let kernargs = wave
        .kernargs
        .map(|address| format!(", kernargs={address}"))
        .unwrap_or_default();
    let state = wave.reason.as_ref().map_or_else(
        || "running".to_owned(),
        |reason| format!("stopped, reason: {reason}"),
    );
    format!(
        "wave_{}: pc={} (kernel_code_entry={entry}{name}{kernargs}) ({state})",
        wave.id, wave.pc
    )
}

fn title(listing: &Disassembly) -> String {
    listing.function.as_ref().map_or_else(
        || "Disassembly:".to_owned(),
        |name| format!("Disassembly for function {name}:"),
    )
}

fn instruction(listing: &Disassembly, listed: &ListedInstruction, page: &mut Page) {
    let offset = listed
        .offset
        .map(|offset| format!(" <+{offset}>"))
        .unwrap_or_default();
    let text = format!("{}{offset}:    {}", listed.address, listed.text);
    if listed.address == listing.current {
        page.emphasis(format!(" => {text}"));
    } else {
        page.line(format!("    {text}"));
    }
}

/// The layout of AMD's agent.
pub(super) fn full_listing(listing: &Disassembly, page: &mut Page) {
    page.line(title(listing));
    if let (Some(uri), Some([start, end])) = (&listing.code_object, listing.loaded_at) {
        page.line(format!("    code object: {uri}"));
        page.line(format!("    loaded at: [{start}-{end}]"));
    }
    let mut last_file = None;
    for listed in &listing.instructions {
        if let (Some(file), Some(line)) = (&listed.file, listed.line) {
            page.blank();
            if last_file.replace(file) != Some(file) {
                page.line(format!("{file}:"));
            }
            let unreadable = || format!("{file}: No such file or directory.");
            page.line(format!(
                "{line:<8}{}",
                listed.source.clone().unwrap_or_else(unreadable)
            ));
        }
        instruction(listing, listed, page);
    }
    page.blank();
    page.line("End of disassembly.");
}

/// As much of a listing as fits in `budget` lines, giving up first what is furthest from the pc.
pub(super) fn short_listing(listing: &Disassembly, budget: usize, page: &mut Page) {
    let all = &listing.instructions;
    let current = all
        .iter()
        .position(|listed| listed.address == listing.current)
        .unwrap_or(0);
    // The title, the end, and the source line of the first instruction.
    let lines = |shown: &[ListedInstruction]| {
        3 + shown.len()
            + shown
                .iter()
                .skip(1)
                .filter(|listed| listed.line.is_some())
                .count()
    };
    let (mut start, mut end) = (0, all.len().min(current + 3));
    while end - start > 1 && lines(&all[start..end]) > budget {
        if end > current + 1 {
            end -= 1
        } else {
            start += 1
        }
    }
    page.line(title(listing));
    for index in start..end {
        let first_of_line = if index == start {
            all[..=index].iter().rfind(|listed| listed.line.is_some())
        } else {
            Some(&all[index])
        };
        if let Some(ListedInstruction {
            file: Some(file),
            line: Some(line),
            source,
            ..
        }) = first_of_line
        {
            let name = file.rsplit('/').next().unwrap_or(file);
            page.line(
                format!(
                    "  {name}:{line}  {}",
                    source.as_deref().unwrap_or_default().trim_start()
                )
                .trim_end(),
            );
        }
        instruction(listing, &all[index], page);
    }
    page.line("End of disassembly.");
}
