//! Python's frames, on each release of CPython.

use std::fs;
use std::path::Path;

use rocr_debug_report::Context;
use rocr_debug_report::model::Frame;
use rocr_debug_snapshot::HostEvent;
use rocr_debug_snapshot::packet::DispatchPacket;
use serde::Deserialize;
use serde_json::Value;

use crate::harness::outside::{cpython, outside};
use crate::harness::{Loading, Outcome, Program, Run, Target, repository, targets};
use crate::ledger::{CORE, core_of};
use crate::report::missing;

/// As in `library.hip`.
const FIRST_SIZE: u64 = 100_000;
const MOST_LAUNCHES: u64 = 30;

const MODULE: &str = "def step(gpu, number):\n    gpu.work(number())\n";

type Place = (String, String, u32);

/// What `stacks.py` prints for one call.
#[derive(Deserialize)]
struct Expected {
    case: String,
    frames: Vec<Place>,
}

/// Runs the arguments, and then the path of `library.hip`, with the agent in `HSA_TOOLS_LIB`.
fn with_library(python: &Path, arguments: &[&str], target: &Target) -> Run {
    let library = Program::new("python/library").flag("-fPIC").flag("-shared");
    outside(python, target, &[])
        .args(arguments)
        .args([library.build(target)])
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .loading(Loading::ToolsLib)
}

fn run_stacks(python: &Path, target: &Target, modules: &Path) -> Outcome {
    let as_saved_on_windows = format!("\u{feff}{}", MODULE.replace('\n', "\r\n"));
    fs::write(modules.join("模块 crlf.py"), as_saved_on_windows).unwrap();
    for name in ["deleted.py", "edited.py"] {
        fs::write(modules.join(name), MODULE).unwrap();
    }
    let script = repository().join("tests/catalogue/python/stacks.py");
    let run = with_library(python, &[script.to_str().unwrap()], target);
    run.args([modules]).agent([CORE]).finish()
}

/// The allocation, the copy, the free and any launch of one call of `work`.
fn events<'c>(context: &Context<'c>, number: u64) -> Vec<&'c HostEvent> {
    let (snapshot, size) = (context.snapshot(), FIRST_SIZE + number);
    let buffer = snapshot.allocations.iter().find(|it| it.size == size);
    let (buffer, mut copies) = (buffer.unwrap(), snapshot.transfers.iter());
    let copy = copies.find(|it| it.size == size).unwrap();
    let is_its = |packet: DispatchPacket| u64::from(packet.grid_size[0]) == 3 * number;
    let launch = (snapshot.dispatches.iter())
        .find(|it| DispatchPacket::parse(&it.packet).is_some_and(is_its));
    assert_eq!(launch.is_some(), number <= MOST_LAUNCHES, "{number}");
    let always = [
        &buffer.allocated,
        &copy.asked,
        buffer.freed.as_ref().unwrap(),
    ];
    (always.into_iter().chain(launch.map(|it| &it.launched))).collect()
}

fn assert_text_is_the_lines(frame: &Frame) {
    let file = frame.file.as_deref().unwrap();
    let text = fs::read_to_string(file).unwrap_or_default();
    let line = text.lines().nth(frame.line.unwrap() as usize - 1);
    let expected = line.map(str::trim).filter(|_| !file.ends_with("edited.py"));
    assert_eq!(frame.source.as_deref(), expected, "{file}");
}

fn compare(mut frames: Vec<Frame>, expected: &Expected) {
    frames.retain(|frame| frame.language.as_deref() == Some("python"));
    frames.iter().for_each(assert_text_is_the_lines);
    let place = |it: Frame| (it.function.unwrap(), it.file.unwrap(), it.line.unwrap());
    let found: Vec<Place> = frames.into_iter().map(place).collect();
    match &*expected.case {
        "deep" => assert_eq!(found, expected.frames[..256]),
        // Before 3.12 a thread is known to its first interpreter only.
        "subinterpreter" if found.len() == 1 => {
            assert!(
                matches!(&found[0], (name, file, 2) if name == "<module>" && file.starts_with('<'))
            );
        }
        "shutdown" => assert_eq!(found, []),
        _ => assert_eq!(found, expected.frames),
    }
}

