//! Reports in a PyTorch user's words: lines of Python, tensors and operations.

use serde_json::{Value, json};

use crate::harness::brief::{assert_row, rows};
use crate::harness::{Loading, Outcome, Run, rocr_debug, simulated};
use crate::on_hip::pytorch;

const SCRIPT: &str = include_str!("../outside/pytorch/mistakes.py");
const EXPANDABLE: [&str; 2] = ["PYTORCH_ALLOC_CONF", "expandable_segments:True"];

fn line(mark: &str) -> usize {
    let comment = format!("# mark: {mark}");
    1 + SCRIPT
        .lines()
        .position(|it| it.ends_with(&comment))
        .unwrap()
}

fn place(mark: &str) -> String {
    format!("mistakes.py:{}", line(mark))
}

fn mistake(name: &str) -> Option<Run> {
    let run = pytorch("mistakes.py", simulated(&["gfx942"]).first()?)?;
    Some(run.args([name]).loading(Loading::ToolsLib))
}

/// Runs a mistake once for each variable, of which the first may be a mere placeholder.
fn with_each(name: &str, variables: &[[&str; 2]], check: impl Fn(&Outcome, &Value)) {
    for (run, [variable, value]) in variables.iter().filter_map(|it| Some((mistake(name)?, it))) {
        let outcome = run.env(variable, value).finish();
        outcome.assert_aborted();
        check(&outcome, &outcome.report());
    }
}

const PLAIN: [&str; 2] = ["HIP_FIRST", ""];

/// The line of the first frame that is the user's.
fn own_line(stack: &Value) -> usize {
    let mut frames = stack.as_array().unwrap().iter();
    let own = frames.find(|it| it["library"].is_null()).unwrap();
    own["line"].as_u64().unwrap() as usize
}

#[track_caller]
fn assert_tensor(tensor: &Value, size: u64, made: &str) {
    assert_eq!(
        (&tensor["kind"], &tensor["size"]),
        (&json!("tensor"), &json!(size))
    );
    assert_eq!(own_line(&tensor["allocation_stack"]), line(made));
}

fn assert_stale_page(outcome: &Outcome, report: &Value) {
    outcome.assert_stderr_has("read past the end of a tensor in paged");
    assert!(rows(&outcome.stderr)[0].starts_with(&format!("at {} keys = ", place("paged"))));
    outcome.assert_stderr_has("cache_ptr[418765440], in a tensor of 19,500 floats");
    assert_tensor(&report["cause"]["allocation"], 78_000, "cache");
    assert_row(
        &outcome.stderr,
        &format!("allocated Attention.__init__ {}", place("cache")),
    );
    let launch = format!(
        "launch Attention.forward {} paged[4,](self.cache",
        place("attend")
    );
    assert_row(&outcome.stderr, &launch);
}

#[test]
fn an_overrun_names_its_tensor_however_pytorch_is_set_up() {
    let variables = [PLAIN, ["HIP_FIRST", "1"]];
    with_each("stale_page", &variables, assert_stale_page);
}

/// The load has overwritten its address, and the host cannot read the index again.
#[test]
fn in_expandable_segments_the_tensors_are_known_but_not_their_contents() {
    with_each("stale_page", &[EXPANDABLE], |outcome, report| {
        assert_tensor(
            &report["dispatch"]["arguments"][0]["pointers"][0]["allocation"],
            78_000,
            "cache",
        );
        assert_row(&outcome.stderr, &format!("maybe {}", place("paged")));
        outcome.assert_stderr_has("values in memory: the host cannot read");
    });
}

#[test]
fn forked_workers_change_nothing() {
    with_each("from_workers", &[PLAIN], assert_stale_page);
}

#[test]
fn a_trap_in_an_operation_leads_with_the_users_line() {
    with_each("bad_token", &[PLAIN], |outcome, report| {
        let launch = format!("launch bad_token {} nn.Embedding(", place("embed"));
        assert!(rows(&outcome.stderr)[0].starts_with(&launch));
        assert_eq!(report["dispatch"]["operation"], "aten::embedding");
        outcome.assert_stderr_has(&format!(
            "-> a tensor of 512 bytes from {}",
            place("tokens")
        ));
    });
}

#[test]
fn a_freed_tensor_has_the_lines_that_made_and_dropped_it() {
    with_each("freed", &[PLAIN, EXPANDABLE], |outcome, report| {
        outcome.assert_stderr_has("write to a freed tensor in append");
        let tensor = &report["cause"]["allocation"];
        assert_tensor(tensor, 64 << 20, "large");
        assert_eq!(own_line(&tensor["free_stack"]), line("delete"));
    });
}

#[test]
fn a_temporary_is_judged_as_of_its_launch() {
    with_each("temporary", &[PLAIN], |outcome, report| {
        assert_eq!(report["cause"]["kind"], "overrun");
        assert_tensor(&report["cause"]["allocation"], 400, "scratch");
        assert!(!outcome.stderr.to_lowercase().contains("freed"));
    });
}

