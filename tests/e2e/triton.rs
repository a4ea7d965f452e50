//! Triton's kernels give NumPy's results, and the agent says nothing.
//!
//! Triton's authors ran such kernels on real cards, so this is the witness of the simulator's
//! matrix layouts, its small floats and its reading of LLVM 23's encodings.

use crate::harness::outside::{installed, python};
use crate::harness::{full_matrix, of_family, since_rocm_6, targets};

const OPERATIONS: [&str; 10] = [
    "add", "gelu", "softmax", "norm", "cumsum", "dot", "fp8", "rand", "sort", "atomic",
];
const TYPES: [&str; 3] = ["f32", "f16", "bf16"];

/// Runs the cases that every GPU has, and `more`. The kernels must hold each of `mnemonics`.
fn check(isa: &'static str, more: &str, mnemonics: &str) {
    let Some(environment) = installed("triton") else {
        return;
    };
    let mut cases = Vec::new();
    for (index, name) in OPERATIONS.into_iter().chain(["matmul"]).enumerate() {
        // The rest compute in `f32` whatever the type, so a sample gives them one type each.
        let needs_all = full_matrix() || ["add", "dot", "atomic", "matmul"].contains(&name);
        let types = if needs_all {
            &TYPES
        } else {
            &TYPES[index % 3..][..1]
        };
        cases.extend(types.iter().map(|kind| format!("{name}-{kind}")));
    }
    let others = ["matmul-i8", "attention-f16", "attention-bf16"];
    cases.extend(
        others
            .into_iter()
            .chain(more.split_whitespace())
            .map(String::from),
    );

    // The families of RDNA keep their matrix instructions from one GPU to the next.
    let family = if isa.starts_with("gfx1") {
        &isa[..5]
    } else {
        isa
    };
    let what = format!("the matrix instructions of {family}");
    let gpus = of_family(&what, |it| it.isa.starts_with(family), targets(&[isa]));
    // Triton's code objects are of version 5, which ROCm 5.2.3 cannot load.
    let Some(target) = since_rocm_6(gpus).into_iter().next() else {
        return;
    };
    let run = python(&environment, "triton/check.py", &target, &[]);
    let outcome = run.args([target.isa]).args(&cases).finish();
    outcome.assert_healthy();
    for case in &cases {
        assert_eq!(outcome.printed(case), "ok", "{case} on {target}");
    }
    for mnemonic in mnemonics.split_whitespace() {
        assert!(
            outcome.printed("mnemonics").contains(mnemonic),
            "no {mnemonic}"
        );
    }
}

#[test]
fn on_gfx908() {
    if full_matrix() {
        check("gfx908", "", "v_mfma_f32_32x32x4bf16 v_accvgpr_read");
    }
}

#[test]
fn on_gfx90a() {
    check(
        "gfx90a",
        "matmul-f64 matmul-f16-16",
        "v_mfma_f64_16x16x4f64 v_mfma_f32_32x32x2f32 v_mfma_f32_32x32x8f16 v_mfma_f32_16x16x16f16
         v_mfma_f32_32x32x8bf16_1k v_mfma_i32_32x32x8i8",
    );
}

#[test]
fn on_gfx942() {
    check(
        "gfx942",
        "matmul-f64 matmul-f32-0-tf32 matmul-fp8 matmul-bf8-16 convert-fp8 convert-bf8",
        "v_mfma_f64_16x16x4_f64 v_mfma_f32_32x32x4_xf32 v_mfma_f32_32x32x8_bf16
         v_mfma_f32_32x32x16_fp8_fp8 v_mfma_f32_16x16x32_bf8_bf8 v_cvt_pk_fp8_f32
         atomic_pk_add_bf16",
    );
}

#[test]
fn on_gfx1100() {
    check(
        "gfx1100",
        "",
        "v_wmma_f32_16x16x16_f16 v_wmma_f32_16x16x16_bf16 v_wmma_i32_16x16x16_iu8",
    );
}

#[test]
fn on_gfx1201() {
    check(
        "gfx1201",
        "matmul-fp8 matmul-bf8 convert-fp8 convert-bf8",
        "v_wmma_f32_16x16x16_f16 v_wmma_f32_16x16x16_bf16 v_wmma_i32_16x16x16_iu8
         v_wmma_f32_16x16x16_fp8_fp8 v_wmma_f32_16x16x16_bf8_bf8",
    );
}

#[test]
fn on_gfx950() {
    check(
        "gfx950",
        "matmul-f16-16 matmul-fp8 matmul-bf8-16 convert-fp8 convert-bf8 scaled-fp8 scaled-fp8-16",
        "v_mfma_f32_32x32x16_bf16 v_mfma_f32_16x16x32_f16 v_mfma_f32_32x32x64_f8f6f4
         v_mfma_scale_f32_32x32x64_f8f6f4 v_mfma_scale_f32_16x16x128_f8f6f4 ds_read_b64_tr_b16
         v_cvt_scalef32_pk_fp8_f32 v_cvt_pk_bf16_f32",
    );
}
