//! Faults that are not the program's, and drivers that cannot or do not stop a GPU.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{ISAS, LOSE_MAPPING, assert_blames_no_kernel, case, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::{Outcome, before_rocm_6, has_simulator, on_each, pairings_of, sample_of};
use crate::host::dump;
use crate::report::missing;

const QUICK_RESET: &str = "--preemption-timeout=200";

/// The JSON reports, of which there must be so many, in the order of their writing.
#[track_caller]
fn reports<const COUNT: usize>(outcome: &Outcome) -> [Value; COUNT] {
    let names = outcome
        .files()
        .into_iter()
        .filter(|it| it.ends_with(".json"));
    let mut reports: Vec<_> = names.map(|name| outcome.json(name)).collect();
    reports.sort_by_key(|report| report["time_ms"].as_u64());
    reports.try_into().unwrap()
}

#[test]
fn an_ecc_error_is_headlined_as_one() {
    if !has_simulator() {
        return;
    }
    let targets = sample_of(&["gfx908"], pairings_of(ISAS));
    on_each(targets, |target| {
        let outcome = case("spin", target).sim(["--ecc-error=50"]).finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("GPU hardware exception: an uncorrectable ECC error\n");
        let [report] = reports(&outcome);
        assert_eq!(report["kind"], "hardware_exception");
        assert_eq!([&report["culprit"], &report["cause"]], [&Value::Null; 2]);
        assert!(!outcome.stderr.contains("innocent"));
    });
}

#[test]
fn a_reset_shows_no_waves_of_an_earlier_save_and_blames_no_kernel() {
    on_each(simulated_on(&["gfx90a", "gfx1201"]), |target| {
        let outcome = case("dump_then_another", target)
            .sim(["--foreign-reset=6000"])
            .finish();
        outcome.assert_aborted();
        let [dump, reset] = reports(&outcome);
        assert!(dump["wave_count"].as_u64() > Some(0));
        assert_eq!(
            [&reset["kind"], &reset["wave_count"]],
            [&json!("hardware_exception"), &json!(0)]
        );
        assert_blames_no_kernel(&reset);
        let pending = &reset["culprit"]["candidate_kernels"][0]["kernel"];
        assert_eq!(pending, "guilty_of_nothing(int volatile*)");
    });
}

#[test]
fn a_dump_after_a_reset_that_rocm_5_never_heard_of_shows_no_waves_of_an_earlier_save() {
    if !has_simulator() {
        return;
    }
    on_each(
        before_rocm_6(sample_of(&["gfx908"], pairings_of(ISAS))),
        |target| {
            let mut running = case("dump_then_another", target)
                .sim(["--reset-after=4000"])
                .spawn();
            running.wait_for("launched=1");
            thread::sleep(Duration::from_secs(6));
            let after = dump(&running);
            running.signal(libc::SIGKILL);
            after.assert_stdout_has("as after a reset");
            assert!(!after.stdout.contains("in innocent"));
        },
    );
}

#[test]
fn a_valid_access_that_faults_is_the_platforms_bug() {
    on_each(simulated_on(&["gfx942", "gfx1201"]), |target| {
        let it = Diagnosed::new(case("lost_mapping", target).sim([LOSE_MAPPING]), target);
        it.assert_lacks_only(&[]);
        it.outcome.assert_stderr_has(
            "GPU memory fault: a valid write faulted, which is the platform's bug\n",
        );
        it.assert_row_has("blame", "not the program");
    });
}

#[test]
fn without_cwsr_a_fault_is_found_by_replay_and_a_trap_by_its_queue() {
    on_each(simulated_on(&["gfx942", "gfx1201"]), |target| {
        let run = |name| case(name, target).sim(["--no-cwsr", QUICK_RESET]);
        let it = Diagnosed::new(run("null_store"), target);
        it.assert_lacks_only(&[]);
        assert_eq!(it.report["platform"]["cwsr"], false);

        let (bare, watched) = (run("trap").no_agent().finish(), run("trap").finish());
        assert_eq!(bare.status, watched.status);
        watched.assert_stderr_has("GPU trap, probably in abort_wave\n");
        assert!(
            missing(&watched.report(), "wave state")["why"]
                .to_string()
                .contains("cwsr_enable")
        );
    });
}

#[test]
fn without_cwsr_a_dump_stops_no_queue_and_so_resets_no_gpu() {
    on_each(simulated_on(&["gfx942"]), |target| {
        let run = case("spin_through_dump", target).sim(["--no-cwsr", QUICK_RESET]);
        let outcome = run.agent(["--precise-memory"]).finish();
        outcome.assert_success();
        outcome.assert_stderr_has("--precise-memory has no effect");
        let [report] = reports(&outcome);
        assert_eq!(report["hang"]["state"], "unknown");
    });
}

#[test]
fn a_preemption_has_as_long_as_the_driver_gives_it() {
    on_each(simulated_on(&["gfx942"]), |target| {
        let slow = ["--inject=suspend-queues=stall:5500@2"];
        let outcome = case("spin_through_dump", target).sim(slow).finish();
        outcome.assert_success();
        assert!(!outcome.stderr.contains("stalled"));
        assert_eq!(outcome.report()["hang"]["state"], "stuck");
    });
}

#[test]
fn a_preemption_that_fails_is_named_and_gives_no_waves_of_an_earlier_save() {
    on_each(simulated_on(&["gfx942"]), |target| {
        let without_session = ["--inject=update-queue=reset@3", "--debug-session=taken"];
        let [first, second] = [
            "--inject=suspend-queues=reset@1",
            "--inject=suspend-queues=reset@2",
        ];
        for fails in [&[first][..], &[second], &without_session] {
            let outcome = case("spin_through_dump", target)
                .sim(fails)
                .sim([QUICK_RESET])
                .finish();
            outcome.assert_aborted();
            let [dump, reset] = reports(&outcome);
            assert!(
                missing(&dump, "wave state")["why"]
                    .to_string()
                    .contains("resets it")
            );
            assert_eq!([&dump["wave_count"], &reset["wave_count"]], [0, 0]);
        }
    });
}

#[test]
fn without_pcie_atomics_the_report_says_why_it_has_no_trap_records() {
    on_each(simulated_on(&["gfx90a"]), |target| {
        let it = Diagnosed::new(case("trap", target).sim(["--no-pcie-atomics"]), target);
        it.assert_at(&it.report["culprit"]["frames"], "trap");
        assert!(
            it.missing("trap records of GPU 0")["why"]
                .to_string()
                .contains("PCIe atomics")
        );
    });
}
