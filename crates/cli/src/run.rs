//! `rocr-debug run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::{Command, ExitCode};

use anyhow::Result;
use rocr_debug_snapshot::options::USAGE;

use crate::{UsageError, agent};

/// The agent parses its own options, so clap only collects the words.
#[derive(clap::Args)]
#[command(
    override_usage = "rocr-debug run [OPTIONS] -- COMMAND [ARGUMENT]...",
    help_template = "{about}\n\n{usage-heading} {usage}{after-help}",
    after_help = USAGE
)]
pub struct Arguments {
    /// The program to run, and its arguments
    #[arg(
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "COMMAND"
    )]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

/// Splits `[OPTIONS] -- COMMAND...`. Without options the `--` is not needed, and clap drops it.
pub fn split(words: &[OsString]) -> Result<(&[OsString], &[OsString]), UsageError> {
    let has_options = words
        .first()
        .is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let (options, command) = match words.iter().position(|word| word == "--") {
        _ if !has_options => (&[][..], words),
        Some(separator) => (&words[..separator], &words[separator + 1..]),
        None => (words, &[][..]),
    };
    match command {
        [] => Err(UsageError("name the command to run, after `--`".into())),
        _ => Ok((options, command)),
    }
}

/// Replaces this process with the command, so that its pid and exit status are its own.
pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (options, command) = split(&arguments.words)?;
    let mut program = Command::new(&command[0]);
    program
        .args(&command[1..])
        .envs(agent::environment(options)?);
    let error = rocr_debug_launcher::exec(&mut program);
    eprintln!("rocr-debug: cannot run {:?}: {error}", command[0]);
    // The statuses that a shell gives.
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    }))
}
