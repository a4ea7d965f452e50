//! What a debugger shows of waves: all of them in a table, or one in full.

use std::io::{self, Write};

use super::page::{Page, counted, shortened};
use super::{brief, registers, wave};
use crate::context::Context;
use crate::describe::listing;
use crate::model::WaveState;
use crate::stacks::position;
use crate::wave::Wave;

const UNKNOWN: &str = "-";

/// Writes a row for each wave.
///
/// # Errors
/// Those of `out`.
pub fn write_wave_table(cx: &Context, mut out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page::new(false);
    let titles = [
        "Id", "GPU", "Queue", "Block", "Wave", "State", "PC", "Source", "Kernel",
    ];
    let mut rows = vec![titles.map(str::to_owned)];
    rows.extend(cx.waves().iter().map(|wave| row(cx, wave)));
    if rows.len() == 1 {
        page.line("No waves.");
    } else {
        let mut widths = titles.map(|_| 0);
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        for row in &rows {
            let cells = row.iter().zip(widths);
            let cells: Vec<_> = cells
                .map(|(cell, width)| format!("{cell:width$}"))
                .collect();
            page.line(cells.join("  ").trim_end());
        }
    }
    let mut missing = cx.all_missing();
    missing.retain(|missing| missing.what.starts_with("wave state"));
    brief::missing(&missing, usize::MAX, &mut page);
    page.flush(&mut out)
}

fn row(cx: &Context, wave: &Wave) -> [String; 9] {
    let state = cx.wave_state(wave, false);
    let known = |text: Option<String>| text.unwrap_or_else(|| UNKNOWN.to_owned());
    [
        state.id.to_string(),
        state.gpu.to_string(),
        known(state.queue.map(|id| id.to_string())),
        known(block(&state)),
        known(state.wave_in_block.map(|number| number.to_string())),
        state.reason.unwrap_or_else(|| "running".to_owned()),
        state.pc.to_string(),
        known(cx.code.device_frames(wave.site()).first().map(position)),
        known(state.kernel.map(|name| shortened(&name).into_owned())),
    ]
}

fn block(state: &WaveState) -> Option<String> {
    state.block.map(|[x, y, z]| format!("({x},{y},{z})"))
}

/// Writes a wave's place, registers, LDS and code.
///
/// # Errors
/// Those of `out`.
pub fn write_wave(cx: &Context, wave: &Wave, mut out: &mut dyn Write) -> io::Result<()> {
    let state = cx.wave_state(wave, true);
    let mut page = Page::new(false);
    page.emphasis(wave::header(&state));
    if let (Some(block), Some(number)) = (block(&state), state.wave_in_block) {
        page.row("wave", format!("{number} of block {block}"));
    }
    for (index, frame) in cx.code.device_frames(wave.site()).iter().enumerate() {
        let function = shortened(frame.function.as_deref().unwrap_or_default());
        let label = if index == 0 { "at" } else { "from" };
        page.row(label, format!("{}  {function}", position(frame)));
    }
    page.flush(&mut out)?;
    match &state.registers {
        Some(values) => registers::write(&state, values, &mut out)?,
        None => page.row(
            "missing",
            "registers: only a trap record tells of this wave",
        ),
    }
    if let Some(listing) = listing::around(&cx.code, wave) {
        page.blank();
        wave::full_listing(&listing, &mut page);
    }
    page.flush(&mut out)
}

/// Writes a line for each `s_trap 3` that waves stand at, with its source.
///
/// # Errors
/// Those of `out`.
pub fn write_breakpoints(cx: &Context, mut out: &mut dyn Write) -> io::Result<()> {
    let mut stopped: Vec<_> = cx.waves().iter().collect();
    stopped.retain(|wave| wave.at_debug_trap());
    stopped.sort_by_key(|wave| wave.site());
    let mut page = Page::new(false);
    for group in stopped.chunk_by(|first, second| first.site() == second.site()) {
        let first = group[0];
        let kernel = cx.wave_state(first, false).kernel;
        let frame = cx.code.device_frames(first.site()).into_iter().next();
        page.line(format!(
            "GPU breakpoint in {} at {}: {}, the first is wave {}",
            shortened(kernel.as_deref().unwrap_or("an unknown kernel")),
            frame.as_ref().map_or(UNKNOWN.to_owned(), position),
            counted(group.len() as u64, "wave"),
            first.id
        ));
        if let Some((line, source)) = frame.and_then(|frame| frame.line.zip(frame.source)) {
            page.line(format!("{line:<8}{source}"));
        }
    }
    page.flush(&mut out)
}
