//! Whether the agent's memory and time stay flat: each run is measured at a tenth, and at its end.

use std::process::Command;

use crate::code_objects::CodeObjects;
use crate::contender::Contender::{Agent, Bare};
use crate::contender::Results;
use crate::harness::{Run, clang, repository, simulated};
use crate::on_hip::pytorch;
use crate::scenarios::{loading, scenario};
use crate::table::Comparison;

pub fn measure() {
    let table = Comparison::new("Long runs", &[Bare, Agent]);
    let rows = |run: Run, works: [&str; 2]| {
        let results = Results::of(&run.sim(["--skip-kernels"]), [1, 1, 0, 0]);
        for (work, stage) in works.into_iter().zip(["early_", ""]) {
            table.difference(work, results.figures(&format!("{stage}mib")), "MiB");
            table.difference(
                "... time of a round",
                results.figures(&format!("{stage}us")),
                "µs",
            );
        }
    };
    rows(
        scenario(["churn"]),
        [
            "100,000 rounds of ten launches and a free, from 65,536 stacks",
            "1,000,000 such rounds",
        ],
    );
    let objects = CodeObjects::new();
    rows(
        loading("reload", &objects.of_mib(1), 100_000),
        [
            "10,000 loads and unloads of a code object in memory",
            "100,000 such loads",
        ],
    );

    let targets = simulated(&["gfx942"]);
    let Some(run) = targets.first().and_then(|it| pytorch("reloads.py", it)) else {
        return;
    };
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join("libcaller.so");
    let mut compile = Command::new(clang());
    compile
        .args(["-xc", "-shared", "-fPIC", "-o"])
        .arg(&library);
    compile.arg(repository().join("benches/programs/caller.c"));
    assert!(compile.status().unwrap().success());
    rows(
        run.args([library]).args(["200000"]),
        [
            "20,000 loads of a library at a new address, each with a tensor and a launch from Python",
            "200,000 such loads",
        ],
    );
}
