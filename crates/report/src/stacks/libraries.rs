//! Tells a library's frames from the user's.

use std::collections::BTreeSet;

use rocr_debug_snapshot::options::{LibraryPath, normalised};

use super::known::{self, PYTHON, RUNTIME, TORCH_COMPILE};
use super::names::{base_name, short_name};
use super::{openmp, pytorch};
use crate::model::{Frame, Report};

/// Marks every stack of a report by its `library_paths`, and says what OpenMP or PyTorch was doing.
pub fn mark_report(report: &mut Report) {
    let paths = report.library_paths.clone();
    for stack in report.stacks_mut() {
        mark_libraries(stack, &paths);
    }
    if let Some(dispatch) = &report.dispatch {
        let groups = (report.wave_groups.iter_mut()).map(|it| (&it.kernel, &mut it.frames));
        let stacks =
            groups.chain((report.culprit.iter_mut()).map(|it| (&it.kernel, &mut it.frames)));
        for (_, stack) in stacks.filter(|it| *it.0 == dispatch.kernel) {
            mark_launchers_own(stack, &dispatch.launch_stack, &paths);
        }
    }
    openmp::place_at_pragma(report);
    if let Some(dispatch) = &mut report.dispatch {
        let stack = match dispatch.capture_stack.is_empty() {
            true => &dispatch.launch_stack,
            false => &dispatch.capture_stack,
        };
        dispatch.operation = pytorch::operation(stack);
        dispatch.autograd_node =
            (dispatch.autograd_node.take()).or_else(|| pytorch::autograd_node(stack));
    }
}

/// Sets or clears [`Frame::library`] throughout a stack.
pub fn mark_libraries(stack: &mut [Frame], paths: &[LibraryPath]) {
    let places = stack.iter().flat_map(|it| it.file.iter().chain(&it.module));
    let judge = Judge::new(places.map(String::as_str), paths);
    let mut caller = None;
    for frame in stack.iter_mut().rev() {
        frame.library = judge.frame(frame);
        if frame.is_python() {
            // A function that a library has written and `exec`ed, as torch.compile does.
            let is_generated = frame.file.as_deref() == Some("<string>")
                && frame.function.as_deref() != Some("<module>");
            if is_generated && frame.library.is_none() {
                frame.library = caller.filter(|it: &String| {
                    [known::TORCH, TORCH_COMPILE, known::TRITON].contains(&&**it)
                });
            }
            caller = frame.library.clone();
        }
    }
}

/// Gives the lines of a kernel to the library that launched it, for one that was built with debug
/// info. A library may also launch its caller's kernels, whose source is then at hand.
pub fn mark_launchers_own(stack: &mut [Frame], launch: &[Frame], paths: &[LibraryPath]) {
    let Some(library) = kernel_library(None, None, launch, paths) else {
        return;
    };
    let is_declared = (paths.iter()).any(|it| library_named_by(it).as_ref() == Some(&library));
    let is_known = known::MODULES.iter().any(|it| it.1 == library);
    for frame in stack
        .iter_mut()
        .filter(|it| it.is_own() && it.file.is_some())
    {
        let (file, function) = file_and_function(frame);
        let rule = rule_for(paths, file.as_deref(), function.as_deref());
        if rule.is_none() && (is_declared || is_known && frame.source.is_none()) {
            frame.library = Some(library.clone());
        }
    }
}

/// The library that a kernel was built into, given the file that its code object came from and the
/// stack of its launch. A template that the user's build instantiated is in no library.
pub(crate) fn kernel_library(
    kernel: Option<&str>,
    file: Option<&str>,
    launch: &[Frame],
    paths: &[LibraryPath],
) -> Option<String> {
    if let Some(rule) = rule_for(paths, None, kernel.map(short_name).as_deref()) {
        return library_named_by(rule);
    }
    if kernel.is_some_and(|it| it.starts_with("__amd_rocclr_")) {
        return Some(RUNTIME.to_owned());
    }
    let modules = || launch.iter().filter_map(|frame| frame.module.as_deref());
    let judge = Judge::new(modules().chain(file), paths);
    let launcher = || {
        let mut libraries = modules().map(|module| judge.module(module));
        let is_passage = |it: &str| it == RUNTIME || it == "cupy_backends";
        let library = libraries.find(|it| !it.as_deref().is_some_and(is_passage))??;
        // CuPy also writes kernels of its own.
        let is_its_own = library == known::CUPY && kernel.is_some_and(|it| it.starts_with("cupy_"));
        (is_its_own || !known::LAUNCHERS.contains(&&*library)).then_some(library)
    };
    match file {
        Some(file) if modules().any(|module| module == file) => judge.module(file),
        _ => file.and_then(|file| judge.module(file)).or_else(launcher),
    }
}

