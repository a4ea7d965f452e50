//! Claims that must be withheld, and healthy programs that must not be aborted.

use serde_json::{Value, json};

use super::{LOSE_MAPPING, assert_blames_no_kernel, on, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::{Outcome, Program, Run, Target, on_each, rocr_debug, with_traps_on};

const ABORT_ON_HANG: [&str; 2] = ["--hang-timeout=0.5", "--abort-on-hang"];
const STUCK_COPY: &str = "--stuck-copy=3145728";
const WAVES_END: &str = "--unknown=store-in-flight=end";

fn case(name: &str, target: &Target) -> Run {
    let program = Program::new("machine/doubts").link("hsa-runtime64");
    Run::new(program, target).args(name.split(' '))
}

fn on_one_gpu(test: impl Fn(&Target) + Sync) {
    on_each(on(&["gfx90a"]), test);
}

fn on_simulated_gpu(test: impl Fn(&Target) + Sync) {
    on_each(simulated_on(&["gfx90a"]), test);
}

fn hung(run: Run, target: &Target) -> Diagnosed {
    let it = Diagnosed::new(run.sim([STUCK_COPY]).agent(ABORT_ON_HANG), target);
    assert_eq!(it.report["hang"]["state"], "stuck");
    it
}

fn first_finding(it: &Diagnosed) -> &Value {
    &it.report["hang"]["findings"][0]
}

#[track_caller]
fn assert_never_stuck(run: Run) {
    let outcome = run.finish();
    outcome.assert_success();
    assert!(!outcome.stderr.contains("GPU hang: stuck"));
}

#[test]
fn an_engine_with_a_backlog_is_not_stuck() {
    on_one_gpu(|target| {
        let options = ["--hang-timeout=1.5", "--abort-on-hang"];
        assert_never_stuck(case("backlog", target).agent(options));
    });
}

#[test]
fn a_copy_that_may_only_be_large_is_given_its_time() {
    on_simulated_gpu(|target| {
        // At 100 MB/s this one would take four times the timeout.
        let outcome = case("large_copy", target)
            .sim(["--stuck-copy=209715200"])
            .agent(ABORT_ON_HANG)
            .finish();
        outcome.assert_aborted();
        assert_eq!(outcome.report()["hang"]["state"], "unknown");
        outcome.assert_stderr_has("GPU hang: stuck, a copy from the host standing still\n");
    });
}

#[test]
fn a_copy_that_the_host_holds_back_and_nobody_waits_for_is_not_stuck() {
    on_one_gpu(|target| {
        for (name, has_engines) in [
            ("gated_while_idle", "1"),
            ("gated_while_busy", "1"),
            ("gated_while_busy", "0"),
        ] {
            let options = ["--hang-timeout=1.5", "--abort-on-hang"];
            assert_never_stuck(
                case(name, target)
                    .env("HSA_ENABLE_SDMA", has_engines)
                    .agent(options),
            );
        }
        let outcome = case("gated_beside_spin", target)
            .agent(ABORT_ON_HANG)
            .finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("GPU hang: stuck, 1 wave spinning in busy\n");
    });
}

#[test]
fn a_stuck_copy_is_told_from_one_that_shares_its_signal() {
    on_simulated_gpu(|target| {
        for has_engines in ["1", "0"] {
            let run = case("shared_signal", target).env("HSA_ENABLE_SDMA", has_engines);
            let it = hung(run, target);
            it.assert_at(&first_finding(&it)["copy"]["stack"], "shared_signal");
        }
    });
}

#[test]
fn a_stuck_copy_that_is_forgotten_is_not_taken_for_a_later_one() {
    on_simulated_gpu(|target| {
        for (name, kind) in [
            ("before_many_copies", "signal"),
            ("before_fills", "stalled"),
            ("before_fills_and_copy", "stalled"),
        ] {
            let it = hung(case(name, target), target);
            let findings = it.report["hang"]["findings"].as_array().unwrap();
            let engine = findings
                .iter()
                .find(|it| it["copy_engine"] == true)
                .unwrap();
            assert_eq!(json!([engine["kind"], engine["copy"]]), json!([kind, null]));
            assert!(engine["stalled_ms"].as_u64() >= Some(500));
            for text in ["a copy that is no longer remembered", "has not moved for"] {
                it.outcome.assert_stderr_has(text);
            }
        }
    });
}

#[test]
fn a_copy_by_rows_has_the_size_of_its_rows() {
    on_simulated_gpu(|target| {
        let it = hung(case("narrow_columns", target), target);
        assert_eq!(it.report["hang"]["findings"][1]["copy"]["size"], 64 * 512);
    });
}

#[test]
fn a_stuck_copy_comes_before_a_chain_of_queues_that_wait_for_it() {
    on_simulated_gpu(|target| {
        let it = hung(case("between_gpus", target).another_gpu("gfx90a"), target);
        it.outcome
            .assert_stderr_has("GPU hang: stuck, a copy standing still\n");
    });
}

#[test]
fn a_wait_that_blocks_is_noted_whatever_its_condition() {
    on_simulated_gpu(|target| {
        for (condition, value) in [0, 1, 1, 2].into_iter().enumerate() {
            let it = hung(
                case(&format!("wait_until {condition} {value}"), target),
                target,
            );
            it.assert_at(&first_finding(&it)["waiters"][0]["stack"], "blocking wait");
        }
    });
}

#[test]
fn the_system_line_names_the_gpu_that_hangs() {
    on_simulated_gpu(|target| {
        let run = case("barrier_on_second_gpu", target).another_gpu("gfx942");
        hung(run, target).assert_row_has("system", "gfx942 at 0000:07:00.0");
    });
}

#[test]
fn merge_keeps_stuck_copies_apart_by_their_calls() {
    on_simulated_gpu(|target| {
        let names = [
            "shared_signal",
            "shared_signal",
            "fifth_signal",
            "between_gpus",
        ];
        let runs = names.map(|name| hung(case(name, target).another_gpu("gfx90a"), target));
        assert_eq!(first_finding(&runs[2])["kind"], "signal");
        let files = runs.iter().map(|it| it.outcome.path("report.json"));
        let arguments = ["merge".into(), "--json".into()].into_iter().chain(files);
        let merged: Value =
            serde_json::from_str(&Outcome::of(rocr_debug(), arguments).stdout).unwrap();
        let groups = merged["groups"].as_array().unwrap();
        assert_eq!(groups.len(), 3);
        for name in names {
            let place = format!("doubts.hip:{}", runs[0].outcome.line(name));
            assert!(
                groups.iter().any(|it| it["launch_places"][0] == place),
                "{merged:#}"
            );
        }
    });
}

#[test]
fn memory_that_the_program_kept_or_took_from_the_gpu_is_not_the_platforms_bug() {
    on_one_gpu(|target| {
        for name in [
            "host_unlocked",
            "device_unlocked",
            "device_unmapped",
            "host_remapped",
        ] {
            let it = Diagnosed::new(case(name, target), target);
            assert_eq!(it.cause(), &Value::Null, "{name}");
            let why = it.missing("cause")["why"].to_string();
            assert!(why.contains(if name == "host_remapped" {
                "taken away"
            } else {
                "unlock"
            }));
        }
        // These race with the GPU, and may win.
        for name in ["allowed_after_launch", "allowed_after_copy"] {
            assert!(
                !case(name, target)
                    .finish()
                    .stderr
                    .contains("platform's bug")
            );
        }
    });
}

#[test]
fn a_lost_mapping_beside_an_unlocked_buffer_is_still_the_platforms_bug() {
    on_simulated_gpu(|target| {
        let it = Diagnosed::new(
            case("lost_beside_unlocked", target).sim([LOSE_MAPPING]),
            target,
        );
        assert_eq!(it.cause()["kind"], "lost_mapping");
    });
}

#[test]
fn a_base_outside_its_aperture_does_not_clear_the_program() {
    on_each(with_traps_on(on(&["gfx90a", "gfx1201"])), |target| {
        for name in ["before_shared_member", "before_stack_member"] {
            let it = Diagnosed::new(case(name, target), target);
            assert_eq!(it.cause()["kind"], "misplaced_base");
            it.assert_row_has("blame", "negative index");
            for claim in ["not the program", "valid", "miscompiled"] {
                assert!(!it.outcome.stderr.contains(claim));
            }
        }
        let it = Diagnosed::new(case("before_shared_array", target), target);
        assert!([Value::Null, json!("underrun")].contains(&it.cause()["kind"]));
        assert_eq!(it.report["culprit"]["thread"], json!([1, 0, 0]));
    });
}

#[test]
fn a_finished_launch_is_only_a_candidate_if_other_work_may_have_done_it() {
    on_simulated_gpu(|target| {
        let ended = |name| Diagnosed::new(case(name, target).sim([WAVES_END]), target);
        for (name, guilty) in [
            ("index_changed_later", "consume"),
            ("followed_by_another", "consume"),
            ("launched_long_ago", "store_by"),
        ] {
            let it = ended(name);
            // The fault may come while its launch is still pending, and then that may be named.
            match it.report["culprit"]["kernel"].as_str() {
                Some(kernel) => assert!(kernel.starts_with(guilty), "{name}: {kernel}"),
                None => {
                    assert_blames_no_kernel(&it.report);
                    it.outcome.assert_stderr_has(&format!("{guilty}, queue"));
                }
            }
        }
        ended("index_unchanged")
            .outcome
            .assert_stderr_has("of a buffer in store_at\n");
    });
}

#[test]
fn a_copy_is_called_unfinished_only_if_it_races_with_the_launch_for_that_value() {
    on_one_gpu(|target| {
        for (name, mark, pending) in [
            ("same_columns", Some("columns"), json!(true)),
            ("other_columns", Some("first upload"), Value::Null),
            ("ended_on_shared_signal", Some("ended upload"), Value::Null),
            ("held_by_host", None, Value::Null),
            ("held_through_copy", None, Value::Null),
        ] {
            let it = Diagnosed::new(case(name, target), target);
            let given = &it.input("ids[9]", "1099511627776")["last_given"];
            assert_eq!(given["pending"], pending, "{name}");
            match mark {
                Some(mark) => it.assert_at(&given["stack"], mark),
                None => assert_eq!(given, &Value::Null),
            }
        }
    });
}
