//! Damaged cores, code objects and JSON give a clear error or a partial report.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::path::Path;

use fastrand::Rng;
use object::read::elf::{ElfFile64, ElfSymbol64, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol};
use rocr_debug_report::CoreFile;
use rocr_debug_report::bytes::Bytes;
use rocr_debug_report::code::KernelDescriptor;

use super::{assert_no_control_characters, missing, plain, show};
use crate::harness::{Outcome, Run, Target, exhaustive, rocr_debug, targets, with_traps_on};

/// What `rocr-debug` may allocate: a fixed part, and a multiple of the file's size.
const FIXED_MEMORY: usize = 8 << 20;
const MEMORY_MULTIPLE: usize = 6;

fn cases() -> u64 {
    if exhaustive() { 2000 } else { 25 }
}

fn live_run() -> Option<(Outcome, Vec<u8>)> {
    live_run_on(targets(&["gfx908"]))
}

fn live_run_on(targets: Vec<Target>) -> Option<(Outcome, Vec<u8>)> {
    let target = targets.into_iter().next()?;
    let outcome = Run::new(plain("memory_fault"), &target)
        .agent(["--core=core", "--output=text"])
        .finish();
    let core = fs::read(outcome.path("core")).unwrap();
    Some((outcome, core))
}

/// The parts of a core, as ranges of the file.
struct Parts {
    headers: Range<usize>,
    driver_note: Range<usize>,
    state_note: Range<usize>,
    code_object: Range<usize>,
    /// That of the kernel which faulted, as loaded.
    descriptor: Range<usize>,
    /// The header, the control stack, and all of it.
    save_area: [Range<usize>; 3],
}

fn parts(core: &[u8]) -> Parts {
    let elf = ElfFile64::<LE>::parse(core).unwrap();
    let range = |part: &[u8]| {
        let start = part.as_ptr().addr() - core.as_ptr().addr();
        start..start + part.len()
    };
    let segments = elf.elf_program_headers();
    let notes: Vec<_> = segments
        .iter()
        .filter_map(|segment| segment.notes(LE, core).unwrap())
        .flatten()
        .map(|note| note.unwrap().desc())
        .collect();
    let code_object = notes
        .iter()
        .map(|note| &note[8..])
        .rfind(|body| body.starts_with(b"\x7fELF"));

    let opened = CoreFile::open(&Bytes::from(core.to_vec()), None).unwrap();
    let cx = opened.context();
    let area = &cx.queue(&cx.waves()[0]).unwrap().state.save_areas[0];
    let memory = |address, size: usize| {
        segments
            .iter()
            .find_map(|segment| segment.data_range(LE, core, address, size as u64).unwrap())
            .unwrap()
    };
    let stored = memory(area.address, area.bytes.len());
    let load_base = cx.code_objects_used().next().unwrap().0.load_base;
    let kernels = ElfFile64::<LE>::parse(code_object.unwrap()).unwrap();
    let is_descriptor = |it: &ElfSymbol64<LE>| it.name().unwrap().ends_with(".kd");
    let descriptor = load_base + kernels.symbols().find(is_descriptor).unwrap().address();
    let field =
        |index: usize| rocr_debug_snapshot::bytes::u32_at(stored, index * 4).unwrap() as usize;
    Parts {
        headers: 0..range(notes[0]).start,
        driver_note: range(notes[0]),
        state_note: range(notes[1]),
        code_object: range(code_object.unwrap()),
        descriptor: range(memory(descriptor, KernelDescriptor::SIZE)),
        save_area: [
            &stored[..16],
            &stored[field(0)..][..field(1)],
            &stored[field(0)..],
        ]
        .map(range),
    }
}

fn damage(bytes: &mut [u8], rng: &mut Rng) {
    for _ in 0..rng.usize(1..=4 + bytes.len() / 512) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes[at] = rng.u8(..),
            2 => bytes[at..]
                .iter_mut()
                .take(rng.usize(1..=8))
                .for_each(|byte| *byte = 0xff),
            _ => bytes[at..]
                .iter_mut()
                .take(rng.usize(1..=8))
                .for_each(|byte| *byte = 0),
        }
    }
}

/// Shows the bytes under a limit on memory, where an allocation beyond it is an abort.
#[track_caller]
fn assert_survives(path: &Path, bytes: &[u8], case: &str, seed: u64) {
    fs::write(path, bytes).unwrap();
    let limit = format!("--data={}", FIXED_MEMORY + MEMORY_MULTIPLE * bytes.len());
    let option = ["--all", "--json", "--format=classic", "--registers"][seed as usize % 4];
    let before = ["ROCR_DEBUG_DISASSEMBLER=none", "prlimit", &limit].map(OsStr::new);
    let tool = rocr_debug();
    let command = [
        tool.as_os_str(),
        "show".as_ref(),
        option.as_ref(),
        path.as_os_str(),
    ];
    let outcome = Outcome::of("env", before.into_iter().chain(command));
    let context = format!(
        "{case}, seed {seed}: {}: {}",
        outcome.status, outcome.stderr
    );
    match outcome.status.code() {
        Some(0) => assert!(
            !outcome.stdout.is_empty() && outcome.stderr.is_empty(),
            "{context}"
        ),
        Some(1) => assert!(
            outcome.stderr.starts_with("rocr-debug: cannot show "),
            "{context}"
        ),
        _ => panic!("{context}"),
    }
    assert_no_control_characters(&(outcome.stdout + &outcome.stderr));
}

