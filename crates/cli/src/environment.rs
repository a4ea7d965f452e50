//! `rocr-debug environment`, from which `rocr_debug.enable()` learns what `run` would set.

use std::ffi::OsString;
use std::io::{self, Write};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use anyhow::Result;
use rocr_debug_snapshot::options::{Options, USAGE};

use crate::{UsageError, agent};

/// What to load the agent with.
#[derive(clap::Args)]
pub struct Arguments {
    /// Print only `same` or `other`: whether the inherited options include these already
    #[arg(long)]
    compare: bool,
    /// The agent's options
    #[arg(last = true)]
    options: Vec<OsString>,
}

/// Prints each variable's name and value, with a NUL after either.
pub fn main(Arguments { compare, options }: Arguments) -> Result<ExitCode> {
    let asked = agent::check(&agent::option_string(&options)?)?;
    if asked.help {
        return Err(UsageError(USAGE.into()).into());
    }
    let mut out = io::stdout().lock();
    if compare {
        let is_same = adds_nothing(asked, Options::from_environment().0);
        out.write_all(if is_same { b"same" } else { b"other" })?;
    } else {
        for (name, value) in agent::environment(&options)? {
            out.write_all(&[name.as_bytes(), b"\0", value.as_bytes(), b"\0"].concat())?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn adds_nothing(mut asked: Options, mut inherited: Options) -> bool {
    /// Takes both lists, in which an option that is given again appears again.
    fn is_within<T: PartialEq>(asked: &mut Vec<T>, inherited: &mut Vec<T>) -> bool {
        let inherited = mem::take(inherited);
        asked.drain(..).all(|it| inherited.contains(&it))
    }
    is_within(&mut asked.library_paths, &mut inherited.library_paths)
        && is_within(&mut asked.suppressions, &mut inherited.suppressions)
        && asked == inherited
}
