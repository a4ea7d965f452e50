//! `rocr-sim --truth` lists the accesses that really faulted.

use serde_json::{Value, json};

use crate::harness::{Outcome, Program, Run, Target, rocr_sim, sample_of, simulated};

const ISAS: &[&str] = &["gfx908", "gfx942", "gfx1201"];
const FILE: &str = "the truth é.jsonl";
const UNMAPPED: &str = "0x123456789000";

fn run(target: &Target, arguments: &[&str]) -> Run {
    let run = Run::new(Program::new("simulator/truth").plain_hsa(), target);
    run.sim(["--truth", FILE]).args(arguments)
}

fn entries(outcome: &Outcome) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    outcome.read(FILE).lines().map(parse).collect()
}

#[test]
fn each_bad_lane_is_listed_with_the_instruction_that_it_ran() {
    for target in simulated(ISAS) {
        let outcome = run(&target, &[UNMAPPED]).finish();
        outcome.assert_aborted();
        let entries = entries(&outcome);
        let access = &outcome.report()["culprit"];
        assert_eq!(access["frames"][0]["line"], outcome.line("fault"));
        let expected = [(5, "0x123456789028"), (7, "0x123456789038")].map(|(x, address)| {
            json!({
                "by": "wave", "pid": outcome.pid, "gpu": 0, "kernel": "scatter",
                "pc": access["pc"], "elf_address": entries[0]["elf_address"],
                "block": [1, 2, 0], "thread": [x, 6, 1],
                "address": address, "size": 8, "access": "write", "fault": "page",
            })
        });
        assert_eq!(entries, expected, "on {target}");
        // An image starts on a page.
        let number =
            |name| u64::from_str_radix(&entries[0][name].as_str().unwrap()[2..], 16).unwrap();
        assert_eq!((number("pc") - number("elf_address")) % 4096, 0);
    }
}

#[test]
fn every_kind_of_failure_is_listed() {
    for target in &sample_of(&["gfx942"], simulated(ISAS)) {
        for (arguments, expected) in [
            (
                &["0x5a5a000000000000"][..],
                json!(["scatter", [5, 6, 1], "write", "violation"]),
            ),
            (
                &[UNMAPPED, "scalar"],
                json!(["broadcast", null, "read", "page"]),
            ),
            (
                &[UNMAPPED, "call"],
                json!(["call", null, "execute", "page"]),
            ),
        ] {
            let outcome = run(target, arguments).no_agent().finish();
            outcome.assert_aborted();
            let first = &entries(&outcome)[0];
            let fields = ["kernel", "thread", "access", "fault"].map(|name| &first[name]);
            assert_eq!(json!(fields), expected);
        }
        let healthy = run(target, &["0"]).finish();
        healthy.assert_success();
        assert_eq!(healthy.read(FILE), "");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_refused_at_once() {
    let outcome = Outcome::of(rocr_sim(), ["--truth=missing/truth", "true"]);
    assert_eq!(outcome.status.code(), Some(125));
    outcome.assert_stderr_has("missing/truth: No such file");
}
