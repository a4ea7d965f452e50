//! The parent's side: runs one step in a child process, and collects what it left.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use rocr_debug_report::model::Report;
use rocr_debug_report::read_json;
use rocr_debug_snapshot::options;
use tempfile::TempDir;

use super::step::{Step, Truth};
use crate::agent;

/// How long a killed child has to go. One that is stuck in the driver never does.
const KILL_LIMIT: Duration = Duration::from_secs(15);

/// What a step left.
pub struct Played {
    pub step: Step,
    /// None if the time limit ended it.
    pub status: Option<ExitStatus>,
    pub truth: Option<Truth>,
    /// The agent's JSON, or why there is none.
    pub report: Result<Report, String>,
    /// The last thing that the child or its runtime said.
    pub last_words: String,
}

/// What all steps share.
pub struct Stage {
    /// The options that each child is given.
    options: Vec<OsString>,
    limit: Duration,
    directory: TempDir,
    keep: Option<PathBuf>,
    is_interrupted: Arc<AtomicBool>,
}

impl Stage {
    pub fn new(options: Vec<OsString>, limit: Duration, keep: Option<PathBuf>) -> Result<Self> {
        if let Some(keep) = &keep {
            fs::create_dir_all(keep).with_context(|| format!("--keep {keep:?}"))?;
        }
        // So that the directory is removed then too.
        let is_interrupted = Arc::default();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
        }
        Ok(Self {
            options,
            limit,
            directory: tempfile::tempdir().context("cannot make a temporary directory")?,
            keep,
            is_interrupted,
        })
    }

    pub fn play(&self, step: Step) -> Result<Played> {
        let base = path::absolute(self.directory.path())?.join(step.name());
        let [json, text, printed, messages] =
            ["json", "txt", "out", "log"].map(|it| base.with_extension(it));
        let mut command = self.command(step, &json, &text)?;
        command.stdout(File::create(&printed)?);
        command.stderr(File::create(&messages)?);
        let mut child = command.stdin(Stdio::null()).spawn()?;
        let is_interrupted = || self.is_interrupted.load(Ordering::Relaxed);
        let status = wait(&mut child, self.limit, is_interrupted)?;
        if status.is_none() {
            child.kill()?;
            wait(&mut child, KILL_LIMIT, || false)?;
        }
        ensure!(!is_interrupted(), "interrupted");

        if let Some(keep) = &self.keep {
            for file in [&json, &text, &messages] {
                let copy = keep.join(file.file_name().unwrap_or_default());
                if file.exists() {
                    fs::copy(file, &copy).with_context(|| format!("cannot write {copy:?}"))?;
                } else if copy.exists() {
                    // An earlier run's report would pass for this one's.
                    fs::remove_file(&copy).with_context(|| format!("cannot remove {copy:?}"))?;
                }
            }
        }
        let read = |path| fs::read(path).map(|it| String::from_utf8_lossy(&it).into_owned());
        let (printed, messages) = (read(&printed)?, read(&messages)?);
        let last_words = messages.lines().rfind(|line| !line.trim().is_empty());
        Ok(Played {
            step,
            status,
            truth: (printed.lines().rev()).find_map(|line| serde_json::from_str(line).ok()),
            report: match fs::read(&json) {
                Ok(json) => read_json(&json).map_err(|it| format!("the report is damaged: {it}")),
                Err(_) => Err("there is no report".into()),
            },
            last_words: (last_words.unwrap_or_default())
                .trim_start_matches("rocr-debug: ")
                .into(),
        })
    }

    fn command(&self, step: Step, json: &Path, text: &Path) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("selftest").args(&self.options);
        command.args(["--step", &step.name(), "--report"]).arg(json);
        // The variables of AMD's agents too, which ours obeys.
        for (name, _) in env::vars_os() {
            if name.as_bytes().starts_with(b"ROCM_DEBUG_") {
                command.env_remove(name);
            }
        }
        let files = [file_option("--json=", json), file_option("--output=", text)];
        let others = step.agent_options().iter().map(|it| it.as_bytes());
        let words = shlex::bytes::try_join(files.iter().map(Vec::as_slice).chain(others))?;
        command
            .envs(agent::loading_environment()?)
            .env(options::VARIABLE, OsString::from_vec(words))
            .env("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
        Ok(command)
    }
}

/// The agent expands `%` in a file's name.
fn file_option(option: &str, path: &Path) -> Vec<u8> {
    let parts: Vec<_> = path
        .as_os_str()
        .as_bytes()
        .split(|&it| it == b'%')
        .collect();
    [option.as_bytes(), &parts.join(&b"%%"[..])].concat()
}

fn wait(
    child: &mut Child,
    limit: Duration,
    gives_up: impl Fn() -> bool,
) -> Result<Option<ExitStatus>> {
    let start = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || gives_up() || start.elapsed() > limit {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(5));
    }
}
