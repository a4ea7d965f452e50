//! Following a report's advice helps: the program then works, or the report has what it lacked.

use serde_json::{Value, json};

use super::diagnosed::{Diagnosed, each, gpus};
use crate::harness::{
    Loading, Outcome, Program, Run, Target, has_simulator, of_family, on_each, targets,
    writing_gpu_cores,
};
use crate::report::{missing, show};

/// The report on a case passes `check` and holds each piece of `advice`. The program, told to
/// follow any one of them, computes the right result.
fn mended(case: &str, advice: &[&str], check: impl Fn(&Diagnosed)) {
    mended_on(&[], case, advice, check);
}

/// The same, with options for the simulator.
fn mended_on(machine: &[&str], case: &str, advice: &[&str], check: impl Fn(&Diagnosed)) {
    if !machine.is_empty() && !has_simulator() {
        return;
    }
    on_each(gpus(), |target| {
        let run = Run::new("diagnosis/remedies", target)
            .sim(machine)
            .args([case]);
        let it = Diagnosed::new(run.clone(), target);
        it.assert_lacks_only(&[]);
        check(&it);
        for piece in advice {
            it.outcome.assert_stderr_has(piece);
            let outcome = run.clone().args([piece]).finish();
            outcome.assert_healthy();
            assert_eq!(outcome.printed("result"), "ok");
        }
    });
}

#[test]
fn host_memory_is_allocated_by_hip_or_registered() {
    let advice = ["hipMalloc", "hipHostMalloc", "register"];
    mended("host_memory", &advice, |it| {
        assert_eq!(it.cause()["pointer"], "samples.values");
    });
}

/// With SVM the two addresses are the same, and nothing faults.
#[test]
fn registered_memory_is_used_at_the_gpus_address() {
    mended_on(
        &["--no-svm"],
        "registered_memory",
        &["hipHostGetDevicePointer"],
        |it| {
            it.assert_at(&it.cause()["allocation"]["allocation_stack"], "register");
            assert!(!it.outcome.stderr.contains("register it"));
        },
    );
}

fn assert_bad_call(it: &Diagnosed, evidence: &str) {
    assert_eq!(it.cause()["kind"], "bad_call");
    assert_eq!(
        it.report["culprit"]["address"],
        it.outcome.printed("target")
    );
    it.outcome.assert_stderr_has(evidence);
}

#[test]
fn a_functions_address_is_taken_in_device_code() {
    mended("host_function", &["device code"], |it| {
        assert_bad_call(it, "called through the host's address of relu");
        assert_eq!(it.cause()["pointer"], "layer.activation");
    });
}

#[test]
fn a_call_through_null_gets_no_such_advice() {
    each("remedies", "null_function", |it| {
        assert_bad_call(it, "called through a null pointer");
        assert!(!it.outcome.stderr.contains("device code"));
    });
}

#[test]
fn a_launch_asks_for_shared_memory() {
    mended("no_shared_memory", &["<<<grid, block, bytes>>>"], |it| {
        it.input("byte 0 of shared memory", "0");
    });
}

#[test]
fn a_recursion_gets_shallower_or_its_stack_larger() {
    let advice = ["recurse less", "hipLimitStackSize"];
    mended("deep_recursion", &advice, |it| {
        it.assert_row_has("address", "for each thread");
    });
}

#[test]
fn a_stack_at_hips_limit_is_not_to_be_raised() {
    each("remedies", "deepest_recursion", |it| {
        it.assert_row_has("address", "a stack of 16 KiB");
        it.assert_row_has("address", "recurse less");
        assert!(!it.outcome.stderr.contains("raise hipLimitStackSize"));
    });
}

#[track_caller]
fn assert_advises(report: &Value, what: &str, advice: &str) {
    let remedy = missing(report, what)["remedy"].as_str().unwrap();
    assert!(remedy.contains(advice), "{remedy}");
}

fn fault() -> Program {
    Program::new("memory_fault").plain_hsa()
}

fn on_one_gpu(check: impl Fn(&Target)) {
    on_each(targets(&["gfx942"]), check);
}

#[test]
fn either_flag_gives_the_line_and_keeps_the_optimisation() {
    on_one_gpu(|target| {
        let bare = Run::new(fault().flag("-g0"), target).finish().report();
        assert_advises(&bare, "source line", "-g or -gline-tables-only");
        for flag in ["-g", "-gline-tables-only"] {
            let outcome = Run::new(fault().flag(flag), target).finish();
            let report = outcome.report();
            assert_eq!(
                report["culprit"]["frames"][0]["line"],
                outcome.line("fault")
            );
            assert_eq!(report["culprit"]["frames"][0]["inlined"], true);
        }
    });
}

