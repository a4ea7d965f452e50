//! Faults in Triton's kernels, most of whose accesses go through a buffer descriptor.

use serde_json::Value;

use super::diagnosed::gpus;
use crate::harness::outside::{installed, python};
use crate::harness::{Outcome, on_each};

/// The report on a case of `triton/faults.py` has the place and the buffer that it printed, this
/// access and this kind of cause. `check` is given the cause.
fn each(case: &str, [access, kind]: [&str; 2], check: impl Fn(&Outcome, &Value)) {
    let Some(environment) = installed("triton") else {
        return;
    };
    on_each(gpus(), |target| {
        let run = python(&environment, "triton/faults.py", target, &[]);
        let outcome = run.args([target.isa]).args(case.split(' ')).finish();
        outcome.assert_aborted();
        let report = outcome.report();
        let (culprit, cause) = (&report["culprit"], &report["cause"]);
        assert_eq!(culprit["kernel"], outcome.printed("kernel"));
        let line = culprit["frames"][0]["line"].to_string();
        assert_eq!(line, outcome.printed("line"));
        assert_eq!([&culprit["access"], &cause["kind"]], [access, kind]);
        assert_eq!(cause["allocation"]["address"], outcome.printed("buffer"));
        check(&outcome, cause);
    });
}

#[test]
fn a_loaded_pointer_to_a_freed_buffer() {
    each("freed", ["write", "use_after_free"], |outcome, cause| {
        assert_eq!(cause["pointer"], "element 0 of argument 0");
        outcome.assert_stderr_has("into a buffer of 4 MiB that was freed");
    });
}

#[test]
fn a_pointer_cut_to_32_bits_is_not_one_of_the_null_arguments() {
    for case in ["truncated 0", "truncated 1"] {
        each(case, ["write", "wild"], |outcome, cause| {
            assert_eq!(cause.get("argument"), None);
            outcome.assert_stderr_has("a pointer cut to 32 bits");
        });
    }
}

#[test]
fn a_bad_page_number_at_any_distance() {
    for (case, page) in [("near_page", "16384"), ("far_page", "5000000")] {
        each(case, ["read", "overrun"], |outcome, cause| {
            assert_eq!(outcome.report()["culprit"]["block"][0], 2);
            assert_eq!(cause["argument"], 1);
            let input = &cause["inputs"][0];
            assert_eq!(
                [&input["name"], &input["value"]],
                ["element 2 of argument 2", page]
            );
        });
    }
}

#[test]
fn a_tile_with_the_wrong_stride() {
    each("wrong_stride", ["read", "overrun"], |_, cause| {
        assert_eq!(cause["argument"], 1);
        let input = &cause["inputs"][0];
        assert_eq!([&input["name"], &input["value"]], ["argument 2", "131073"]);
    });
}