fn equals_traceback(version: &str) {
    for target in targets(&["gfx942"]) {
        let Some(python) = cpython(version) else {
            return;
        };
        let modules = tempfile::tempdir().unwrap();
        let outcome = run_stacks(&python, &target, modules.path());
        outcome.assert_aborted();
        let core = core_of(&outcome);
        let context = core.context();
        let lines: Vec<_> = (outcome.stdout.lines().filter(|it| it.starts_with('{'))).collect();
        assert_eq!(lines.len(), 42);
        for (line, number) in lines.into_iter().zip(1..) {
            let expected = serde_json::from_str(line).unwrap();
            for event in events(&context, number) {
                compare(context.host_frames(&event.stack), &expected);
            }
        }
    }
}

macro_rules! releases {
    ($($name:ident $version:literal)*) => {$(
        #[test]
        fn $name() {
            equals_traceback($version);
        }
    )*};
}

releases! {
    stacks_equal_traceback_on_3_9 "3.9"
    stacks_equal_traceback_on_3_10 "3.10"
    stacks_equal_traceback_on_3_11 "3.11"
    stacks_equal_traceback_on_3_12 "3.12"
    stacks_equal_traceback_on_3_13 "3.13"
    stacks_equal_traceback_on_3_14 "3.14"
}

/// The innermost frame of Python that launched the faulty kernel, and what the script printed.
fn launch_of(case: &str, version: &str, target: &Target) -> Option<(Value, Outcome)> {
    let modules = tempfile::tempdir().unwrap();
    fs::write(modules.path().join("other.py"), "\nharmless()\n").unwrap();
    let job = "def run(gpu):\n    gpu.fault()\n";
    fs::write(modules.path().join("job.py"), job).unwrap();
    let script = repository().join("tests/catalogue/python/changes.py");
    let arguments = [&script, modules.path()].map(|it| it.to_str().unwrap());
    let run = with_library(
        &cpython(version)?,
        &[arguments[0], case, arguments[1]],
        target,
    );
    let outcome = run.finish();
    let report = outcome.report();
    let mut stack = report["dispatch"]["launch_stack"]
        .as_array()
        .unwrap()
        .iter();
    let frame = stack.find(|it| it["language"] == "python").unwrap();
    Some((frame.clone(), outcome))
}

#[test]
fn a_line_is_not_that_of_dead_code_which_had_an_instruction_at_its_address() {
    for target in targets(&["gfx942"]) {
        for (frame, outcome) in ["3.11", "3.14"]
            .map(|it| launch_of("reuse", it, &target))
            .iter()
            .flatten()
        {
            assert_eq!(frame["file"], *outcome.printed("file"));
        }
    }
}

#[test]
fn a_file_that_changed_after_its_import_lends_no_text() {
    for target in targets(&["gfx942"]) {
        for case in ["same", "moved_over", "edited_before_fork"] {
            if let Some((frame, _)) = launch_of(case, "3.12", &target) {
                let text = (case == "same").then_some("gpu.fault()");
                assert_eq!(
                    (frame["line"].as_u64(), frame["source"].as_str()),
                    (Some(2), text)
                );
            }
        }
    }
}

#[test]
fn another_interpreter_costs_only_the_python_stack() {
    let script = "import ctypes, sys; gpu = ctypes.CDLL(sys.argv[1]); gpu.work(1); gpu.fault()";
    for (version, why) in [("3.14t", "free-threaded"), ("3.8", "none of the releases")] {
        for target in targets(&["gfx942"]) {
            let Some(python) = cpython(version) else {
                continue;
            };
            let outcome = with_library(&python, &["-c", script], &target).finish();
            outcome.assert_aborted();
            let report = outcome.report();
            let entry = missing(&report, "Python stacks");
            assert!(entry["why"].as_str().unwrap().contains(why), "{entry}");
            let stack = report["dispatch"]["launch_stack"].as_array().unwrap();
            assert_eq!(stack[0]["function"], "fault");
            assert!(stack.iter().all(|frame| frame["language"].is_null()));
        }
    }
}
