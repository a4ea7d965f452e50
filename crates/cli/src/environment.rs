//! `rocr-debug environment`, from which `rocr_debug.enable()` learns what `run` would set.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent;

/// What to load the agent with.
#[derive(clap::Args)]
pub struct Arguments {
    /// The agent's options
    #[arg(last = true)]
    options: Vec<OsString>,
}

/// Prints each variable's name and value, with a NUL after either.
pub fn main(Arguments { options }: Arguments) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    for (name, value) in agent::environment(&options)? {
        out.write_all(&[name.as_bytes(), b"\0", value.as_bytes(), b"\0"].concat())?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
