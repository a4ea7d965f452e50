//! A part of the report that panics fails alone.

use std::path::Path;

use serde_json::Value;

use super::{missing, plain, show};
use crate::harness::{Outcome, Run, rocr_debug, skip, targets};
use crate::released::{lost_facts, released, released_report};

const SWITCH: &str = "ROCR_TEST_PANIC_IN";
const FAULT: &str = "use-after-free-gfx942";
const BUG: &str = "a bug in rocr-debug (a test asked for this panic)";

fn has_switch() -> bool {
    let has = cfg!(debug_assertions) && std::env::var_os("ROCR_TEST_BINARIES").is_none();
    if !has {
        skip("only a debug build panics on request");
    }
    has
}

fn show_failing(part: &str, core: &Path, options: &[&str]) -> String {
    let (tool, switch) = (rocr_debug(), format!("{SWITCH}={part}"));
    let command = [
        "RUST_BACKTRACE=0",
        "ROCR_DEBUG_DISASSEMBLER=none",
        &switch,
        tool.to_str().unwrap(),
        "show",
        core.to_str().unwrap(),
    ];
    let outcome = Outcome::of("env", command.iter().chain(options));
    outcome.assert_success();
    outcome.stdout
}

#[test]
fn a_live_report_outlives_its_diagnosis() {
    for target in targets(&["gfx908"]).iter().filter(|_| has_switch()) {
        let outcome = Run::new(plain("memory_fault"), target)
            .agent(["--core=core", "--output=text"])
            .env(SWITCH, "culprit")
            .finish();
        outcome.assert_aborted();
        let (report, text) = (outcome.report(), outcome.read("text"));
        assert_eq!(missing(&report, "culprit")["why"], BUG);
        assert_eq!(
            report["culprit"],
            serde_json::json!({"page": "0x123456789000"})
        );
        assert!(
            report["dispatch"]["kernel"]
                .as_str()
                .unwrap()
                .starts_with("gather")
        );
        assert!(
            text.contains("(stopped, reason: MEMORY_VIOLATION)"),
            "{text}"
        );

        let core = outcome.path("core");
        assert_eq!(show_failing("culprit", &core, &[]), text);
        let mended: Value = serde_json::from_str(&show(&core, &["--json"]).stdout).unwrap();
        assert_eq!(
            mended["culprit"]["frames"][0]["line"],
            outcome.line("fault")
        );
    }
}

#[test]
fn a_stage_takes_only_its_own_facts_and_changes_no_other() {
    if !has_switch() {
        return;
    }
    let cases: [(_, _, &[&str]); 12] = [
        (FAULT, "culprit", &[".culprit.", ".cause."]),
        (FAULT, "launch", &[".dispatch.", ".cause."]),
        (FAULT, "cause", &[".cause."]),
        (FAULT, "diagnosis", &[".culprit.", ".cause.", ".dispatch."]),
        (FAULT, "trap records", &[".trap_records["]),
        (FAULT, "wave groups", &[".wave_groups["]),
        (FAULT, "disassembly", &[".wave_groups[0].disassembly."]),
        (FAULT, "source lines", &[".wave_groups[0].frames["]),
        (
            FAULT,
            "kernel names",
            &[".wave_groups[0].kernel", ".wave_groups[0].wave.kernel"],
        ),
        (FAULT, "the kernels of waves", &[]),
        ("trap-gfx1100", "culprit", &[".culprit."]),
        (
            "spin-gfx90a",
            "progress",
            &[".hang.", ".culprit.", ".dispatch."],
        ),
    ];
    for (incident, part, gone) in cases {
        let core = released(&format!("{incident}.core"));
        let report = serde_json::from_str(&show_failing(part, &core, &["--json"])).unwrap();
        assert_eq!(missing(&report, part)["why"], BUG);
        let lost = lost_facts(&released_report(incident), &report);
        for fact in &lost {
            let is_its_own = gone.iter().any(|prefix| fact.starts_with(prefix));
            assert!(
                is_its_own && fact.ends_with("is now null"),
                "{part}: {fact}"
            );
        }
        for prefix in gone {
            assert!(
                lost.iter().any(|fact| fact.starts_with(prefix)),
                "{part} left {prefix}"
            );
        }
        let text = show_failing(part, &core, &[]);
        assert!(text.contains(&format!("{part}: {BUG}")), "{text}");
        assert!(
            incident.starts_with("spin") || !text.contains(" running ("),
            "{text}"
        );
    }
}

#[test]
fn the_classic_text_names_a_part_that_failed() {
    for part in ["registers", "kernel names"]
        .into_iter()
        .filter(|_| has_switch())
    {
        let text = show_failing(part, &released("trap-gfx908.core"), &["--format=classic"]);
        assert_eq!(text.matches(&format!("{part}: {BUG}")).count(), 1, "{text}");
    }
}

#[test]
fn a_hang_that_cannot_be_diagnosed_is_not_aborted() {
    for target in targets(&["gfx908"]).iter().filter(|_| has_switch()) {
        let mut running = Run::new(plain("host/scripted"), target)
            .args(["spin", "read", "release"])
            .agent(["--hang-timeout=0.2", "--abort-on-hang"])
            .env(SWITCH, "progress")
            .spawn();
        running.wait_for("--abort-on-hang does not abort");
        running.finish().assert_success();
    }
}

#[test]
fn a_part_of_the_text_is_left_out_whole() {
    if !has_switch() {
        return;
    }
    let core = released(&format!("{FAULT}.core"));
    let parts = [
        ("the text of the diagnosis", "freed memory"),
        ("the text of the launch", "<<<1, 64>>>"),
        ("the summary of the waves", "1 stopped"),
        ("the text of the registers", "scalar registers"),
        ("the text of a disassembly", "Disassembly"),
    ];
    for (option, parts) in [
        ("--registers", &parts[..]),
        ("--format=classic", &parts[3..]),
    ] {
        for (part, _) in parts {
            let text = show_failing(part, &core, &[option]);
            assert!(text.contains(&format!("{part}: {BUG}")), "{text}");
            for (other, sign) in parts {
                assert_eq!(
                    text.contains(sign),
                    other != part,
                    "{sign} without {part}:\n{text}"
                );
            }
        }
    }
}
