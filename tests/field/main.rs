//! Large outside programs from Debian unstable, on its ROCm: `make test-field`.

#[allow(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;

mod cupy;
mod llama;
mod reading;

use harness::outside::{on_field as target, with_rocblas_kernels};
use harness::{Program, Run};

fn rocblas_equals_the_cpu(isa: &'static str) {
    let Some(target) = target(isa) else { return };
    let run = Run::new(Program::new("simulator/gemm").link("rocblas"), &target);
    let outcome = with_rocblas_kernels(run).limit_seconds(900).finish();
    outcome.assert_healthy();
    for name in ["sgemm", "dgemm", "hgemm"] {
        assert_eq!(outcome.printed(name), "16");
    }
}

#[test]
fn rocblas_on_gfx90a() {
    rocblas_equals_the_cpu("gfx90a");
}

#[test]
fn rocblas_on_gfx1100() {
    rocblas_equals_the_cpu("gfx1100");
}

#[test]
fn llama_on_gfx90a() {
    target("gfx90a").iter().for_each(llama::check);
}

#[test]
fn llama_on_gfx1100() {
    target("gfx1100").iter().for_each(llama::check);
}
