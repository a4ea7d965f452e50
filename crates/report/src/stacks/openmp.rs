//! Gives the launch of an OpenMP region the line of its pragma.

use super::names::{region_parent, short_name};
use crate::model::{Frame, Report};

/// A copy of a marked report whose launch starts at the region's pragma, if its kernel is a region.
///
/// Clang gives the host's call of a region no line, but gives the kernel one.
pub(crate) fn with_pragma(report: &Report) -> Option<Report> {
    let dispatch = report.dispatch.as_ref()?;
    let parent = region_parent(dispatch.kernel.as_ref()?)?;
    let call = dispatch.launch_stack.iter().find(|frame| frame.is_own());
    let call = call.filter(|frame| frame.line.is_none())?;
    let mut on_device = report.wave_groups.iter().flat_map(|group| &group.frames);
    let pragma = Frame {
        function: Some(parent),
        ..on_device
            .find(|it| it.function == dispatch.kernel && it.line.is_some())?
            .clone()
    };
    let mend = |stack: &mut Vec<Frame>| {
        if let Some(at) = stack.iter().position(|frame| frame == call) {
            // Otherwise the pragma's function was inlined into that of the call.
            let is_same = call.function.as_deref().map(short_name) == pragma.function;
            stack.splice(at..at + usize::from(is_same), [pragma.clone()]);
        }
    };
    let mut report = report.clone();
    mend(&mut report.dispatch.as_mut()?.launch_stack);
    // The same call maps the region's arrays, which last as long as it does.
    let buffers = report.cause.iter_mut().flat_map(|it| &mut it.allocation);
    for buffer in buffers.filter(|buffer| !buffer.freed) {
        mend(&mut buffer.allocation_stack);
    }
    let inputs = report.cause.iter_mut().flat_map(|it| &mut it.inputs);
    for given in inputs.flat_map(|input| &mut input.last_given) {
        mend(&mut given.stack);
    }
    Some(report)
}
