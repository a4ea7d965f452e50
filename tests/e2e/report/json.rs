//! The JSON and its published schema.

use std::fs;
use std::path::PathBuf;

use super::{plain, show};
use crate::harness::{Outcome, Run, repository, targets};

fn schema_path() -> PathBuf {
    repository().join("docs/report.schema.json")
}

/// Debian's interpreter, which is the one that sees `python3-jsonschema`.
fn validate(files: &[PathBuf]) -> Outcome {
    let instances = files
        .iter()
        .flat_map(|file| ["--instance".into(), file.clone()]);
    let module = ["-m", "jsonschema"].map(PathBuf::from);
    Outcome::of(
        "/usr/bin/python3",
        module.into_iter().chain(instances).chain([schema_path()]),
    )
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let generated = format!("{:#}\n", rocr_debug_report::json_schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(schema_path(), &generated).unwrap();
    }
    let published = fs::read_to_string(schema_path()).unwrap();
    assert!(
        published == generated,
        "run: UPDATE_SCHEMA=1 cargo test --test e2e published_schema"
    );
}

#[test]
fn reports_obey_the_schema_and_show_again_as_they_were_printed() {
    for target in targets(&["gfx90a"]) {
        let outcomes = [
            "trap",
            "memory_fault",
            "illegal_instruction",
            "aperture_violation",
        ]
        .map(|name| {
            let options: &[&str] = if name == "trap" {
                &["--all", "--registers"]
            } else {
                &[]
            };
            // With its traps off, a GPU halts the wave of the last two and tells nobody.
            let on_hang = ["--hang-timeout=0.5", "--abort-on-hang"].iter();
            let outcome = Run::new(plain(name), &target)
                .agent(options)
                .agent(on_hang.filter(|_| target.has_traps_off()))
                .agent(["--output=text"])
                .finish();
            let json = outcome.path("report.json");
            assert_eq!(show(&json, options).stdout, outcome.read("text"), "{name}");
            assert_eq!(
                show(&json, &[options, &["--json"]].concat()).stdout,
                outcome.read("report.json"),
                "{name}"
            );
            outcome
        });
        validate(
            &outcomes
                .each_ref()
                .map(|outcome| outcome.path("report.json")),
        )
        .assert_success();

        let mut wrong = outcomes[1].report();
        wrong["wave_groups"][0]["pc"] = 4096.into();
        fs::write(outcomes[1].path("wrong.json"), wrong.to_string()).unwrap();
        validate(&[outcomes[1].path("wrong.json")]).assert_stderr_has("4096 is not of type");
    }
}

#[test]
fn json_saved_by_an_editor_shows_the_same_and_says_what_it_lacks() {
    for target in targets(&["gfx90a"]) {
        let outcome = Run::new(plain("trap"), &target)
            .agent(["--output=text"])
            .finish();
        let path = outcome.path("r\u{e9}sum\u{e9} 1.json");
        fs::write(
            &path,
            format!(
                "\u{feff}{}",
                outcome.read("report.json").replace('\n', "\r\n")
            ),
        )
        .unwrap();
        assert_eq!(show(&path, &[]).stdout, outcome.read("text"));
        show(&path, &["--registers"])
            .assert_stdout_has("this JSON was written without --registers");

        for (contents, message) in [
            (r#"{"schema_version": 2}"#, "its schema_version is 2"),
            (r#"{"name": "other"}"#, "not a JSON report"),
            ("", "neither a GPU core file nor a JSON report"),
        ] {
            fs::write(&path, contents).unwrap();
            let refused = show(&path, &[]);
            assert_eq!(refused.status.code(), Some(1));
            refused.assert_stderr_has(message);
        }
    }
}
