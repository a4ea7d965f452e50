//! The user's own code comes first, in lines that fit.

mod locks;
mod structures;

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::brief::{assert_lines_fit, assert_row, rows};
use crate::harness::outside::outside;
use crate::harness::{Outcome, Program, Run, Target, clang, rocr_debug, targets, with_openmp};
use crate::released::released_report;
use crate::report::{missing, show};

fn own_code(case: &str, target: &Target) -> Run {
    Run::new("reading/own_code", target).args([case])
}

#[test]
fn frames_of_system_headers_shrink_to_a_word() {
    for target in targets(&["gfx942"]) {
        let outcome = own_code("freed", &target).finish();
        let place = |mark| format!("own_code.hip:{}", outcome.line(mark));
        let at = format!(
            "at {} atomicAdd(counter, 1); // mark: atomic via atomicAdd",
            place("atomic")
        );
        assert_eq!(rows(&outcome.stderr)[0], at);
        for (event, mark) in [("allocated", "allocate"), ("freed", "free")] {
            let row = format!(
                "{event} count_in_freed_memory {} via std::function::operator() <- main",
                place(mark)
            );
            assert_row(&outcome.stderr, &row);
        }
        let frames = &outcome.report()["culprit"]["frames"];
        assert_eq!(
            (&frames[0]["library"], &frames[1]["library"]),
            (&json!("hip"), &Value::Null)
        );
        assert!(!outcome.stderr.contains("std_function.h"));
        show(&outcome.path("report.json"), &["--all"]).assert_stdout_has("std_function.h");
    }
}

#[test]
fn a_library_in_the_users_tree_shows_its_caller_and_can_be_declared() {
    for target in targets(&["gfx942"]) {
        let run = own_code("interpolate", &target);
        let outcome = run.agent(["--core=core", "--library=vendor"]).finish();
        let caller = format!("interpolate own_code.hip:{}", outcome.line("interpolate"));
        let declared = format!("launch {caller} via sums::total <- main");
        assert!(rows(&outcome.stderr)[0].starts_with(&declared));
        for file in ["core", "report.json"] {
            let shown = |options| rows(&show(&outcome.path(file), options).stdout);
            assert!(shown(&[])[0].starts_with(&declared), "{file}");
            assert!(shown(&["--own=vendor", "--library=sums::"])[0].starts_with(&declared));

            let undeclared = shown(&["--library=sums::", "--own=vendor"]);
            assert!(undeclared[0].starts_with("at sums.h:"), "{undeclared:#?}");
            let launch = undeclared
                .iter()
                .find(|row| row.starts_with("launch sums::launch "));
            assert!(
                launch.unwrap().contains(&format!(" <- {caller} <- main")),
                "{launch:?}"
            );
        }
    }
}

#[test]
fn merge_keeps_two_callers_of_one_kernel_apart() {
    for target in targets(&["gfx942"]) {
        let cases = ["coarsen", "interpolate", "coarsen"];
        let outcomes = cases.map(|case| own_code(case, &target).finish());
        let merge = |options: &[&str]| {
            let files = outcomes.iter().map(|it| it.path("report.json"));
            let words = ["merge"].iter().chain(options).map(Into::into);
            Outcome::of(rocr_debug(), words.chain(files))
        };
        let job: Value = serde_json::from_str(&merge(&["--json"]).stdout).unwrap();
        let (text, declared) = (merge(&[]), merge(&["--library=vendor"]));
        text.assert_stdout_has("2 groups in 3 reports");
        for (index, case) in cases[..2].iter().enumerate() {
            let place = format!("own_code.hip:{}", outcomes[0].line(case));
            let places = job["groups"][index]["launch_places"].as_array().unwrap();
            assert!(places.contains(&json!(place)), "{places:?}");
            text.assert_stdout_has(&format!("{case}  {place}"));
            declared.assert_stdout_has(&format!(
                "sums::kernel\n  launch  {case}  {place}  via sums::total"
            ));
        }
    }
}

#[test]
fn merge_shows_what_sets_each_group_apart() {
    let directory = tempfile::tempdir().unwrap();
    let frame = |name: &str| json!({"function": name, "file": format!("/{name}/a.hip"), "line": 2});
    let variants = [
        ("k<float>()", ["a", "b", "left", "c", "main"]),
        ("k<float>()", ["a", "b", "right", "c", "main"]),
        ("k<double>()", ["a", "b", "right", "c", "main"]),
    ];
    for (index, (kernel, stack)) in variants.into_iter().enumerate() {
        let mut report = released_report("use-after-free-gfx942");
        report["culprit"]["kernel"] = json!(kernel);
        report["dispatch"]["launch_stack"] = json!(stack.map(frame));
        let file = directory.path().join(format!("{index}.json"));
        fs::write(file, report.to_string()).unwrap();
    }
    let merged = Outcome::of(rocr_debug(), [Path::new("merge"), directory.path()]);
    for text in [
        "3 groups",
        "left  a.hip:2",
        "right  a.hip:2",
        "kernel  k<double>()",
    ] {
        merged.assert_stdout_has(text);
    }
}

