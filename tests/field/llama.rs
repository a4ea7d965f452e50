//! llama.cpp's `test-backend-ops`, which compares each of its operations with its CPU backend.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::io::{self, Write};

use crate::harness::outside::outside;
use crate::harness::{Outcome, Target};
use crate::with_rocblas_kernels;

/// These choose among the most kernels, by type and by shape, so they get ten times the cases.
const PRODUCTS: [&str; 3] = ["MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT"];
/// Linux limits one argument to 128 KiB.
const CASES_IN_A_RUN: usize = 600;

/// The parameters of cases, by operation.
type Cases = BTreeMap<String, BTreeSet<String>>;

fn run(target: &Target, arguments: &[&str]) -> Outcome {
    let libraries = target.runtime.directory();
    let program = libraries.join("../../libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops");
    let outcome = with_rocblas_kernels(outside(&program, target, &[]))
        .args(arguments)
        .args(["-b", "ROCm0", "--output", "csv"])
        .limit_seconds(3600)
        .finish();
    // The program logs to standard error. A report would have left `report.json`.
    assert_eq!(outcome.files(), [""; 0]);
    let mut lines = outcome.stderr.lines();
    assert_eq!(lines.find(|line| line.starts_with("rocr-")), None);
    outcome
}

/// The cases that the output lists with a backend, a mark of support and an error that `is_wanted`.
fn listed(outcome: &Outcome, is_wanted: fn([&str; 3]) -> bool) -> Cases {
    let mut cases = Cases::new();
    for line in outcome.stdout.lines() {
        let fields: Vec<_> = line.trim_start_matches('"').split("\",\"").collect();
        if let [backend, name, parameters, _, is_supported, error, ..] = fields[..]
            && is_wanted([backend, is_supported, error])
        {
            cases
                .entry(name.into())
                .or_default()
                .insert(parameters.into());
        }
    }
    cases
}

/// A guess at a case's cost: the logarithm of the product of its whole numbers.
fn weight(parameters: &str) -> f64 {
    let numbers = parameters
        .split(['=', ',', '[', ']'])
        .filter_map(|word| word.parse::<u32>().ok());
    numbers.map(|number| f64::from(number.max(1)).ln()).sum()
}

/// A seeded choice among the lighter three quarters of each operation's cases.
fn sample(supported: &Cases) -> Vec<(&String, &String)> {
    let each = env::var("ROCR_TEST_FIELD_CASES").map_or(4, |count| count.parse().unwrap());
    let mut chosen = Vec::new();
    for (name, cases) in supported {
        let mut cases: Vec<_> = cases.iter().collect();
        cases.sort_by(|a, b| weight(a).total_cmp(&weight(b)));
        cases.truncate((cases.len() * 3).div_ceil(4));
        fastrand::Rng::with_seed(1).shuffle(&mut cases);
        cases.truncate(if PRODUCTS.contains(&name.as_str()) {
            10 * each
        } else {
            each
        });
        chosen.extend(cases.into_iter().map(|case| (name, case)));
    }
    chosen
}

pub fn check(target: &Target) {
    let supported = listed(&run(target, &["support"]), |[_, mark, _]| mark == "1");
    let describe = |(name, parameters): &(&String, &String)| format!("{name}({parameters})");
    let holds = |cases: &Cases, (name, case): (&String, &String)| {
        cases.get(name).is_some_and(|it| it.contains(case))
    };
    let mut passes: BTreeMap<&str, usize> = BTreeMap::new();
    for batch in sample(&supported).chunks(CASES_IN_A_RUN) {
        let filter: Vec<_> = batch.iter().map(describe).collect();
        let outcome = run(target, &["test", "-o", &filter.join(",")]);
        let passed = listed(&outcome, |fields| fields == ["ROCm0", "1", ""]);
        let without_reference = listed(&outcome, |fields| fields == ["CPU", "0", "not supported"]);
        let mut failed = Vec::new();
        for &case in batch
            .iter()
            .filter(|&&case| !holds(&without_reference, case))
        {
            match holds(&passed, case) {
                true => *passes.entry(case.0).or_default() += 1,
                false => failed.push(describe(&case)),
            }
        }
        assert_eq!(failed, [""; 0], "on {target}");
        outcome.assert_success();
    }
    let untried: Vec<_> = supported
        .keys()
        .filter(|name| !passes.contains_key(name.as_str()))
        .collect();
    assert_eq!(untried, [""; 0], "operations with no case compared");

    let mut counts = format!(
        "{}: {} cases of {} were compared and passed, in all {} operations",
        target.isa,
        passes.values().sum::<usize>(),
        supported.values().map(BTreeSet::len).sum::<usize>(),
        supported.len()
    );
    for name in PRODUCTS {
        counts += &format!("; {name} {} of {}", passes[name], supported[name].len());
    }
    // Written directly, since the test runner hides what a passing test prints.
    io::stderr().write_all((counts + "\n").as_bytes()).unwrap();
}
