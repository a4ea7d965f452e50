//! The headline and the rows of the diagnosis.

use super::page::{Page, position};
use crate::model::Report;

/// Writes the headline and at most 34 more lines.
pub(super) fn write(report: &Report, page: &mut Page) {
    let culprit = report.culprit.as_ref();
    let kernel = culprit
        .and_then(|culprit| culprit.kernel.as_deref())
        .unwrap_or("?");
    page.headline(format!("GPU {:?} in {kernel}", report.kind));
    if let Some(frame) = culprit.and_then(|culprit| culprit.stopped_at.first()) {
        page.row("stopped", position(frame));
    }
}
