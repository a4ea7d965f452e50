//! `rocr-debug gdb`: starts gdb with the `rocm` commands, on a new or a running program.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

use crate::{UsageError, agent, run};

/// The library carries the script too, but `rocm break` is wanted before that is loaded. And the
/// library of another process is not ours to trust.
const SCRIPT: &str = include_str!("../../../probes/rocm.py");
const SCRIPT_VARIABLE: &str = "ROCR_DEBUG_GDB_SCRIPT";

const OPTIONS: &str = "\
Options:
  -p, --pid PID      Attach to a program that was started with the agent
      --gdb=COMMAND  The debugger to run, with any options of its own [default: gdb]
  -ex COMMAND, -x FILE, -batch, -nx, -q
                     Passed on to gdb

With a COMMAND, the agent's options are taken too: see `rocr-debug run --help`.
In gdb, `help rocm` lists the commands.";

/// gdb's options have one dash and the agent parses its own, so clap only collects the words.
#[derive(clap::Args)]
#[command(
    override_usage = "rocr-debug gdb [OPTIONS] -- COMMAND [ARGUMENT]...\n       \
                      rocr-debug gdb [OPTIONS] -p PID",
    help_template = "{about}\n\n{usage-heading} {usage}{after-help}",
    after_help = OPTIONS
)]
pub struct Arguments {
    /// The program to debug, and its arguments
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMMAND"
    )]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

/// The command line, sorted by who it is for.
struct Plan {
    debugger: Vec<OsString>,
    for_gdb: Vec<OsString>,
    pid: Option<u32>,
    /// The agent's options, and the command.
    for_run: Vec<OsString>,
}

impl Plan {
    fn new(words: Vec<OsString>) -> Result<Self, UsageError> {
        let mut plan = Self {
            debugger: vec!["gdb".into()],
            for_gdb: Vec::new(),
            pid: None,
            for_run: Vec::new(),
        };
        let mut words = words.into_iter().peekable();
        let is_option = |word: &OsString| word.as_bytes().starts_with(b"-");
        // Without options the `--` is not needed, and clap drops it.
        let has_options = words.peek().is_some_and(is_option);
        while let Some(word) = words.next_if(|word| has_options && word != "--") {
            let text = word.to_string_lossy();
            let (name, attached) = match text.split_once('=') {
                Some((name @ ("--gdb" | "--pid"), _)) => {
                    (name, Some(word.as_bytes()[name.len() + 1..].to_vec()))
                }
                _ => (&*text, None),
            };
            // With no value, it is the agent's short form of --precise-memory.
            let is_pid = name == "-p" && words.peek().is_some_and(|next| !is_option(next));
            let value = || {
                let value = attached.map(OsString::from_vec).or_else(|| words.next());
                value.ok_or_else(|| UsageError(format!("{name} needs a value")))
            };
            match name {
                "--gdb" => plan.debugger = debugger(&value()?)?,
                "-ex" | "-x" => plan.for_gdb.extend([name.into(), value()?]),
                "-batch" | "-nx" | "-q" => plan.for_gdb.push(name.into()),
                _ if is_pid || name == "--pid" => plan.pid = Some(pid(&value()?)?),
                _ => plan.for_run.push(word.clone()),
            }
        }
        plan.for_run.extend(words);
        Ok(plan)
    }
}

fn debugger(command: &OsStr) -> Result<Vec<OsString>, UsageError> {
    match shlex::bytes::split(command.as_bytes()) {
        Some(words) if !words.is_empty() => Ok(words.into_iter().map(OsString::from_vec).collect()),
        _ => Err(UsageError(format!(
            "--gdb takes a command, not {command:?}"
        ))),
    }
}

fn pid(word: &OsStr) -> Result<u32, UsageError> {
    let pid = word.to_str().and_then(|text| text.trim().parse().ok());
    pid.ok_or_else(|| UsageError(format!("{word:?} is not a process id")))
}

/// Replaces this process with gdb.
pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let plan = Plan::new(arguments.words)?;
    let mut gdb = Command::new(&plan.debugger[0]);
    gdb.args(&plan.debugger[1..]).env(SCRIPT_VARIABLE, SCRIPT);

    let mut trust = OsString::from("add-auto-load-safe-path ");
    trust.push(agent::library()?);
    let source = format!("os.environ.pop('{SCRIPT_VARIABLE}')");
    let load = format!("python import os; exec(compile({source}, 'rocm.py', 'exec'), {{}})");
    let hide = format!("unset environment {SCRIPT_VARIABLE}");
    // The agent starts a thread for each call to the driver.
    let quiet = "set print thread-events off";
    for command in [trust, load.into(), hide.into(), quiet.into()] {
        gdb.arg("-iex").arg(command);
    }

    match plan.pid {
        Some(_) if !plan.for_run.is_empty() => bail!(UsageError(format!(
            "a running program keeps its command and options, so {:?} does not go with -p",
            plan.for_run[0]
        ))),
        Some(pid) => gdb.args(plan.for_gdb).args(["-p", &pid.to_string()]),
        None => {
            let (options, command) = run::split(&plan.for_run)?;
            // Refuses bad options now, and not at `run`.
            agent::environment(options)?;
            gdb.arg("-iex").arg(exec_wrapper(options)?);
            gdb.args(plan.for_gdb).arg("--args").args(command)
        }
    };
    let error = rocr_debug_launcher::exec(&mut gdb);
    bail!("cannot run {:?}: {error}", plan.debugger[0])
}

/// Has `rocr-debug run` start the program, so that neither gdb nor its shell gets the agent.
fn exec_wrapper(options: &[OsString]) -> Result<OsString> {
    let launcher = env::current_exe()?.into_os_string();
    let words = [&[launcher, "run".into()], options, &["--".into()]].concat();
    let quoted = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
    Ok(OsString::from_vec(
        [&b"set exec-wrapper "[..], &quoted].concat(),
    ))
}
