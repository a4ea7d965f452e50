//! What the hooks note of allocations and launches, read back from a core file.

use std::fs;
use std::path::Path;
use std::process::Command;

use rocr_debug_report::file;
use rocr_debug_report::model::Frame;
use rocr_debug_report::{Context, CoreFile};
use rocr_debug_snapshot::{Allocation, AllocationKind, HostEvent};

use crate::harness::{Outcome, Program, Run, Target, has_simulator, pairings_of, targets};

pub const CORE: &str = "--core=gpu.core";

pub fn core_of(outcome: &Outcome) -> CoreFile {
    CoreFile::open(&file::read(&outcome.path("gpu.core")).unwrap(), None).unwrap()
}

pub fn number(text: &str) -> u64 {
    u64::from_str_radix(text.strip_prefix("0x").unwrap(), 16).unwrap()
}

/// The latest range at the address that the program printed under `name`.
pub fn range<'c>(context: &Context<'c>, outcome: &Outcome, name: &str) -> &'c Allocation {
    let address = number(outcome.printed(name));
    let ranges = &context.snapshot().allocations;
    let found = ranges.iter().rfind(|range| range.address == address);
    found.unwrap_or_else(|| panic!("no range for {name}"))
}

/// The innermost frame in the program's own source file.
fn own_frame(context: &Context, event: &HostEvent) -> Frame {
    let mut frames = event
        .stack
        .iter()
        .flat_map(|&word| context.host_frames(&[word]));
    let own = |frame: &Frame| {
        frame
            .file
            .as_ref()
            .is_some_and(|file| file.ends_with(".hip"))
    };
    frames.find(own).unwrap()
}

pub fn line_of(context: &Context, event: &HostEvent) -> u64 {
    own_frame(context, event).line.unwrap().into()
}

#[test]
fn every_kind_of_range_is_noted_with_its_owner_and_its_stacks() {
    use AllocationKind::{Device, Host, Mapped, Pinned, Reserved};
    let program = Program::new("ledger/ranges").link("hsa-runtime64");
    for target in simulated_on_each_runtime("gfx90a") {
        let outcome = Run::new(&program, &target)
            .another_gpu("gfx90a")
            .agent([CORE])
            .finish();
        let core = core_of(&outcome);
        let context = core.context();
        // HIP 6 pins for each GPU in turn.
        let last_pin = if target.runtime.is_old() { 0b11 } else { 0b10 };
        let mut expected = vec![
            ("device", Device, 1000, Some(0), 0b01, 0, false),
            ("second", Device, 2000, Some(1), 0b10, 0, false),
            ("freed", Device, 5 << 20, Some(0), 0b01, 0, true),
            ("host", Host, 3000, None, 0b11, 0, false),
            ("pinned", Pinned, 8192, None, last_pin, 0, true),
        ];
        if !target.runtime.is_old() {
            expected.extend([
                ("reserved", Reserved, 8 << 20, None, 0, 0, false),
                ("read_only", Mapped, 2 << 20, Some(1), 0b10, 0b10, false),
                ("unmapped", Mapped, 2 << 20, Some(1), 0, 0, true),
            ]);
        }
        for row @ (name, ..) in expected {
            let it = range(&context, &outcome, name);
            let found = (
                name,
                it.kind,
                it.size,
                it.gpu,
                it.accessible_by,
                it.read_only_for,
                it.freed.is_some(),
            );
            assert_eq!(found, row, "{target}");
            assert_eq!(
                line_of(&context, &it.allocated),
                outcome.line(name),
                "{name}"
            );
            if let Some(freed) = &it.freed {
                assert_eq!(
                    line_of(&context, freed),
                    outcome.line(&format!("release {name}"))
                );
                assert!(freed.time_ns > it.allocated.time_ns);
            }
        }
    }
}

pub fn simulated_on_each_runtime(isa: &'static str) -> Vec<Target> {
    match has_simulator() {
        true => pairings_of(&[isa]),
        false => Vec::new(),
    }
}

