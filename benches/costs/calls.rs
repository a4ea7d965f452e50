//! The cost of single calls. The contenders' processes run side by side, and take turns.

use crate::contender::{Contender, Figures};
use crate::harness::{Program, Run, Running, Target, pairings_of};
use crate::table::Comparison;

/// A process's layout in memory shifts its times by a few percent, so several are sampled.
const GENERATIONS: usize = 9;
const TURNS: usize = 15;
const LIVE_BUFFERS: usize = 100_000;
/// Each guarded buffer takes mappings, of which Linux allows 65,530 by default.
const GUARDED_BUFFERS: usize = 10_000;

/// Each with its row. Recording events leaves HIP's launches slower, so that comes last.
const REQUESTS: [(&str, usize); 4] = [("launch", 0), ("store", 2), ("allocate", 3), ("record", 1)];
/// `allocate` fills two rows.
const WORK: [&str; 5] = [
    "Launch, 32 frames deep, 8 stacks in turn",
    "The same, and `hipEventRecord`",
    "Signal store, not a doorbell",
    "`hipMalloc`, 100,000 buffers live",
    "`hipFree`, 100,000 buffers live",
];

/// For each kind of work, each contender's samples.
type Samples = [[Vec<f64>; 4]; 5];

pub fn measure() {
    for target in pairings_of(&["gfx90a"]) {
        let (mut times, mut counts) = (Samples::default(), Samples::default());
        for generation in 0..GENERATIONS {
            let mut processes = Contender::ALL.map(|contender| start(contender, &target));
            if generation == 0 {
                take_turn(&mut processes, "count launch", &mut counts);
            }
            for (request, row) in REQUESTS {
                // The first turn is also the wait for every process to be ready.
                take_turn(&mut processes, request, &mut Samples::default());
                for _ in 0..TURNS {
                    take_turn(&mut processes, request, &mut times[row..]);
                }
            }
        }
        let version = if target.runtime.is_old() {
            "5.2.3"
        } else {
            "6.3.3"
        };
        let columns = Vec::from_iter(
            Contender::ALL
                .into_iter()
                .filter(|&it| runs_on(it, &target)),
        );
        let table = Comparison::new(&format!("Calls on HIP {version}"), &columns);
        let figures = |samples: Samples| samples.map(|work| work.map(first_decile));
        print_rows(&table, figures(times), figures(counts));
    }
}

/// In a slow turn the caller has had to wake the simulator's thread, which hides the agent's cost.
fn first_decile(mut samples: Vec<f64>) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 10).copied()
}

/// AMD's debugger library refuses the old runtime.
fn runs_on(contender: Contender, target: &Target) -> bool {
    contender != Contender::Peer || !target.runtime.is_old()
}

fn start(contender: Contender, target: &Target) -> Option<Running> {
    if !runs_on(contender, target) {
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

fn take_turn(processes: &mut [Option<Running>; 4], request: &str, rows: &mut [[Vec<f64>; 4]]) {
    for (column, process) in processes.iter_mut().enumerate() {
        let Some(process) = process else { continue };
        let known = process.stdout().len();
        process.send_line(request);
        process.wait_until("an answer", |it| it.stdout()[known..].ends_with('\n'));
        for (work, figure) in rows
            .iter_mut()
            .zip(process.stdout()[known..].split_whitespace())
        {
            work[column].push(figure.parse().unwrap());
        }
    }
}

fn print_rows(table: &Comparison, times: [Figures; 5], counts: [Figures; 5]) {
    for (row, work) in WORK.into_iter().enumerate() {
        match row {
            0 | 1 => table.ratio(work, times[row], "ns"),
            _ => table.difference(work, times[row], "ns"),
        }
        if row == 0 {
            table.difference("... in instructions", counts[row], "");
        }
    }
}
