//! A wave's header and disassembly, in the words that scripts written for AMD's agent match.

use super::page::{Page, printable};
use super::wrap::{MAX_LINE_CHARS, wrapped};
use crate::model::{Disassembly, ListedInstruction, WaveState};
use crate::stacks::{is_openmp_region, short_name};

pub(super) fn header(wave: &WaveState) -> String {
    header_naming(wave, wave.kernel.as_deref())
}

/// The header with as much of the kernel's name as fits on its line. The rest goes below.
pub(super) fn short_header(wave: &WaveState, page: &mut Page) {
    let short = wave.kernel.as_deref().map(short_name);
    let headers = [&wave.kernel, &short].map(|name| header_naming(wave, name.as_deref()));
    if let Some(header) = headers.iter().find(|it| fits(it)) {
        return page.emphasis(header);
    }
    for line in wrapped(&printable(&header_naming(wave, None)), 0) {
        page.emphasis(line);
    }
    short.iter().for_each(|name| page.row("in", name));
}

fn fits(line: &str) -> bool {
    printable(line).chars().count() <= MAX_LINE_CHARS
}

fn header_naming(wave: &WaveState, kernel: Option<&str>) -> String {
    let entry = wave
        .kernel_entry
        .map_or_else(|| "not available".to_owned(), |entry| entry.to_string());
    let name = kernel.map(|name| format!(" <{name}>")).unwrap_or_default();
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

fn title(function: Option<&str>) -> String {
    function.map_or_else(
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
    page.line(title(listing.function.as_deref()));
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
    let function = listing.function.as_deref();
    let whole =
        Some(title(function)).filter(|it| fits(it) && !function.is_some_and(is_openmp_region));
    page.line(whole.unwrap_or_else(|| title(function.map(short_name).as_deref())));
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
