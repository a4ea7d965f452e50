//! The cost of single calls. The contenders' processes run side by side, and take turns.

use crate::contender::{Contender, Figures, added, median, ratio};
use crate::harness::{Program, Run, Running, Target, pairings_of};
use crate::table::{amount, comparison, comparisons, judged};

/// A process's layout in memory shifts its times by a few percent, so several are sampled.
const GENERATIONS: usize = 3;
const TURNS: usize = 15;
const LIVE_BUFFERS: usize = 100_000;
/// Each guarded buffer takes mappings, of which Linux allows 65,530 by default.
const GUARDED_BUFFERS: usize = 10_000;

const REQUESTS: [&str; 3] = ["launch", "store", "allocate"];
/// The last request gives two figures.
const WORK: [&str; 4] = [
    "Launch, 32 frames deep, 8 stacks in turn",
    "Signal store, not a doorbell",
    "`hipMalloc`, 100,000 buffers live",
    "`hipFree`, 100,000 buffers live",
];

/// For each kind of work, each contender's samples.
type Samples = [[Vec<f64>; 4]; 4];

pub fn measure() {
    for target in pairings_of(&["gfx90a"]) {
        let (mut times, mut counts) = (Samples::default(), Samples::default());
        for generation in 0..GENERATIONS {
            let mut processes = Contender::ALL.map(|contender| start(contender, &target));
            // The first turn is also the wait for every process to be ready.
            take_turns(&mut processes, "", &mut Samples::default());
            for _ in 0..TURNS {
                take_turns(&mut processes, "", &mut times);
            }
            if generation == 0 {
                take_turns(&mut processes, "count ", &mut counts);
            }
        }
        let version = if target.runtime.is_old() {
            "5.2.3"
        } else {
            "6.3.3"
        };
        comparisons(&format!("Calls on HIP {version}"));
        let medians = |samples: Samples| samples.map(|work| work.map(median));
        print_rows(medians(times), medians(counts));
    }
}

fn start(contender: Contender, target: &Target) -> Option<Running> {
    // AMD's debugger library refuses the old runtime.
    if contender == Contender::Peer && target.runtime.is_old() {
        return None;
    }
    let program = Program::from_source("host_calls", include_str!("../programs/host_calls.hip"));
    let buffers = if contender == Contender::Guard {
        GUARDED_BUFFERS
    } else {
        LIVE_BUFFERS
    };
    let run = Run::new(program.link("hsa-runtime64"), target).sim(["--skip-kernels"]);
    Some(contender.prepare(run.args([buffers.to_string()]))?.spawn())
}

fn take_turns(processes: &mut [Option<Running>; 4], prefix: &str, samples: &mut Samples) {
    for (row, request) in REQUESTS.into_iter().enumerate() {
        for (column, process) in processes.iter_mut().enumerate() {
            let Some(process) = process else { continue };
            let known = process.stdout().len();
            process.send_line(&format!("{prefix}{request}"));
            process.wait_until("an answer", |it| it.stdout()[known..].ends_with('\n'));
            for (work, figure) in samples[row..]
                .iter_mut()
                .zip(process.stdout()[known..].split_whitespace())
            {
                work[column].push(figure.parse().unwrap());
            }
        }
    }
}

fn print_rows(times: [Figures; 4], counts: [Figures; 4]) {
    for (row, work) in WORK.into_iter().enumerate() {
        let more = added(times[row])[1].unwrap();
        let (result, target) = match row {
            0 => (
                amount(ratio(times[row]), "times"),
                judged("1.15 times", ratio(times[row]) <= 1.15),
            ),
            1 => (amount(more, "ns added"), judged("5 ns", more < 5.0)),
            _ => (amount(more, "ns added"), judged("1000 ns", more < 1000.0)),
        };
        comparison(work, times[row], "ns", &result, &target);
        let more = added(counts[row])[1].unwrap();
        comparison(
            "... in instructions",
            counts[row],
            "",
            &format!("{more:.0} added"),
            "",
        );
    }
}
