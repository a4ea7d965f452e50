//! The pointers inside a structure or a lambda.

use serde_json::Value;

use crate::harness::brief::{assert_row, rows};
use crate::harness::{Outcome, Program, Run, targets};
use crate::report::show;

/// `check` is given the pointers of the first argument.
fn each(case: &str, debug_info: &str, check: impl Fn(&Outcome, &[Value])) {
    for target in targets(&["gfx942"]) {
        let program = Program::new("reading/structures").flag(debug_info);
        let run = Run::new(program, &target).args([case]);
        let outcome = run.agent(["--core=core"]).finish();
        outcome.assert_aborted();
        let pointers = &outcome.report()["dispatch"]["arguments"][0]["pointers"];
        check(&outcome, pointers.as_array().unwrap());
    }
}

#[test]
fn each_pointer_of_a_structure_has_its_row() {
    each("structure", "-g", |outcome, _| {
        assert_row(&outcome.stderr, "matrix.values -> a buffer of 400 bytes");
        assert_row(&outcome.stderr, "matrix.columns -> a buffer of 256 bytes");
        assert_row(&outcome.stderr, "matrix.scales -> NULL");
        assert!(rows(&outcome.stderr).contains(&"2 Empty tag".to_owned()));
    });
}

#[test]
fn so_has_one_that_is_not_aligned() {
    each("packed", "-g", |_, pointers| {
        assert_eq!(pointers[0]["member"], "packed.data");
        assert_eq!(pointers[0]["state"], "null");
    });
}

#[test]
fn members_are_not_named_after_a_functions_own_class_of_that_name() {
    each("namesake", "-g", |outcome, _| {
        assert_row(&outcome.stderr, "byte 8 -> NULL");
        assert!(!outcome.stderr.contains("bias"));
    });
}

#[test]
fn without_debug_info_they_go_by_offset_and_the_guilty_null_is_among_them() {
    each("structure", "-g0", |outcome, pointers| {
        assert_row(&outcome.stderr, "byte 8 -> a buffer of 400 bytes");
        assert_row(&outcome.stderr, "byte 16 -> a buffer of 256 bytes");
        assert_row(&outcome.stderr, "byte 24 -> NULL");
        assert_eq!(pointers[2]["guilty"], true);
        assert_row(&outcome.stderr, "3 Weight 0x3f800000");
    });
    each("lambda", "-g0", |outcome, _| {
        assert_row(&outcome.stderr, "0 main::lambda, 32 bytes");
    });
}

#[test]
fn a_lambda_names_its_captures_and_the_members_that_only_the_host_describes() {
    each("lambda", "-g", |outcome, pointers| {
        let members: Vec<_> = pointers.iter().map(|it| &it["member"]).collect();
        assert_eq!(members, ["body.out", "body.density.data"]);
        assert_eq!(outcome.report()["cause"]["pointer"], "body.density.data");
        assert_row(&outcome.stderr, "body.out -> a buffer of 256 bytes");
        outcome.assert_stderr_has("128 doubles");
        let shown = show(&outcome.path("core"), &[]);
        assert_eq!(rows(&shown.stdout), rows(&outcome.stderr));
    });
}

#[test]
fn of_many_pointers_the_guilty_one_is_kept() {
    each("many", "-g", |outcome, pointers| {
        assert_eq!(pointers.len(), 40);
        assert_row(&outcome.stderr, "body.views[27].data -> that buffer");
        assert_row(&outcome.stderr, "and 32 more pointers");
    });
}

#[test]
fn a_functor_in_constant_memory_is_shown_by_its_own_names() {
    for target in targets(&["gfx942"]) {
        let outcome = Run::new("reading/kokkos", &target).finish();
        let at = format!("at kokkos.hip:{} ", outcome.line("fault"));
        assert!(rows(&outcome.stderr)[0].starts_with(&at));
        assert_row(&outcome.stderr, "energy.data() -> a buffer of 1 KiB");
        assert_row(&outcome.stderr, "density.data() -> that buffer");
        assert_row(&outcome.stderr, "why far = 4294967296");
        assert!(!outcome.stderr.contains("m_space"));

        let outcome = Run::new(Program::new("reading/kokkos").flag("-g0"), &target).finish();
        outcome.assert_stderr_has("Kokkos has put the functor in constant memory");
    }
}
