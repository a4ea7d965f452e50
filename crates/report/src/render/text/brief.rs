//! The default format: the diagnosis, a line for each group of waves, and a little code.

use std::io::{self, Write};

use super::page::{Page, counted};
use super::{diagnosis, registers, stack, wave};
use crate::missing::{MissingLog, WAVE_GROUPS};
use crate::model::{Missing, Report, WaveGroup, WaveState};
use crate::stacks::short_name;
use crate::view::View;

/// The whole report, unless the user asks for more.
const MAX_LINES: usize = 60;
const MAX_GROUP_ROWS: usize = 4;
const MAX_MISSING_ROWS: usize = 6;
/// A blank line, the wave's header, and the shortest disassembly.
const MIN_DETAIL_LINES: usize = 6;

pub(super) fn write(
    report: &Report,
    view: &View,
    failures: &MissingLog,
    out: &mut impl Write,
) -> io::Result<()> {
    let groups: Vec<_> = report
        .wave_groups
        .iter()
        .filter(|group| covers(report, view, &group.wave))
        .collect();
    let unlimited = view.all || view.registers;
    let limit = |lines| if unlimited { usize::MAX } else { lines };
    let mut page = Page::new(view.colour).with_whole_stacks(view.all);
    // The program may have left a line unfinished.
    page.blank();
    diagnosis::write(report, failures, &mut page);
    page.part(failures, "the summary of the waves", |page| {
        summary(report, &groups, limit(MAX_GROUP_ROWS), page);
        debug_traps(report, page);
    });
    missing(&report.missing, limit(MAX_MISSING_ROWS), &mut page);

    let mut reasons_shown = Vec::new();
    for group in groups {
        // The waves of one fault stop at many pcs, and one of those tells all that the others would.
        let repeats = reasons_shown.contains(&(&group.kernel, &group.reason));
        let fits = reasons_shown.is_empty() || page.len() + MIN_DETAIL_LINES <= MAX_LINES;
        if !unlimited && (repeats || !fits) {
            continue;
        }
        reasons_shown.push((&group.kernel, &group.reason));
        page.blank();
        wave::short_header(&group.wave, &mut page);
        if let Some(values) = group.wave.registers.as_ref().filter(|_| view.registers) {
            page.flush(out)?;
            registers::write_whole(&group.wave, values, failures, out)?;
            page.blank();
        }
        if let Some(listing) = &group.disassembly {
            let room = limit(MAX_LINES.saturating_sub(page.len()));
            page.part(failures, "the text of a disassembly", |page| {
                wave::short_listing(listing, room, page)
            });
        }
    }
    page.flush(out)
}

/// Whether the text shows a wave. A report read from JSON may hold more than was asked for.
pub(super) fn covers(report: &Report, view: &View, wave: &WaveState) -> bool {
    wave.reason.is_some() || view.covers_running_waves(report.kind)
}

fn summary(report: &Report, groups: &[&WaveGroup], limit: usize, page: &mut Page) {
    if report.wave_count == 0 {
        return;
    }
    if report.missing.iter().any(|it| it.what == WAVE_GROUPS) {
        return page.row("waves", report.wave_count.to_string());
    }
    let total = |groups: &[&WaveGroup]| {
        groups
            .iter()
            .fold(0_u64, |sum, group| sum.saturating_add(group.count))
    };
    let stopped: Vec<_> = groups
        .iter()
        .copied()
        .filter(|group| group.reason.is_some())
        .collect();
    let stopped = total(&stopped);
    let running = report.wave_count.saturating_sub(stopped);
    let parts = [(stopped, "stopped"), (running, "running")];
    let parts: Vec<_> = parts
        .iter()
        .filter(|part| part.0 != 0)
        .map(|(count, state)| format!("{count} {state}"))
        .collect();
    let hint = if total(groups) < report.wave_count {
        " (--all lists them)"
    } else {
        ""
    };
    page.row("waves", parts.join(", ") + hint);

    let (shown, rest) = groups.split_at(if groups.len() > limit {
        limit - 1
    } else {
        groups.len()
    });
    let width = shown
        .iter()
        .map(|group| group.count.to_string().len())
        .max()
        .unwrap_or(0);
    for group in shown {
        let place = stack::leading_position(&group.frames).unwrap_or_default();
        let reason = group.reason.as_deref().unwrap_or("running");
        let index = |[x, y, z]: [u32; 3]| format!("({x},{y},{z})");
        let blocks = match group.block_range {
            Some([low, high]) if low == high => format!("  block {}", index(low)),
            Some([low, high]) => format!("  blocks {} to {}", index(low), index(high)),
            None => String::new(),
        };
        page.more(format!(
            "{:>width$} at {}  {place}  {reason}{blocks}",
            group.count, group.pc
        ));
    }
    if !rest.is_empty() {
        page.more(format!(
            "{:>width$} at {}",
            total(rest),
            counted(rest.len() as u64, "other place")
        ));
    }
}

/// `s_trap 3` is recorded and passed, so this is the only sign of it.
fn debug_traps(report: &Report, page: &mut Page) {
    let mut passed = report
        .trap_records
        .iter()
        .filter(|record| record.trap_id == Some(3));
    if let Some(first) = passed.next() {
        let place = first
            .function
            .clone()
            .unwrap_or_else(|| first.pc.to_string());
        let count = counted(passed.count() as u64 + 1, "debug trap");
        page.row(
            "traps",
            format!("{count} recorded, the first in {}", short_name(&place)),
        );
    }
}

pub(super) fn missing(all: &[Missing], limit: usize, page: &mut Page) {
    let (shown, rest) = all.split_at(if all.len() > limit {
        limit - 1
    } else {
        all.len()
    });
    for (index, Missing { what, why, remedy }) in shown.iter().enumerate() {
        let remedy = remedy
            .as_ref()
            .map(|remedy| format!("; {remedy}"))
            .unwrap_or_default();
        page.row(
            if index == 0 { "missing" } else { "" },
            format!("{what}: {why}{remedy}"),
        );
    }
    if !rest.is_empty() {
        page.more(format!(
            "and {} more, which --all and --json list",
            rest.len()
        ));
    }
}
