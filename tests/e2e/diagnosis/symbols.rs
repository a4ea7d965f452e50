//! The diagnosis where symbols are not simply in the program's file.

use std::path::Path;

use serde_json::json;

use super::score::Score;
use crate::harness::{Outcome, Program, Run, targets};

#[test]
fn a_kernel_from_hiprtc_has_lines_and_arguments() {
    for target in targets(&["gfx942"]) {
        let outcome = Run::new(
            Program::new("diagnosis/runtime_compiled").link("hiprtc"),
            &target,
        )
        .finish();
        let report = outcome.report();
        let culprit = &report["culprit"];
        assert_eq!(
            (&culprit["kernel"], &culprit["frames"][0]["line"]),
            (&json!("fused"), &json!(3))
        );
        assert_eq!(
            (&culprit["thread"], &culprit["address"]),
            (&json!([41, 0, 0]), &json!("0xa4"))
        );
        assert_eq!(report["dispatch"]["arguments"][1]["name"], "count");
        assert_eq!(
            report["dispatch"]["launch_stack"][0]["line"],
            outcome.line("launch")
        );
    }
}

#[test]
fn a_stripped_program_is_read_from_its_debug_file() {
    for target in targets(&["gfx942"]) {
        let program = Program::new("diagnosis/faults").flag("-O2");
        let directory = tempfile::tempdir().unwrap();
        let (whole, stripped, debug) = (
            program.build(&target),
            directory.path().join("app"),
            directory.path().join("app.debug"),
        );
        let link = format!("--add-gnu-debuglink={}", debug.display());
        Outcome::of("objcopy", [Path::new("--only-keep-debug"), &whole, &debug]).assert_success();
        Outcome::of(
            "objcopy",
            [
                Path::new("--strip-all"),
                Path::new(&link),
                &whole,
                &stripped,
            ],
        )
        .assert_success();
        let outcome = Run::new(&program, &target)
            .executable(&stripped)
            .args(["template_sites"])
            .finish();
        Score::of("template_sites", &target, &outcome).assert_good();
        assert_eq!(
            outcome.report()["dispatch"]["launch_stack"][0]["line"],
            outcome.line("guilty_site")
        );
    }
}

#[test]
fn without_debug_info_the_signature_describes_the_arguments() {
    for target in targets(&["gfx942"]) {
        let outcome = Run::new(Program::new("diagnosis/faults").flag("-g0"), &target)
            .args(["stale_graph"])
            .finish();
        assert_eq!(
            Score::of("stale_graph", &target, &outcome).missing,
            [format!("stale_graph on {target}: line")]
        );
        let argument = &outcome.report()["dispatch"]["arguments"][0];
        assert_eq!(
            (&argument["type"], &argument["pointers"][0]["offset"]),
            (&json!("Workspace"), &json!(8))
        );
        outcome.assert_stderr_has("byte 8 -> that buffer (FREED)");
    }
}
