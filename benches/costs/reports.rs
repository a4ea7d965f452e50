//! The time from a fault to the abort that follows its report, and how that grows.

use std::path::Path;

use crate::code_objects::CodeObjects;
use crate::contender::Contender::{Agent, Bare, Peer};
use crate::contender::{Results, added};
use crate::harness::Run;
use crate::scenarios::scenario;
use crate::table::{Comparison, amount, heading};

/// 304 compute units of 32 waves.
const FULL: usize = 9728;

fn fault(code_object: &Path, waves: usize, buffers: usize) -> Run {
    let run = scenario(["fault"]).args([code_object]).sim(["--full-size"]);
    run.args([waves, buffers].map(|count| count.to_string()))
}

/// Runs a fault, and makes sure that each agent did report it.
fn reported(run: &Run, repeats: [usize; 4]) -> Results {
    let results = Results::of(run, repeats);
    for outcome in [Agent, Peer].iter().flat_map(|&it| results.outcomes(it)) {
        outcome.assert_stderr_has("Disassembly for function wait_then_store");
    }
    results
}

/// The bare run's time is the simulator's: running the waves to their fault, and saving them.
pub fn measure() {
    let objects = CodeObjects::new();
    let cases = [
        ("64 waves", fault(&objects.of_mib(1), 64, 0), 7),
        (
            "9,728 waves, a 200 MiB code object",
            fault(&objects.of_mib(200), FULL, 0),
            3,
        ),
    ];
    let brief = Comparison::new(
        "From a fault to the abort, with the default report",
        &[Bare, Agent],
    );
    for (work, run, repeats) in &cases {
        let results = reported(run, [*repeats, *repeats, 0, 0]);
        brief.difference(work, results.figures("ms"), "ms");
    }

    let whole = Comparison::new(
        "The same, with every wave's registers",
        &[Bare, Agent, Peer],
    );
    for (work, run, repeats) in cases {
        let run = run.agent(["--all"]);
        // AMD's agent has the one format, and no option for it.
        let ours = reported(&run.clone().agent(["--format=classic"]), [0, repeats, 0, 0]);
        let results = reported(&run, [repeats, 0, 0, repeats]).with(Agent, ours);
        whole.difference(work, results.figures("ms"), "ms");
        whole.difference(
            "... peak memory of the program",
            results.figures("peak_mib"),
            "MiB",
        );
        let lines = results.each(|it| it.stderr.lines().count() as f64);
        whole.difference("... lines of text", lines, "");
    }
}

pub fn scaling() {
    let columns = [
        "What the agent adds",
        "At a tenth",
        "At full size",
        "Growth",
    ];
    heading("A report ten times as large", &columns);
    let objects = CodeObjects::new();
    let object = objects.of_mib(1);
    let cases = [
        (
            "9,728 waves",
            [FULL / 10, FULL].map(|waves| fault(&object, waves, 0)),
        ),
        (
            "100,000 buffers",
            [10_000, 100_000].map(|buffers| fault(&object, 64, buffers)),
        ),
    ];
    for (work, runs) in cases {
        let results = runs.map(|run| Results::of(&run, [3, 3, 0, 0]));
        for (row, name, unit) in [
            (work, "cpu_ms", "ms"),
            ("... peak memory", "peak_mib", "MiB"),
        ] {
            let [tenth, full] = results
                .each_ref()
                .map(|it| added(it.figures(name))[1].unwrap());
            let cells = [
                amount(tenth, unit),
                amount(full, unit),
                amount(full / tenth, "times"),
            ];
            println!("| {row} | {} |", cells.join(" | "));
        }
    }
}
