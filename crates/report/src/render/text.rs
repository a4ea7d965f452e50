//! The report as text.

mod brief;
mod classic;
mod diagnosis;
mod inspect;
mod page;
mod registers;
mod wave;

use std::io::{self, BufWriter, Write};

pub use inspect::{write_breakpoints, write_wave, write_wave_table};
pub(crate) use page::is_unprintable;
pub use page::printable;

use crate::context::Context;
use crate::model::Report;
use crate::view::View;
use rocr_debug_snapshot::options::Format;

/// Writes a report as text. The classic format takes each wave from the report's context, if
/// there is one.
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
    match view.format {
        Format::Brief => brief::write(report, view, &mut out)?,
        Format::Classic => classic::write(report, cx, view, &mut out)?,
    }
    out.flush()
}
