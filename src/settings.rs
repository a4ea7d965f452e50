//! What the environment asks of the agent: its options, and the variables of AMD's 2019 agent.

mod process;

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use once_cell::sync::Lazy;
use rocr_debug_host::tool_list;
use rocr_debug_snapshot::Process;
use rocr_debug_snapshot::options::{self, FileName, Format, LogLevel, Options, Tokens, from_home};

use crate::files::{self, Sink, Writer};
use crate::log::{self, log};
use crate::sys::clock;
use crate::sys::loader::Library;

static FIRST_LOADED: Lazy<SystemTime> = Lazy::new(SystemTime::now);

/// Loaded under this name, we stand in for AMD's agent.
const AMD_NAME: &str = "librocm-debug-agent.so";

/// Where the text of a report goes.
pub enum TextOutput {
    /// The default.
    Stderr,
    /// `ROCM_DEBUG_WAVE_STATE_DUMP=stdout`.
    Stdout,
    /// `--output`.
    File(FileName),
    /// `ROCM_DEBUG_WAVE_STATE_DUMP=file`: in this directory, which may not exist yet.
    WaveStateDump(PathBuf),
}

/// Read once, at load.
pub struct Settings {
    /// The options, with the format decided.
    pub options: Options,
    /// This process.
    pub process: Process,
    /// Where the text goes.
    pub text: TextOutput,
    /// `ROCM_DEBUG_SAVE_CODE_OBJECT`.
    pub numbered_code_objects: Option<PathBuf>,
    /// `ROCM_DEBUG_ENABLE_LINUX_SIGNALS`.
    pub report_on_termination: bool,
    /// Whether `HSA_ENABLE_DEBUG` was on when the runtime started.
    pub runtime_debug_enabled: bool,
    /// Whether `NO_COLOR` is unset.
    pub allows_colour: bool,
    /// What tells this process's files from those of others.
    pub writer: Writer,
    home: Option<PathBuf>,
    /// Relative names keep meaning what they did when the user typed them.
    directory: PathBuf,
}

impl Settings {
    /// Reads the environment, sets up the log, and says what is wrong with the options.
    pub fn from_environment() -> Self {
        let (mut options, errors) = Options::from_environment();
        let process = process::describe();
        configure_log(options.log_level, &process);
        for error in errors {
            log!(Error, "{error}; see --help in {}", options::VARIABLE);
        }
        if options.help {
            log::print(format_args!(
                "ROCdebug-agent usage: {} holds these.\n\n{}",
                options::VARIABLE,
                options::USAGE
            ));
        }
        if options.format.is_none() && loaded_under_amd_name() {
            options.format = Some(Format::Classic);
        }

        let directory = env::current_dir().unwrap_or(".".into());
        let numbered_code_objects =
            variable("ROCM_DEBUG_SAVE_CODE_OBJECT").map(|name| directory.join(name));
        let text = match (
            &options.output,
            choice("ROCM_DEBUG_WAVE_STATE_DUMP", ["stdout", "file"]),
        ) {
            (Some(name), _) => TextOutput::File(name.clone()),
            (None, Some("stdout")) => TextOutput::Stdout,
            (None, Some(_)) => {
                TextOutput::WaveStateDump(numbered_code_objects.clone().unwrap_or_else(|| {
                    env::temp_dir().join(format!("ROCm_Tmp_PID_{}", process.pid))
                }))
            }
            (None, None) => TextOutput::Stderr,
        };
        Self {
            options,
            allows_colour: variable("NO_COLOR").is_none(),
            writer: Writer {
                started: *FIRST_LOADED,
                rank: process.rank,
            },
            home: variable("HOME").map(PathBuf::from),
            process,
            text,
            numbered_code_objects,
            report_on_termination: choice("ROCM_DEBUG_ENABLE_LINUX_SIGNALS", ["0", "1"])
                == Some("1"),
            runtime_debug_enabled: variable("HSA_ENABLE_DEBUG").is_some_and(|value| value == "1"),
            directory,
        }
    }

    /// The path that a name stands for now.
    pub fn path(&self, name: &FileName) -> PathBuf {
        let tokens = Tokens {
            process: self.process.clone(),
            epoch_seconds: clock::unix_time().as_secs(),
            uid: rustix::process::getuid().as_raw(),
            gid: rustix::process::getgid().as_raw(),
        };
        self.absolute(&name.expand(&tokens))
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        self.directory.join(from_home(path, || self.home.clone()))
    }

    /// Makes the directories that reports will go to, and says now what could not be written
    /// later. A directory whose name has a token is made only when a report needs it.
    pub fn prepare_paths(&self) {
        let Options {
            output,
            tee,
            json,
            core,
            save_code_objects,
            ..
        } = &self.options;
        let prepare = |option,
                       name: &FileName,
                       path: &Path,
                       directory: &Path,
                       check: fn(&Path) -> io::Result<()>| {
            let fixed = self.absolute(name.fixed_part());
            let directory = if directory.starts_with(&fixed) {
                &fixed
            } else {
                directory
            };
            if let Err(error) = check(path).and_then(|()| files::make_directory(directory)) {
                log!(Error, "{option}: cannot write {}: {error}", path.display());
            }
        };
        for (option, name) in [
            ("--output", output),
            ("--tee", tee),
            ("--json", json),
            ("--core", core),
        ] {
            if let Some(name) = name {
                let path = self.path(name);
                prepare(
                    option,
                    name,
                    &path,
                    path.parent().unwrap_or(&path),
                    files::check_file,
                );
            }
        }
        if let Some(name) = save_code_objects {
            let path = self.path(name);
            prepare(
                "--save-code-objects",
                name,
                &path,
                &path,
                files::check_directory,
            );
        }
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn choice(name: &str, choices: [&'static str; 2]) -> Option<&'static str> {
    let value = variable(name)?;
    let chosen = choices
        .into_iter()
        .find(|choice| value.to_string_lossy().trim() == *choice);
    if chosen.is_none() {
        log!(
            Error,
            "{name} takes {} or {}, not {value:?}",
            choices[0],
            choices[1]
        );
    }
    chosen
}

fn configure_log(level: LogLevel, process: &Process) {
    log::configure(level, Sink::Stderr);
    let Some(mut name) = variable("ROCM_DEBUG_ENABLE_AGENTLOG") else {
        return;
    };
    let sink = if name == "stdout" {
        Sink::Stdout
    } else {
        name.push(format!("_AgentLog_PID_{}.log", process.pid));
        match files::append(name.as_ref()) {
            Ok(file) => file.sink,
            Err(error) => return log!(Error, "cannot write the log {}: {error}", name.display()),
        }
    };
    log::configure(LogLevel::Verbose, sink);
}

/// A preloaded copy keeps the name that it was preloaded under, so the tool list counts too.
fn loaded_under_amd_name() -> bool {
    let loaded = Library::ours().map(|library| library.path.into_os_string());
    let mut names = [loaded, variable(tool_list::VARIABLE)]
        .into_iter()
        .flatten();
    names.any(|name| name.to_string_lossy().contains(AMD_NAME))
}
