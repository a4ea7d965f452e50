//! Reports of faults in Thrust's and rocBLAS's kernels lead with the caller's line.

use crate::harness::brief::{assert_row, rows};
use crate::harness::outside::installed;
use crate::harness::{Program, Run, targets};

#[test]
fn thrust_shrinks_to_the_function_that_was_called() {
    let Some(thrust) = installed("thrust") else {
        return;
    };
    let program = Program::new("reading/thrust")
        .flag(&format!("-isystem{}/include", thrust.display()))
        .flag("-w");
    let place = |mark| format!("thrust.hip:{}", program.line(mark));
    for target in targets(&["gfx942"]) {
        let text = |case| Run::new(&program, &target).args([case]).finish().stderr;
        for case in ["gather", "reduce", "transform"] {
            let launch = format!("launch main {} via thrust::{case}", place(case));
            assert_eq!(rows(&text(case))[0], launch);
        }
        let functor = text("functor");
        assert!(rows(&functor)[0].starts_with(&format!("at {} ", place("functor"))));
        // The last to write `map` was given only its end, so the one before must not be named.
        assert!(!functor.contains("last given"));
        assert_row(
            &functor,
            &format!(
                "allocated main {} via thrust::device_vector",
                place("allocate")
            ),
        );
    }
}

#[test]
fn the_lines_of_a_kernel_of_rocblas_are_not_the_users() {
    let Some(target) = crate::target("gfx90a") else {
        return;
    };
    let run = Run::new(Program::new("reading/rocblas").link("rocblas"), &target);
    let outcome = crate::with_rocblas_kernels(run).limit_seconds(900).finish();
    let launch = format!(
        "launch main rocblas.hip:{} via rocblas_sscal",
        outcome.line("call")
    );
    assert_eq!(rows(&outcome.stderr)[0], launch);
    // Debian builds its kernels with debug info.
    assert_eq!(
        outcome.report()["culprit"]["frames"][0]["library"],
        "rocblas"
    );
}
