//! Finds the culprit, the cause and the launch.

use crate::Context;
use crate::model::{Culprit, Report};

/// Fills in the report's `culprit`, `cause`, `dispatch` and `hang`.
pub(crate) fn diagnose(cx: &Context, report: &mut Report) {
    let Some(wave) = cx.waves().iter().find(|wave| !wave.reasons.is_empty()) else {
        return;
    };
    report.culprit = Some(Culprit {
        kernel: cx.kernel_of(wave).and_then(|kernel| kernel.name.clone()),
        block: wave.workgroup,
        stopped_at: cx.device_frames(wave.site()),
        wave: Some(wave.id.into()),
        ..Culprit::default()
    });
}
