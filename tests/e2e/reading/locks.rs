//! A hang names the word that is waited on, and who holds it.

use serde_json::{Value, json};

use crate::harness::brief::{assert_row, rows};
use crate::harness::{Outcome, Program, Run, Running, on_each, targets};
use crate::host::dump;

/// `check` is given the first finding, on a GPU with 64 lanes and on one with 32.
fn each(case: &str, check: impl Fn(&Outcome, &Value)) {
    on_each(targets(&["gfx942", "gfx1201"]), |target| {
        let outcome = Run::new(Program::new("reading/locks").plain_hsa(), target)
            .args([case])
            .agent(["--hang-timeout=0.3", "--abort-on-hang"])
            .finish();
        outcome.assert_aborted();
        check(&outcome, &outcome.report()["hang"]["findings"][0]);
    });
}

#[test]
fn a_lock_that_its_own_wave_holds_names_both_threads() {
    each("same_wave", |outcome, finding| {
        let poll = &finding["polls"][0];
        assert_eq!(poll["name"], "table.locks[7]");
        // The lock holds the number of the thread that won, plus one.
        let holder = poll["value"].as_u64().unwrap() - 1;
        let waiter = if holder == 7 { 20 } else { 7 };
        assert_eq!(poll["holder"], json!([holder, 0, 0]));
        assert_eq!(outcome.report()["culprit"]["thread"], json!([waiter, 0, 0]));
        let text = &outcome.stderr;
        assert_row(text, "polls table.locks[7] at 0x");
        let row = format!("thread ({waiter},0,0) waits for this lock; thread ({holder},0,0) ");
        assert_row(text, &row);
        let place = format!("inlined into insert locks.hip:{}", outcome.line("lock"));
        assert_row(text, &place);
    });
}

#[test]
fn a_thread_that_holds_another_lock_is_not_blamed() {
    each("never_released", |outcome, finding| {
        let poll = &finding["polls"][0];
        assert_eq!(poll["name"], "table.locks[20]");
        assert_eq!(poll.get("holder"), None);
        assert!(!rows(&outcome.stderr).concat().contains("same wave"));
    });
}

#[test]
fn a_variable_is_polled_by_its_name() {
    each("variable", |outcome, finding| {
        assert_eq!(finding["polls"][0]["value"], 7);
        assert_row(&outcome.stderr, "polls gate at 0x");
    });
}

#[test]
fn a_spin_is_stuck_wherever_in_its_turn_the_samples_fall() {
    on_each(targets(&["gfx942", "gfx1201"]), |target| {
        let run = Run::new(Program::new("reading/locks").plain_hsa(), target);
        let mut running = run.args(["phases"]).spawn();
        running.wait_for("step=launched");
        let is_stuck = |running: &Running| dump(running).stdout.contains("GPU dump: stuck");
        running.wait_until("the spin", is_stuck);
        assert_eq!((0..12).filter(|_| is_stuck(&running)).count(), 12);
    });
}

#[test]
fn a_flag_that_is_read_only_once_is_named_with_a_remedy() {
    each("read_once", |outcome, finding| {
        assert_eq!(finding.get("polls"), None);
        assert_eq!(finding["read_once"]["name"], "flags[2]");
        assert_row(&outcome.stderr, "entered on flags[2] at 0x");
        assert_eq!(finding["frames"][0]["line"], outcome.line("plain"));
        outcome.assert_stderr_has("read it with an atomic");
    });
}