/// What is known of the libraries in one stack.
struct Judge<'a> {
    paths: &'a [LibraryPath],
    /// Directories that were seen to hold a package, and its name.
    packages: BTreeSet<(String, &'static str)>,
}

impl<'a> Judge<'a> {
    fn new<'p>(places: impl Iterator<Item = &'p str>, paths: &'a [LibraryPath]) -> Self {
        Self {
            paths,
            packages: places.filter_map(|it| package(&normalised(it))).collect(),
        }
    }

    fn frame(&self, frame: &Frame) -> Option<String> {
        let (file, function) = file_and_function(frame);
        if let Some(rule) = rule_for(self.paths, file.as_deref(), function.as_deref()) {
            return library_named_by(rule);
        }
        let by_function = || by_function(function.as_ref()?, file.as_deref());
        // The user's module still holds code from libraries' headers.
        let by_module = frame.module.as_ref().and_then(|module| self.module(module));
        by_module
            .or_else(by_function)
            .or_else(|| self.source(file.as_ref()?))
            .or_else(|| is_entry_point(frame).then(|| PYTHON.to_owned()))
    }

    fn module(&self, path: &str) -> Option<String> {
        let path = &normalised(path);
        if let Some(rule) = rule_for(self.paths, Some(path), None) {
            return library_named_by(rule);
        }
        let name = base_name(path);
        if is_python(name) {
            return Some(PYTHON.to_owned());
        }
        let of_system = || {
            under_system(path)?;
            let stem = name.split('.').next()?;
            Some(stem.strip_prefix("lib").unwrap_or(stem).to_owned())
        };
        by_start(&known::MODULES, name)
            .or_else(|| self.installed(path))
            .or_else(of_system)
    }

    fn source(&self, path: &str) -> Option<String> {
        let by_part = || {
            let (_, name) = known::SOURCES.iter().find(|it| path.contains(it.0))?;
            Some((*name).to_owned())
        };
        let by_name = || by_start(&known::HEADERS, base_name(path).strip_suffix(".hpp")?);
        let of_system = || Some(under_system(path)?.split(['/', '.']).next()?.to_owned());
        if path.starts_with("<frozen ") {
            return Some(PYTHON.to_owned());
        }
        (self.installed(path).or_else(by_part))
            .or_else(by_name)
            .or_else(of_system)
    }

    /// The Python package that a file belongs to, or that generated it.
    fn installed(&self, path: &str) -> Option<String> {
        if is_from_torch_compile(path) {
            return Some(TORCH_COMPILE.to_owned());
        }
        if let Some((_, name)) = self.packages.iter().find(|it| path.starts_with(&it.0)) {
            return Some((*name).to_owned());
        }
        let parts: Vec<_> = path.split('/').collect();
        let is_site = |pair: &&[&str]| matches!(pair[0], "site-packages" | "dist-packages");
        if let Some(pair) = parts.windows(2).rfind(is_site) {
            return pair[1].split('.').next().map(str::to_owned);
        }
        let is_standard = |it: &[&str]| {
            matches!(it[0], "lib" | "lib64") && it[1].contains('.') && is_python(it[1])
        };
        parts.windows(2).any(is_standard).then(|| PYTHON.to_owned())
    }
}

/// A frame's file and function, in the form that options and tables match.
fn file_and_function(frame: &Frame) -> (Option<String>, Option<String>) {
    (
        frame.file.as_deref().map(normalised),
        frame.function.as_deref().map(short_name),
    )
}

