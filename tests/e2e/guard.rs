//! `--guard`.

use rocr_debug_snapshot::AllocationKind;

use crate::harness::{Loading, Outcome, Program, Run, Target, pairings_of, targets};
use crate::ledger::{CORE, core_of, line_of, range, simulated_on_each_runtime};

const LIMIT: &str = "--guard cannot guard device buffers of 2 MiB or less";

fn guarded(target: &Target, mistake: &str, size: u64) -> Run {
    Run::new(Program::new("ledger/guarded").plain_hsa(), target).args([mistake, &size.to_string()])
}

fn assert_caught(outcome: &Outcome, mistake: &str, size: u64) {
    outcome.assert_aborted();
    let report = outcome.report();
    assert_eq!(report["culprit"]["address"], outcome.printed("address"));
    assert_eq!(
        report["culprit"]["frames"][0]["line"],
        outcome.line("fault")
    );
    let cause = &report["cause"];
    assert_eq!(
        cause["kind"],
        if mistake == "freed" {
            "use_after_free"
        } else {
            mistake
        }
    );
    assert_eq!(cause["allocation"]["address"], outcome.printed("buffer"));
    assert_eq!(cause["allocation"]["size"], size);
}

#[test]
fn mistakes_that_go_unnoticed_are_caught_under_the_guard() {
    for target in pairings_of(&["gfx90a"]) {
        for (mistake, size) in [
            ("overrun", 1000),
            ("overrun", 8192),
            ("overrun", (3 << 20) + 1),
            ("freed", 1000),
            ("freed", 64 << 20),
        ] {
            let run = guarded(&target, mistake, size);
            run.finish().assert_healthy();
            let outcome = run.agent(["--guard"]).finish();
            assert_caught(&outcome, mistake, size);
            assert!(!outcome.stderr.contains(LIMIT));
        }
    }
}

#[test]
fn without_the_launcher_it_guards_what_it_can_and_says_what_it_cannot() {
    for target in pairings_of(&["gfx90a"]) {
        let run = |loading, mistake, size| {
            guarded(&target, mistake, size)
                .agent(["--guard"])
                .loading(loading)
                .finish()
        };
        assert_caught(&run(Loading::Preload, "overrun", 1000), "overrun", 1000);
        for mistake in ["overrun", "freed"] {
            assert_caught(&run(Loading::ToolsLib, mistake, 3 << 20), mistake, 3 << 20);
        }
        let small = run(Loading::ToolsLib, "overrun", 1000);
        if target.runtime.is_old() {
            small.assert_success();
            small.assert_stderr_has(LIMIT);
            small.assert_stderr_has("rocr-debug run --guard");
        } else {
            assert_caught(&small, "overrun", 1000);
            assert!(!small.stderr.contains(LIMIT));
        }
    }
}

#[test]
fn a_correct_hip_program_behaves_the_same() {
    let program = Program::new("ledger/odd_sizes").link("hsa-runtime64");
    for target in simulated_on_each_runtime("gfx90a") {
        let run = Run::new(&program, &target)
            .another_gpu("gfx90a")
            .agent(["--guard"]);
        run.finish().assert_healthy();
    }
}

#[test]
fn sharing_between_processes_works_or_is_refused_loudly() {
    let program = Program::new("ledger/two_processes").plain_hsa();
    for target in pairings_of(&["gfx90a"]) {
        let share = |size: &str| {
            Run::new(&program, &target)
                .args([size])
                .agent(["--guard", CORE])
                .finish()
        };
        for size in ["65536", "65500"] {
            let outcome = share(size);
            outcome.assert_success();
            assert_eq!(outcome.printed("contents"), "right");
            let core = core_of(&outcome);
            let context = core.context();
            let imported = range(&context, &outcome, "imported");
            assert_eq!(
                (imported.kind, imported.size.to_string()),
                (AllocationKind::Ipc, size.into())
            );
            assert_eq!(
                line_of(&context, &imported.allocated),
                outcome.line("imported")
            );
        }
        let refused = share("65000");
        assert_eq!(refused.printed("shared"), "0");
        refused.assert_stderr_has("--guard refuses to share the 65000 byte buffer");
        refused.assert_stderr_has("allocate 65536 bytes instead");
    }
}

#[test]
fn the_quarantine_is_bounded() {
    for target in targets(&["gfx90a"]) {
        let program = Program::new("ledger/many_frees").plain_hsa();
        let outcome = Run::new(program, &target).agent(["--guard"]).finish();
        outcome.assert_healthy();
        let held: u64 = outcome.printed("held_mib").parse().unwrap();
        assert!((4090..4400).contains(&held), "{held} MiB");
    }
}
