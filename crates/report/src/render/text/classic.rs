//! The format of AMD's agent: every wave in full, written as it is decoded.

use std::collections::HashMap;
use std::io::{self, Write};

use super::page::Page;
use super::{brief, diagnosis, registers, wave};
use crate::context::Context;
use crate::describe::listing;
use crate::missing::{MissingLog, is_our_failure};
use crate::model::{Disassembly, Report, WaveState};
use crate::view::View;

const RULE: &str = "--------------------------------------------------------";

pub(super) fn write(
    report: &Report,
    cx: Option<&Context>,
    view: &View,
    failures: &MissingLog,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut listings: HashMap<u64, Vec<u8>> = HashMap::new();
    let mut written = 0;
    let mut write_wave = |state: &WaveState, listing: &dyn Fn() -> Option<Disassembly>| {
        let mut page = Page::new(view.colour);
        if written > 0 {
            page.blank();
        }
        written += 1;
        page.line(RULE);
        page.emphasis(wave::header(state));
        page.flush(out)?;
        if let Some(values) = &state.registers {
            registers::write_whole(state, values, failures, out)?;
        }
        let text = listings.entry(state.pc.0).or_default();
        if text.is_empty() {
            page.part(failures, "the text of a disassembly", |page| {
                if let Some(listing) = listing() {
                    page.blank();
                    wave::full_listing(&listing, page);
                }
            });
            page.flush(text)?;
        }
        out.write_all(text)
    };

    if let Some(cx) = cx {
        let all = view.covers_running_waves(report.kind);
        for wave in cx
            .waves()
            .iter()
            .filter(|wave| all || !wave.reasons.is_empty())
        {
            write_wave(&cx.wave_state(wave, true), &|| {
                listing::around(&cx.code, wave)
            })?;
        }
    } else {
        let groups = &report.wave_groups;
        let leaders = groups
            .iter()
            .map(|group| &group.wave)
            .filter(|_| report.waves.is_empty());
        for state in report
            .waves
            .iter()
            .chain(leaders)
            .filter(|state| brief::covers(report, view, state))
        {
            write_wave(state, &|| {
                groups
                    .iter()
                    .find(|group| group.pc == state.pc)?
                    .disassembly
                    .clone()
            })?;
        }
    }

    // AMD's format has no place for the diagnosis, but silence would look like a failure to load.
    if written == 0 {
        let mut page = Page::new(view.colour);
        diagnosis::write(report, failures, &mut page);
        brief::missing(&report.missing, usize::MAX, &mut page);
        page.flush(out)?;
    } else {
        // Decoding the waves above may have added to those of the report.
        let lines = cx.map_or(Vec::new(), Context::all_missing);
        let lines = report.missing.iter().chain(&lines);
        lines
            .filter(|it| is_our_failure(it))
            .for_each(|it| failures.note(it.clone()));
    }
    Ok(())
}
