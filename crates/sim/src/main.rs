//! `rocr-sim`: runs a program, and its children, on simulated AMD GPUs.

mod topology;

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};
use rocr_sim_machine::{MACHINE_VARIABLE, MAX_GPUS, Machine, TOPOLOGY_VARIABLE, Unknowns};

const LIBRARY: &str = "librocr_sim.so";

/// Runs a program on simulated AMD GPUs under the real ROCm runtime
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The program and its arguments
    #[arg(
        value_name = "CMD",
        required_unless_present = "list_unknowns",
        trailing_var_arg = true
    )]
    command: Vec<OsString>,

    /// List the switches of --unknown, each with its readings, the default first
    #[arg(long)]
    list_unknowns: bool,

    #[command(flatten)]
    machine: Machine,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.list_unknowns {
        for (switch, readings) in Unknowns::switches() {
            println!("{switch} {}", readings.join(" "));
        }
        return ExitCode::SUCCESS;
    }
    if arguments.machine.isas.len() > MAX_GPUS {
        let message = format!("a machine holds at most {MAX_GPUS} GPUs");
        let kind = clap::error::ErrorKind::TooManyValues;
        Arguments::command().error(kind, message).exit();
    }
    // The statuses are those of env(1).
    let mut command = match prepare(&arguments) {
        Ok(command) => command,
        Err(error) => {
            eprintln!("rocr-sim: {error:#}");
            return ExitCode::from(125);
        }
    };
    let error = command.exec();
    eprintln!(
        "rocr-sim: cannot run {}: {error}",
        command.get_program().display()
    );
    ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    })
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    let mut command = Command::new(&arguments.command[0]);
    command
        .args(&arguments.command[1..])
        .env(MACHINE_VARIABLE, serde_json::to_string(&arguments.machine)?)
        .env(TOPOLOGY_VARIABLE, topology::publish(&arguments.machine)?);

    // LD_PRELOAD splits at spaces and has no quoting; the library search path does not.
    let library = library()?;
    let path = library.as_os_str().as_bytes();
    ensure!(
        !path.contains(&b':'),
        "cannot preload {}: its path has a colon",
        library.display()
    );
    match library.parent() {
        Some(directory) if path.contains(&b' ') => {
            prepend(&mut command, "LD_LIBRARY_PATH", directory.into());
            prepend(&mut command, "LD_PRELOAD", LIBRARY.into());
        }
        _ => prepend(&mut command, "LD_PRELOAD", library.into()),
    }
    Ok(command)
}

fn prepend(command: &mut Command, variable: &str, mut list: OsString) {
    if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
        list.push(":");
        list.push(rest);
    }
    command.env(variable, list);
}

/// The driver library: beside this program in a build tree, under `lib` when installed.
fn library() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find this program's own path")?;
    [".", "../lib/rocr-sim"]
        .iter()
        .find_map(|directory| {
            program
                .with_file_name(directory)
                .join(LIBRARY)
                .canonicalize()
                .ok()
        })
        .with_context(|| {
            format!(
                "{LIBRARY} is neither beside {} nor in ../lib/rocr-sim",
                program.display()
            )
        })
}
