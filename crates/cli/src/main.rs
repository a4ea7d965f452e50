//! Runs programs under the ROCr debug agent and reads its reports.

mod agent;
mod bundle;
mod doctor;
mod driver;
mod dump;
mod environment;
mod gdb;
mod libraries;
mod manual;
mod merge;
mod run;
mod runtime;
mod selftest;
mod show;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Explains AMD GPU faults, traps and hangs: which kernel, line, thread and buffer
#[derive(Parser)]
#[command(name = "rocr-debug", version)]
enum Command {
    /// Run a program with the agent loaded
    Run(run::Arguments),
    /// Print a report again from a core file or from JSON
    Show(show::Arguments),
    /// Group the reports of many ranks by bug
    Merge(merge::Arguments),
    /// Have a running program report what its GPU is doing, and keep running
    Dump(dump::Arguments),
    /// Debug a new or a running program in gdb, with commands for the GPU
    Gdb(gdb::Arguments),
    /// Check this machine, and say what a report will contain here
    Doctor(doctor::Arguments),
    /// Make the GPU fault on purpose, and check the reports against the truth
    Selftest(selftest::Arguments),
    /// Build, pack and inspect bundles of device code
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manual(manual::Arguments),
    /// Print the variables that load the agent
    #[command(hide = true)]
    Environment(environment::Arguments),
}

/// A mistake in the command line. It gives exit status 2, as those that clap finds do.
#[derive(Debug)]
struct UsageError(String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(arguments) => run::main(arguments),
        Command::Show(arguments) => show::main(arguments),
        Command::Merge(arguments) => merge::main(arguments),
        Command::Dump(arguments) => dump::main(arguments),
        Command::Gdb(arguments) => gdb::main(arguments),
        Command::Doctor(arguments) => doctor::main(arguments),
        Command::Selftest(arguments) => selftest::main(arguments),
        Command::Bundle(command) => bundle::main(command),
        Command::Manual(arguments) => manual::main(arguments),
        Command::Environment(arguments) => environment::main(arguments),
    };
    outcome.unwrap_or_else(|error| {
        let kind = error.downcast_ref().map(io::Error::kind);
        if kind == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("rocr-debug: {error:#}");
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}
