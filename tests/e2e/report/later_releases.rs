//! JSON with fields and values that this release does not know.

use std::fs;

use serde_json::{Value, json};

use super::show;
use crate::harness::{Outcome, rocr_debug};
use crate::released::released_report;

const FAULT: &str = "use-after-free-gfx942";
const HANG: &str = "signal-gfx1030";

fn add_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_fields),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_fields);
            fields.insert("later".into(), json!({"kind": [1.5, null]}));
        }
        _ => {}
    }
}

/// What `show`, `show --json` and `merge` print.
fn printed(report: &Value) -> [String; 3] {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, report.to_string()).unwrap();
    let merged = Outcome::of(rocr_debug(), ["merge".as_ref(), file.path()]);
    [
        show(file.path(), &[]),
        show(file.path(), &["--json"]),
        merged,
    ]
    .map(|outcome| {
        outcome.assert_healthy();
        outcome
            .stdout
            .replace(file.path().to_str().unwrap(), "FILE")
    })
}

#[test]
fn unknown_fields_change_nothing_at_any_depth() {
    for incident in [FAULT, HANG] {
        let mut report = released_report(incident);
        let before = printed(&report);
        add_fields(&mut report);
        assert_eq!(printed(&report), before);
    }
}

#[test]
fn an_unknown_value_is_kept_and_named_in_place_of_a_claim() {
    // The place of the value, what `show` then says, what it no longer says, and what `merge` says.
    for (incident, place, says, omits, merged) in [
        (
            FAULT,
            "/kind",
            "GPU brand new in append",
            "memory fault",
            "1. brand new: use after free",
        ),
        (
            FAULT,
            "/cause/kind",
            "fault: brand new in",
            "to freed memory",
            "fault: brand new in",
        ),
        (
            FAULT,
            "/culprit/access",
            ": access to freed",
            "write to",
            "use after free",
        ),
        (
            FAULT,
            "/culprit/confidence",
            "(brand new: its address",
            "matched",
            "use after free",
        ),
        (
            FAULT,
            "/dispatch/arguments/0/pointers/0/state",
            "that buffer (brand new)",
            "FREED",
            "use after free",
        ),
        (
            FAULT,
            "/dispatch/history/0/state",
            "brand new  append",
            "done  append",
            "use after free",
        ),
        (
            HANG,
            "/hang/state",
            "GPU hang: brand new\n",
            "stuck",
            "spinning",
        ),
        (
            HANG,
            "/hang/findings/0/kind",
            "2 waves (brand new) in consume",
            "spinning",
            "waiting for a signal",
        ),
        (
            HANG,
            "/hang/findings/1/signals/0/completed_by/state",
            "completes it after consume",
            "brand",
            "spinning",
        ),
    ] {
        let mut report = released_report(incident);
        *report.pointer_mut(place).unwrap() = "brand_new".into();
        let [text, json, merged_text] = printed(&report);
        assert!(
            text.contains(says) && !text.contains(omits),
            "{place}:\n{text}"
        );
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), report);
        assert!(merged_text.contains(merged), "{place}:\n{merged_text}");
    }
}

/// Holds an enum that is added later to the same promise.
#[test]
fn every_enum_of_the_schema_has_a_case_above() {
    let schema = rocr_debug_report::json_schema();
    let types = schema["$defs"].as_object().unwrap().iter();
    let enums: Vec<_> = types
        .filter(|it| it.1.get("anyOf").is_some())
        .map(|it| it.0)
        .collect();
    assert_eq!(
        enums,
        [
            "Access",
            "Activity",
            "CauseKind",
            "Confidence",
            "Kind",
            "LaunchState",
            "PointerState",
            "Progress"
        ]
    );
}
