//! The simulator computes what the CPU computes, from whatever code clang makes of it.

use crate::harness::{Outcome, Program, Run, Target, full_matrix, of_family, simulated, targets};

/// One ISA for each distinct instruction set.
const ISAS: &[&str] = &[
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1151",
    "gfx1201",
];
const WAVE64: &str = "-mwavefrontsize64";

/// Runs `program`, built with `flags`, on the `sample` of ISAs; in the full matrix, on all.
fn run(program: Program, flags: &[&str], sample: &[&'static str]) -> Vec<Outcome> {
    let mut isas = if full_matrix() { ISAS } else { sample }.to_vec();
    isas.retain(|isa| isa.starts_with("gfx1") || !flags.contains(&WAVE64));
    if isas.is_empty() {
        return Vec::new();
    }
    let program = flags
        .iter()
        .fold(program.flag("-g0"), |program, flag| program.flag(flag));
    let run = |target| {
        let outcome = Run::new(&program, &target).no_agent().finish();
        outcome.assert_healthy();
        assert_eq!(outcome.printed("result"), "ok");
        outcome
    };
    let can_run = |it: &Target| it.has_wave32() || !flags.contains(&WAVE64);
    of_family("wave32", can_run, targets(&isas))
        .into_iter()
        .map(run)
        .collect()
}

/// The samples are chosen so that each program meets every family and every level.
fn check(flags: &[&str], operations: &[&'static str], memories: &[&'static str]) {
    let program = |name| Program::new(name).plain_hsa();
    run(program("instructions/operations"), flags, operations);
    for outcome in run(program("instructions/memories"), flags, memories) {
        assert!(!flags.contains(&WAVE64) || outcome.printed("lanes") == "64");
    }
}

#[test]
fn unoptimised() {
    check(&["-O0"], &["gfx90a"], &["gfx900", "gfx1100"]);
}

#[test]
fn lightly_optimised() {
    check(&["-O1"], &["gfx1010"], &["gfx908"]);
}

#[test]
fn optimised() {
    check(
        &["-O2"],
        &["gfx900", "gfx942", "gfx1201"],
        &["gfx942", "gfx1010", "gfx1201"],
    );
}

#[test]
fn fully_optimised() {
    check(&["-O3"], &["gfx1151"], &["gfx1030"]);
}

#[test]
fn in_wave64_on_wave32_gpus() {
    check(&["-O2", WAVE64], &["gfx1030"], &["gfx1100"]);
    check(&["-O0", WAVE64], &[], &[]);
}

#[test]
fn the_math_library() {
    run(
        Program::new("instructions/math_library"),
        &["-O2"],
        &["gfx942"],
    );
}

/// On gfx1100 an illegal instruction would halt the wave, and the program would hang.
#[test]
fn a_lacking_instruction_ends_the_run_with_its_name() {
    for target in simulated(&["gfx942", "gfx1100"]) {
        let outcome = Run::new(Program::new("instructions/lacking").plain_hsa(), &target).finish();
        assert_eq!(outcome.status.code(), Some(70));
        outcome.assert_stderr_has("lacks the instruction `v_cubeid_f32 ");
        assert_eq!(outcome.files(), [""; 0]);
    }
}
