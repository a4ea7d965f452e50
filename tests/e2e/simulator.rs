//! The simulator's own behaviour, with no agent: its driver, its memory and its launcher.
//!
//! Those that give it no option also run on hardware, where they hold its claims to the real driver.

use crate::harness::{
    Outcome, Program, Run, Target, has_simulator, on_every_runtime, pairings_of, rocr_sim,
    sample_of, simulated, since_rocm_6, targets,
};

/// One of each save-area format, to be compiled together.
const FORMATS: &[&str] = &[
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
];

fn bare(name: &str, target: &Target) -> Run {
    Run::new(Program::new(name).plain_hsa(), target).no_agent()
}

/// A simulated GPU under each runtime.
fn under_each_runtime(isa: &'static str) -> Vec<Target> {
    match has_simulator() {
        true => pairings_of(&[isa]),
        false => Vec::new(),
    }
}

/// The GPUs of `FORMATS` under a runtime that takes the new exception path.
fn debuggable() -> Vec<Target> {
    since_rocm_6(targets(FORMATS))
}

/// One of those, simulated.
fn simulated_debuggable(isa: &str) -> Vec<Target> {
    since_rocm_6(sample_of(&[isa], simulated(FORMATS)))
}

fn steps(target: &Target, options: &[&str]) -> Outcome {
    let outcome = bare("simulator/driver_calls", target)
        .args(["steps"])
        .sim(options)
        .finish();
    outcome.assert_healthy();
    outcome
}

fn errno(code: i32) -> String {
    (-code).to_string()
}

#[test]
fn waves_survive_being_saved_and_restored() {
    for target in debuggable() {
        bare("simulator/driver_calls", &target)
            .args(["churn"])
            .finish()
            .assert_healthy();
    }
}

#[test]
fn the_driver_refuses_what_kfd_refuses() {
    for target in debuggable() {
        let outcome = steps(&target, &[]);
        let precise_memory = if target.is_cdna2_or_later() {
            0
        } else {
            libc::EACCES
        };
        assert_eq!(outcome.printed("enable_again"), errno(libc::EALREADY));
        assert_eq!(outcome.printed("suspend_new"), "0");
        assert_eq!(outcome.printed("precise_memory"), errno(precise_memory));
        assert_eq!(outcome.printed("refresh_active"), errno(libc::EINVAL));
        assert_eq!(outcome.printed("stop_wrong_ring"), errno(libc::EFAULT));
        assert_eq!(outcome.printed("waves_before_refresh"), "0");
        assert_eq!(outcome.printed("waves_after_refresh"), "1");
        assert_eq!(outcome.printed("suspend"), "1");
    }
}

#[test]
fn options_degrade_the_debug_session() {
    for target in simulated_debuggable("gfx908") {
        for (options, answer, expected) in [
            (&["--kfd", "1.12"][..], "enable", errno(libc::EINVAL)),
            (&["--gpu", "gfx803"], "enable", errno(libc::ENODEV)),
            (
                &["--debug-session", "taken"],
                "enable",
                errno(libc::EALREADY),
            ),
            (&["--debug-session", "busy"], "state", "2".into()),
            (&["--debug-session", "error"], "suspend", errno(libc::EPERM)),
            (&["--old-firmware"], "state", "0".into()),
            (
                &["--inject", "debug-enable=EIO"],
                "enable",
                errno(libc::EIO),
            ),
            (
                &["--inject", "debug-enable=EIO@2"],
                "enable_again",
                errno(libc::EIO),
            ),
            (
                &["--inject", "suspend-queues=interrupt"],
                "suspend_new",
                errno(libc::EINTR),
            ),
            (
                &["--inject", "suspend-queues=interrupt"],
                "suspend",
                "1".into(),
            ),
            (
                &["--inject", "suspend-queues=stall:20"],
                "suspend",
                "1".into(),
            ),
        ] {
            assert_eq!(
                steps(&target, options).printed(answer),
                expected,
                "{options:?}"
            );
        }
    }
}