#[test]
fn only_the_users_own_kernel_is_to_be_compiled_with_debug_info() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(Program::new("trap").flag("-g0"), &target)
            .agent(["--core=core"])
            .finish();
        outcome.assert_stderr_has("compile it with -g");
        let shown = show(&outcome.path("core"), &["--library=trap", "--json"]);
        let report = serde_json::from_str(&shown.stdout).unwrap();
        let expected =
            json!({"what": "source line", "why": "trap has no debug info for this kernel"});
        assert_eq!(missing(&report, "source line"), &expected);
    }
}

#[test]
fn an_openmp_region_is_a_function_and_a_line() {
    let program = Program::new("reading/openmp").openmp();
    let resources = Outcome::of(clang(), ["-print-resource-dir"]);
    let libomp = Path::new(resources.stdout.trim()).join("../..");
    for target in with_openmp(targets(&["gfx942"])) {
        let run = |case| {
            let outcome = outside(&program.build(&target), &target, &[&libomp])
                .args([case])
                .finish();
            let at = format!("at openmp.hip:{} ", program.line(case));
            assert!(rows(&outcome.stderr)[0].starts_with(&at));
            for foreign in ["__omp_offloading", "dyn_ptr", "hipMalloc"] {
                assert!(!outcome.stderr.contains(foreign), "{foreign}");
            }
            outcome
        };
        let (overrun, line) = (run("stride"), program.line("region"));
        overrun.assert_stderr_has(&format!(" in smooth (omp target, line {line})\n"));
        for row in ["launch", "allocated"] {
            assert_row(&overrun.stderr, &format!("{row} smooth openmp.hip:{line} "));
        }
        for (case, function) in [("sum", "sum_up"), ("task", "in_task")] {
            let (outcome, line) = (run(case), program.line(&format!("pragma of {case}")));
            assert_row(
                &outcome.stderr,
                &format!("launch {function} openmp.hip:{line} "),
            );
            assert!(!outcome.stderr.contains(" .omp_"));
            let merged = Outcome::of(rocr_debug(), ["merge".into(), outcome.path("report.json")]);
            merged.assert_stdout_has(&format!("{function}  openmp.hip:{line}"));
        }
        run("unmapped").assert_stderr_has("name it in a map clause");
        let (shallow, line) = (run("shallow"), program.line("map"));
        shallow.assert_stderr_has("grid.cells[63], ordinary host memory");
        let copy = format!("last given to a copy from the host clear openmp.hip:{line} ");
        assert_row(&shallow.stderr, &copy);
    }
}

/// Puts `long` before each name, path and sentence.
fn lengthen(value: &mut Value, long: &str) {
    const TEXTS: [&str; 9] = [
        "kernel",
        "function",
        "source",
        "evidence",
        "host",
        "name",
        "why",
        "message",
        "instruction",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| lengthen(item, long)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(text) if key == "file" => text.push_str(long),
                    Value::String(text) if TEXTS.contains(&&**key) => text.insert_str(0, long),
                    _ => lengthen(field, long),
                }
            }
        }
        _ => {}
    }
}

#[test]
fn long_names_are_wrapped_and_not_cut() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("report.json");
    for incident in ["use-after-free-gfx942", "spin-gfx90a", "signal-gfx1030"] {
        for long in [
            "größe_漢字".repeat(60),
            "\u{1b}".repeat(100),
            "n".repeat(97),
        ] {
            let mut report = released_report(incident);
            lengthen(&mut report, &long);
            fs::write(&file, report.to_string()).unwrap();
            // The harness holds each line to its length.
            let text = show(&file, &["--all"]).stdout.replace([' ', '\n'], "");
            let host = report["process"]["host"].as_str().unwrap();
            assert!(text.contains(&host.replace('\u{1b}', "\\u{1b}")), "{text}");
        }
    }
}

#[test]
fn the_harness_refuses_a_long_line_outside_the_disassembly() {
    let text =
        "GPU trap H\n\n  at R\n\nwave_1: W\nDisassembly:\n  D\nEnd of disassembly.\n\nwave_2: V\n";
    for (part, fits) in [
        (" H", false),
        (" R", false),
        (" W", false),
        ("  D", true),
        (" V", false),
    ] {
        let text = text.replace(part, &format!("  {}", "x".repeat(160)));
        assert_eq!(
            catch_unwind(|| assert_lines_fit(&text)).is_ok(),
            fits,
            "{part}"
        );
    }
}
