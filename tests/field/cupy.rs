//! CuPy's own ROCm build, on ROCm 7.2.

use std::path::Path;

use crate::harness::brief::{assert_row, rows};
use crate::harness::outside::{installed, python};
use crate::harness::{Outcome, Run, clang, on_rocm_7};

fn overrun() -> Option<Run> {
    let target = on_rocm_7(&["gfx942"]).pop()?;
    let (cupy, thrust) = (installed("cupy")?, installed("thrust")?);
    let run = python(&installed("triton")?, "cupy/overrun.py", &target, &[&cupy]);
    let rocm = target.runtime.directory().join("../..");
    let resources = Outcome::of(clang(), ["-print-resource-dir"]);
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cupy");
    Some(
        run.args([rocm.join("include"), thrust.join("include")])
            .args([Path::new(resources.stdout.trim()).join("include")])
            .env("PYTHONPATH", cupy.join("packages"))
            .env("CUPY_CACHE_DIR", cache)
            .env("ROCM_HOME", rocm),
    )
}

#[test]
fn an_overrun_names_its_line_of_python() {
    let Some(run) = overrun() else { return };
    let outcome = run.finish();
    outcome.assert_aborted();
    assert_eq!(outcome.printed("sum"), "1048576.0");
    assert_eq!(outcome.report()["cause"]["kind"], "overrun");
    let launch = "launch <module> overrun.py:14 (window + 1).get() via cupy";
    assert_eq!(rows(&outcome.stderr)[0], launch);
    assert_row(&outcome.stderr, "allocated <module> overrun.py:11");
    outcome.assert_stderr_has("cupy has no debug info for this kernel");
}
