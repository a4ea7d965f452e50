//! `rocr-sim`: runs a program, and its children, on simulated AMD GPUs.

mod topology;

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use rocr_sim_machine::{MACHINE_VARIABLE, MAX_GPUS, Machine, TOPOLOGY_VARIABLE, Unknowns};

const LIBRARY: &str = "librocr_sim.so";
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library"));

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

    /// List the switches of --unknown, each with its values, the default first
    #[arg(long)]
    list_unknowns: bool,

    #[command(flatten)]
    machine: Machine,
}

fn main() -> ExitCode {
    let mut arguments = Arguments::parse();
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
    let mut command = match prepare(&mut arguments) {
        Ok(command) => command,
        Err(error) => {
            eprintln!("rocr-sim: {error:#}");
            return ExitCode::from(125);
        }
    };
    let error = rocr_debug_launcher::exec(&mut command);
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

fn prepare(arguments: &mut Arguments) -> Result<Command> {
    for path in [&mut arguments.machine.truth, &mut arguments.machine.touched]
        .into_iter()
        .flatten()
    {
        // The program may change its directory, and each of its processes appends.
        *path = path::absolute(&*path)?;
        File::create(&*path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let library = rocr_debug_launcher::locate(LIBRARY, EMBEDDED)?;
    let mut command = Command::new(&arguments.command[0]);
    command
        .args(&arguments.command[1..])
        .env(MACHINE_VARIABLE, serde_json::to_string(&arguments.machine)?)
        .env(TOPOLOGY_VARIABLE, topology::publish(&arguments.machine)?)
        .envs(rocr_debug_launcher::preload(&library)?);
    Ok(command)
}
