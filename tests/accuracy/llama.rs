//! Chooses small cases of llama.cpp's `test-backend-ops` that reach many kernels.

use std::collections::BTreeMap;

use crate::harness::outside::outside;
use crate::harness::{Run, Target};

/// These have a kernel for each type or shape, or read an index table, so they get more cases.
const VARIED: [(&str, usize); 8] = [
    ("ADD_ID", 4),
    ("CPY", 6),
    ("FLASH_ATTN_EXT", 4),
    ("GET_ROWS", 28),
    ("MUL_MAT", 16),
    ("MUL_MAT_ID", 32),
    ("ROPE", 6),
    ("SET_ROWS", 28),
];
/// The product of a case's whole numbers, at which it has several waves and is still quick.
const BEST_SIZE: f64 = 4000.0;

fn program(target: &Target, mode: &str) -> Run {
    let libraries = target.runtime.directory();
    let program = libraries.join("../../libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops");
    outside(&program, target, &[]).args([mode, "-b", "ROCm0", "--output", "csv"])
}

fn distance_from_best(parameters: &str) -> f64 {
    let words = parameters.split(['=', ',', '[', ']']);
    let numbers = words.filter_map(|word| word.parse::<u32>().ok());
    let size: f64 = numbers.map(|number| f64::from(number.max(1)).ln()).sum();
    (size - BEST_SIZE.ln()).abs()
}

/// The parameters that choose among an operation's kernels.
fn variant(parameters: &str) -> Vec<&str> {
    let choose = |parameter| match str::split_once(parameter, '=')? {
        ("n", columns) if columns.parse().is_ok_and(|it: u32| it > 8) => Some("many columns"),
        ("mode" | "hsk" | "n_experts_used", _) => Some(parameter),
        (name, _) => name.starts_with("type").then_some(parameter),
    };
    parameters.split(',').filter_map(choose).collect()
}

/// A run of one of `parts` shares of the chosen cases.
pub fn cases(target: &Target, part: usize, parts: usize) -> Run {
    let support = program(target, "support").no_agent().finish();
    let mut operations: BTreeMap<&str, BTreeMap<Vec<&str>, &str>> = BTreeMap::new();
    for line in support.stdout.lines() {
        let fields: Vec<_> = line.split("\",\"").collect();
        if let [_, name, parameters, _, "1", ..] = fields[..] {
            let variants = operations.entry(name).or_default();
            let best = variants.entry(variant(parameters)).or_insert(parameters);
            if distance_from_best(parameters) < distance_from_best(best) {
                *best = parameters;
            }
        }
    }
    let mut chosen = Vec::new();
    for (turn, (name, variants)) in operations.into_iter().enumerate() {
        let mut cases: Vec<_> = variants.into_values().collect();
        fastrand::Rng::with_seed(1).shuffle(&mut cases);
        // Those within a factor of 50 of the best size keep their shuffled order.
        cases.sort_by_key(|case| distance_from_best(case) as u32 / 4);
        cases.truncate(VARIED.iter().find(|it| it.0 == name).map_or(2, |it| it.1));
        let share = (turn..).zip(cases).filter(|it| it.0 % parts == part);
        chosen.extend(share.map(|(_, case)| format!("{name}({case})")));
    }
    program(target, "test").args(["-o", &chosen.join(",")])
}
