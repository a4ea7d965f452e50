//! Start-up, loading, and the simulator's own speed.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use crate::code_objects::{CodeObjects, ISA};
use crate::contender::Contender::{Agent, Bare, Peer};
use crate::contender::{Results, median};
use crate::harness::outside::{on_field, with_rocblas_kernels};
use crate::harness::{Program, Run, targets};
use crate::table::{Comparison, amount, heading};

pub fn scenario(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
    let program = Program::from_source("scenarios", include_str!("../programs/scenarios.hip"));
    Run::new(program.plain_hsa(), &targets(&[ISA])[0]).args(words)
}

/// Loads a code object `count` times, from a `file` or from `memory`, or does a `reload`.
pub fn loading(source: &str, path: &Path, count: usize) -> Run {
    scenario([source]).args([path]).args([count.to_string()])
}

pub fn start_and_load() {
    let table = Comparison::new("Start-up and loading", &[Bare, Agent, Peer]);
    let results = Results::of(&scenario(["start"]), [21, 21, 0, 5]);
    table.difference("`hsa_init`", results.figures("ms"), "ms");

    let objects = CodeObjects::new();
    let path = objects.of_mib(1);
    for (source, wording) in [("file", "a file"), ("memory", "memory")] {
        let results = Results::of(&loading(source, &path, 1000), [5, 5, 0, 1]);
        let work = format!("Loading 1,000 code objects of 1 MiB from {wording}");
        table.ratio(&work, results.figures("ms"), "ms");
        table.difference("... memory", results.figures("mib"), "MiB");
    }
}

pub fn rocblas() {
    let Some(target) = on_field("gfx90a") else {
        return;
    };
    let table = Comparison::new("Loading all of rocBLAS", &[Bare, Agent]);
    let program = Program::from_source("rocblas", include_str!("../programs/rocblas.hip"));
    let run = with_rocblas_kernels(Run::new(program.link("rocblas"), &target));
    let results = Results::of(&run, [5, 5, 0, 0]);
    table.ratio("`rocblas_initialize()`", results.figures("ms"), "ms");
    table.difference("... memory", results.figures("mib"), "MiB");
}

pub fn simulator() {
    heading("The simulator", &["Work", "Result"]);
    let small = Run::new("vector_add", &targets(&[ISA])[0]).no_agent();
    let timed = |_| {
        let start = Instant::now();
        small.finish().assert_success();
        start.elapsed().as_secs_f64()
    };
    let seconds = amount(median((0..3).map(timed).collect()).unwrap(), "s");
    println!("| A small HIP program, start to end | {seconds} |");
    let results = Results::of(&scenario(["simulate"]), [3, 0, 0, 0]);
    let rate = amount(results.figures("millions")[0].unwrap(), "million");
    println!("| Wave instructions a second, 5 of 8 vector | {rate} |");
}
