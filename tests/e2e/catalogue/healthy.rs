//! Healthy programs compute their results, and the agent adds nothing to them.

use super::{hip_pairings, wave64_pairings};
use crate::harness::{Program, Run, Target, full_matrix, on_each, pairings, since_rocm_6, targets};

/// Returns what the program printed, which is the same with and without the agent.
fn check(program: &Program, target: &Target) -> String {
    let run = Run::new(program, target);
    let bare = run.clone().no_agent().finish();
    bare.assert_healthy();
    assert_eq!(bare.printed("result"), "ok");
    let watched = run.finish();
    watched.assert_healthy();
    assert_eq!(watched.stdout, bare.stdout);
    bare.stdout
}

fn check_all(program: Program, targets: Vec<Target>) {
    on_each(targets, |target| drop(check(&program, target)));
}

#[test]
fn arithmetic_on_every_pairing() {
    check_all(Program::new("arithmetic").plain_hsa(), pairings());
}

#[test]
fn arithmetic_in_wave64() {
    let program = Program::new("arithmetic").plain_hsa();
    check_all(program.flag("-mwavefrontsize64"), wave64_pairings());
}

#[test]
fn arithmetic_at_every_optimisation_level() {
    let samples = [
        ("-O0", &["gfx908", "gfx942", "gfx1201"][..]),
        ("-O1", &["gfx1100"]),
        ("-O3", &["gfx90a"]),
    ];
    for (level, isas) in samples {
        let targets = if full_matrix() {
            pairings()
        } else {
            targets(isas)
        };
        check_all(Program::new("arithmetic").plain_hsa().flag(level), targets);
    }
}

#[test]
fn vector_add_under_hip() {
    check_all(
        Program::new("vector_add"),
        hip_pairings(&["gfx908", "gfx1100"]),
    );
}

#[test]
fn streams_and_hips_own_kernels() {
    check_all(
        Program::new("streams"),
        hip_pairings(&["gfx90a", "gfx1201"]),
    );
}

#[test]
fn device_printf() {
    on_each(hip_pairings(&["gfx908"]), |target| {
        let printed = check(&Program::new("printf_assert"), target);
        assert_eq!(printed, "device=says 42\nresult=ok\n");
    });
}

/// The old exception path halts a wave at `s_trap 3` for good, with or without the agent.
#[test]
fn a_debug_trap_is_recorded_and_passed() {
    let program = Program::new("debug_trap").plain_hsa();
    on_each(since_rocm_6(pairings()), |target| {
        check(&program, target);
        let then_failed = Run::new(&program, target).args(["fail"]).finish();
        then_failed.assert_aborted();
        let report = then_failed.report();
        assert_eq!(report["culprit"]["kernel"], "fail()");
        let records = report["trap_records"].as_array().unwrap();
        let passed: Vec<_> = records.iter().filter(|it| it["trap_id"] == 3).collect();
        assert_eq!(passed.len(), usize::from(!target.has_traps_off()));
        for record in passed {
            assert_eq!(record["function"], "inspect(unsigned int*)");
            assert_eq!(record["block"], serde_json::json!([2, 1, 0]));
        }
    });
}