/// The last option that covers a path or a function.
fn rule_for<'a>(
    rules: &'a [LibraryPath],
    path: Option<&str>,
    function: Option<&str>,
) -> Option<&'a LibraryPath> {
    rules.iter().rfind(|rule| {
        path.is_some_and(|it| covers_path(rule, it))
            || function.is_some_and(|it| rule.covers_function(it))
    })
}

/// A project's directory often holds its Python environment, which `--own` of that leaves out.
fn covers_path(rule: &LibraryPath, path: &str) -> bool {
    let starts_environment = |part: &str| part.ends_with("-packages") || is_python(part);
    let is_above = !rule.is_library && !rule.path.split('/').any(starts_environment);
    let parts: Vec<_> = path.split('/').collect();
    match parts.iter().rposition(|part| starts_environment(part)) {
        Some(start) if is_above && (parts[start] != "python" || start + 1 == parts.len()) => {
            rule.covers_path(&parts[start..].join("/"))
        }
        _ => rule.covers_path(path),
    }
}

/// The script that pip writes for a package's command.
fn is_entry_point(frame: &Frame) -> bool {
    let directory = frame.file.as_deref().and_then(|it| it.rsplit('/').nth(1));
    directory == Some("bin")
        && frame
            .source
            .as_ref()
            .is_some_and(|it| it.starts_with("sys.exit("))
}

fn library_named_by(rule: &LibraryPath) -> Option<String> {
    let name = base_name(&rule.path).trim_end_matches("::");
    rule.is_library.then(|| name.to_owned())
}

/// A user may specialise `std::hash`, or have a namespace `camp`: then the file is not the library's.
fn by_function(function: &str, file: Option<&str>) -> Option<String> {
    let (start, library) = (known::FUNCTIONS.iter()).find(|it| function.starts_with(it.0))?;
    let is_its_file = |(namespace, file): (&str, &str)| {
        file.to_lowercase().contains(&library.to_lowercase())
            || file.split('/').any(|directory| directory == namespace)
    };
    let place = start.strip_suffix("::").zip(file);
    place.is_none_or(is_its_file).then(|| (*library).to_owned())
}

fn by_start(table: &[(&str, &str)], name: &str) -> Option<String> {
    let (_, library) = table.iter().find(|(start, _)| name.starts_with(start))?;
    Some((*library).to_owned())
}

/// `python`, `python3`, `python3.12`, `python3.13t`
fn is_python(name: &str) -> bool {
    let is_version = |text: &str| text.bytes().all(|c| c.is_ascii_digit() || c == b'.');
    name.strip_prefix("python")
        .is_some_and(|rest| is_version(rest.trim_end_matches(['d', 't'])))
}

/// The rest of a path in one of the system's directories.
fn under_system(path: &str) -> Option<&str> {
    known::SYSTEM_DIRECTORIES.iter().find_map(|directory| {
        let (version, rest) = path.strip_prefix(directory)?.split_once('/')?;
        (version.is_empty() || version.starts_with('-')).then_some(rest)
    })
}

/// The directory of the package that a path is a landmark of, and the package's name.
fn package(path: &str) -> Option<(String, &'static str)> {
    known::PACKAGES.iter().find_map(|&(name, landmarks)| {
        let directory = format!("/{name}/");
        let end = path.rfind(&directory)? + directory.len();
        let is_landmark = landmarks.iter().any(|it| path[end..].starts_with(it));
        is_landmark.then(|| (path[..end].to_owned(), name))
    })
}

fn is_from_torch_compile(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    let name = parts.next().unwrap_or_default();
    // Whatever its cache is called, Inductor keeps `cXY….py`, named by a hash, in `XY/`.
    let hash = name.split('.').next().unwrap_or_default();
    let is_hashed =
        hash.len() == 52 && hash.starts_with('c') && hash.get(1..3) == parts.clone().next();
    is_hashed
        || name.starts_with("<eval_with_key>")
        || parts.any(|directory| directory.starts_with("torchinductor_"))
}
