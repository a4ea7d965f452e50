//! Counts, exit statuses, suppressions and files.

use std::fs;

use super::{bugs, gpus, reports};
use crate::harness::{Loading, Outcome, Run, on_each, rocr_debug};

fn with(case: &str, options: &[&str], check: impl Fn(Run)) {
    on_each(gpus().pop(), |target| {
        check(
            Run::new(bugs(), target)
                .args([case])
                .agent(["--check"])
                .agent(options),
        )
    });
}

#[test]
fn a_site_is_reported_once_and_counted_at_exit() {
    with("repeated", &[], |run| {
        let outcome = run.finish();
        assert_eq!(
            (
                outcome.stderr.matches("GPU bad access").count(),
                reports(&outcome).len()
            ),
            (1, 1)
        );
        let line = bugs().line("one_too_many");
        outcome.assert_stderr_has(&format!(
            "write in 25 launches: kernel=inclusive line=bugs.hip:{line}\n"
        ));
        outcome.assert_stderr_has("50 launches: 50 wholly, 0 partly, 0 not at all");
    });
}

#[test]
fn the_exit_code_replaces_only_success_and_cuts_nothing_short() {
    for (case, status) in [
        ("one_too_many", 9),
        ("failing", 7),
        ("status_256", 9),
        ("bad_index", 0),
    ] {
        with(case, &["--error-exitcode=9"], |run| {
            let outcome = run.finish();
            assert_eq!(outcome.status.code(), Some(status));
            assert_eq!(
                outcome.stdout.contains("ended="),
                !["failing", "status_256"].contains(&case)
            );
        });
    }
}

#[test]
fn the_summarys_line_suppresses_its_finding_however_the_file_is_saved() {
    with("repeated", &["--error-exitcode=9"], |run| {
        let found = run.finish();
        let (_, rule) = found
            .stderr
            .lines()
            .find_map(|it| it.split_once(" launches: kernel"))
            .unwrap();
        let file = found.path("known bügs.txt");
        let suppressing = |text: String| {
            fs::write(&file, text).unwrap();
            run.clone()
                .agent([format!("--suppressions={}", file.display())])
        };
        let known = suppressing(format!("\u{feff}# On purpose.\r\nkernel{rule}\r\n"));
        known.finish().assert_healthy();
        known
            .agent(["--check-summary"])
            .finish()
            .assert_stderr_has("ignored write in 25 launches");
        assert_eq!(
            suppressing(format!("kernel{rule}1")).finish().status.code(),
            Some(9)
        );

        let mistaken = suppressing("# First.\ninclusive\n".into());
        let (refused, warned) = (
            mistaken.finish(),
            mistaken.loading(Loading::ToolsLib).finish(),
        );
        assert_eq!(
            (refused.status.code(), warned.status.code()),
            (Some(2), Some(9))
        );
        for outcome in [refused, warned] {
            outcome.assert_stderr_has("known bügs.txt:2: \"inclusive\" is neither kernel=NAME");
        }
    });
}

#[test]
fn suppressions_are_found_after_a_script_changes_directory() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("known"), "").unwrap();
    for option in [&["--suppressions=known"][..], &["--suppressions", "known"]] {
        let printed = std::process::Command::new(rocr_debug())
            .current_dir(&folder)
            .args(["run", "--check"])
            .args(option)
            .args(["--", "printenv", "ROCM_DEBUG_AGENT_OPTIONS"])
            .output()
            .unwrap();
        let whole = folder.path().canonicalize().unwrap().join("known");
        assert!(String::from_utf8_lossy(&printed.stdout).contains(whole.to_str().unwrap()));
    }
}

#[test]
fn a_finding_goes_where_reports_go_and_is_shown_again() {
    with("one_too_many", &["--output=text", "--core=core"], |run| {
        let outcome = run.finish();
        assert_eq!(
            (&*outcome.stderr, outcome.files()),
            ("", vec!["report.json".to_owned(), "text".to_owned()])
        );
        let shown = Outcome::of(
            rocr_debug(),
            ["show".as_ref(), outcome.path("report.json").as_os_str()],
        );
        let text = outcome.read("text");
        let (finding, _) = text.split_once("\nGPU check: ").unwrap();
        assert_eq!(shown.stdout, finding);
    });
}

#[test]
fn without_a_disassembler_it_says_that_nothing_was_checked() {
    with("one_too_many", &["--check-summary"], |run| {
        let outcome = run
            .env("ROCR_DEBUG_DISASSEMBLER", "/no/such/library")
            .finish();
        outcome.assert_success();
        outcome.assert_stderr_has("--check cannot check a launch");
        outcome.assert_stderr_has("1 launch: 0 wholly, 0 partly, 1 not at all");
    });
}

#[test]
fn findings_come_out_before_a_faults_abort() {
    with("then_fault", &[], |run| {
        let outcome = run.finish();
        outcome.assert_aborted();
        for headline in [
            "bad access: write past",
            "bad access: write through a null",
            "memory fault",
        ] {
            outcome.assert_stderr_has(&format!("GPU {headline}"));
        }
    });
}
