//! `rocr-debug dump`: has a running program report all its waves and go on.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rocr_debug_host::dump_request::{self, REPLY_END, REPLY_FILE, ThreadName};

const POLL: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The process, which must have loaded the agent and started the runtime
    pid: u32,
    /// How long to wait for the report to be written
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
}

pub fn main(Arguments { pid, timeout }: Arguments) -> Result<ExitCode> {
    let deadline = Instant::now() + Duration::from_secs(timeout.into());
    let pause = || {
        ensure!(
            Instant::now() < deadline,
            "process {pid} has not reported within {timeout} s; it will if it is only stopped or slow"
        );
        thread::sleep(POLL);
        Ok(())
    };
    let (agent, before) = ReportingThread::find(pid)?;
    let unreachable = || format!("cannot reach the agent in process {pid}");
    let pipe = before.pipe;
    let ask = |request| agent.ask(pipe, request).with_context(unreachable);

    let Some(replies) = agent.reply_file().with_context(unreachable)? else {
        ask(dump_request::DUMP)?;
        // The thread is gone if the program ended after the report.
        while agent.name() == Some(before) {
            pause()?;
        }
        return Ok(tell_where_it_is(pid));
    };
    while replies.try_lock().is_err() {
        pause()
            .map_err(|_| anyhow!("another `rocr-debug dump` is still waiting for process {pid}"))?;
    }
    let before = agent.name();
    replies.set_len(0)?;
    ask(dump_request::DUMP_AND_REPLY)?;
    let text = loop {
        let now = agent.name();
        if let Some(text) = reply(&replies)? {
            break text;
        }
        // The limit holds for the reply too.
        if now != before && agent.limits_file_size() {
            return Ok(tell_where_it_is(pid));
        }
        ensure!(
            now.is_some(),
            "process {pid} ended, or shut the runtime down, before it had reported"
        );
        pause()?;
    };
    // The file takes up the program's memory.
    replies.set_len(0)?;
    drop(replies);
    ensure!(
        !text.is_empty(),
        "process {pid} could not make a report; its stderr says why"
    );
    io::stdout().write_all(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn tell_where_it_is(pid: u32) -> ExitCode {
    println!(
        "Asked process {pid} for a report. It is on that process's stderr, or in its --output."
    );
    ExitCode::SUCCESS
}

fn reply(replies: &File) -> io::Result<Option<Vec<u8>>> {
    let (size, mut last) = (replies.metadata()?.len(), [0]);
    replies.read_at(&mut last, size.saturating_sub(1))?;
    if last != [REPLY_END] {
        return Ok(None);
    }
    let mut contents = vec![0; size as usize];
    replies.read_exact_at(&mut contents, 0)?;
    Ok(dump_request::last_reply(&contents).map(<[u8]>::to_vec))
}

/// The agent's thread, by its directory in `/proc`.
struct ReportingThread(PathBuf);

impl ReportingThread {
    fn find(pid: u32) -> Result<(Self, ThreadName)> {
        let threads = fs::read_dir(format!("/proc/{pid}/task"))
            .with_context(|| format!("cannot look at process {pid}"))?;
        let mut threads = threads.flatten().map(|thread| Self(thread.path()));
        match threads.find_map(|thread| thread.name().map(|name| (thread, name))) {
            Some(found) => Ok(found),
            None => bail!(
                "the agent is not running in process {pid}, which was left alone. \
                 Start the program with `rocr-debug run`; the agent starts with the first GPU call"
            ),
        }
    }

    fn name(&self) -> Option<ThreadName> {
        ThreadName::parse(&fs::read_to_string(self.0.join("comm")).ok()?)
    }

    fn limits_file_size(&self) -> bool {
        let limits = fs::read_to_string(self.0.join("limits")).unwrap_or_default();
        let limit = limits
            .lines()
            .find_map(|line| line.strip_prefix("Max file size"));
        limit.is_some_and(|limit| !limit.trim_start().starts_with("unlimited"))
    }

    fn reply_file(&self) -> io::Result<Option<File>> {
        let link = PathBuf::from(format!("/memfd:{REPLY_FILE} (deleted)"));
        let descriptors = fs::read_dir(self.0.join("fd"))?.flatten();
        let mut replies = descriptors
            .map(|descriptor| descriptor.path())
            .filter(|path| fs::read_link(path).is_ok_and(|target| target == link));
        let open = |path| File::options().read(true).write(true).open(path);
        replies.next().map(open).transpose()
    }

    fn ask(&self, pipe: u32, request: u8) -> Result<()> {
        let pipe = self.0.join(format!("fd/{pipe}"));
        ensure!(
            fs::metadata(&pipe)?.file_type().is_fifo(),
            "the program has closed the agent's pipe"
        );
        Ok(File::options()
            .write(true)
            .open(pipe)?
            .write_all(&[request])?)
    }
}
