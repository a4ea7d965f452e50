//! `rocr-debug doctor`.

use crate::harness::{
    Need, Outcome, Run, Target, on_hardware, pairings_of, rocr_debug, simulated, skip_for, targets,
};

fn doctor(target: &Target) -> Run {
    let runtime = target.runtime.library("hsa-runtime64").unwrap();
    let run = Run::new("vector_add", target)
        .no_agent()
        .executable(rocr_debug());
    run.args(["doctor", "--runtime"]).args([runtime])
}

/// Asserts that some line gives this verdict on this subject, and contains `text`.
#[track_caller]
fn assert_finding(outcome: &Outcome, verdict: &str, subject: &str, text: &str) {
    let start = format!("  {verdict:8}{subject} ");
    let mut lines = outcome.stdout.lines();
    assert!(
        lines.any(|line| line.starts_with(&start) && line.contains(text)),
        "no{start}{text}"
    );
}

#[test]
fn it_starts_the_agent_and_foresees_what_the_runtime_withholds() {
    for target in pairings_of(&["gfx90a"]) {
        let outcome = doctor(&target).finish();
        outcome.assert_healthy();
        assert_finding(&outcome, "ok", "agent", "was started");
        assert_finding(&outcome, "ok", "runtime", &format!("offers {}", target.isa));
        assert_finding(
            &outcome,
            "ok",
            "disassembler",
            &format!("for {}", target.isa),
        );
        if target.runtime.is_old() {
            if target.isa == "gfx90a" {
                assert_finding(&outcome, "limited", "thread", "no block");
                outcome.assert_stdout_has("get ROCm 5.7 or later");
            }
        } else if target.has_traps_off() {
            assert_finding(&outcome, "limited", "events", "no other exception");
        } else {
            assert!(!outcome.stdout.contains("limited"));
        }
    }
}

#[test]
fn it_names_each_limit_with_its_remedy() {
    for target in simulated(&["gfx1100"]) {
        assert_finding(
            &doctor(&target).finish(),
            "limited",
            "events",
            "no other exception",
        );
        let outcome = doctor(&target)
            .sim(["--kfd", "1.11"])
            .env("ROCR_DEBUG_DISASSEMBLER", "none")
            .env("AMD_DIRECT_DISPATCH", "0")
            .finish();
        outcome.assert_success();
        assert_finding(&outcome, "limited", "driver", "KFD 1.11");
        assert_finding(&outcome, "limited", "events", "hang the program");
        assert_finding(&outcome, "limited", "access", "only the page");
        assert_finding(&outcome, "limited", "environment", "no launch stack");
        outcome.assert_stdout_has("get a newer kernel");
    }
}

#[test]
fn it_names_what_the_machine_keeps_from_a_report() {
    for target in simulated(&["gfx942"]) {
        assert_finding(&doctor(&target).finish(), "ok", "preemption", "9 s");
        let outcome = doctor(&target)
            .sim(["--no-cwsr", "--no-pcie-atomics"])
            .env(
                "PYTORCH_HIP_ALLOC_CONF",
                "max_split_size_mb:64,expandable_segments:True",
            )
            .finish();
        outcome.assert_success();
        assert_finding(&outcome, "limited", "preemption", "cwsr_enable");
        assert_finding(&outcome, "limited", "GPU node-1", "PCIe atomics");
        assert_finding(&outcome, "limited", "access", "candidate");
        assert_finding(
            &outcome,
            "limited",
            "environment",
            "cannot read such tensors",
        );
    }
}

#[test]
fn a_problem_gives_status_1() {
    for target in targets(&["gfx908"]) {
        let not_a_runtime = Run::new("vector_add", &target)
            .no_agent()
            .executable(rocr_debug());
        for (run, subject, text) in [
            (
                doctor(&target).env("ROCR_VISIBLE_DEVICES", "999"),
                "runtime",
                "offers no GPU",
            ),
            (
                doctor(&target).env("ROCM_DEBUG_AGENT_OPTIONS", "--al"),
                "environment",
                "--al",
            ),
            (
                not_a_runtime.args(["doctor", "--runtime=absent.so"]),
                "runtime",
                "absent.so",
            ),
        ] {
            let outcome = run.finish();
            assert_eq!(outcome.status.code(), Some(1));
            assert_finding(&outcome, "PROBLEM", subject, text);
        }
    }
}

#[test]
fn without_a_gpu_it_and_the_hardware_tests_say_so() {
    if on_hardware() || std::path::Path::new("/dev/kfd").exists() {
        return skip_for(Need::NoGpu, "this one has an AMD GPU");
    }
    let outcome = Outcome::of(rocr_debug(), ["doctor"]);
    assert_eq!(outcome.status.code(), Some(1));
    assert_finding(&outcome, "PROBLEM", "driver", "/dev/kfd");

    let repository = crate::harness::repository().to_str().unwrap();
    let make = Outcome::of("make", ["-C", repository, "test-hardware"]);
    assert!(!make.status.success());
    make.assert_stderr_has("no AMD GPU, so nothing was tested");
}
