//! On the programs that were written for other tests, the simulator bears out every finding.

use std::fs;

use serde_json::Value;

use super::reports;
use crate::harness::{Outcome, Program, Run, full_matrix, on_each, repository, simulated};

fn number(value: &Value) -> u64 {
    u64::from_str_radix(value.as_str().unwrap().trim_start_matches("0x"), 16).unwrap()
}

fn lines(outcome: &Outcome, file: &str) -> Vec<Value> {
    // An abort can cut the last one short.
    outcome
        .read(file)
        .lines()
        .filter_map(|it| serde_json::from_str(it).ok())
        .collect()
}

/// Whether a wave faulted at that instruction, or at another before it could, or else reached there.
fn is_borne_out(finding: &Value, outcome: &Outcome) -> bool {
    let (culprit, faults) = (&finding["culprit"], lines(outcome, "truth"));
    let address = number(&culprit["address"]);
    let reaches = |it: &Value| (number(&it["start"])..number(&it["end"])).contains(&address);
    faults
        .iter()
        .any(|it| it["pc"] == culprit["pc"] || it["address"] == culprit["address"])
        || lines(outcome, "touched").iter().any(reaches)
}

#[test]
fn each_finding_in_a_faulty_program_is_borne_out() {
    on_each(
        simulated(if full_matrix() {
            &["gfx90a", "gfx1201"]
        } else {
            &["gfx90a"]
        }),
        |target| {
            let mut findings = 0;
            for name in ["faults", "causes", "innocent", "inputs", "checks"] {
                let source = fs::read_to_string(
                    repository().join(format!("tests/catalogue/diagnosis/{name}.hip")),
                )
                .unwrap();
                for case in source
                    .lines()
                    .filter_map(|it| it.trim().strip_prefix("CASE(")?.strip_suffix(");"))
                {
                    let run = Run::new(&format!("diagnosis/{name}")[..], target)
                        .args([case])
                        .agent(["--check=all"]);
                    let outcome = run.sim(["--truth=truth", "--touched=touched"]).finish();
                    for finding in reports(&outcome)
                        .iter()
                        .filter(|it| it["kind"] == "bad_access")
                    {
                        assert!(is_borne_out(finding, &outcome), "{name} {case}");
                        findings += 1;
                    }
                }
            }
            assert!(findings >= 20, "{findings}");
        },
    );
}

#[test]
fn healthy_programs_have_no_finding() {
    on_each(simulated(&["gfx942", "gfx1201"]), |target| {
        let programs = [
            "arithmetic",
            "vector_add",
            "streams",
            "printf_assert",
            "instructions/math_library",
        ];
        for program in programs
            .map(Program::new)
            .into_iter()
            .chain([Program::new("arithmetic").flag("-O0")])
        {
            let outcome = Run::new(program, target)
                .agent(["--check=all", "--check-summary"])
                .finish();
            outcome.assert_success();
            outcome.assert_stderr_has("no bad access found");
            assert!(!outcome.stderr.contains(" 0 launches"));
        }
    });
}
