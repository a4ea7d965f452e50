//! The cause follows from the pointer, whatever else lies near the address.

use super::diagnosed::{Diagnosed, each, each_of, gpus};
use crate::harness::{Program, Run, Target, of_family, on_each, targets, with_traps_on};

fn program() -> Program {
    Program::new("diagnosis/causes")
}

#[test]
fn a_loop_that_crosses_a_neighbour_overran_its_own_buffer() {
    each("causes", "reduction", |it| {
        assert_eq!(it.cause()["pointer"], "in");
        assert_eq!(it.cause()["argument"], 0);
        it.assert_row_has("address", "in a buffer of 1,000 doubles");
        it.input("n", "268435456");
    });
}

#[test]
fn a_base_shifted_into_a_neighbour_does_not_convict_it() {
    for (case, pointer) in [("one_based_array", "field.origin"), ("array_section", "to")] {
        each_of(&program(), case, |it| {
            it.assert_lacks_only(&["buffer"]);
            it.assert_blames_or_suspects_the_buffer();
            assert_eq!(it.cause()["pointer"], pointer);
        });
    }
}

#[test]
fn an_index_of_minus_one_in_64_bits_is_no_wrap() {
    each("causes", "expert_minus_one", |it| {
        assert_eq!(it.cause()["pointer"], "experts.weights");
        it.input("chosen[2]", "-1");
        assert!(!it.outcome.stderr.contains("wrap"));
    });
}

#[test]
fn a_device_variable_is_overrun_by_name() {
    each("causes", "device_variable", |it| {
        let variable = &it.cause()["allocation"];
        assert_eq!(variable["name"], it.outcome.printed("variable"));
        assert_eq!(variable["size"], 4096);
        assert_eq!(it.cause()["offset"], 4 * 300_000);
        it.input("first_block", "300000");
        assert!(!it.outcome.stderr.contains("hipMalloc"));
    });
}

#[test]
fn an_index_past_a_threads_own_array_is_no_stack_overflow() {
    for program in [program(), program().flag("-O0")] {
        each_of(&program, "own_array", |it| {
            it.assert_lacks_only(&[]);
            it.assert_row_has("address", "an array of the thread's own");
            it.input("bins[70]", "3000000");
            assert!(!it.outcome.stderr.contains("recurse"));
        });
    }
}

#[test]
fn a_misaligned_atomic_is_told_from_the_sound_one_before_it() {
    // With its traps off, a GPU tells nobody of this.
    on_each(with_traps_on(gpus()), |target| {
        let it = Diagnosed::new(
            Run::new(program(), target).args(["misaligned_counter"]),
            target,
        );
        it.assert_lacks_only(&[]);
        assert_eq!(it.cause()["pointer"], "counters.total");
        it.assert_row_has("address", "not 8-aligned");
    });
}

#[test]
fn of_two_members_that_point_into_one_buffer_the_used_one_is_named() {
    each("causes", "padded_scales", |it| {
        assert_eq!(it.cause()["pointer"], "q.scales");
        assert_eq!(it.cause()["argument"], 1);
        it.assert_row_has("address", "q.scales");
    });
}

#[test]
fn a_load_hoisted_out_of_its_loop_has_no_line() {
    each_of(&program(), "hoisted_load", |it| {
        it.assert_lacks_only(&["line"]);
        assert_eq!(it.cause()["pointer"], "weights");
        assert_eq!(it.report["culprit"]["frames"][0].get("line"), None);
        let missing = it.missing("source line");
        assert!(missing["why"].as_str().unwrap().contains("a load out of"));
        assert_eq!(missing.get("remedy"), None);
    });
}

#[test]
fn an_index_is_followed_through_divisions_floats_and_shared_memory() {
    for case in [
        "divided_32",
        "divided_16",
        "divided_64",
        "floored",
        "staged",
        "beside_division",
    ] {
        each("causes", case, |it| {
            assert_eq!(it.cause()["pointer"], "in");
            it.input("extra", "268435456");
        });
    }
}

/// On CDNA the wave runs on into whatever follows its code, which the simulator refuses to execute.
#[test]
fn a_kernel_that_the_compiler_left_empty_is_not_said_to_lack_debug_info() {
    let stops_there = |it: &Target| it.has_wave32() && !it.has_traps_off();
    on_each(
        of_family("RDNA with traps on", stops_there, targets(&["gfx1201"])),
        |target| {
            let it = Diagnosed::new(Run::new("diagnosis/empty_kernel", target), target);
            assert_eq!(
                it.report["culprit"]["kernel"],
                "sum_backward(float*, unsigned int)"
            );
            let why = it.missing("source line")["why"].as_str().unwrap();
            assert!(why.contains("undefined behaviour"), "{why}");
            assert!(!it.outcome.stderr.contains("with -g"));
        },
    );
}
