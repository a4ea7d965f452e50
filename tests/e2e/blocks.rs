//! The blocks of allocators, as they were at the launch; and the capture of graphs.

use std::fs;

use serde_json::Value;

use crate::harness::brief::assert_row;
use crate::harness::{
    Loading, Outcome, Program, Run, Target, before_rocm_6, on_each, on_every_runtime, pairings_of,
    repository, since_rocm_6, targets,
};

const HEADER: &str = include_str!("../../include/rocr_debug.h");

fn case(name: &str, target: &Target) -> Run {
    let source = [HEADER, include_str!("../catalogue/ledger/blocks.hip")].concat();
    let program = Program::from_source("blocks", &source).flag("-O1");
    Run::new(program.link("hsa-runtime64"), target).args([name])
}

fn from_rocm_6() -> Vec<Target> {
    since_rocm_6(on_every_runtime("gfx90a"))
}

fn fault(name: &str, target: &Target) -> (Outcome, Value) {
    let outcome = case(name, target).finish();
    outcome.assert_aborted();
    let report = outcome.report();
    (outcome, report)
}

#[track_caller]
fn assert_passes(stack: &Value, line: u64) {
    let mut frames = stack.as_array().unwrap().iter();
    assert!(frames.any(|it| it["line"] == line), "{line} in {stack}");
}

#[test]
fn a_declared_block_is_that_of_the_launch_and_not_its_successor() {
    on_each(pairings_of(&["gfx90a"]), |target| {
        let outcome = case("reused", target).loading(Loading::ToolsLib).finish();
        let block = &outcome.report()["cause"]["allocation"];
        assert_eq!(block["kind"], "declared");
        assert_eq!(
            (&block["size"], &block["freed"]),
            (&400.into(), &false.into())
        );
        assert_passes(&block["allocation_stack"], outcome.line("first owner"));
        outcome.assert_stderr_has("write past the end of \"scratch\" in store");
        outcome.assert_stderr_has("in the block \"scratch\" of 400 bytes");
        assert_row(&outcome.stderr, "allocated take blocks.hip:");
    });
}

#[test]
fn a_block_of_hip_malloc_async_is_live_for_a_launch_before_its_free() {
    on_each(from_rocm_6(), |target| {
        let (outcome, report) = fault("reused_async", target);
        let block = &report["cause"]["allocation"];
        assert_eq!(report["cause"]["kind"], "overrun");
        assert_eq!(
            (&block["size"], &block["freed"]),
            (&400.into(), &false.into())
        );
        assert_eq!(block["allocation_stack"][0]["line"], outcome.line("async"));
    });
}

#[test]
fn a_block_that_was_released_before_the_launch_is_freed() {
    for target in targets(&["gfx90a"]) {
        let (outcome, report) = fault("released", &target);
        let pointer = &report["dispatch"]["arguments"][2]["pointers"][0];
        assert_eq!(pointer["state"], "freed");
        assert_passes(
            &pointer["allocation"]["allocation_stack"],
            outcome.line("stale"),
        );
        outcome.assert_stderr_has("write past the end of a block in");

        let (outcome, report) = fault("pool_freed", &target);
        let block = &report["cause"]["allocation"];
        assert_eq!(report["cause"]["kind"], "use_after_free");
        assert_eq!(block["name"], "weights");
        assert_eq!(block["free_stack"][0]["line"], outcome.line("release"));
    }
}

#[test]
fn any_label_stays_text_and_a_block_in_no_buffer_is_ignored() {
    for target in targets(&["gfx90a"]) {
        let (outcome, report) = fault("odd_labels", &target);
        let label = &report["cause"]["allocation"]["name"];
        assert_eq!(label, "größe \"a\"\n\x1b[2J\u{fffd}");
        assert!(!outcome.stderr.contains('\x1b') && !outcome.stderr.contains("\"a\"\n"));
        let other = &report["dispatch"]["arguments"][2]["pointers"][0];
        assert_eq!(other["allocation"]["name"], "x".repeat(127));
    }
}