#[test]
fn unsetting_the_disassembler_gives_the_access() {
    on_one_gpu(|target| {
        let run = Run::new(fault(), target);
        let set = run.clone().env("ROCR_DEBUG_DISASSEMBLER", "libm.so.6");
        let before = set.finish().report();
        assert_advises(&before, "disassembly", "unset ROCR_DEBUG_DISASSEMBLER");
        assert_eq!(before["culprit"].get("access"), None);
        assert_eq!(run.finish().report()["culprit"]["access"], "read");
    });
}

/// LLVM 15, which Debian's comgr brings, knows gfx1100 but not gfx1151's scalar floats.
#[test]
fn a_newer_llvm_reads_the_newer_instructions() {
    let source = r#"#include "catalogue.h"
        __global__ void newer() { asm volatile("s_add_f32 s8, s8, s8" ::: "s8"); __builtin_trap(); }
        int main() { LAUNCH(newer, 1, 32); synchronize(); }"#;
    let is_newer = |it: &Target| it.isa.starts_with("gfx115");
    on_each(
        of_family("gfx115x", is_newer, targets(&["gfx1151"])),
        |target| {
            let run = Run::new(Program::from_source("newer", source).plain_hsa(), target);
            let with = |library| run.clone().env("ROCR_DEBUG_DISASSEMBLER", library).finish();
            let (before, after) = (with("libLLVM-15.so.1"), with("libLLVM.so.19.1"));
            assert_advises(&before.report(), "some instructions", "or later");
            let has_it = |outcome: &Outcome| outcome.stderr.contains(":    s_add_f32 s8, s8, s8");
            assert_eq!([has_it(&before), has_it(&after)], [false, true]);
            assert!(!after.stderr.contains("some instructions"));
        },
    );
}

#[test]
fn unsetting_direct_dispatch_gives_the_launch_stack() {
    on_one_gpu(|target| {
        let run = Run::new("memory_fault", target);
        let before = run.clone().env("AMD_DIRECT_DISPATCH", "0").finish();
        assert_advises(
            &before.report(),
            "launch stack",
            "unset AMD_DIRECT_DISPATCH",
        );
        let after = Diagnosed::new(run, target);
        after.assert_at(&after.report["dispatch"]["launch_stack"], "launch");
    });
}

#[test]
fn enabling_debug_gives_the_block_on_gfx90a() {
    let gfx90a = of_family("gfx90a", |it| it.isa == "gfx90a", targets(&["gfx90a"]));
    on_each(gfx90a, |target| {
        let run = Run::new(fault(), target).loading(Loading::ToolsLib);
        assert_advises(&run.finish().report(), "block", "set HSA_ENABLE_DEBUG=1");
        let after = run.env("HSA_ENABLE_DEBUG", "1").finish().report();
        assert_eq!(after["culprit"]["block"], json!([2, 1, 0]));
    });
}

fn shown(outcome: &Outcome, file: &str, options: &[&str]) -> Value {
    let shown = show(&outcome.path(file), &[&["--json"], options].concat());
    serde_json::from_str(&shown.stdout).unwrap()
}

#[test]
fn a_core_has_what_a_json_report_and_the_runtimes_core_lack() {
    on_each(writing_gpu_cores(targets(&["gfx942"])), |target| {
        let run = Run::new(Program::new("trap").plain_hsa(), target);
        let ours = run.clone().agent(["--core=core"]).finish();
        let from_json = show(&ours.path("report.json"), &["--registers"]);
        from_json.assert_stdout_has("a file written by --core holds everything");
        assert!(!from_json.stdout.contains(" v0:"));
        show(&ours.path("core"), &["--registers"]).assert_stdout_has(" v0:");

        let bare = run
            .no_agent()
            .under(["prlimit", "--core=1000000000:"])
            .finish();
        let theirs = shown(&bare, &format!("gpucore.{}", bare.pid), &[]);
        let lacking = "the faulting page, buffers, host stacks and trap records";
        assert_advises(&theirs, lacking, "rocr-debug run --core=FILE");
        let whole = shown(&ours, "core", &[]);
        assert_eq!(whole["trap_records"][0]["block"], json!([2, 1, 0]));
        assert!(whole["dispatch"]["launch_stack"][0]["line"].is_u64());
        assert_eq!(
            whole["dispatch"]["arguments"][0]["pointers"][0]["state"],
            "live"
        );
    });
}
