//! Memory and code that are gone, or never came, and the call that is to blame.

use super::diagnosed::{each, each_of};
use crate::harness::Program;

fn program() -> Program {
    Program::new("diagnosis/lifetimes")
}

#[test]
fn null_plus_4_mib_after_a_failed_allocation() {
    each("lifetimes", "failed_allocation", |it| {
        let place = format!("lifetimes.hip:{}", it.outcome.line("fail"));
        for text in ["4 MiB past a null pointer", "1 TiB had failed", &place] {
            it.assert_row_has("address", text);
        }
    });
}

/// The runtime starts, and loads the agent, within that call, so its failure is not seen.
#[test]
fn an_allocation_that_fails_as_the_first_call_is_one_of_two_readings() {
    each_of(&program(), "failed_allocation first", |it| {
        it.assert_lacks_only(&["cause"]);
        let why = it.missing("cause")["why"].as_str().unwrap();
        assert!(why.contains("a null pointer plus an offset"), "{why}");
    });
}

/// Nothing tells a stale pointer from one to the newer buffer that has its address.
#[test]
fn a_reused_address_may_be_a_use_after_free() {
    each_of(&program(), "reused_address", |it| {
        it.assert_lacks_only(&["cause", "buffer"]);
        let freed = format!("lifetimes.hip:{}", it.outcome.line("drop"));
        it.outcome.assert_stderr_has(&freed);
        if it.cause().is_null() {
            let why = it.missing("cause")["why"].as_str().unwrap();
            for text in [
                "a use after free of the buffer of 64 MiB",
                "an overrun of the buffer of 4 MiB",
                &freed,
            ] {
                assert!(why.contains(text), "{why}");
            }
        } else {
            it.assert_lacks_only(&[]);
        }
    });
}

#[test]
fn a_chunk_unmapped_from_under_a_tensor() {
    each("lifetimes", "unmapped_chunk", |it| {
        it.assert_at(&it.cause()["allocation"]["free_stack"], "unmap");
        it.assert_row_has("address", "that was unmapped");
    });
}

#[test]
fn a_pools_block_was_freed_by_its_user_and_not_by_the_trim() {
    each("lifetimes", "freed_on_other_stream", |it| {
        let block = &it.cause()["allocation"];
        it.assert_at(&block["allocation_stack"], "from_pool");
        it.assert_at(&block["free_stack"], "to_pool");
        it.assert_row_has("address", "after this launch");
    });
}

#[test]
fn a_graphs_kernel_whose_module_was_unloaded() {
    each_of(&program(), "unloaded_module", |it| {
        assert_eq!(it.report["culprit"]["kernel"], "fill");
        assert_eq!(it.cause()["kind"], "use_after_free");
        it.assert_at(&it.cause()["allocation"]["free_stack"], "unload");
        it.assert_at(&it.report["dispatch"]["launch_stack"], "replay");
        it.outcome.assert_stderr_has("whose module was unloaded");
    });
}
