//! The few frames of a marked stack that its reader needs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::known::{FRAMEWORKS, OPENMP, PYTHON, RUNTIME, TORCH_COMPILE, TRITON};
use super::libraries::mark_libraries;
use super::names::{is_openmp_region, position, short_name};
use super::pytorch;
use crate::model::{Frame, LibraryPath};

const MAX_FRAMES_IN_A_SENTENCE: usize = 3;

/// The user's frames, innermost first; or, if there are none, the most telling of the others.
#[derive(Debug)]
pub struct Outline<'a> {
    /// The frames. There are none only if the stack is empty.
    pub steps: Vec<Step<'a>>,
    /// One word for the library frames that the first step called, such as `thrust::gather`.
    pub via: Option<String>,
    /// How many more frames of the user's lie beyond the last step.
    pub left_out: usize,
}

/// One frame of an outline.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// The frame.
    pub frame: &'a Frame,
    /// How often it stands in a row, as in recursion.
    pub times: usize,
    /// How many frames of the user's were left out between the step before and this one.
    pub left_out: usize,
    /// Whether all since the step before is inlined into this one.
    pub holds_inlined: bool,
}

impl<'a> Outline<'a> {
    /// Chooses at most `limit` steps. The user's innermost frame is always the first.
    pub fn of(stack: &'a [Frame], limit: usize) -> Self {
        // The line at which the C++ library starts a thread is nobody's concern.
        let has_line = |frame: &Frame| {
            frame.line.is_some()
                && (frame.module.is_none() || frame.library.as_deref() != Some("std"))
        };
        let wanted = [Frame::is_own, is_an_applications, has_line, |_: &Frame| {
            true
        }];
        let all = wanted
            .into_iter()
            .map(|it| steps(stack, it))
            .find(|it| !it.is_empty());
        let all = all.unwrap_or_default();
        let is_before_first = |frame: &&Frame| !std::ptr::eq(*frame, all[0].frame);
        let called = &stack[..stack.iter().take_while(is_before_first).count()];
        let kept = choose(&all, limit);
        let (mut steps, mut left_out, mut inlined) = (Vec::new(), 0, true);
        for (index, step) in all.into_iter().enumerate() {
            inlined &= step.holds_inlined;
            if kept.contains(&index) {
                steps.push(Step {
                    left_out: std::mem::take(&mut left_out),
                    holds_inlined: std::mem::replace(&mut inlined, true),
                    ..step
                });
            } else {
                left_out += step.times;
            }
        }
        Self {
            steps,
            via: via(called),
            left_out,
        }
    }

    /// Every frame, with only recursion folded.
    pub fn whole(stack: &'a [Frame]) -> Self {
        Self {
            steps: steps(stack, |_| true),
            via: None,
            left_out: 0,
        }
    }
}

/// The frame that a stack's outline starts with.
pub fn leading_frame(stack: &[Frame]) -> Option<&Frame> {
    Some(Outline::of(stack, 1).steps.first()?.frame)
}

/// In an installed application no frame is the user's, but its lines tell more than PyTorch's.
fn is_an_applications(frame: &Frame) -> bool {
    let library = frame.library.as_deref();
    frame.is_python() && library.is_some_and(|library| !FRAMEWORKS.contains(&library))
}

/// ` in reserve (pool.h:8) <- main (app.hip:12)`, for a sentence. The stack need not be marked.
pub(crate) fn call_sites(stack: &[Frame], paths: &[LibraryPath]) -> String {
    let mut stack = stack.to_vec();
    mark_libraries(&mut stack, paths);
    let place = |Step { frame, .. }: &Step| {
        let function = short_name(frame.function.as_ref()?);
        Some(match frame.line {
            Some(_) => format!("{function} ({})", position(frame)),
            None => function,
        })
    };
    let outline = Outline::of(&stack, MAX_FRAMES_IN_A_SENTENCE);
    let mut places = Vec::new();
    for step in &outline.steps {
        places.extend((step.left_out != 0 && !places.is_empty()).then(|| "...".to_owned()));
        places.extend(place(step));
    }
    match places.is_empty() {
        true => String::new(),
        false => format!(" in {}", places.join(" <- ")),
    }
}

