//! What `make test-hardware` counts and refuses, with a simulated GPU in place of the card.

use std::env;
use std::process::Command;

use crate::harness::{
    Outcome, Program, Run, Running, Target, has_simulator, of_family, on_each, repository,
    rocr_sim, skip, targets, test_name,
};

/// Makes the test below, when it starts itself, behave as one of the cases.
const ROLE: &str = "ROCR_TEST_ROLE";

fn act(role: &str) {
    let run = |target: &Target| {
        let run = Run::new(Program::new("vector_add").plain_hsa(), target);
        let outcome = run.no_agent().executable("true").finish();
        outcome.assert_success();
        assert_eq!(target.isa, "gfx942");
    };
    let card = targets(&["gfx908"]);
    let none = card.iter().filter(|it| it.isa == "gfx908").cloned();
    match role {
        "sample" => on_each(card, run),
        "part" => {
            on_each(of_family("wave32", Target::has_wave32, card.clone()), run);
            on_each(card, run);
        }
        "unexcused" => {
            skip("a whim");
            on_each(card, run);
        }
        "empty_loop" => none.for_each(|it| run(&it)),
        "empty_on_each" => on_each(none, run),
        _ => panic!("no role {role}"),
    }
}

fn tally(role: &str, others: &[&str]) -> Outcome {
    let mut command = Command::new(repository().join("scripts/tally"));
    command
        .arg(rocr_sim())
        .args(["--gpu", "gfx942", "--"])
        .arg(env::current_exe().unwrap())
        .args(["--test-threads=1", "--exact", &test_name()])
        .args(others)
        .env(ROLE, role)
        .env("ROCR_TEST_HARDWARE", "1")
        .env("ROCR_TEST_BINARIES", rocr_sim().parent().unwrap())
        .env_remove("ROCR_TEST_NO_SKIP");
    Running::command(command).finish()
}

#[test]
fn each_test_is_counted_and_none_may_skip_without_an_excuse() {
    if let Ok(role) = env::var(ROLE) {
        return act(&role);
    }
    if !has_simulator() {
        return;
    }
    let others = [
        "library::it_exports_only_its_interface",
        "truth::every_kind_of_failure_is_listed",
        "simulator::a_reset_reaches_the_runtime",
    ];
    let outcome = tally("sample", &others);
    outcome.assert_success();
    outcome.assert_stdout_has(
        "4 tests, of which 0 failed
    1 ran on the GPU
    1 ran without it
    0 were skipped in part
    2 were skipped whole

Whole  In part  Reason
    2        0  needs the simulator
",
    );

    let outcome = tally("part", &[]);
    outcome.assert_success();
    outcome.assert_stdout_has("    1 were skipped in part\n");
    outcome.assert_stdout_has("    0        1  is about another GPU family: wave32\n");

    for (role, status, complaint) in [
        ("unexcused", 1, "skipped: a whim"),
        ("empty_loop", 1, "ran on no target, and did not say why"),
        ("empty_loop", 1, "no test ran on a GPU"),
        ("empty_on_each", 101, "no target, and no reason given"),
    ] {
        let outcome = tally(role, &["--nocapture"]);
        assert_eq!(outcome.status.code(), Some(status), "{role}");
        outcome.assert_stderr_has(complaint);
    }
}
