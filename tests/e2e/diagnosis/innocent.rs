//! Sound values near a bad one are not blamed, and no value is made up.

use serde_json::{Value, json};

use super::diagnosed::{Diagnosed, each_of};
use crate::harness::Program;

fn program() -> Program {
    Program::new("diagnosis/innocent")
}

/// The cause's kind and pointer, and each value that it blames.
fn blame(it: &Diagnosed) -> Value {
    let inputs = it.cause()["inputs"].as_array().into_iter().flatten();
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let inputs: Vec<_> = inputs
        .map(|input| format!("{} = {}", text(&input["name"]), text(&input["value"])))
        .collect();
    json!([it.cause()["kind"], it.cause()["pointer"], inputs])
}

#[test]
fn the_start_of_a_loop_is_not_changed_to_fit_its_end() {
    for program in [program(), program().flag("-O0")] {
        each_of(&program, "endless_search", |it| {
            assert_eq!(blame(it), json!(["overrun", "table", []]));
        });
    }
}

#[test]
fn of_two_shorts_in_one_word_the_bad_one_is_named() {
    each_of(&program(), "merged_shorts", |it| {
        assert_eq!(blame(it), json!(["overrun", "table", ["ids[41] = 30000"]]));
    });
}

#[test]
fn a_hundred_offsets_of_64_bits_hide_neither_the_pointer_nor_the_bad_one() {
    each_of(&program(), "many_offsets", |it| {
        let bad = "byte 784 of first = 1099511627776";
        assert_eq!(blame(it), json!(["overrun", "first", [bad]]));
    });
}

#[test]
fn padding_of_minus_one_is_blamed_though_its_neighbours_are_alike() {
    each_of(&program(), "padded_table", |it| {
        assert_eq!(blame(it), json!(["underrun", "table", ["ids[32] = -1"]]));
    });
}

#[test]
fn a_link_is_found_in_a_later_turn_of_an_unoptimised_loop() {
    each_of(&program().flag("-O0"), "wild_link", |it| {
        let name = "list[0].next[0].next";
        let link = format!("{name} = {}", 0x1234_5678_9ab0_u64);
        assert_eq!(blame(it), json!(["wild", name, [link]]));
    });
}

#[test]
fn a_function_without_a_size_is_read_and_its_call_followed() {
    each_of(&program(), "in_assembly", |it| {
        assert_eq!(blame(it), json!(["null_pointer", "in", []]));
    });
}

#[test]
fn a_check_is_worded_as_the_source_has_it() {
    for (case, evidence) in [
        (
            "large_unsigned",
            "keys[13] = 3000000000, which is not below count = 10",
        ),
        (
            "out_of_range",
            "keys[13] = -9, which is not between -5 and 20",
        ),
    ] {
        each_of(&program(), case, |it| {
            assert_eq!(it.cause()["evidence"], evidence)
        });
    }
}

#[test]
fn of_a_sum_that_fails_a_check_only_the_large_term_is_named() {
    each_of(&program(), "large_sum", |it| {
        assert_eq!(
            blame(it),
            json!(["failed_check", null, ["lengths[13] = 1073741824"]])
        );
    });
}

#[test]
fn the_guard_around_a_kernels_body_is_no_failed_check() {
    each_of(&program(), "only_guarded", |it| {
        assert_eq!(
            (&it.report["kind"], it.cause()),
            (&json!("trap"), &Value::Null)
        );
    });
}