#[test]
fn a_reset_reaches_the_runtime() {
    for target in simulated_debuggable("gfx908") {
        let stuck = ["--inject", "debug-enable=stall", "--reset-after", "50"];
        let outcome = bare("simulator/driver_calls", &target)
            .args(["steps"])
            .sim(stuck)
            .finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("HW Exception by GPU node-1");
    }
}

#[test]
fn memory_is_shared_forked_and_sparse() {
    for target in pairings_of(&["gfx908"]) {
        for case in ["ipc", "fork", "sparse"] {
            bare("simulator/sharing", &target)
                .args([case])
                .finish()
                .assert_healthy();
        }
        if !target.runtime.is_old() {
            let through_dmabuf =
                bare("simulator/sharing", &target).env("HSA_ENABLE_IPC_MODE_LEGACY", "0");
            through_dmabuf.args(["ipc"]).finish().assert_healthy();
        }
    }
}

fn assert_faults_at_printed_address(outcome: &Outcome) {
    outcome.assert_aborted();
    outcome.assert_stderr_has(&format!(
        "on address {}. Reason: Page not present",
        outcome.printed("address")
    ));
}

#[test]
fn a_gpu_reaches_only_what_is_mapped_on_it() {
    for target in under_each_runtime("gfx908") {
        for case in ["other-gpu", "host"] {
            let run = bare("simulator/page_table", &target).another_gpu("gfx1030");
            assert_faults_at_printed_address(&run.args([case]).finish());
        }
    }
}

#[test]
fn managed_memory_is_the_programs_own_until_it_is_unmapped() {
    for target in on_every_runtime("gfx908") {
        let run = Run::new("simulator/managed", &target);
        run.finish().assert_healthy();
        // ROCm 5.2.3 registers pages as a buffer, and not by SVM.
        let cases = if target.runtime.is_old() {
            &["freed"][..]
        } else {
            &["freed", "unmapped"]
        };
        for case in cases {
            assert_faults_at_printed_address(&run.clone().no_agent().args([case]).finish());
        }
    }
}

#[test]
fn virtual_memory_aliases_and_unmaps() {
    for target in simulated(&["gfx942"]) {
        // The mappings must go to the first of two GPUs.
        let run = bare("simulator/virtual_memory", &target);
        let outcome = run.sim(["--gpu", target.isa]).finish();
        assert_eq!(outcome.printed("sum"), "42");
        assert_faults_at_printed_address(&outcome);
    }
}

#[test]
fn hip_runs_cooperatively_on_any_machine() {
    for target in under_each_runtime("gfx908") {
        let run = Run::new("simulator/cooperative", &target).no_agent();
        run.clone()
            .sim(["--small-bar", "--kfd", "1.6"])
            .finish()
            .assert_healthy();
        run.sim(["--full-size"])
            .env("HSA_ENABLE_SDMA", "0")
            .finish()
            .assert_healthy();
    }
}

#[test]
fn skipping_kernels_spares_the_runtimes_own() {
    for target in under_each_runtime("gfx908") {
        let run = Run::new("simulator/overwrite", &target).no_agent();
        assert_eq!(
            run.sim(["--skip-kernels"]).finish().printed("value"),
            "1010101"
        );
    }
}

#[test]
fn the_launcher_names_what_it_refuses() {
    for (arguments, status, message) in [
        (&["--gpu", "gfx9000", "true"][..], 2, "gfx90a"),
        (&["--kfd", "2.0", "true"], 2, "1.6 to 1.17"),
        (&["--inject", "nothing=EIO", "true"], 2, "suspend-queues"),
        (
            &["--inject", "update-queue=soon", "true"],
            2,
            "stall:MILLISECONDS",
        ),
        (&["--unknown", "fault-page=any", "true"], 2, "first, last"),
        (
            &["--", "no such program"],
            127,
            "cannot run no such program",
        ),
    ] {
        let outcome = Outcome::of(rocr_sim(), arguments);
        assert_eq!(outcome.status.code(), Some(status));
        outcome.assert_stderr_has(message);
    }
}

#[test]
fn cached_code_does_not_outlive_the_last_queue() {
    for target in simulated_debuggable("gfx942") {
        let outcome = bare("simulator/new_code", &target).finish();
        assert_eq!(outcome.printed("result"), "trapped");
    }
}
