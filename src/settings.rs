//! What the environment asks of the agent: its options, and the variables of AMD's 2019 agent.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use rocr_debug_report::options::{self, FileName, Format, LogLevel, Options, Tokens};
use rocr_debug_report::snapshot::Process;

use crate::libraries::Library;
use crate::log::{self, log};
use crate::{files, os, process, tool_list};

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
            log::print(
                format!(
                    "ROCdebug-agent usage: {} holds these.\n\n{}",
                    options::VARIABLE,
                    options::USAGE
                ),
                None,
            );
        }
        if options.format.is_none() && loaded_under_amd_name() {
            options.format = Some(Format::Classic);
        }

        let directory = env::current_dir().unwrap_or_default();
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
        let (uid, gid) = os::user_and_group();
        let epoch_seconds = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs();
        let tokens = Tokens {
            process: self.process.clone(),
            epoch_seconds,
            uid,
            gid,
        };
        self.directory.join(name.expand(&tokens))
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
    log::configure(level, None);
    let Some(mut name) = variable("ROCM_DEBUG_ENABLE_AGENTLOG") else {
        return;
    };
    let sink: log::Sink = if name == "stdout" {
        Arc::new(Mutex::new(io::stdout()))
    } else {
        name.push(format!("_AgentLog_PID_{}.log", process.pid));
        match files::append(name.as_ref()) {
            Ok(file) => Arc::new(Mutex::new(file)),
            Err(error) => return log!(Error, "cannot write the log {}: {error}", name.display()),
        }
    };
    log::configure(LogLevel::Verbose, Some(sink));
}

/// A preloaded copy keeps the name that it was preloaded under, so the tool list counts too.
fn loaded_under_amd_name() -> bool {
    let loaded = Library::ours().map(|library| library.path.into_os_string());
    let mut names = [loaded, variable(tool_list::VARIABLE)]
        .into_iter()
        .flatten();
    names.any(|name| name.to_string_lossy().contains(AMD_NAME))
}
