//! Dumps of a running program, which must go on as if nothing had happened.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use super::{dump, json_reports, on, on_both_paths, steps};
use crate::harness::{Outcome, Running, since_rocm_6};

#[test]
fn after_a_hundred_dumps_the_result_is_right() {
    // With a debug session and its threat to `s_trap 3`, on the old path, and with no session.
    let with_session = since_rocm_6(on("gfx942"))
        .into_iter()
        .map(|target| (target, "spin-on-debug-traps"));
    let others = on_both_paths()
        .into_iter()
        .filter(|target| target.runtime.is_old())
        .chain(on("gfx1100"));
    std::thread::scope(|scope| {
        for (target, spin) in with_session.chain(others.map(|target| (target, "spin"))) {
            scope.spawn(move || {
                let mut running = steps(&target, &format!("{spin} read release"))
                    .limit_seconds(300)
                    .spawn();
                running.wait_for("step=read");
                (0..100).for_each(|_| dump(&running).assert_success());
                let outcome = running.finish();
                outcome.assert_success();
                assert_eq!(outcome.printed("result"), "ok");
                assert_eq!(json_reports(&outcome).len(), 100);
                let last = outcome.json("report.100.json");
                assert_eq!(last["kind"], "requested");
                assert!(last["wave_count"].as_u64() >= Some(2));
            });
        }
    });
}

#[test]
fn dump_leaves_a_process_without_the_agent_alone() {
    let mut cat = Running::command(Command::new("cat"));
    let refusal = dump(&cat);
    assert_eq!(refusal.status.code(), Some(1));
    refusal.assert_stderr_has("the agent is not running");
    assert_eq!(cat.status(), None);
    cat.finish().assert_success();
}

#[test]
fn dump_prints_the_report_for_each_who_asks_and_the_program_keeps_its_copy() {
    for target in on("gfx908") {
        let mut running = steps(&target, "spin read release")
            .agent(["-o", "text"])
            .spawn();
        running.wait_for("step=read");
        let dumps = std::thread::scope(|scope| {
            [(); 3]
                .map(|()| scope.spawn(|| dump(&running)))
                .map(|it| it.join().unwrap())
        });
        let outcome = running.finish();
        outcome.assert_success();
        let kept = outcome.read("text");
        for dump in &dumps {
            dump.assert_healthy();
            dump.assert_stdout_has("count_until_released");
            assert!(kept.contains(&dump.stdout));
        }
        assert_eq!(
            kept.len(),
            dumps.iter().map(|dump| dump.stdout.len()).sum::<usize>()
        );
    }
}

#[test]
fn dump_says_where_the_report_is_if_the_program_may_write_no_copy() {
    for target in on("gfx908") {
        let mut running = steps(&target, "spin read release")
            .no_json()
            .agent(["-o/dev/null"])
            .spawn();
        running.wait_for("step=read");
        let limit = |size| Outcome::of("prlimit", [size, "--pid", &running.pid().to_string()]);
        limit("--fsize=100:").assert_success();
        dump(&running).assert_stdout_has("It is on that process's stderr");
        running.finish().assert_success();
    }
}

#[test]
fn dump_needs_no_signal_handler() {
    for target in on_both_paths() {
        let mut running = steps(&target, "spin read release quit")
            .agent(["-d"])
            .spawn();
        running.wait_for("step=read");
        dump(&running).assert_success();
        let outcome = running.finish();
        assert_eq!(outcome.printed("result"), "ok");
        assert_eq!(outcome.report()["kind"], "requested");
        assert_eq!(outcome.status.signal(), Some(libc::SIGQUIT));
    }
}

#[test]
fn a_stall_is_reported_once_and_the_next_one_again() {
    for target in on_both_paths() {
        let mut running = steps(&target, "spin read release spin read release")
            .agent(["--hang-timeout=0.2"])
            .spawn();
        let reports = |running: &Running| {
            running
                .stderr()
                .matches("Disassembly for function count_until")
                .count()
        };
        running.wait_until("a report", |it| reports(it) == 1);
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!(reports(&running), 1);
        running.send_line("");
        running.wait_until("another", |it| reports(it) == 2);
        let outcome = running.finish();
        outcome.assert_success();
        assert_eq!(outcome.report()["kind"], "hang");
    }
}

#[test]
fn abort_on_hang_ends_a_stuck_program_after_one_report() {
    for target in on_both_paths() {
        let outcome = steps(&target, "spin hang")
            .agent(["--hang-timeout=0.2", "--abort-on-hang"])
            .finish();
        outcome.assert_aborted();
        assert_eq!(outcome.report()["kind"], "hang");
        assert_eq!(json_reports(&outcome).len(), 1);
    }
}
