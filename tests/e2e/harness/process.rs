//! A running command, in a directory and a process group of its own, with a time limit.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::tally::record;
use super::{Outcome, Program, Target, test_name};

/// What a command leaves behind. If the test fails, this is printed and kept.
#[derive(Debug)]
pub(super) struct Traces {
    root: TempDir,
    command: String,
    pub program: Option<Program>,
}

impl Traces {
    pub fn directory(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn stream(&self, name: &str) -> String {
        let bytes = fs::read(self.root.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        if thread::panicking() {
            self.root.disable_cleanup(true);
            eprintln!("---- in {}:\n{}", self.directory().display(), self.command);
            for name in ["stdout", "stderr"] {
                let text = self.stream(name);
                let start: Vec<&str> = text.lines().take(100).collect();
                eprintln!("---- {name}:\n{}", start.join("\n"));
            }
        }
    }
}

/// A command that has been started. Dropping it kills it and its children.
#[derive(Debug)]
pub struct Running {
    group: ProcessGroup,
    deadline: Instant,
    traces: Traces,
}

#[derive(Debug)]
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            kill(-(self.0.id() as i32), libc::SIGKILL);
            self.0.wait().ok();
        }
    }
}

fn kill(pid: i32, signal: i32) -> bool {
    // SAFETY: kill touches no memory of ours. The pid is an unreaped child's, so it is not reused.
    unsafe { libc::kill(pid, signal) == 0 }
}

impl Running {
    /// Starts a command that needs no GPU, such as `rocr-debug show` or `gdb -p`.
    pub fn command(command: Command) -> Self {
        Self::start(command, None, Duration::from_secs(120))
    }

    /// Starts a command that uses `target`, where a [`super::Run`] cannot describe it.
    pub fn on(target: &Target, command: Command) -> Self {
        record(&target.test, &["gpu"]);
        Self::command(command)
    }

    pub(super) fn start(mut command: Command, program: Option<Program>, limit: Duration) -> Self {
        record(&test_name(), &["command"]);
        let traces = Traces {
            root: TempDir::with_prefix("rocr-test-").unwrap(),
            command: shell_line(&command),
            program,
        };
        fs::create_dir(traces.directory()).unwrap();
        if command.get_current_dir().is_none() {
            command.current_dir(traces.directory());
        }
        let stream = |name| File::create(traces.root.path().join(name)).unwrap();
        command
            .stdin(Stdio::piped())
            .stdout(stream("stdout"))
            .stderr(stream("stderr"));
        let prepare = || {
            let none = libc::rlimit {
                rlim_cur: 0,
                rlim_max: libc::RLIM_INFINITY,
            };
            // SAFETY: `none` outlives the call, which only reads it.
            unsafe { libc::setrlimit(libc::RLIMIT_CORE, &none) };
            // A shell starts background jobs with these ignored, and children inherit that.
            for signal in [libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: the default action runs no code of ours.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        Self {
            group: ProcessGroup(command.process_group(0).spawn().unwrap()),
            deadline: Instant::now() + limit,
            traces,
        }
    }

    /// The process id. `rocr-sim` and `rocr-debug run` exec the program, so it is the program's.
    pub fn pid(&self) -> u32 {
        self.group.0.id()
    }

    /// The path of `name` in its working directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.traces.directory().join(name)
    }

    /// What it has written to standard output so far.
    pub fn stdout(&self) -> String {
        self.traces.stream("stdout")
    }

    /// What it has written to standard error so far.
    pub fn stderr(&self) -> String {
        self.traces.stream("stderr")
    }

    /// Sends it a signal such as `libc::SIGQUIT`.
    pub fn signal(&mut self, signal: i32) {
        assert_eq!(self.status(), None, "it has already ended");
        assert!(kill(self.pid() as i32, signal));
    }

    /// Writes a line to its standard input.
    pub fn send_line(&mut self, line: &str) {
        writeln!(self.group.0.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Waits until `text` has appeared on standard output or standard error.
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |it| {
            it.stdout().contains(text) || it.stderr().contains(text)
        });
    }

    /// Waits until `condition` holds. Fails, naming `what`, if the command or its time ends first.
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        loop {
            let status = self.status();
            if condition(self) {
                return;
            }
            assert_eq!(status, None, "it ended before {what:?}");
            self.pause(what);
        }
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.group.0.try_wait().unwrap()
    }

    /// Closes its standard input and waits for its end.
    pub fn finish(mut self) -> Outcome {
        self.group.0.stdin.take();
        loop {
            match self.status() {
                Some(status) => return Outcome::new(status, self.pid(), self.traces),
                None => self.pause("its end"),
            }
        }
    }

    fn pause(&self, what: &str) {
        assert!(Instant::now() < self.deadline, "timed out before {what:?}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn shell_line(command: &Command) -> String {
    let quote = |word: &std::ffi::OsStr| {
        let word = word.to_string_lossy();
        shlex::try_quote(&word).unwrap().into_owned()
    };
    let variables = command.get_envs();
    let variables = variables.filter_map(|(name, value)| Some([name, value?].map(quote).join("=")));
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args());
    variables
        .chain(words.map(quote))
        .collect::<Vec<_>>()
        .join(" ")
}
