//! Cores that cannot answer all that the diagnosis asks.

use std::fs::File;
use std::path::Path;

use rocr_debug_report::model::Missing;
use rocr_debug_report::{Context, CoreFile, View, file, write_core};
use serde_json::Value;

use super::{missing, plain, show};
use crate::harness::{Outcome, Run, rocr_debug, targets};
use crate::released::{copy_without_memory, released, released_report};

fn open(path: &Path) -> CoreFile {
    CoreFile::open(&file::read(path).unwrap(), None).unwrap()
}

fn report_of(core: &Path) -> Value {
    let shown = Outcome::of(rocr_debug(), ["show".as_ref(), "--json".as_ref(), core]);
    serde_json::from_str(&shown.stdout).unwrap()
}

#[test]
fn the_saved_diagnosis_stands_in_where_a_question_goes_unanswered() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(plain("memory_fault"), &target)
            .agent(["--core=core"])
            .finish();
        let (live, copy) = (outcome.report(), outcome.path("copy"));
        let kernargs = &live["wave_groups"][0]["wave"]["kernargs"];
        copy_without_memory(&outcome.path("core"), kernargs, &copy);
        let shown = serde_json::from_str(&show(&copy, &["--json"]).stdout).unwrap();
        let mut lacking = live["missing"].as_array().unwrap().clone();
        lacking.push(missing(&shown, "a fresh diagnosis").clone());
        assert_eq!(shown["missing"], Value::Array(lacking));
        for part in ["culprit", "cause", "dispatch"] {
            assert!(
                live[part].is_object() && shown[part] == live[part],
                "{part}"
            );
        }
    }
}

#[test]
fn a_spin_whose_word_the_core_lacks_is_not_called_progress() {
    let (then, directory) = (released_report("spin-gfx90a"), tempfile::tempdir().unwrap());
    let copy = directory.path().join("core");
    let word = &then["hang"]["findings"][0]["polls"][0]["address"];
    copy_without_memory(&released("spin-gfx90a.core"), word, &copy);
    assert_eq!(report_of(&copy)["hang"]["state"], "unknown");
}

#[test]
fn a_report_without_diagnosis_has_the_waves_and_a_core_to_diagnose() {
    for (incident, cause) in [
        ("wild-read-gfx1201", "wild"),
        ("trap-gfx908", "failed_check"),
    ] {
        let (mut then, process) = (
            released_report(incident),
            open(&released(&format!("{incident}.core"))),
        );
        let why = Missing::new("diagnosis", "it ran out of time");
        let snapshot = process.context().snapshot().clone();
        let context = Context::without_diagnosis(&snapshot, &process, why.clone());
        let report = context.report(&View::default());
        assert_eq!(report.missing, [why]);
        assert_eq!((&report.cause, &report.dispatch), (&None, &None));
        let page = then["culprit"]
            .get("page")
            .map(|page| serde_json::json!({"page": page}));
        assert_eq!(serde_json::json!(report.culprit), page.unwrap_or_default());
        let group = &report.wave_groups[0];
        assert_eq!(
            serde_json::to_value(&group.wave).unwrap(),
            then["wave_groups"][0]["wave"]
        );
        assert_eq!(
            (group.frames[0].function.is_some(), group.frames[0].line),
            (true, None)
        );
        let listed = &group.disassembly.as_ref().unwrap().instructions;
        assert!(
            listed
                .iter()
                .all(|it| it.text.starts_with(".long") && it.line.is_none())
        );

        let directory = tempfile::tempdir().unwrap();
        let core = directory.path().join("core");
        write_core(&context, &mut File::create(&core).unwrap()).unwrap();
        let shown = report_of(&core);
        // That release blamed a wild pointer's argument, but did not mark the pointer.
        if let Some(index) = then["cause"]["argument"].as_u64() {
            then["dispatch"]["arguments"][index as usize]["pointers"][0]["guilty"] = true.into();
        }
        for fact in [
            "/culprit/thread",
            "/culprit/pc",
            "/culprit/frames/0/line",
            "/dispatch/arguments",
        ] {
            assert_eq!(
                shown.pointer(fact).unwrap(),
                then.pointer(fact).unwrap(),
                "{incident}"
            );
        }
        assert_eq!(shown["cause"]["kind"], cause);
    }
}
