//! The cost of calls through PyTorch. The contenders' processes take turns.

use crate::contender::{Contender, median};
use crate::harness::{Running, simulated};
use crate::on_hip::pytorch;
use crate::table::Comparison;

/// A process's layout in memory shifts its times by a few percent, so several are sampled.
const GENERATIONS: usize = 7;
const TURNS: usize = 15;

const WORK: [(&str, &str); 2] = [
    ("launch", "`x.add_(x)`"),
    ("empty", "`torch.empty` and its free"),
];

pub fn measure() {
    let targets = simulated(&["gfx942"]);
    let Some(run) = targets.first().and_then(|it| pytorch("costs.py", it)) else {
        return;
    };
    let run = run.sim(["--skip-kernels"]);
    let mut samples = <[[Vec<f64>; 4]; 2]>::default();
    for _ in 0..GENERATIONS {
        let start = |it: Contender| it.prepare(run.clone()).unwrap().spawn();
        let mut processes = [Contender::Bare, Contender::Agent].map(start);
        for turn in 0..=TURNS {
            for ((request, ..), samples) in WORK.iter().zip(&mut samples) {
                for (process, samples) in processes.iter_mut().zip(samples) {
                    // The first turn is also the wait for every process to be ready.
                    samples.extend(Some(ask(process, request)).filter(|_| turn != 0));
                }
            }
        }
    }
    let table = Comparison::new(
        "Calls through PyTorch, 30 frames of Python deep",
        &[Contender::Bare, Contender::Agent],
    );
    for ((_, work), samples) in WORK.into_iter().zip(samples) {
        table.ratio(work, samples.map(median), "ns");
    }
}

fn ask(process: &mut Running, request: &str) -> f64 {
    let known = process.stdout().len();
    process.send_line(request);
    process.wait_until("an answer", |it| it.stdout()[known..].ends_with('\n'));
    process.stdout()[known..].trim().parse().unwrap()
}