#[test]
fn threads_that_share_a_queue_each_get_their_own_launches_and_none_is_lost() {
    let program = Program::new("ledger/shared_queue").plain_hsa();
    for target in pairings_of(&["gfx90a"]) {
        let outcome = Run::new(&program, &target).agent([CORE]).finish();
        let core = core_of(&outcome);
        let context = core.context();
        let mut dispatches: Vec<_> = context.snapshot().dispatches.iter().collect();
        dispatches.sort_by_key(|dispatch| dispatch.packet_index);
        let last: u64 = outcome.printed("last").parse().unwrap();
        let indices = dispatches.iter().map(|dispatch| dispatch.packet_index);
        assert!(
            indices.rev().take(257).eq((last - 256..=last).rev()),
            "{target}"
        );

        let [.., silent, fatal] = dispatches[..] else {
            unreachable!()
        };
        assert_eq!(
            (silent.launched.thread, silent.launched.stack.len()),
            (0, 0)
        );
        assert_eq!(
            own_frame(&context, &fatal.launched).function.unwrap(),
            "main"
        );
        for dispatch in &dispatches[..dispatches.len() - 2] {
            let producer = dispatch.packet[12];
            let thread = outcome.printed(&format!("thread{producer}"));
            assert_eq!(dispatch.launched.thread.to_string(), thread);
            let function = own_frame(&context, &dispatch.launched).function.unwrap();
            assert!(
                function.contains(&format!("producer<{producer}>")),
                "{function}"
            );
        }
    }
}

#[test]
fn a_warm_launch_makes_no_system_call_and_no_allocation() {
    for target in targets(&["gfx90a"]) {
        let outcome = Run::new(Program::new("ledger/warm_launch").plain_hsa(), &target).finish();
        outcome.assert_healthy();
        assert_eq!(outcome.printed("warm"), "0 system calls, 0 allocations");
        assert_eq!(outcome.printed("control"), "1 system calls, 1 allocations");
    }
}

#[test]
fn a_stripped_programs_frames_are_named_from_its_separate_debug_file() {
    let objcopy = |arguments: &[&str], files: &[&Path]| {
        assert!(
            Command::new("objcopy")
                .args(arguments)
                .args(files)
                .status()
                .unwrap()
                .success()
        );
    };
    let program = Program::new("trap").plain_hsa().flag("-Wl,--build-id");
    for target in targets(&["gfx90a"]) {
        let directory = tempfile::Builder::new()
            .prefix("débogage ")
            .tempdir()
            .unwrap();
        let (stripped, debug) = (
            directory.path().join("trap"),
            directory.path().join("trap.debug"),
        );
        objcopy(&["--only-keep-debug"], &[&program.build(&target), &debug]);
        let link = format!("--add-gnu-debuglink={}", debug.display());
        objcopy(
            &["--strip-all", &link],
            &[&program.build(&target), &stripped],
        );

        let functions = |roots: &Path| {
            let run = Run::new(&program, &target).executable(&stripped);
            let report = run.env("ROCR_DEBUG_FILE_PATH", roots).finish().report();
            let frames = report["dispatch"]["launch_stack"]
                .as_array()
                .unwrap()
                .clone();
            assert_eq!(frames[0]["module"], stripped.to_str().unwrap());
            frames
                .iter()
                .filter_map(|frame| Some(frame["function"].as_str()?.to_owned()))
                .collect::<Vec<_>>()
        };
        let by_link = functions(Path::new(""));
        assert!(by_link.contains(&"main".into()), "{by_link:?}");

        let id = build_id(&stripped);
        let filed = directory
            .path()
            .join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..]));
        fs::create_dir_all(filed.parent().unwrap()).unwrap();
        fs::rename(&debug, filed).unwrap();
        assert_eq!(functions(directory.path()), by_link);
        assert!(!functions(Path::new("")).contains(&"main".into()));
    }
}

fn build_id(file: &Path) -> String {
    let notes = Command::new("readelf")
        .arg("-n")
        .arg(file)
        .output()
        .unwrap()
        .stdout;
    let notes = String::from_utf8(notes).unwrap();
    let (_, rest) = notes.split_once("Build ID: ").unwrap();
    rest.chars().take_while(char::is_ascii_hexdigit).collect()
}
