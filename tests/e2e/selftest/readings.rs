//! The readings that it tells from what the simulated GPU does.

use std::collections::BTreeSet;

use super::{assert_row, selftest};
use crate::harness::unknowns::SWITCHES;
use crate::harness::{Target, full_matrix, has_simulator, on_each, pairings_of, simulated};

/// A GPU, whether its runtime is the old one, and readings that it is given together.
const READINGS: [(&str, bool, &str); 6] = [
    (
        "gfx1100",
        false,
        "failed-load=keep run-on=longest store-in-flight=trap good-lanes=complete \
        untrapped-exception=halt approximation=exact fault-page=first",
    ),
    (
        "gfx1201",
        false,
        "failed-load=zero run-on=longest store-in-flight=late good-lanes=drop \
        approximation=low fault-page=last",
    ),
    (
        "gfx908",
        true,
        "failed-load=garbage run-on=shortest store-in-flight=end approximation=high \
        fault-reason=none old-launch-ids=address",
    ),
    (
        "gfx908",
        true,
        "run-on=varied store-in-flight=late fault-reason=access old-launch-ids=index",
    ),
    (
        "gfx942",
        false,
        "run-on=varied store-in-flight=trap fault-reason=page-table",
    ),
    ("gfx1100", false, "untrapped-exception=ignore"),
];

fn assert_readings(target: &Target, readings: &[&str], more_options: &[&str]) {
    let mut steps = vec!["--only=load-probe,store-probe"];
    if readings
        .iter()
        .any(|it| it.starts_with("fault-reason") || it.ends_with("ignore"))
    {
        steps.push("--only=bad-index,use-after-free");
    }
    let options = readings.iter().map(|it| format!("--unknown={it}"));
    let run = selftest(target).sim(options).sim(more_options);
    let outcome = run.args(steps).finish();
    outcome.assert_healthy();
    for (switch, reading) in readings.iter().filter_map(|it| it.split_once('=')) {
        assert_row(&outcome, switch, reading, "");
    }
}

fn every_reading() -> impl Iterator<Item = &'static str> {
    let options = SWITCHES.iter().flatten();
    options.map(|it| it.trim_start_matches("--unknown="))
}

#[test]
fn it_tells_each_reading_of_each_switch() {
    let tried: BTreeSet<_> = READINGS.iter().flat_map(|it| it.2.split(' ')).collect();
    assert_eq!(tried, every_reading().collect());
    if !has_simulator() {
        return;
    }
    for (isa, is_old, readings) in READINGS {
        let mut targets = pairings_of(&[isa]);
        targets.retain(|it| it.runtime.is_old() == is_old);
        let readings: Vec<_> = readings.split(' ').collect();
        on_each(targets, |target| assert_readings(target, &readings, &[]));
    }
}

#[test]
fn it_tells_each_reading_alone_on_each_family() {
    let all = [
        "gfx900", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1201",
    ];
    let isas = if full_matrix() { &all } else { &all[3..4] };
    on_each(simulated(isas), |target| {
        let applies = |reading: &&str| match reading.split_once('=').unwrap().0 {
            "store-in-flight" => true,
            "untrapped-exception" => target.has_traps_off(),
            "old-launch-ids" => target.runtime.is_old(),
            _ => full_matrix(),
        };
        for reading in every_reading().filter(applies) {
            // Before gfx11, a store's trap is only seen to be late if a load's is not.
            let sooner = reading
                .starts_with("store")
                .then_some("--unknown=run-on=varied");
            assert_readings(target, &[reading], sooner.as_slice());
        }
    });
}

#[test]
fn under_xnack_it_sees_waves_stop_on_the_access_and_keep_their_registers() {
    on_each(simulated(&["gfx90a"]), |target| {
        let run = selftest(target).sim(["--xnack", "--unknown=failed-load=zero"]);
        let outcome = run.args(["--only=bad-index,load-probe"]).finish();
        outcome.assert_healthy();
        outcome.assert_stdout_has("XNACK on");
        assert_row(&outcome, "bad-index", "ok", "");
        assert_row(&outcome, "xnack", "on", "on the access");
        assert_row(&outcome, "failed-load", "keep", "");
        assert_row(&outcome, "run-on", "n/a", "");
    });
}
