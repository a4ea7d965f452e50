//! `show` and `merge` cost the user no file.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Outcome, Running, rocr_debug};
use crate::released::released;

const COPIES: [(&str, &str); 3] = [
    ("x.core", "trap-gfx908.core"),
    ("host.core", "trap-gfx1100.core"),
    ("x.json", "trap-gfx908.json"),
];

fn directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, original) in COPIES {
        fs::copy(released(original), directory.path().join(name)).unwrap();
    }
    directory
}

/// Runs `rocr-debug` with the rest of a shell's line.
fn run(directory: &TempDir, line: &str) -> Outcome {
    let mut command = Command::new("sh");
    command
        .current_dir(directory)
        .args(["-c", &format!("\"$0\" {line}")])
        .arg(rocr_debug());
    Running::command(command).finish()
}

#[test]
fn another_core_is_not_overwritten_with_json() {
    let (core, directory) = (released("trap-gfx908.core"), tempfile::tempdir().unwrap());
    let other = directory.path().join("other");
    fs::copy(&core, &other).unwrap();
    let option = format!("--json={}", other.display());
    let outcome = Outcome::of(rocr_debug(), ["show", core.to_str().unwrap(), &option]);
    outcome.assert_stderr_has("which is a core file");
    assert_eq!(fs::read(other).unwrap(), fs::read(core).unwrap());
}

#[test]
fn an_output_that_is_an_input_is_refused() {
    let directory = directory();
    let path = |name| directory.path().join(name);
    symlink("x.core", path("soft")).unwrap();
    fs::hard_link(path("x.core"), path("hard")).unwrap();
    fs::create_dir(path("sub")).unwrap();
    for line in [
        "show x.core --json=x.core",
        "show x.core --json=sub/../x.core",
        "show x.core --json=soft",
        "show soft --json=hard",
        "show /dev/stdin --json=x.core <x.core",
        "show x.json --json=./x.json",
        "show x.core --host-core=host.core --json=host.core",
        "show x.core >>hard",
        "merge x.json >>x.json",
        "merge --json . >>x.json",
    ] {
        let outcome = run(&directory, line);
        assert_eq!(outcome.status.code(), Some(1), "{line}");
        outcome.assert_stderr_has("the input ");
        for (name, original) in COPIES {
            assert!(
                fs::read(path(name)).unwrap() == fs::read(released(original)).unwrap(),
                "{line}"
            );
        }
    }
    run(&directory, "merge . >merged.txt").assert_success();
}

#[test]
fn json_is_written_through_a_link_into_the_file_that_is_there() {
    let directory = directory();
    let path = |name| directory.path().join(name);
    fs::write(path("old"), "old ".repeat(10_000)).unwrap();
    symlink("old", path("link")).unwrap();
    let held = fs::File::open(path("old")).unwrap();
    run(&directory, "show x.json --json=link").assert_success();
    assert!(path("link").is_symlink());
    assert_eq!(held.metadata().unwrap().nlink(), 1);
    assert_eq!(
        fs::read(path("old")).unwrap(),
        fs::read(path("x.json")).unwrap()
    );
}
