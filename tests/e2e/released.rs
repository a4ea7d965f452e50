//! Files that release 0.1.0 wrote, which every later release must open whole.

use std::fs;
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::read::elf::{ElfFile64, ProgramHeader};
use serde_json::Value;

use crate::harness::{Outcome, Program, Run, repository, rocr_debug, targets, with_traps_on};
use crate::report::show;

/// The core files and the JSON reports have these names.
const INCIDENTS: [&str; 6] = [
    "use-after-free-gfx942",
    "wild-read-gfx1201",
    "trap-gfx908",
    "trap-gfx1100",
    "spin-gfx90a",
    "signal-gfx1030",
];
const NO_SOURCES: &str = "--source-map=/=/nonexistent";

/// The path of one of the files.
pub fn released(name: &str) -> PathBuf {
    repository().join("tests/released").join(name)
}

/// One of the JSON reports.
pub fn released_report(incident: &str) -> Value {
    serde_json::from_slice(&fs::read(released(&format!("{incident}.json"))).unwrap()).unwrap()
}

#[track_caller]
fn shown(file: &Path, options: &[&str]) -> String {
    let outcome = show(file, &[&[NO_SOURCES], options].concat());
    outcome.assert_healthy();
    outcome.stdout
}

/// Where `now` lacks a fact of `then`, or has another value. It may add fields, reword its
/// evidence, and list other things as missing.
pub fn lost_facts(then: &Value, now: &Value) -> Vec<String> {
    fn compare(path: &str, then: &Value, now: &Value, lost: &mut Vec<String>) {
        match then {
            Value::Object(fields) => {
                for (name, field) in fields.iter().filter(|field| field.0 != "missing") {
                    compare(&format!("{path}.{name}"), field, &now[name], lost);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    compare(&format!("{path}[{index}]"), item, &now[index], lost);
                }
            }
            Value::String(_) if path.ends_with(".evidence") && now.is_string() => {}
            _ => lost.extend((then != now).then(|| format!("{path}: {then} is now {now}"))),
        }
    }
    let mut lost = Vec::new();
    compare("", then, now, &mut lost);
    lost
}

/// Writes a copy of a core that lacks the memory at an address.
pub fn copy_without_memory(core: &Path, address: &Value, copy: &Path) {
    let address = u64::from_str_radix(&address.as_str().unwrap()[2..], 16).unwrap();
    let mut bytes = fs::read(core).unwrap();
    let elf = ElfFile64::<LE>::parse(&*bytes).unwrap();
    let mut segments = elf.elf_program_headers().iter();
    let holder = segments.find(|it| address.wrapping_sub(it.p_vaddr(LE)) < it.p_memsz(LE));
    let size = std::ptr::from_ref(&holder.unwrap().p_filesz).addr() - bytes.as_ptr().addr();
    bytes[size..][..8].fill(0);
    fs::write(copy, bytes).unwrap();
}

#[test]
fn a_core_gives_every_fact_that_its_release_did() {
    for incident in INCIDENTS {
        let core = released(&format!("{incident}.core"));
        let alone = shown(&core, &["--json"]);
        let with_disassembler =
            Outcome::of(rocr_debug(), ["show", "--json", core.to_str().unwrap()]);
        for json in [alone, with_disassembler.stdout] {
            let lost = lost_facts(
                &released_report(incident),
                &serde_json::from_str(&json).unwrap(),
            );
            assert!(lost.is_empty(), "{incident}: {lost:#?}");
        }
    }
}

/// To a diagnosis that needs memory which the release did not keep, a core looks like this one.
#[test]
fn a_question_that_a_core_cannot_answer_shows_as_lost_facts() {
    let (then, directory) = (
        released_report("use-after-free-gfx942"),
        tempfile::tempdir().unwrap(),
    );
    let copy = directory.path().join("core");
    let kernargs = &then["wave_groups"][0]["wave"]["kernargs"];
    copy_without_memory(&released("use-after-free-gfx942.core"), kernargs, &copy);
    let lost = lost_facts(
        &then,
        &serde_json::from_str(&shown(&copy, &["--json"])).unwrap(),
    );
    assert!(
        lost.contains(&r#".dispatch.arguments[2].value: "0.5" is now null"#.into()),
        "{lost:#?}"
    );
    assert!(
        lost.iter().all(|fact| fact.ends_with("is now null")),
        "{lost:#?}"
    );
}

#[test]
fn a_json_report_is_read_whole() {
    for incident in INCIDENTS {
        let again = shown(&released(&format!("{incident}.json")), &["--json"]);
        let again: Value = serde_json::from_str(&again).unwrap();
        assert_eq!(again, released_report(incident), "{incident}");
    }
    let merged = Outcome::of(rocr_debug(), ["merge".into(), released("")]);
    merged.assert_healthy();
    merged.assert_stdout_has(" in 6 reports\n");
}

#[test]
fn the_text_of_a_core_is_as_it_was_approved() {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(released("text"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let text = |incident, options| shown(&released(&format!("{incident}.core")), options);
    settings.bind(|| {
        for incident in INCIDENTS {
            insta::assert_snapshot!(incident, text(incident, &[]));
        }
        insta::assert_snapshot!(
            "trap-gfx908-classic",
            text("trap-gfx908", &["--format=classic"])
        );
        insta::assert_snapshot!(
            "wild-read-gfx1201-registers",
            text("wild-read-gfx1201", &["--registers"])
        );
    });
}

#[test]
fn the_handlers_of_a_bundle_still_record_a_trap() {
    let option = format!("--trap-handlers={}", released("handlers.bin").display());
    for target in with_traps_on(targets(&["gfx908", "gfx1201"])) {
        let run = Run::new(Program::new("trap").plain_hsa(), &target);
        let report = run.agent([&option]).finish().report();
        let record = &report["trap_records"][0];
        assert_eq!(record["pc"], report["culprit"]["pc"], "{target}");
        assert_eq!(record["block"], serde_json::json!([2, 1, 0]), "{target}");
    }
}
