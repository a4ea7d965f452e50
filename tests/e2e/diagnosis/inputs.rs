//! The value that made an address bad: `cause.inputs`, and the row `why`.

use serde_json::{Value, json};

use super::diagnosed::{Diagnosed, each, gpus};
use crate::harness::{Run, has_simulator, on_each};

/// The one bad entry of `ids` is blamed, alone, with its address and the line that read it.
#[track_caller]
fn bad_entry<'d>(it: &'d Diagnosed, value: &str, mark: &str) -> &'d Value {
    let input = it.input("ids[205]", value);
    assert_eq!(it.cause()["inputs"].as_array().unwrap().len(), 1);
    assert_eq!(input["address"], it.outcome.printed("input"));
    it.assert_at(&input["frames"], mark);
    it.assert_row_has(
        "why",
        &format!("read at inputs.hip:{}", it.outcome.line(mark)),
    );
    input
}

fn bad_index(case: &str, value: &str) {
    each("inputs", case, |it| {
        let input = bad_entry(it, value, "read_index");
        assert_eq!(input["neighbours"], json!(["297", "313"]));
        assert_eq!(input.get("now"), None);
        it.assert_row_has("why", "its neighbours hold 297 to 313");
        assert_eq!(it.cause()["pointer"], "table");
        let address = format!("table[{value}], in a buffer of 1,048,576 floats");
        it.assert_row_has("address", &address);
    });
}

#[test]
fn an_index_of_32_bits() {
    bad_index("index_32", "2000000000");
    bad_index("index_unsigned", "4000000000");
}

#[test]
fn an_index_of_64_bits() {
    bad_index("index_64", "68719476736");
}

#[test]
fn a_negative_index() {
    bad_index("negative_32", "-100");
    bad_index("negative_64", "-1");
}

#[test]
fn an_index_that_another_wave_put_in_shared_memory() {
    each("inputs", "through_lds", |it| {
        bad_entry(it, "2000000000", "stage");
    });
}

#[test]
fn an_index_that_memory_no_longer_holds() {
    each("inputs", "overwritten", |it| {
        assert_eq!(bad_entry(it, "2000000000", "take")["now"], "7");
        it.assert_row_has("why", "it now holds 7");
    });
}

#[test]
fn a_scalar_argument() {
    each("inputs", "scalar_argument", |it| {
        let alone = json!([{"name": "layer", "value": "5000000"}]);
        assert_eq!(it.cause()["inputs"], alone);
        it.assert_row_has("why", "layer = 5000000");
    });
}

#[test]
fn a_loops_bound_that_was_loaded() {
    each("inputs", "loaded_bound", |it| {
        it.input("starts[64]", "1048577");
        it.assert_row_has("why", "the bound that was tested");
    });
}

#[test]
fn a_null_pointer_that_was_loaded() {
    each("inputs", "loaded_null", |it| {
        assert_eq!(it.cause()["pointer"], "batch[2]");
        let input = it.input("batch[2]", "0");
        assert_eq!(input["address"], it.outcome.printed("input"));
        it.assert_at(&input["frames"], "read_pointer");
    });
}

#[test]
fn the_copy_that_was_last_given_the_indices() {
    each("inputs", "index_32", |it| {
        let given = &it.cause()["inputs"][0]["last_given"];
        assert_eq!(given["what"], "a copy from the host");
        it.assert_at(&given["stack"], "upload");
        (it.outcome).assert_stderr_has("last given to a copy from the host");
    });
}

#[test]
fn the_kernel_that_was_last_given_the_indices() {
    each("inputs", "index_from_kernel", |it| {
        let given = &bad_entry(it, "2000000000", "read_index")["last_given"];
        assert_eq!(given["what"], "choose(int*, int)");
        it.assert_at(&given["stack"], "choose");
        it.outcome.assert_stderr_has("last given to choose");
    });
}

#[test]
fn a_divided_index_however_the_reciprocal_is_rounded() {
    if !has_simulator() {
        return;
    }
    on_each(gpus(), |target| {
        for reading in ["exact", "low", "high"] {
            let run = Run::new("diagnosis/inputs", target).args(["divided"]);
            let run = run.sim([format!("--unknown=approximation={reading}")]);
            let it = Diagnosed::new(run, target);
            it.assert_lacks_only(&[]);
            it.input("ids[205]", "4000000000");
            it.assert_row_has("address", "table[571428571]");
        }
    });
}