#[test]
fn a_forgotten_block_leaves_the_buffer_and_no_other_block() {
    for target in targets(&["gfx90a"]) {
        let (_, report) = fault("forgotten", &target);
        assert_eq!(report["cause"]["allocation"]["size"], 64 << 20);
    }
}

#[test]
fn a_graphs_kernel_has_the_line_and_the_blocks_of_its_capture() {
    on_each(from_rocm_6(), |target| {
        let (outcome, report) = fault("graph", target);
        let dispatch = &report["dispatch"];
        assert_passes(&dispatch["launch_stack"], outcome.line("replay"));
        assert_passes(&dispatch["capture_stack"], outcome.line("capture"));
        assert_eq!(report["cause"]["allocation"]["name"], "second");
        assert_row(&outcome.stderr, "capture launch blocks.hip:");
    });
}

#[test]
fn a_block_that_is_declared_over_is_still_that_of_its_launch() {
    for target in targets(&["gfx90a"]) {
        let block = &fault("replaced", &target).1["cause"]["allocation"];
        assert_eq!(block["name"], "scratch");
        assert_eq!(block["freed"], false);
    }
}

#[test]
fn a_graph_that_was_edited_has_no_capture() {
    on_each(from_rocm_6(), |target| {
        for name in ["node_added", "node_destroyed", "node_disabled"] {
            let (_, report) = fault(name, target);
            assert_eq!(report["dispatch"]["graph"], true, "{name}");
            assert_eq!(report["dispatch"]["capture_stack"], Value::Null, "{name}");
        }
    });
}

#[test]
fn a_graphs_input_that_was_released_before_the_replay_is_freed_and_its_output_is_not() {
    on_each(from_rocm_6(), |target| {
        let (_, report) = fault("input_released", target);
        for (index, name, state) in [(0, "output", "live"), (2, "input", "freed")] {
            let pointer = &report["dispatch"]["arguments"][index]["pointers"][0];
            assert_eq!(pointer["allocation"]["name"], name);
            assert_eq!(pointer["state"], state);
        }
    });
}

#[test]
fn what_befalls_a_pools_block_after_a_launch_of_unknown_time_is_not_blamed() {
    on_each(from_rocm_6(), |target| {
        for name in ["freed_behind_a_graph", "reused_behind_a_graph"] {
            let (_, report) = fault(name, target);
            let pointer = &report["dispatch"]["arguments"][0]["pointers"][0];
            assert_eq!(pointer["state"], "live", "{name}");
            assert_ne!(pointer["allocation"]["kind"], "pooled", "{name}");
        }
    });
}

#[test]
fn where_the_time_of_a_launch_is_not_known_no_block_is_named() {
    for target in before_rocm_6(pairings_of(&["gfx90a"])) {
        let (_, report) = fault("graph", &target);
        assert_eq!(report["cause"]["allocation"]["kind"], "device");
        assert_eq!(report["dispatch"]["capture_stack"], Value::Null);
    }
    for target in targets(&["gfx90a"]) {
        let run = case("reused", &target).env("AMD_DIRECT_DISPATCH", "0");
        let outcome = run.finish();
        assert_eq!(outcome.report()["cause"]["allocation"]["kind"], "device");
        outcome.assert_stderr_has("may be an allocator's whole segment");
    }
}

#[test]
fn the_header_is_harmless_without_the_agent_and_is_plain_c() {
    for target in targets(&["gfx90a"]) {
        case("healthy", &target)
            .no_agent()
            .finish()
            .assert_healthy();
        case("healthy", &target).finish().assert_healthy();
    }
    let directory = tempfile::tempdir().unwrap();
    let (source, program) = (directory.path().join("a.c"), directory.path().join("a"));
    let main = "#include <rocr_debug.h>\n\
        int main(void) { rocr_debug_release_block(\"\"); return dlerror() != NULL; }\n";
    fs::write(&source, main).unwrap();
    let flags = "-std=c99 -Wall -Wextra -pedantic -Werror -I"
        .split(' ')
        .map(Into::into);
    let files = [
        repository().join("include"),
        source,
        "-o".into(),
        program.clone(),
    ];
    Outcome::of("cc", flags.chain(files)).assert_success();
    Outcome::of(program, [""]).assert_success();
}