#[test]
fn a_damaged_core_gives_an_error_or_a_partial_report() {
    let Some((outcome, core)) = live_run() else {
        return;
    };
    let (parts, path) = (parts(&core), outcome.path("damaged"));
    let [header, stack, area] = parts.save_area;
    for (case, range) in [
        ("ELF headers", parts.headers),
        ("driver's note", parts.driver_note),
        ("our note", parts.state_note.clone()),
        ("code object", parts.code_object),
        ("save area header", header),
        ("control stack", stack),
        ("save area", area),
        ("anywhere", 0..core.len()),
    ] {
        for seed in 0..cases() {
            let mut bytes = core.clone();
            damage(&mut bytes[range.clone()], &mut Rng::with_seed(seed));
            let state = &mut bytes[parts.state_note.clone()];
            if case == "driver's note" {
                // That note is read only when ours is unusable.
                state[8] ^= 1;
            } else if seed % 5 != 0 {
                // Our note has a checksum, which would keep the damage from the parser.
                let checksum = crc32fast::hash(&state[8..]);
                state[4..8].copy_from_slice(&checksum.to_le_bytes());
            }
            assert_survives(&path, &bytes, case, seed);
        }
    }
}

#[test]
fn no_size_in_a_kernels_descriptor_is_taken_on_trust() {
    let Some((outcome, core)) = live_run_on(targets(&["gfx1201"])) else {
        return;
    };
    let path = outcome.path("damaged");
    let descriptor = parts(&core).descriptor;
    for (word, at) in descriptor.clone().step_by(4).enumerate() {
        // Some sizes are used only where another field has spoilt the replay.
        for end in [at + 4, descriptor.end] {
            let mut bytes = core.clone();
            bytes[at..end].fill(0xff);
            assert_survives(&path, &bytes, "descriptor", word as u64);
        }
    }
}

#[test]
fn a_core_cut_short_says_so() {
    let Some((outcome, core)) = live_run() else {
        return;
    };
    let path = outcome.path("cut");
    for seed in 0..cases() {
        let size = Rng::with_seed(seed).usize(..core.len()) >> (seed % 3 * 5);
        assert_survives(&path, &core[..size], "cut", seed);
    }
    fs::write(&path, &core[..parts(&core).code_object.start]).unwrap();
    let shown = show(&path, &[]);
    shown.assert_stdout_has("it was cut short");
    shown.assert_stdout_has("(stopped, reason: MEMORY_VIOLATION)");
}

#[test]
fn trap_records_stand_in_for_a_corrupt_save_area() {
    let Some((outcome, mut core)) = live_run_on(with_traps_on(targets(&["gfx908"]))) else {
        return;
    };
    let [header, ..] = parts(&core).save_area;
    core[header].fill(0xee);
    fs::write(outcome.path("damaged"), core).unwrap();
    let shown = show(&outcome.path("damaged"), &["--json"]);
    let (report, live) = (
        serde_json::from_str(&shown.stdout).unwrap(),
        outcome.report(),
    );
    assert!(
        missing(&report, "wave state")["why"]
            .as_str()
            .unwrap()
            .contains("corrupt")
    );
    for fact in ["kernel", "reason"] {
        assert_eq!(report["wave_groups"][0][fact], live["wave_groups"][0][fact]);
    }
    assert_eq!(
        report["wave_groups"][0]["wave"]["block"],
        live["trap_records"][0]["block"]
    );
}

#[test]
fn damaged_json_gives_an_error_or_a_partial_report() {
    let Some((outcome, _)) = live_run() else {
        return;
    };
    let (text, path) = (outcome.read("report.json"), outcome.path("damaged"));
    for seed in 0..cases() {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = text.clone().into_bytes();
        damage(&mut bytes, &mut rng);
        assert_survives(&path, &bytes, "JSON bytes", seed);
        assert_survives(
            &path,
            &text.as_bytes()[..rng.usize(..text.len())],
            "cut JSON",
            seed,
        );
        let mut report = outcome.report();
        change_values(&mut report, &mut rng);
        report["schema_version"] = 1.into();
        assert_survives(&path, report.to_string().as_bytes(), "JSON values", seed);
    }
}

/// Damage that leaves the JSON well formed, and so reaches the text's writer.
fn change_values(value: &mut serde_json::Value, rng: &mut Rng) {
    use serde_json::Value;
    let change = rng.u8(..6) == 0;
    match value {
        Value::Number(_) if change => *value = [0, u32::MAX][rng.usize(..2)].into(),
        Value::String(text) if change && text.starts_with("0x") => {
            *text = format!("{:#x}", [0, u64::MAX][rng.usize(..2)])
        }
        Value::String(text) if change && text.contains([' ', '/', '(']) => {
            text.push_str("\x1b[2J\r\0")
        }
        Value::Array(items) if change && items.first().is_some_and(Value::is_object) => {
            items.clear()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| change_values(item, rng)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| change_values(field, rng)),
        _ => {}
    }
}
