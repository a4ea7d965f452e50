//! The command line of `rocr-debug gdb`.

use crate::harness::{Outcome, rocr_debug};

fn gdb(words: &[&str]) -> Outcome {
    Outcome::of(rocr_debug(), ["gdb"].iter().chain(words))
}

#[test]
fn options_and_arguments_reach_the_program_unchanged() {
    let script = r#"printf '[%s]\n' "$@"; eval "printf '<%s>\n' $ROCM_DEBUG_AGENT_OPTIONS"; env"#;
    let output = "--output=it's \"é\" $HOME;.txt";
    let options = ["-p", output, "-nx", "-batch", "-ex", "run", "--"];
    let command = ["sh", "-c", script, "sh", "-p", "a b", "$HOME;", "-ex"];
    let outcome = gdb(&[&options[..], &command].concat());
    outcome.assert_stdout_has("[-p]\n[a b]\n[$HOME;]\n[-ex]\n");
    outcome.assert_stdout_has(&format!("<-p>\n<{output}>\n"));
    outcome.assert_stdout_has("\nHSA_TOOLS_LIB=");
    assert!(!outcome.stdout.contains("ROCR_DEBUG_GDB_SCRIPT"));
    assert!(!outcome.stderr.contains("auto-load"));
}

#[test]
fn before_the_program_runs_the_commands_say_so() {
    let outcome = gdb(&["-nx", "-batch", "-ex", "rocm waves", "--", "true"]);
    outcome.assert_stderr_has("No running program has the agent");
}

#[test]
fn mistakes_are_named_before_gdb_starts() {
    for (words, status, message) in [
        (&[][..], 2, "name the command"),
        (&["--nonsense", "--", "true"], 2, "--nonsense"),
        (&["-p", "train"], 2, "\"train\" is not a process id"),
        (&["--pid=0x10"], 2, "is not a process id"),
        (
            &["--guard", "-p", "4194305"],
            2,
            "\"--guard\" does not go with -p",
        ),
        (&["-ex"], 2, "-ex needs a value"),
        (&["--gdb=", "--", "true"], 2, "--gdb takes a command"),
        (
            &["--gdb=./absent", "--", "true"],
            1,
            "cannot run \"./absent\"",
        ),
    ] {
        let outcome = gdb(words);
        assert_eq!(outcome.status.code(), Some(status), "{words:?}");
        outcome.assert_stderr_has(message);
    }
}
