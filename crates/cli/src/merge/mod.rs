//! `rocr-debug merge`: many ranks' reports, grouped by bug.

mod bug;
mod files;
mod job;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use rocr_debug_report::printable;

use crate::libraries::LibraryPaths;
use job::Job;

/// No job comes near this many ranks, so a report that claims more is damaged.
const MAX_RANKS: u32 = 1 << 22;

/// What to merge.
#[derive(clap::Args)]
pub struct Arguments {
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
    /// How many ranks the job had, if its launcher did not tell them
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=MAX_RANKS.into()))]
    ranks: Option<u32>,
    #[command(flatten)]
    libraries: LibraryPaths,
    /// JSON reports, or directories to search for them
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
}

/// Prints each bug once. It fails only if no report at all could be read.
pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (reports, skipped) = files::read_all(&arguments.paths, &arguments.libraries.0)?;
    for files::Skipped { file, why } in &skipped {
        eprintln!(
            "rocr-debug: skipped {}: {}",
            printable(file),
            printable(why)
        );
    }
    ensure!(
        !reports.is_empty(),
        "found no report; `rocr-debug run --json=FILE` writes them"
    );
    let job = Job::new(reports, skipped, arguments.ranks);
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&job)?)?;
    } else {
        text::write(&job, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
