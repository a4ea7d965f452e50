//! The report as text.

mod brief;
mod classic;
mod diagnosis;
mod inspect;
mod page;
mod registers;
mod stack;
mod wave;
mod wrap;

use std::io::{self, BufWriter, Write};

pub use inspect::{write_breakpoints, write_wave, write_wave_table};
pub(crate) use page::is_unprintable;
pub use page::printable;
pub use stack::on_one_line;
pub use wrap::wrapped;

use crate::context::Context;
use crate::missing::MissingLog;
use crate::model::Report;
use crate::view::View;
use page::Page;
use rocr_debug_snapshot::options::Format;

/// Writes a report as text. The classic format takes each wave from the report's context, if
/// there is one. A part that panics is left out, and named at the end.
///
/// # Errors
/// Those of `out`.
pub fn write_text(
    report: &Report,
    cx: Option<&Context>,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    // A brief report goes out in one write, so that those of several ranks do not interleave.
    let mut out = BufWriter::with_capacity(1 << 18, out);
    let failures = MissingLog::default();
    match view.format {
        Format::Brief => brief::write(report, view, &failures, &mut out)?,
        Format::Classic => classic::write(report, cx, view, &failures, &mut out)?,
    }
    let mut page = Page::new(view.colour);
    brief::missing(&failures.lines(), usize::MAX, &mut page);
    page.flush(&mut out)?;
    out.flush()
}
