//! The comparison that led to a trap, with and without debug info.

use serde_json::json;

use super::diagnosed::each_of;
use crate::harness::Program;

fn program() -> Program {
    Program::new("diagnosis/checks")
}

/// `verdict` is given the name of the bound.
fn failed_check(case: &str, value: &str, verdict: fn(&str) -> String) {
    for (program, lacking, [name, bound]) in [
        (program(), &[][..], ["tokens[37]", "vocabulary"]),
        (
            program().flag("-g0"),
            &["line"],
            ["element 37 of argument 1", "argument 2"],
        ),
    ] {
        each_of(&program, case, |it| {
            it.assert_lacks_only(lacking);
            assert_eq!(it.report["kind"], "trap");
            assert_eq!(it.cause()["kind"], "failed_check");
            let input = it.input(name, value);
            assert_eq!(input["address"], it.outcome.printed("input"));
            assert_eq!(input["neighbours"], json!(["29", "45"]));
            let evidence = format!("{name} = {value}, which is {}", verdict(bound));
            assert_eq!(it.cause()["evidence"], evidence);
            it.assert_row_has("why", &evidence);
        });
    }
}

#[test]
fn an_abort_for_an_index_that_is_too_large() {
    failed_check("too_large", "50257", |it| format!("not below {it} = 100"));
}

#[test]
fn an_abort_for_a_negative_index() {
    failed_check("negative", "-100", |_| "negative".to_owned());
}

#[test]
fn a_failed_assert() {
    failed_check("asserted", "50257", |it| format!("not below {it} = 100"));
}

#[test]
fn an_unconditional_trap_has_no_cause() {
    for (program, lacking) in [(program(), &[][..]), (program().flag("-g0"), &["line"])] {
        each_of(&program, "unconditional", |it| {
            it.assert_lacks_only(lacking);
            assert_eq!(it.report["kind"], "trap");
            assert_eq!(it.report.get("cause"), None);
            assert!(!it.outcome.stderr.contains("\n  why "));
        });
    }
}
