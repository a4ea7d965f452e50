//! Time spent stopped in gdb, and stopped threads that have a lock.

use super::{START, assert_finished, assert_has, debug, outputs, plain};
use crate::harness::{exhaustive, on_each, targets};

#[test]
fn many_stops_do_not_add_up_to_a_hang() {
    let stops = ["continue\nshell sleep 0.3"; 10].join("\n");
    let commands = [
        "start </dev/null\nset auto-solib-add off\nbreak checkpoint",
        &stops,
        "rocm waves\nshell sleep 1\ndelete\ncontinue",
    ];
    on_each(targets(&["gfx90a"]), |target| {
        let options = ["--hang-timeout=1", "--json=report.json"];
        let outcome = debug(plain("gdb/waiting"), target, &options, &commands).finish();
        assert_finished(&outcome);
        assert_has(outputs(&outcome, "rocm waves")[0], "wait_for_host");
        assert_eq!(outcome.files(), [""; 0]);
    });
}

#[test]
fn a_stop_inside_a_report_costs_nothing() {
    // Past the limit on a call to the driver, or in the full matrix that on the whole report.
    let sleep = format!("shell sleep {}", if exhaustive() { 65 } else { 6 });
    let commands = [
        START,
        "rocm break gather\ncontinue",
        // The agent makes each call on a thread of this name, while the reporting thread waits.
        "python class Call(gdb.Breakpoint): stop = lambda _: gdb.selected_thread().name == 'rocr-debug-call'",
        "python Call('ioctl', temporary=True)",
        "continue",
        &sleep,
        "continue\nrocm waves",
    ];
    on_each(targets(&["gfx90a"]).into_iter().take(1), |target| {
        let outcome = debug(
            plain("memory_fault"),
            target,
            &["--json=report.json"],
            &commands,
        )
        .env("ROCR_DEBUG_DISASSEMBLER", "none")
        .limit_seconds(120)
        .finish();
        assert_has(outputs(&outcome, "continue")[1], "\"rocr-debug-call\" hit");
        assert_has(outputs(&outcome, "rocm waves")[0], "MEMORY_VIOLATION");
        let missing = outcome.report()["missing"].to_string();
        assert!(!missing.contains("driver"), "{missing}");
        assert!(!outcome.stderr.contains("Memory access fault"));
    });
}

#[test]
fn other_threads_run_if_one_has_a_lock_that_the_answer_needs() {
    let commands = [
        START,
        "break checkpoint\ncontinue\nset var released = 1\nrocm waves\nframe\ncontinue",
    ];
    on_each(targets(&["gfx90a"]), |target| {
        let outcome = debug(plain("gdb/locked"), target, &[], &commands).finish();
        assert_finished(&outcome);
        let answer = outputs(&outcome, "rocm waves")[0];
        assert_has(answer, "the others run");
        assert_has(answer, "No waves.");
        assert_has(outputs(&outcome, "frame")[0], "checkpoint");
    });
}

#[test]
fn a_question_is_given_up_if_the_selected_thread_has_that_lock() {
    let commands = [
        START,
        "break checkpoint\nbreak exit\ncontinue\nrocm report\ncontinue\nrocm waves\ncontinue",
    ];
    on_each(targets(&["gfx90a"]), |target| {
        let run = debug(plain("gdb/locked"), target, &[], &commands);
        let outcome = run.args(["main"]).finish();
        assert_finished(&outcome);
        outcome.assert_stderr_has("The agent did not answer");
        assert_has(outputs(&outcome, "rocm waves")[0], "No waves.");
    });
}

#[test]
fn a_breakpoint_that_those_threads_meet_is_not_missed() {
    let commands = [
        START,
        "break checkpoint\ncontinue\nset var released = 1\ntbreak releasing",
        "rocm waves\nthread apply all frame\ncontinue",
    ];
    on_each(targets(&["gfx90a"]), |target| {
        let outcome = debug(plain("gdb/locked"), target, &[], &commands).finish();
        assert_finished(&outcome);
        outcome.assert_stderr_has("met a breakpoint or a signal before the answer");
        assert_has(outputs(&outcome, "thread apply all frame")[0], "releasing");
    });
}
