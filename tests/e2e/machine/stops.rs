//! Where a wave stops, and what has happened by the time that the driver hears of it.

use serde_json::json;

use super::{assert_blames_no_kernel, case, on, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::{Program, Run, Target, of_family, on_each, with_traps_on};

#[test]
fn with_xnack_the_access_is_the_one_at_the_pc() {
    on_each(simulated_on(&["gfx908", "gfx90a", "gfx942"]), |target| {
        // gfx908 has no precise mode.
        for options in [&[][..], &["--precise-memory"]]
            .iter()
            .take(if target.isa == "gfx908" { 1 } else { 2 })
        {
            let it = Diagnosed::new(
                case("pair", target).sim(["--xnack"]).agent(*options),
                target,
            );
            it.assert_lacks_only(&[]);
            assert_eq!(it.report["culprit"]["confidence"], "exact");
            assert_eq!(
                it.report["culprit"]["pc"],
                it.report["wave_groups"][0]["pc"]
            );
            it.assert_row_has("system", "XNACK on");
        }
    });
}

#[test]
fn with_xnack_host_memory_is_not_to_blame_for_being_the_hosts() {
    let with_xnack = of_family(
        "XNACK for each process",
        Target::is_cdna2_or_later,
        on(&["gfx90a"]),
    );
    on_each(with_xnack, |target| {
        Diagnosed::new(case("in_host_pages", target), target).assert_lacks_only(&[]);
        let with_xnack = |name| case(name, target).env("HSA_XNACK", "1");
        with_xnack("in_host_pages").finish().assert_healthy();
        for name in ["past_host_pages", "read_only_host_pages"] {
            let it = Diagnosed::new(with_xnack(name), target);
            it.assert_lacks_only(&[]);
            assert!(!it.outcome.stderr.contains("hipMalloc"));
        }
    });
}

#[test]
fn a_launch_that_has_ended_is_blamed_and_not_the_one_that_has_begun() {
    on_each(simulated_on(&["gfx90a", "gfx942", "gfx1201"]), |target| {
        let run = case("then_another", target).sim(["--unknown=store-in-flight=end"]);
        let it = Diagnosed::new(run.clone(), target);
        it.assert_lacks_only(&[]);
        assert_eq!(it.report["culprit"]["confidence"], "candidate");

        let report = run.env("ROCR_DEBUG_DISASSEMBLER", "none").finish().report();
        assert_blames_no_kernel(&report);
        let candidates = report["culprit"]["candidate_kernels"].as_array().unwrap();
        let states: Vec<_> = candidates
            .iter()
            .map(|it| json!([it["kernel"], it["state"]]))
            .collect();
        assert!(
            states.contains(&json!(["store(float*, long)", "done"])),
            "{states:?}"
        );
    });
}

#[test]
fn a_flat_access_that_the_compiler_moved_out_of_its_aperture_is_the_compilers_bug() {
    // With its traps off, a GPU tells nobody of this.
    on_each(with_traps_on(on(&["gfx90a", "gfx1201"])), |target| {
        let it = Diagnosed::new(case("flat_offset", target), target);
        assert_eq!(it.cause()["kind"], "misplaced_base");
        it.assert_at(&it.report["culprit"]["frames"], "peek");
        it.assert_row_has("blame", "-O0");
    });
    for target in on(&["gfx90a"]) {
        let unoptimised = Program::new("machine/kernels").flag("-O0");
        Run::new(unoptimised, &target)
            .args(["flat_offset"])
            .finish()
            .assert_healthy();
    }
}

#[test]
fn the_second_load_of_a_clause_has_its_own_line_or_a_caveat() {
    on_each(on(&["gfx90a", "gfx1030", "gfx1201"]), |target| {
        let it = Diagnosed::new(case("pair", target), target);
        let is_right = it.report["culprit"]["frames"][0]["line"] == it.outcome.line("second load");
        assert_ne!(
            is_right,
            it.outcome.stderr.contains("may belong to a line nearby")
        );
    });
}
