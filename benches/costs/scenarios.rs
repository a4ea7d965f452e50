//! Start-up, loading, memory, and the simulator's own speed.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use crate::code_objects::{CodeObjects, ISA};
use crate::contender::{Results, added, median, ratio};
use crate::harness::{Program, Run, targets};
use crate::table::{amount, comparison, comparisons, heading, judged};

pub fn scenario(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
    let program = Program::from_source("scenarios", include_str!("../programs/scenarios.hip"));
    Run::new(program.plain_hsa(), &targets(&[ISA])[0]).args(words)
}

/// Loads a code object `count` times, from a `file` or from `memory`.
pub fn loading(source: &str, path: &Path, count: usize) -> Run {
    scenario([source]).args([path]).args([count.to_string()])
}

pub fn start_and_load() {
    comparisons("Start-up");
    let results = Results::of(&scenario(["start"]), [21, 21, 5, 5]);
    for (work, name) in [("`hsa_init`", "ms"), ("... in processor time", "cpu_ms")] {
        let times = results.figures(name);
        let more = added(times)[1].unwrap();
        comparison(
            work,
            times,
            "ms",
            &amount(more, "ms added"),
            &judged("2 ms", more < 2.0),
        );
    }

    let objects = CodeObjects::new();
    let path = objects.of_mib(1);
    for (source, wording) in [("file", "a file"), ("memory", "memory")] {
        let times = Results::of(&loading(source, &path, 1000), [3, 3, 1, 1]).figures("ms");
        let work = format!("Loading 1,000 code objects of 1 MiB from {wording}");
        let target = judged("1.1 times", ratio(times) <= 1.1);
        comparison(&work, times, "ms", &amount(ratio(times), "times"), &target);
    }
}

pub fn memory() {
    comparisons("Heap, with launches and frees from 65,536 different stacks");
    let results = Results::of(&scenario(["churn"]).sim(["--skip-kernels"]), [1, 1, 0, 0]);
    let (early, late) = (results.figures("early_mib"), results.figures("mib"));
    let (more_early, more) = (added(early)[1].unwrap(), added(late)[1].unwrap());
    comparison(
        "1 million launches, 100,000 frees",
        early,
        "MiB",
        &amount(more_early, "MiB added"),
        "",
    );
    let target = judged("16 MiB, and flat", more < 16.0 && more - more_early < 1.0);
    comparison(
        "10 million launches, 1 million frees",
        late,
        "MiB",
        &amount(more, "MiB added"),
        &target,
    );
}

pub fn simulator() {
    heading("The simulator", &["Work", "Result", "Target"]);
    let small = Run::new("vector_add", &targets(&[ISA])[0]).no_agent();
    let timed = |_| {
        let start = Instant::now();
        small.finish().assert_success();
        start.elapsed().as_secs_f64()
    };
    let seconds = median((0..3).map(timed).collect()).unwrap();
    let (result, target) = (amount(seconds, "s"), judged("2 s", seconds < 2.0));
    println!("| A small HIP program, start to end | {result} | {target} |");
    let millions =
        Results::of(&scenario(["simulate"]), [3, 0, 0, 0]).figures("millions")[0].unwrap();
    let (result, target) = (
        amount(millions, "million"),
        judged("25 million", millions >= 25.0),
    );
    println!("| Wave instructions a second, 5 of 8 vector | {result} | {target} |");
}