#[test]
fn a_graphs_kernel_names_its_replay_and_its_capture() {
    with_each("graph", &[PLAIN, EXPANDABLE], |_, report| {
        let dispatch = &report["dispatch"];
        assert_eq!(own_line(&dispatch["launch_stack"]), line("replay"));
        assert_eq!(own_line(&dispatch["capture_stack"]), line("capture"));
        assert_eq!(
            own_line(&report["cause"]["allocation"]["free_stack"]),
            line("input")
        );
        // The output and the first input were freed into the graph's own pool.
        let pointers = dispatch["arguments"][2]["pointers"].as_array().unwrap();
        let states: Vec<_> = pointers.iter().map(|it| &it["state"]).collect();
        assert_eq!(states, ["live", "live", "freed"]);
    });
}

#[test]
fn a_kernel_of_the_backward_pass_names_its_node_and_the_call() {
    with_each("backward", &[PLAIN], |outcome, _| {
        let launch = format!(
            "launch backward {} loss.backward(gradient)",
            place("backward")
        );
        assert!(rows(&outcome.stderr)[0].starts_with(&launch));
        outcome.assert_stderr_has("at the node AddBackward0");
    });
    with_each("custom_backward", &[PLAIN], |outcome, report| {
        assert_stale_page(outcome, report);
        assert_eq!(report["dispatch"]["autograd_node"], "Custom.backward");
        let mut frames = report["dispatch"]["launch_stack"]
            .as_array()
            .unwrap()
            .iter();
        assert!(
            frames.any(|it| it["function"] == "custom_backward" && it["line"] == line("custom"))
        );
    });
}

#[test]
fn a_bad_index_under_torch_compile_names_the_users_line() {
    with_each("compiled", &[PLAIN], |outcome, report| {
        let first = &rows(&outcome.stderr)[0];
        assert!(first.starts_with("launch ") && first.contains("via torch.compile"));
        assert!(first.contains(&place("compiled")) && !first.contains("<string>"));
        assert_eq!(report["cause"]["inputs"][0]["value"], "50257");
    });
}

#[test]
fn a_hang_names_the_tensor_that_is_polled() {
    let Some(run) = mistake("hang") else { return };
    let mut running = run.agent(["--hang-timeout=1"]).spawn();
    running.wait_until("a report", |it| it.stderr().contains("  launch  "));
    let text = running.stderr();
    assert!(text.contains(&place("await")), "{text}");
    let tensor = format!(
        "byte 0 of a tensor of 12 bytes allocated at {}",
        place("gate")
    );
    assert!(
        rows(&text).iter().any(|row| row.contains(&tensor)),
        "{text}"
    );
}

#[test]
fn two_ranks_under_torchrun_merge() {
    let targets = simulated(&["gfx942"]);
    let Some(run) = targets.first().and_then(|it| pytorch("torchrun.py", it)) else {
        return;
    };
    let outcome = run
        .args(["stale_page"])
        .no_json()
        .agent(["--json=%r.json"])
        .finish();
    let merged = Outcome::of(rocr_debug(), ["merge".into(), outcome.path("")]);
    merged.assert_stdout_has("1 group in 2 reports");
    merged.assert_stdout_has("ranks   0-1");
    merged.assert_stdout_has(&format!("Attention.forward  {}", place("attend")));
}

/// The one finding of `--check` in a mistake that does not fault.
fn finding(name: &str, variable: [&str; 2]) -> Option<Value> {
    let outcome = mistake(name)?
        .env(variable[0], variable[1])
        .agent(["--check"])
        .finish();
    outcome.assert_success();
    outcome.assert_stderr_has("GPU check: bad accesses at 1 place");
    Some(outcome.report())
}

#[test]
fn check_finds_a_missing_mask_inside_the_allocator() {
    for report in [PLAIN, EXPANDABLE]
        .into_iter()
        .filter_map(|it| finding("missing_mask", it))
    {
        assert_eq!(report["cause"]["kind"], "overrun");
        assert_tensor(&report["cause"]["allocation"], 2400, "short");
        // Each of 256 threads has four elements.
        assert_eq!(report["culprit"]["thread"], json!([150, 0, 0]));
        assert_eq!(own_line(&report["culprit"]["frames"]), line("store"));
        assert_eq!(
            own_line(&report["dispatch"]["launch_stack"]),
            line("unmasked")
        );
    }
}

#[test]
fn check_finds_the_use_of_a_tensor_that_the_allocator_has_back() {
    if let Some(report) = finding("cached", PLAIN) {
        assert_eq!(report["cause"]["kind"], "use_after_free");
        assert_tensor(&report["cause"]["allocation"], 32 << 20, "kept");
        assert_eq!(
            own_line(&report["cause"]["allocation"]["free_stack"]),
            line("dropped")
        );
        assert_eq!(
            own_line(&report["dispatch"]["launch_stack"]),
            line("append")
        );
    }
}

#[test]
fn check_lets_a_pointer_be_a_tensors_end_or_start_at_one() {
    if let Some(run) = mistake("shifted") {
        let outcome = run.agent(["--check", "--check-summary"]).finish();
        outcome.assert_success();
        outcome.assert_stderr_has("no bad access found");
        outcome.assert_stderr_has("wholly, 0 partly, 0 not at all");
    }
}

#[test]
fn guard_says_that_it_cannot_see_inside_the_allocator() {
    if let Some(run) = mistake("cached") {
        let outcome = run.agent(["--guard"]).finish();
        outcome.assert_success();
        outcome.assert_stderr_has(
            "--guard cannot see inside PyTorch's caching allocator; use --check",
        );
    }
}
