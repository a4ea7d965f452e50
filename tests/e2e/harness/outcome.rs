//! What a finished command did.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde_json::Value;

use super::Running;
use super::brief::assert_lines_fit;
use super::process::Traces;

/// The status, output and files of a finished command. The files last as long as this does.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: ExitStatus,
    /// The process id that it had.
    pub pid: u32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    traces: Traces,
}

impl Outcome {
    pub(super) fn new(status: ExitStatus, pid: u32, traces: Traces) -> Self {
        let outcome = Self {
            status,
            pid,
            stdout: traces.stream("stdout"),
            stderr: traces.stream("stderr"),
            traces,
        };
        assert_lines_fit(&outcome.stdout);
        assert_lines_fit(&outcome.stderr);
        outcome
    }

    /// Runs a command that needs no GPU, in an empty directory.
    pub fn of(
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Self {
        let mut command = Command::new(program);
        command.args(arguments);
        Running::command(command).finish()
    }

    /// Asserts that it exited with status 0.
    #[track_caller]
    pub fn assert_success(&self) {
        assert!(self.status.success(), "{}", self.status);
    }

    /// Asserts that it exited with status 0, printed nothing on standard error and left no file.
    #[track_caller]
    pub fn assert_healthy(&self) {
        self.assert_success();
        // Debian's ROCr 7.2 says this of HIP at exit, with or without the agent.
        let leak = "Warning: Resource leak detected by SharedSignalPool, 1 Signals leaked.\n";
        assert_eq!(self.stderr.replacen(leak, "", 1), "");
        assert_eq!(self.files(), [""; 0]);
    }

    /// Asserts that it died of SIGABRT, as the runtime makes a faulty program do.
    #[track_caller]
    pub fn assert_aborted(&self) {
        assert_eq!(self.status.signal(), Some(libc::SIGABRT), "{}", self.status);
    }

    /// Asserts that `text` is on standard error.
    #[track_caller]
    pub fn assert_stderr_has(&self, text: &str) {
        assert!(self.stderr.contains(text), "no {text:?} on standard error");
    }

    /// Asserts that `text` is on standard output.
    #[track_caller]
    pub fn assert_stdout_has(&self, text: &str) {
        assert!(self.stdout.contains(text), "no {text:?} on standard output");
    }

    /// The first JSON report.
    #[track_caller]
    pub fn report(&self) -> Value {
        self.json("report.json")
    }

    /// A JSON file of the working directory.
    #[track_caller]
    pub fn json(&self, name: impl AsRef<Path>) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// A text file of the working directory.
    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        match fs::read_to_string(self.path(&name)) {
            Ok(text) => {
                assert_lines_fit(&text);
                text
            }
            Err(error) => panic!("{}: {error} ({})", name.as_ref().display(), self.status),
        }
    }

    /// The path of `name` in the working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.traces.directory().join(name)
    }

    /// The names in the working directory, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.traces.directory()).unwrap();
        let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
        let mut names: Vec<String> = entries.map(Result::unwrap).map(name).collect();
        names.sort();
        names
    }

    /// The value of the line `NAME=VALUE` that the program printed.
    #[track_caller]
    pub fn printed(&self, name: &str) -> &str {
        let mut lines = self.stdout.lines();
        match lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('=')) {
            Some(value) => value,
            None => panic!("the program printed no {name}="),
        }
    }

    /// The number of the program's line that ends with `// mark: MARK`.
    pub fn line(&self, mark: &str) -> u64 {
        self.traces.program.as_ref().unwrap().line(mark)
    }
}
