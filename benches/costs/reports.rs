//! The time from a fault to the abort that follows its report, and how costs grow.

use std::path::Path;

use crate::code_objects::CodeObjects;
use crate::contender::{Contender, Figures, Results, added};
use crate::harness::Run;
use crate::scenarios::{loading, scenario};
use crate::table::{amount, comparison, comparisons, heading, judged};

/// 304 compute units of 32 waves.
const FULL: usize = 9728;

fn fault(code_object: &Path, waves: usize, buffers: usize) -> Run {
    let run = scenario(["fault"]).args([code_object]).sim(["--full-size"]);
    run.args([waves, buffers].map(|count| count.to_string()))
}

/// Runs a fault, and makes sure that each agent did report it.
fn reported(run: &Run, repeats: [usize; 4]) -> Results {
    let results = Results::of(run, repeats);
    for contender in [Contender::Agent, Contender::Guard, Contender::Peer] {
        for outcome in results.outcomes(contender) {
            outcome.assert_stderr_has("Disassembly for function wait_then_store");
        }
    }
    results
}

/// The bare run's time is the simulator's: running the waves to their fault, and saving them.
/// Processor time leaves that thread out, and does not depend on the machine's load.
fn rows(
    work: &str,
    figures: impl Fn(&str) -> Figures,
    limit_ms: Option<f64>,
    speed_up: Option<f64>,
) {
    row(work, figures("ms"), limit_ms, speed_up);
    row(
        "... in processor time",
        figures("cpu_ms"),
        limit_ms,
        speed_up,
    );
}

fn row(work: &str, times: Figures, limit_ms: Option<f64>, speed_up: Option<f64>) {
    let [_, ours, _, peer] = added(times);
    let ours = ours.unwrap();
    let mut results = vec![amount(ours, "ms added")];
    let mut targets =
        Vec::from_iter(limit_ms.map(|limit| judged(&format!("{limit} ms"), ours < limit)));
    if let Some(peer) = peer {
        results.push(amount(peer / ours, "times faster than AMD's"));
        targets
            .extend(speed_up.map(|least| judged(&format!("{least} times"), peer / ours >= least)));
    }
    comparison(work, times, "ms", &results.join("; "), &targets.join("; "));
}

pub fn measure() {
    comparisons("From a fault to the abort after its report");
    let objects = CodeObjects::new();
    let small = reported(&fault(&objects.of_mib(1), 64, 0), [7, 7, 3, 3]);
    rows("64 waves", |name| small.figures(name), Some(100.0), None);

    let full = fault(&objects.of_mib(200), FULL, 0);
    let brief = reported(&full, [3, 3, 1, 1]);
    rows(
        "9,728 waves, a 200 MiB code object",
        |name| brief.figures(name),
        Some(1000.0),
        Some(20.0),
    );

    // AMD's agent has the one format, and no option for it.
    let ours = reported(
        &full.clone().agent(["--all", "--format=classic"]),
        [0, 3, 0, 0],
    );
    let peers = reported(&full.agent(["--all"]), [0, 0, 0, 1]);
    let merged = |name: &str| {
        [
            brief.figures(name)[0],
            ours.figures(name)[1],
            None,
            peers.figures(name)[3],
        ]
    };
    rows(
        "The same, `--all --format=classic`",
        merged,
        None,
        Some(5.0),
    );

    let written = ours.outcomes(Contender::Agent)[0].stderr.len() as f64 / f64::from(1 << 20);
    let more = merged("peak_mib")[1].unwrap() - brief.figures("peak_mib")[1].unwrap();
    let result = format!("{more:.0} MiB over the brief report, for {written:.0} MiB of text");
    comparison(
        "... peak memory",
        merged("peak_mib"),
        "MiB",
        &result,
        &judged("streamed", more < written / 10.0),
    );
}

pub fn scaling() {
    heading(
        "Ten times as much",
        &[
            "What the agent adds",
            "At a tenth",
            "At full size",
            "Growth",
        ],
    );
    let objects = CodeObjects::new();
    let object = objects.of_mib(1);
    let cases = [
        (
            "Report, 9,728 waves",
            [FULL / 10, FULL].map(|waves| fault(&object, waves, 0)),
            ["cpu_ms", "peak_mib"],
        ),
        (
            "Report, 100,000 buffers",
            [10_000, 100_000].map(|buffers| fault(&object, 64, buffers)),
            ["cpu_ms", "peak_mib"],
        ),
        (
            "Loading 1,000 code objects from memory",
            [100, 1000].map(|count| loading("memory", &object, count)),
            ["ms", "mib"],
        ),
    ];
    for (work, runs, names) in cases {
        let results = runs.map(|run| Results::of(&run, [3, 3, 0, 0]));
        for (name, unit) in names.into_iter().zip(["ms", "MiB"]) {
            let [tenth, full] = results
                .each_ref()
                .map(|it| added(it.figures(name))[1].unwrap());
            let cells = [
                amount(tenth, unit),
                amount(full, unit),
                amount(full / tenth, "times"),
            ];
            println!("| {work} | {} |", cells.join(" | "));
        }
    }
}
