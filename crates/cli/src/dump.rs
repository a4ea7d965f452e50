//! `rocr-debug dump`: has a running program report all its waves and go on.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rocr_debug_report::beacon::{Beacon, DUMP_REQUEST};

const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The process, which must have loaded the agent and started the runtime
    pid: u32,
    /// How long to wait for the report to be written
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
}

pub fn main(Arguments { pid, timeout }: Arguments) -> anyhow::Result<ExitCode> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .with_context(|| format!("cannot look at process {pid}"))?;
    let mut threads = threads.flatten().map(|thread| thread.path());
    let Some((thread, before)) =
        threads.find_map(|thread| Some((thread.clone(), beacon(&thread)?)))
    else {
        bail!(
            "the agent is not running in process {pid}, which was left alone. \
             Start the program with `rocr-debug run`; the agent starts with the first GPU call"
        );
    };
    wake(thread.join(format!("fd/{}", before.pipe)))
        .with_context(|| format!("cannot reach the agent in process {pid}"))?;

    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    // The thread is gone if the program ended after the report.
    while beacon(&thread) == Some(before) {
        ensure!(
            Instant::now() < deadline,
            "process {pid} has not reported within {timeout} s; it will if it is only stopped or slow"
        );
        thread::sleep(POLL);
    }
    println!(
        "Asked process {pid} for a report. It is on that process's stderr, or in its --output."
    );
    Ok(ExitCode::SUCCESS)
}

fn beacon(thread: &Path) -> Option<Beacon> {
    Beacon::parse(&fs::read_to_string(thread.join("comm")).ok()?)
}

fn wake(pipe: PathBuf) -> anyhow::Result<()> {
    ensure!(
        fs::metadata(&pipe)?.file_type().is_fifo(),
        "the program has closed the agent's pipe"
    );
    Ok(OpenOptions::new()
        .write(true)
        .open(pipe)?
        .write_all(&[DUMP_REQUEST])?)
}
