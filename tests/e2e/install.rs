//! The ways to install: each must give tools that do the main job away from the checkout.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{
    Outcome, Program, Run, Running, has_simulator, repository, rocr_debug, targets,
};

/// Runs make on the binaries under test, which saves a release build.
fn make(arguments: &[&str]) {
    let binaries = format!("BINARIES={}", rocr_debug().parent().unwrap().display());
    let start = ["-C", repository().to_str().unwrap(), &binaries];
    Outcome::of("make", start.iter().chain(arguments)).assert_success();
}

fn lines_of(program: &str, arguments: &[&str]) -> BTreeSet<String> {
    let outcome = Outcome::of(program, arguments);
    outcome.assert_success();
    outcome.stdout.lines().map(String::from).collect()
}

/// Runs a faulty program with the tools in `bin`, and nothing of the checkout's.
fn run_a_trap(bin: &Path, variables: &[(&str, &Path)], launcher: bool) -> Vec<Outcome> {
    let program = Program::new("trap").plain_hsa();
    let launcher = launcher.then(|| [bin.join("rocr-debug"), "run".into(), "--".into()]);
    let run = |target| {
        let outcome = if has_simulator() {
            let mut command = Command::new(bin.join("rocr-sim"));
            command
                .env_clear()
                .envs(variables.iter().copied())
                .arg("--");
            command
                .args(launcher.iter().flatten())
                .arg(program.build(&target));
            Running::on(&target, command).finish()
        } else {
            let run = Run::new(&program, &target)
                .no_agent()
                .under(launcher.iter().flatten());
            variables
                .iter()
                .fold(run, |run, (name, value)| run.env(name, value))
                .finish()
        };
        outcome.assert_aborted();
        outcome.assert_stderr_has("Disassembly for function validate(int*, unsigned int):");
        outcome
    };
    targets(&["gfx908"]).into_iter().map(run).collect()
}

#[test]
fn the_packages_hold_the_same_files_and_work() {
    let work = TempDir::new().unwrap();
    make(&[
        "package",
        &format!("CARGO_TARGET_DIR={}", work.path().display()),
    ]);
    let package = |start: &str, extension: &str| -> PathBuf {
        let files = fs::read_dir(work.path().join("package")).unwrap();
        let mut paths = files.map(|entry| entry.unwrap().path());
        let is_it = |name: &str| name.starts_with(start) && name.ends_with(extension);
        paths
            .find(|path| is_it(path.file_name().unwrap().to_str().unwrap()))
            .unwrap()
    };
    let root = work.path().join("root");
    let mut in_rpms = BTreeSet::new();
    for name in ["rocr-debug-agent", "rocr-sim"] {
        Outcome::of("dpkg", ["-x".as_ref(), &*package(name, ".deb"), &root]).assert_success();
        in_rpms.extend(lines_of(
            "rpm",
            &["-qpl", package(name, ".rpm").to_str().unwrap()],
        ));
    }
    let mut owned = in_rpms.iter().filter(|path| root.join(&path[1..]).is_dir());
    assert!(owned.all(|it| it.ends_with("/rocr-debug-agent") || it.ends_with("/rocr-sim")));
    in_rpms.retain(|path| !root.join(&path[1..]).is_dir());
    let in_debs = lines_of(
        "find",
        &[
            root.to_str().unwrap(),
            "!",
            "-type",
            "d",
            "-printf",
            "/%P\n",
        ],
    );
    assert_eq!(in_rpms, in_debs);
    for path in [
        "/usr/lib/librocr_debug_agent64.so.1",
        "/usr/share/gdb/auto-load/usr/lib/librocr_debug_agent64.so.1.0-gdb.py",
        "/usr/share/rocr-debug-agent/launch_log.bt",
        "/usr/include/rocr_debug.h",
        "/usr/share/man/man1/rocr-debug.1",
        "/usr/share/zsh/site-functions/_rocr-debug",
    ] {
        assert!(in_debs.contains(path), "{path}");
    }
    assert!(!in_debs.contains("/usr/lib/librocm-debug-agent.so.2"));

    let bin = root.join("usr/bin");
    run_a_trap(&bin, &[], true);
    let by_amds_name = [
        ("HSA_TOOLS_LIB", "librocm-debug-agent.so.2".as_ref()),
        ("LD_LIBRARY_PATH", &*root.join("usr/lib/rocr-debug-agent")),
    ];
    for outcome in run_a_trap(&bin, &by_amds_name, false) {
        outcome.assert_stderr_has("scalar registers:");
    }
}

#[test]
fn make_install_honours_prefix_and_destdir() {
    let stage = TempDir::with_prefix("stage é ").unwrap();
    make(&[
        "install",
        "PREFIX=/opt/my tools",
        &format!("DESTDIR={}", stage.path().display()),
    ]);
    let root = stage.path().join("opt/my tools");
    run_a_trap(&root.join("bin"), &[], true);

    let read = |name: &str| fs::read_to_string(root.join("share").join(name)).unwrap();
    let library = "\"/opt/my tools/lib/librocr_debug_agent64.so.1\"";
    assert!(read("systemtap/tapset/rocm_gdb_agent.stp").contains(library));
    assert!(read("man/man1/rocr-debug-selftest.1").contains(r"\-\-time\-limit"));
    assert!(read("man/man1/rocr-debug-run.1").contains(r"\-\-hang\-timeout"));
    let complete = "source \"$0\"; COMP_WORDS=(rocr-debug run --gu); COMP_CWORD=2; \
        $(complete -p rocr-debug | grep -o '_rocr[a-z_-]*') rocr-debug --gu run; echo $COMPREPLY";
    let script = root.join("share/bash-completion/completions/rocr-debug.bash");
    let completed = Outcome::of("bash", ["-c", complete, script.to_str().unwrap()]);
    assert_eq!(completed.stdout, "--guard\n");
}
