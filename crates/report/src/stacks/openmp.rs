//! Gives the launch of an OpenMP region the line of its pragma.

use super::known::OPENMP;
use super::names::{region_place, short_name};
use crate::model::{Frame, Report};

/// Starts a marked report's launch at the region's pragma, if its kernel is a region.
///
/// Clang gives the host's call of a region no line, or that of the code before it. The kernel has
/// the pragma's.
pub(super) fn place_at_pragma(report: &mut Report) -> Option<()> {
    let dispatch = report.dispatch.as_mut()?;
    let (parent, line) = region_place(dispatch.kernel.as_ref()?)?;
    let stack = &dispatch.launch_stack;
    let is_runtime = |frame: &Frame| frame.library.as_deref() == Some(OPENMP);
    let entry = stack.iter().position(is_runtime)?;
    let start = entry + stack[entry..].iter().position(|it| !is_runtime(it))?;
    let length = 1 + stack[start..].iter().position(|it| !it.inlined)?;
    let call = stack[start..start + length].to_vec();
    let mut on_device = report.wave_groups.iter().flat_map(|group| &group.frames);
    let pragma = on_device.find(|it| it.function == dispatch.kernel && it.line.is_some());
    // Where the waves' stacks do not reach the kernel, its name still has the line.
    let by_name = || {
        let frame = call.iter().find(|it| is_function(it, &parent))?;
        Some(Frame {
            line: frame.file.is_some().then_some(line),
            column: None,
            source: frame.source.clone().filter(|_| frame.line == Some(line)),
            ..frame.clone()
        })
    };
    let mended = at_pragma(&call, &parent, &pragma.cloned().or_else(by_name)?);
    let mend = |stack: &mut Vec<Frame>| {
        if let Some(at) = stack.windows(length).position(|frames| frames == call) {
            stack.splice(at..at + length, mended.clone());
        }
    };
    mend(&mut dispatch.launch_stack);
    // The same call maps the region's arrays, which last as long as it does.
    let buffers = report.cause.iter_mut().flat_map(|it| &mut it.allocation);
    for buffer in buffers.filter(|buffer| !buffer.freed) {
        mend(&mut buffer.allocation_stack);
    }
    let inputs = report.cause.iter_mut().flat_map(|it| &mut it.inputs);
    for given in inputs.flat_map(|input| &mut input.last_given) {
        mend(&mut given.stack);
    }
    Some(())
}

fn is_function(frame: &Frame, name: &str) -> bool {
    frame.function.as_deref().map(short_name).as_deref() == Some(name)
}

/// What stands for `call`: one function of the host, after those that are inlined into it.
fn at_pragma(call: &[Frame], parent: &str, pragma: &Frame) -> Vec<Frame> {
    let placed = |frame: Frame| Frame {
        file: pragma.file.clone(),
        line: pragma.line,
        column: pragma.column,
        source: pragma.source.clone(),
        library: pragma.library.clone(),
        ..frame
    };
    if let Some(at) = call.iter().position(|it| is_function(it, parent)) {
        return [&[placed(call[at].clone())], &call[at + 1..]].concat();
    }
    let outermost = &call[call.len() - 1];
    let holder = Frame {
        line: None,
        column: None,
        source: None,
        ..outermost.clone()
    };
    // A task's entry, for `nowait`, is the compiler's.
    let is_users = |it: &Frame| !it.function.as_ref().is_some_and(|it| it.starts_with('.'));
    let holder = Some(holder).filter(is_users);
    let inlined = placed(Frame {
        function: Some(parent.to_owned()),
        inlined: holder.is_some(),
        offset: None,
        ..outermost.clone()
    });
    [inlined].into_iter().chain(holder).collect()
}
