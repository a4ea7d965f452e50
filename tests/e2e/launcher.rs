//! `rocr-debug run`.

use std::fs;
use std::process::Command;

use crate::harness::{
    Loading, Outcome, Program, Run, Running, agent_library, rocr_debug, rocr_sim, targets,
};

fn environment_after(options: &[&str], inherited: &[(&str, &str)]) -> Outcome {
    let mut command = Command::new(rocr_debug());
    command
        .arg("run")
        .args(options)
        .args(["--", "/usr/bin/env"]);
    command.env_clear().envs(inherited.iter().copied());
    Running::command(command).finish()
}

#[test]
fn it_keeps_other_tools_and_options() {
    let library = agent_library().display().to_string();
    let inherited = [
        ("HSA_TOOLS_LIB", "libother.so"),
        ("LD_PRELOAD", "libm.so.6"),
        ("ROCM_DEBUG_AGENT_OPTIONS", "--all\r"),
    ];
    let outcome = environment_after(&["--guard", "-o", "it's é.txt"], &inherited);
    outcome.assert_healthy();
    for (name, value) in [
        ("HSA_TOOLS_LIB", &*format!("libother.so {library}")),
        ("LD_PRELOAD", &format!("libm.so.6:{library}")),
        ("HSA_ENABLE_DEBUG", "1"),
        ("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"),
        ("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1"),
    ] {
        assert_eq!(outcome.printed(name), value);
    }
    let options = shlex::split(outcome.printed("ROCM_DEBUG_AGENT_OPTIONS")).unwrap();
    assert_eq!(options, ["--all", "--guard", "-o", "it's é.txt"]);
    assert!(!environment_after(&[], &[]).stdout.contains("FRAGMENT"));
}

#[test]
fn a_bad_option_gives_status_2_and_runs_nothing() {
    let variable = "ROCM_DEBUG_AGENT_OPTIONS";
    for (outcome, cause) in [
        (environment_after(&["--jsno=x"], &[]), "--jsno"),
        (
            environment_after(&["--format=long"], &[]),
            "brief or classic",
        ),
        (
            environment_after(&["--trap-handlers=absent"], &[]),
            "No such file",
        ),
        (environment_after(&[], &[(variable, "-o 'x")]), variable),
        (
            Outcome::of(rocr_debug(), ["run", "--all", "env"]),
            "after `--`",
        ),
        (Outcome::of(rocr_debug(), ["run"]), "name the command"),
    ] {
        assert_eq!(outcome.status.code(), Some(2));
        assert_eq!(outcome.stdout, "");
        outcome.assert_stderr_has(cause);
    }
}

#[test]
fn the_command_keeps_its_arguments_pid_and_status() {
    let script = [
        "sh",
        "-c",
        "echo $$ \"$@\"; exit 7",
        "sh",
        "--",
        "--help",
        "-a",
    ];
    for start in [&["run"][..], &["run", "--"], &["run", "--all", "--"]] {
        let outcome = Outcome::of(rocr_debug(), start.iter().chain(&script));
        assert_eq!(outcome.status.code(), Some(7));
        assert_eq!(outcome.stdout, format!("{} -- --help -a\n", outcome.pid));
    }
    let absent = Outcome::of(rocr_debug(), ["run", "./absent"]);
    assert_eq!(absent.status.code(), Some(127));
}

#[test]
fn the_command_inherits_ignored_signals_and_closed_streams() {
    let show = "grep -E 'SigIgn|SigBlk' /proc/self/status; test -e /proc/$$/fd/0; echo $?";
    let launchers = [
        String::new(),
        format!("{:?} run --", rocr_debug()),
        format!("{:?} --gpu gfx908 --", rocr_sim()),
    ];
    for (before, ignored) in [("", "0000\n0"), ("trap '' PIPE; exec <&-;", "1000\n1")] {
        let [bare, others @ ..] = launchers.each_ref().map(|launcher| {
            let script = format!("{before} exec {launcher} sh -c \"$0\"");
            Outcome::of("sh", ["-c", &script, show]).stdout
        });
        assert!(bare.trim_end().ends_with(ignored), "{bare}");
        assert_eq!(others, [bare.clone(), bare]);
    }
}

#[test]
fn it_works_from_a_directory_with_an_awkward_name() {
    let directory = tempfile::TempDir::with_prefix("my \"tools\" é ").unwrap();
    let launcher = directory.path().join("rocr-debug");
    // cp, since a file that this process has open for writing could not be run.
    Outcome::of("cp", [&rocr_debug(), &launcher]).assert_success();
    let without_library = Outcome::of(&launcher, ["run", "true"]);
    without_library.assert_stderr_has("librocr_debug_agent64.so is not near");
    fs::copy(
        agent_library(),
        directory.path().join("librocr_debug_agent64.so"),
    )
    .unwrap();
    // The loader must not preload this second copy, or both would report.
    let elsewhere = agent_library().with_file_name("");
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(Program::new("trap").plain_hsa(), &target)
            .loading(Loading::Manual)
            .env("LD_LIBRARY_PATH", &elsewhere)
            .under([launcher.as_os_str(), "run".as_ref()])
            .finish();
        outcome.assert_aborted();
        assert!(!outcome.stderr.contains("preloaded"));
        assert_eq!(outcome.stderr.matches("GPU trap in").count(), 1);
        assert_eq!(outcome.files(), ["report.json"]);
    }
}