/// The frames between the GPU, or the guilty instruction, and the user's code.
pub(super) fn before_own(stack: &[Frame]) -> &[Frame] {
    &stack[..stack.iter().take_while(|frame| !frame.is_own()).count()]
}

fn steps(stack: &[Frame], wanted: impl Fn(&Frame) -> bool) -> Vec<Step<'_>> {
    let name = |frame: &Frame| frame.function.as_deref().map(short_name);
    let (mut steps, mut inlined) = (Vec::<Step>::new(), true);
    for frame in stack {
        if wanted(frame) {
            let last = steps.last_mut().filter(|it| name(it.frame) == name(frame));
            match last {
                // The compiler makes several functions of one region.
                Some(_) if frame.function.as_deref().is_some_and(is_openmp_region) => {}
                Some(last) if position(last.frame) == position(frame) => last.times += 1,
                _ => steps.push(Step {
                    frame,
                    times: 1,
                    left_out: 0,
                    holds_inlined: inlined,
                }),
            }
            inlined = true;
        }
        inlined &= frame.inlined;
    }
    steps
}

/// The indices of the steps to keep.
///
/// A run of frames in one namespace and directory may be a library in the user's tree. What matters
/// then is who called it, and by which function.
fn choose(steps: &[Step], limit: usize) -> BTreeSet<usize> {
    let homes: Vec<_> = steps.iter().map(|step| home(step.frame)).collect();
    let runs = homes.chunk_by(PartialEq::eq).scan(0, |end, run| {
        *end += run.len();
        Some((*end, run.len()))
    });
    let exit = runs
        .filter(|&(end, length)| length > 1 && end < steps.len())
        .min_by_key(|&(_, length)| Reverse(length))
        .map(|(end, _)| end);
    let with_line = steps.iter().position(|step| step.frame.line.is_some());
    let from_end = |count| steps.len().checked_sub(count);
    let before_exit = exit.map(|exit| exit - 1);
    let preferred = [
        Some(0),
        with_line,
        exit,
        before_exit,
        from_end(1),
        Some(1),
        from_end(2),
    ];
    let mut kept = BTreeSet::new();
    for index in preferred.into_iter().flatten().chain(0..steps.len()) {
        if index < steps.len() && kept.len() < limit.max(1) {
            kept.insert(index);
        }
    }
    kept
}

/// A frame's outermost namespace, and its directory or module.
fn home(frame: &Frame) -> (Option<String>, Option<&str>) {
    let name = frame.function.as_deref().map(short_name);
    let namespace = name.and_then(|name| Some(name.split_once("::")?.0.to_owned()));
    let directory = frame.file.as_deref().and_then(|it| it.rsplit_once('/'));
    (
        namespace,
        directory.map(|it| it.0).or(frame.module.as_deref()),
    )
}

fn via(called: &[Frame]) -> Option<String> {
    let passes = |name: &&str| called.iter().any(|it| it.library.as_deref() == Some(name));
    let framework = || [TORCH_COMPILE, TRITON].into_iter().find(passes);
    let entry = || {
        let (frame, library) = called.iter().rev().find_map(|frame| {
            let library = frame.library.as_deref()?;
            (![PYTHON, RUNTIME].contains(&library)).then_some((frame, library))
        })?;
        // Neither a binding's nor a pragma's functions are any that the user has heard of.
        let is_named = library != OPENMP && !passes(&PYTHON) && !frame.is_python();
        let function = frame.function.as_deref().filter(|_| is_named);
        Some(function.map_or_else(|| library.to_owned(), api_name))
    };
    pytorch::operation(called)
        .or_else(|| framework().map(str::to_owned))
        .or_else(|| pytorch::autograd_node(called))
        .or_else(entry)
}

/// A short name in which a constructor is its class.
fn api_name(function: &str) -> String {
    let name = short_name(function);
    let mut parts: Vec<_> = name.split("::").collect();
    // rocThrust and rocPRIM keep their version in an inline namespace.
    parts.retain(|part| !part.ends_with("_NS"));
    parts.dedup();
    parts.join("::")
}
