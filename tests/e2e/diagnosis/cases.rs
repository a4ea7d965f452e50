//! Bugs as programs really have them, and what their reports must say beyond the scored facts.

use rocr_debug_report::model::CauseKind;
use rocr_debug_report::{Context, View};
use serde_json::{Value, json};

use super::score::{Score, own_frames};
use super::{LEVELS, builds};
use crate::harness::{Outcome, Program, Run, Target, has_simulator, of_family, simulated, targets};
use crate::ledger::{CORE, core_of};

/// One faulty program.
pub struct Case {
    pub name: &'static str,
    check: fn(&Outcome, &Value),
}

macro_rules! cases {
    ($($name:ident),*) => {
        pub const ALL: &[Case] = &[$(Case { name: stringify!($name), check: $name }),*];

        mod names {
            $(#[test] fn $name() { super::sample(stringify!($name)) })*
        }
    };
}

cases!(
    index_wrap,
    ragged_tile,
    stale_graph,
    other_gpu,
    host_memory,
    null_argument,
    recursion,
    store_then_loads,
    template_sites,
    two_queues,
    assertion,
    undefined_opcode
);

impl Case {
    /// Runs it, checks what is particular to it, and scores the rest.
    pub fn run(&self, target: &Target, level: &str) -> Score {
        let source = if self.name == "assertion" {
            "diagnosis/assertion"
        } else {
            "diagnosis/faults"
        };
        let mut run = Run::new(Program::new(source).flag(level), target).args([self.name]);
        if self.name == "other_gpu" {
            if !has_simulator() {
                return Score::default();
            }
            run = run.another_gpu(target.isa);
        }
        // With its traps off, the GPU halts the wave and tells nobody.
        if self.name == "undefined_opcode" && target.has_traps_off() {
            run = run.agent(["--hang-timeout=1", "--abort-on-hang"]);
        }
        let outcome = run.finish();
        let score = Score::of(&format!("{} at {level}", self.name), target, &outcome);
        (self.check)(&outcome, &outcome.report());
        assert!(score.wrong.is_empty(), "{:#?}", score.wrong);
        score
    }
}

/// Runs a case on one build. The cases take the builds in turn, and `scores` runs them all on all.
fn sample(name: &str) {
    let (index, case) = ALL
        .iter()
        .enumerate()
        .find(|(_, case)| case.name == name)
        .unwrap();
    let builds = builds();
    if let Some((target, level)) = builds.get(index % builds.len().max(1)) {
        assert_eq!(case.run(target, level).missing, [""; 0]);
    }
}

fn lines(frames: &Value) -> Vec<u64> {
    own_frames(frames)
        .iter()
        .map(|frame| frame["line"].as_u64().unwrap())
        .collect()
}

fn index_wrap(outcome: &Outcome, report: &Value) {
    assert_eq!(report["cause"]["allocation"]["size"], 3_u64 << 30);
    assert_eq!(report["dispatch"]["arguments"][2]["value"], "65536");
    let page = &report["cause"]["inputs"][0];
    assert_eq!([&page["name"], &page["value"]], ["table[2]", "40000"]);
    outcome.assert_stderr_has("had a 32-bit offset not wrapped");
    outcome.assert_stderr_has(
        "GPU memory fault: write at a 32-bit offset that wrapped in write_page\n",
    );
}

fn ragged_tile(_: &Outcome, report: &Value) {
    assert_eq!(report["cause"]["argument"], 0);
    assert_eq!(report["dispatch"]["grid"], json!([2, 3, 1]));
    assert_eq!(report["dispatch"]["block"], json!([16, 8, 1]));
    let matrix = &report["dispatch"]["arguments"][0];
    assert_eq!(
        (&matrix["name"], &matrix["type"]),
        (&json!("matrix"), &json!("const float*"))
    );
}

fn stale_graph(outcome: &Outcome, report: &Value) {
    let (buffer, dispatch) = (&report["cause"]["allocation"], &report["dispatch"]);
    assert_eq!(
        lines(&buffer["allocation_stack"])[0],
        outcome.line("allocate")
    );
    assert_eq!(lines(&buffer["free_stack"])[0], outcome.line("free"));
    assert_eq!(dispatch["launch_stack"][0]["line"], outcome.line("replay"));
    assert_eq!(dispatch["graph"], true);
    let pointer = &dispatch["arguments"][0]["pointers"][0];
    assert_eq!(
        (&pointer["member"], &pointer["offset"], &pointer["state"]),
        (&json!("workspace.data"), &json!(8), &json!("freed"))
    );
    outcome.assert_stderr_has("the replay of a graph");
}

fn other_gpu(_: &Outcome, report: &Value) {
    assert_eq!(
        (
            &report["cause"]["allocation"]["gpu"],
            &report["dispatch"]["gpu"]
        ),
        (&json!(1), &json!(0))
    );
    assert_eq!(
        report["dispatch"]["arguments"][0]["pointers"][0]["state"],
        "other_gpu"
    );
}

fn host_memory(_: &Outcome, report: &Value) {
    assert_eq!(report["dispatch"]["arguments"][2]["value"], "0.5");
}

fn null_argument(outcome: &Outcome, report: &Value) {
    assert_eq!(report["cause"]["argument"], 6);
    let arguments = report["dispatch"]["arguments"].as_array().unwrap();
    let states: Vec<_> = arguments
        .iter()
        .map(|argument| argument["pointers"][0]["state"].as_str().unwrap())
        .collect();
    assert_eq!(
        states,
        [
            "live", "live", "live", "live", "live", "live", "null", "live", "live"
        ]
    );
    outcome.assert_stderr_has("-> NULL");
}

fn recursion(outcome: &Outcome, report: &Value) {
    outcome.assert_stderr_has("GPU memory fault: stack overflow in search\n");
    let allowed = [outcome.line("recursion"), outcome.line("first_call")];
    assert!(
        lines(&report["culprit"]["frames"])
            .iter()
            .all(|line| allowed.contains(line))
    );
}

fn store_then_loads(_: &Outcome, report: &Value) {
    assert_eq!(report["cause"]["allocation"]["freed"], true);
}

fn template_sites(outcome: &Outcome, report: &Value) {
    let dispatch = &report["dispatch"];
    assert_eq!(
        dispatch["launch_stack"][0]["line"],
        outcome.line("guilty_site")
    );
    assert_eq!(
        dispatch["launch_stack"].as_array().unwrap().last().unwrap()["function"],
        "main"
    );
    assert_eq!(dispatch["arguments"][1]["value"], "-3");
    assert_eq!(dispatch.get("graph"), None);
    let before = &dispatch["history"][0];
    assert_eq!(
        (&before["kernel"], &before["state"]),
        (
            &json!("void fill<short>(short*, long, short)"),
            &json!("done")
        )
    );
}

fn two_queues(_: &Outcome, report: &Value) {
    let beside = &report["dispatch"]["concurrent"][0];
    assert!(beside["kernel"].as_str().unwrap().starts_with("keep_busy("));
    assert_eq!(beside["state"], "running");
    assert_ne!(beside["queue"], report["dispatch"]["queue"]);
}

fn assertion(outcome: &Outcome, report: &Value) {
    assert_eq!(
        lines(&report["culprit"]["frames"]),
        [outcome.line("assertion"), outcome.line("call")]
    );
    outcome.assert_stderr_has("GPU trap: failed assertion in embed\n");
}

fn undefined_opcode(outcome: &Outcome, report: &Value) {
    let frames = &report["culprit"]["frames"];
    assert_eq!(
        lines(frames),
        ["undefined_opcode", "inlined_call", "real_call"].map(|mark| outcome.line(mark))
    );
    assert_eq!(
        (&frames[0]["inlined"], &frames[1]["inlined"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(report["culprit"]["confidence"], "exact");
}

#[test]
fn with_traps_off_a_hang_report_blames_the_undefined_opcode() {
    let case = ALL
        .iter()
        .find(|case| case.name == "undefined_opcode")
        .unwrap();
    for target in of_family("traps off", Target::has_traps_off, targets(&["gfx1100"])) {
        for level in LEVELS {
            assert_eq!(case.run(&target, level).missing, [""; 0]);
        }
    }
}

#[test]
fn ten_thousand_faulting_waves_fit_in_sixty_lines() {
    for target in simulated(&["gfx942"]) {
        let run = Run::new(Program::new("diagnosis/faults").flag("-O2"), &target)
            .args(["store_then_loads", "2560"]);
        let outcome = run
            .sim(["--full-size", "--unknown=store-in-flight=trap"])
            .finish();
        assert!(outcome.report()["culprit"]["waves"].as_u64().unwrap() > 9000);
        assert!(outcome.stderr.lines().count() <= 60);
        let score = Score::of("store_then_loads", &target, &outcome);
        assert_eq!((score.wrong, score.missing), (vec![], vec![]));
    }
}

#[test]
fn without_wave_state_the_pending_kernels_are_candidates() {
    for target in simulated(&["gfx942"]) {
        let run =
            Run::new(Program::new("diagnosis/faults").flag("-O2"), &target).args(["two_queues"]);
        let blind = [
            "--inject=set-trap-handler=EIO@2",
            "--corrupt-save-area=header",
        ];
        let report = run
            .sim(blind)
            .env("ROCR_DEBUG_DISASSEMBLER", "none")
            .finish()
            .report();
        let culprit = &report["culprit"];
        assert_eq!(
            (&culprit["confidence"], culprit.get("kernel")),
            (&json!("candidate"), None)
        );
        let candidates = culprit["candidate_kernels"].as_array().unwrap();
        let mut names: Vec<_> = candidates
            .iter()
            .map(|launch| {
                launch["kernel"]
                    .as_str()
                    .unwrap()
                    .split('(')
                    .next()
                    .unwrap()
            })
            .collect();
        names.sort_unstable();
        assert_eq!(names, ["count_words", "keep_busy"]);
    }
}

/// No runtime here can map a buffer read-only, since libdrm's `amdgpu_bo_va_op` drops the
/// permissions. So the ledger of a real fault is edited to say that it had.
#[test]
fn a_write_to_a_buffer_that_the_ledger_calls_read_only() {
    for target in targets(&["gfx908"]) {
        let run = Run::new("demo", &target);
        let core = core_of(&run.agent([CORE]).finish());
        let mut snapshot = core.context().snapshot().clone();
        let freed = snapshot
            .allocations
            .iter_mut()
            .filter(|it| it.size == 64 << 20);
        freed.for_each(|buffer| (buffer.freed, buffer.read_only_for) = (None, 1));
        let report = Context::new(&snapshot, &core).report(&View::default());
        assert_eq!(report.cause.unwrap().kind, CauseKind::ReadOnly);
    }
}
