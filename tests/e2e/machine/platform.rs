//! What a report says of the machine, and the software that real programs bring with them.

use serde_json::json;

use super::{case, on, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::{
    Outcome, Program, Run, on_each, pairings, rocr_debug, since_rocm_6, targets, writing_gpu_cores,
};
use crate::host::{after_other_tool, c_library};

#[test]
fn every_report_has_what_a_bug_report_needs_on_one_line() {
    let mut targets = pairings();
    targets.sort_by_key(|it| it.runtime as u8);
    targets.dedup_by_key(|it| it.runtime);
    on_each(targets, |target| {
        let run = Run::new(Program::new("memory_fault").plain_hsa(), target);
        let outcome = run.agent(["--core=gpu.core"]).finish();
        let report = outcome.report();
        let (platform, card) = (&report["platform"], &report["platform"]["gpus"][0]);
        assert_eq!(
            [&card["isa"], &card["pci"]],
            [&json!(target.isa), &report["gpu"]["pci"]]
        );
        assert_eq!(platform["agent"], env!("CARGO_PKG_VERSION"));
        let line = outcome
            .stderr
            .lines()
            .find(|it| it.starts_with("  system "))
            .unwrap();
        let facts = [
            &card["pci"],
            &card["firmware"],
            &platform["linux"],
            &platform["rocr"],
            &platform["agent"],
        ];
        for fact in facts.map(|it| it.to_string().replace('"', "")) {
            assert!(line.contains(&fact), "no {fact} in {line}");
        }
        Outcome::of(rocr_debug(), ["show".into(), outcome.path("gpu.core")])
            .assert_stdout_has(line);
    });
}

#[test]
fn the_pci_address_is_the_cards_whichever_are_hidden() {
    on_each(simulated_on(&["gfx942"]), |target| {
        for (variable, index) in [("HIP_VISIBLE_DEVICES", 1), ("ROCR_VISIBLE_DEVICES", 0)] {
            let run = case("pair", target)
                .another_gpu("gfx942")
                .env(variable, "1");
            let it = Diagnosed::new(run, target);
            assert_eq!(it.report["gpu"]["pci"], "0000:07:00.0");
            assert_eq!(it.report["platform"]["variables"], json!({variable: "1"}));
            it.assert_row_has("kernel", &format!("GPU {index} (gfx942, 0000:07:00.0)"));
        }
    });
}

#[test]
fn under_an_override_the_report_names_the_real_gpu_and_its_handler_is_the_real_ones_or_none() {
    on_each(simulated_on(&["gfx1030"]), |target| {
        for (real, has_records) in [("gfx1031", true), ("gfx1010", false)] {
            let run = case("null_store", target).in_place_of_the_gpu(real);
            let it = Diagnosed::new(run.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0"), target);
            it.assert_lacks_only(&[]);
            assert_eq!(it.report["gpu"]["isa"], real);
            it.assert_row_has("system", &format!("{real} run as gfx1030"));
            assert_eq!(it.report["trap_records"] != json!([]), has_records);
        }
    });
}

#[test]
fn behind_a_profilers_queue_the_launch_is_known_however_far_the_host_is_ahead() {
    on_each(on(&["gfx90a"]), |target| {
        for does in ["intercept", "intercept-and-add"] {
            let it = Diagnosed::new(after_other_tool(case("far_ahead", target), does), target);
            it.assert_at(&it.report["dispatch"]["launch_stack"], "far ahead");
        }
    });
}

#[test]
fn a_profilers_client_costs_the_trap_handler_only_if_it_may_sample() {
    let client = c_library("profiler_client");
    on_each(simulated_on(&["gfx942"]), |target| {
        let run = case("trap", target)
            .sim(["--pc-sampling"])
            .env("LD_PRELOAD", &client);
        assert_ne!(run.finish().report()["trap_records"], json!([]));
        let allowed = run.env("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "ON");
        assert_eq!(allowed.finish().report()["trap_records"], json!([]));
    });
}

#[test]
fn the_runtime_is_not_asked_about_a_handle_while_other_threads_may_change_its_map() {
    on_each(on(&["gfx942"]), |target| {
        let run = Run::new("machine/memories", target).args(["wild_pointer"]);
        let outcome = after_other_tool(run, "watch-handle-queries").finish();
        let table = &outcome.report()["dispatch"]["arguments"][0]["pointers"][0]["allocation"];
        assert_eq!(
            [&table["kind"], &table["gpu"]],
            [&json!("mapped"), &json!(0)]
        );
        assert!(!outcome.stdout.contains("asked by librocr_debug_agent"));
    });
}

#[test]
fn a_queues_error_is_reported_once_and_before_the_runtime_writes_its_core() {
    on_each(writing_gpu_cores(targets(&["gfx942"])), |target| {
        for (program, kind) in [
            ("trap", "trap"),
            ("illegal_instruction", "illegal_instruction"),
            ("bad_packet", "queue_error"),
        ] {
            let run = Run::new(Program::new(program).plain_hsa(), target);
            let outcome = run.under(["prlimit", "--core=4000000"]).finish();
            outcome.assert_aborted();
            assert_eq!(outcome.report()["kind"], kind);
            let written = |name| outcome.path(name).metadata().unwrap().modified().unwrap();
            assert!(written("report.json".into()) <= written(format!("gpucore.{}", outcome.pid)));
            assert_eq!(outcome.stderr.matches("  system ").count(), 1);
        }
    });
}

#[test]
fn a_comgr_beside_the_runtime_serves_where_no_other_knows_the_gpu() {
    on_each(since_rocm_6(targets(&["gfx942"])), |target| {
        // A plain HSA program loads no comgr of its own.
        let run = Run::new(Program::new("memory_fault").plain_hsa(), target);
        let report = run
            .env("ROCR_DEBUG_DISASSEMBLER", "comgr")
            .finish()
            .report();
        assert_eq!(report["culprit"]["confidence"], "matched");
    });
}
