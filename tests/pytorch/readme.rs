//! The README's example is real output.

use regex::Regex;

use crate::harness::simulated;
use crate::on_hip::pytorch;

const README: &str = include_str!("../../README.md");
const COMMAND: &str = "$ rocr-debug run -- python serve.py\n";
/// The line that stands for the rest of the report.
const REST: &str = "...";

/// The lines from the report's headline on, without what differs from run to run.
fn steady_lines(text: &str) -> Vec<String> {
    let varying = Regex::new(r"0x[0-9a-f]{12}\b|pid \d+ on \S+").unwrap();
    text.lines()
        .skip_while(|line| !line.starts_with("GPU "))
        .map(|line| varying.replace_all(line, "_").into_owned())
        .collect()
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let (_, example) = README.split_once(COMMAND).unwrap();
    let (example, _) = example.split_once("```").unwrap();
    let mut shown = steady_lines(example);
    assert_eq!(shown.pop().unwrap().trim(), REST);
    assert!(!shown.is_empty());

    for target in simulated(&["gfx942"]) {
        let Some(run) = pytorch("serve.py", &target) else {
            continue;
        };
        let outcome = run.no_json().finish();
        outcome.assert_aborted();
        let mut printed = steady_lines(&outcome.stderr);
        printed.truncate(shown.len());
        assert_eq!(shown, printed, "the report is:\n{}", outcome.stderr);
    }
}
