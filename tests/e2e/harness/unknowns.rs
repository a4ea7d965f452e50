//! The simulator's switches for hardware behaviour that is not known.

use std::sync::LazyLock;

use super::{Outcome, rocr_sim};

/// Each switch with its options for `rocr-sim`, the default first.
pub static SWITCHES: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let listing = Outcome::of(rocr_sim(), ["--list-unknowns"]).stdout;
    let options = |line: &str| {
        let (switch, readings) = line.split_once(' ').unwrap();
        readings
            .split(' ')
            .map(|it| format!("--unknown={switch}={it}"))
            .collect()
    };
    listing.lines().map(options).collect()
});

/// One reading of every switch, and half of the time XNACK.
pub fn mixed(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let xnack = random.bool().then(|| "--xnack".to_owned());
    let readings = SWITCHES
        .iter()
        .map(|options| random.choice(options).unwrap().clone());
    readings.chain(xnack).collect()
}
