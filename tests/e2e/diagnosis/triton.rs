//! Faults in Triton's kernels, most of whose accesses go through a buffer descriptor.

use serde_json::Value;

use super::diagnosed::gpus;
use crate::harness::brief::{assert_row, rows};
use crate::harness::outside::{installed, python};
use crate::harness::{Outcome, on_each, with_traps_on};
use crate::report::{missing, show};

/// The report on a case of `triton/faults.py` has the place and the buffer that it printed, this
/// access and this kind of cause. `check` is given the cause.
fn each(case: &str, [access, kind]: [&str; 2], check: impl Fn(&Outcome, &Value)) {
    let Some(environment) = installed("triton") else {
        return;
    };
    // A negative pointer is in no aperture, of which a GPU with its traps off tells nobody.
    let gpus = match case {
        "truncated 1" => with_traps_on(gpus()),
        _ => gpus(),
    };
    on_each(gpus, |target| {
        let run = python(&environment, "triton/faults.py", target, &[]);
        let run = run.args([target.isa]).args(case.split(' '));
        let outcome = run.agent(["--core=core"]).finish();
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
        assert_eq!(cause["pointer"], "table_ptr[0]");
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
            assert_eq!([&input["name"], &input["value"]], ["table_ptr[2]", page]);
        });
    }
}

#[test]
fn a_tile_with_the_wrong_stride() {
    each("wrong_stride", ["read", "overrun"], |_, cause| {
        assert_eq!(cause["argument"], 1);
        let input = &cause["inputs"][0];
        assert_eq!([&input["name"], &input["value"]], ["stride", "131073"]);
    });
}

/// `TYPE NAME` for each argument, and the value of each that is no pointer.
fn arguments(outcome: &Outcome) -> Vec<String> {
    let report = outcome.report();
    let described = |argument: &Value| {
        let value = argument
            .get("value")
            .filter(|_| argument.get("pointers").is_none());
        let parts = [argument.get("type"), argument.get("name"), value];
        let parts: Vec<_> = parts.iter().filter_map(|it| (*it)?.as_str()).collect();
        parts.join(" ")
    };
    let all = report["dispatch"]["arguments"].as_array().unwrap();
    all.iter().map(described).collect()
}

#[test]
fn arguments_have_their_names_and_types_and_the_hidden_ones_are_left_out() {
    each("odd_parameters", ["read", "overrun"], |outcome, cause| {
        let expected = [
            "*fp32 out_ptr",
            "*fp32 source[0]",
            "i32 source[1] 268435456",
            "i32 größe 50",
            "fp32 factor 7.5",
            "fp16 bias -0.25",
        ];
        assert_eq!(arguments(outcome), expected);
        assert_eq!(cause["pointer"], "source[0]");
        assert_row(&outcome.stderr, "4 fp32 factor 7.5");
        outcome.assert_stderr_has("19,200 floats");
        let shown = show(&outcome.path("core"), &[]);
        assert_eq!(rows(&shown.stdout), rows(&outcome.stderr));
    });
}

#[test]
fn two_kernels_with_the_same_code_give_only_what_they_agree_on() {
    each("cached twins", ["read", "overrun"], |outcome, _| {
        let expected = ["out_ptr", "in_ptr", "i32 start 268435456"];
        assert_eq!(arguments(outcome), expected);
    });
}

#[test]
fn another_kernel_of_the_same_name_lends_no_names() {
    each("cached stale", ["read", "overrun"], |outcome, cause| {
        assert_eq!(cause["pointer"], "argument 1");
        assert_eq!(arguments(outcome), ["", "", "268435456"]);
        assert_eq!(
            missing(&outcome.report(), "argument names")["why"],
            "the kernel is not in Triton's cache"
        );
    });
}

/// A case hangs. `check` is given the first finding, and the buffer that the case printed.
fn each_hang(case: &str, check: impl Fn(&Outcome, &Value, u64)) {
    let Some(environment) = installed("triton") else {
        return;
    };
    on_each(gpus(), |target| {
        let outcome = python(&environment, "triton/faults.py", target, &[])
            .args([target.isa, case])
            .agent(["--hang-timeout=0.5", "--abort-on-hang"])
            .finish();
        outcome.assert_aborted();
        let buffer = u64::from_str_radix(&outcome.printed("buffer")[2..], 16).unwrap();
        let finding = &outcome.report()["hang"]["findings"][0];
        let line = finding["frames"][0]["line"].to_string();
        assert_eq!(line, outcome.printed("line"));
        check(&outcome, finding, buffer);
    });
}

#[test]
fn a_hang_names_the_lock_and_not_the_shared_word_that_relays_it() {
    each_hang("never_released", |outcome, finding, buffer| {
        let polls = finding["polls"].as_array().unwrap();
        assert_eq!((polls.len(), &polls[0]["value"]), (1, &1.into()));
        let row = format!("polls locks_ptr[3] at {:#x} ", buffer + 12);
        assert_row(&outcome.stderr, &row);
    });
}

/// Triton 3.8 moves even a volatile load out of an empty loop.
#[test]
fn a_hang_names_the_flag_that_was_read_once() {
    each_hang("never_set", |outcome, _, buffer| {
        let row = format!("entered on flag_ptr[0] at {buffer:#x} ");
        assert_row(&outcome.stderr, &row);
    });
}
