//! The agent's side: sets a helper its tasks, and makes do if that fails.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use rocr_debug_snapshot::target::Target;
use rocr_debug_snapshot::{Missing, Snapshot};
use serde::de::DeserializeOwned;

use super::launcher::{Launcher, Process, why_lost};
use super::protocol::{self, CHUNK, Case, Message, Reply, Task};
use super::report_writer::ReportWriter;
use crate::capture::LiveProcess;
use crate::ledger::code_objects::Entry;
use crate::sys::{allocator, environment, maps};

/// What decoding the waves in this process may need, beside a few times their save areas.
const ROOM_TO_DECODE: usize = 64 << 20;

/// The helper for one capture, or what stands in for it.
pub struct Helper<'a> {
    snapshot: &'a Snapshot,
    target: &'a LiveProcess,
    launcher: &'a Launcher,
    progress: fn(),
    state: State<'a>,
    /// Why the diagnosis has been given up.
    undiagnosed: Option<Missing>,
}

enum State<'a> {
    NotStarted,
    Running(Process),
    /// No helper can be started. Without a diagnosis, the work is safe enough to do here.
    InProcess(Box<ReportWriter<'a>>),
    Lost(String),
}

/// How a task ended that the helper has seen through.
type Outcome = Result<(), String>;

impl<'a> Helper<'a> {
    /// Nothing starts before the first task. `progress` is called on each sign of life.
    pub fn new(
        snapshot: &'a Snapshot,
        target: &'a LiveProcess,
        launcher: &'a Launcher,
        progress: fn(),
    ) -> Self {
        Self {
            snapshot,
            target,
            launcher,
            progress,
            state: State::NotStarted,
            undiagnosed: None,
        }
    }

    /// Writes what the task asks for, in pieces as large as a brief report, or says why not.
    pub fn write(&mut self, task: &Task, out: &mut dyn Write) -> Outcome {
        loop {
            (self.progress)();
            match &mut self.state {
                State::NotStarted => self.state = self.start(),
                State::Lost(why) => return Err(why.clone()),
                State::InProcess(writer) => {
                    let mut out = BufWriter::with_capacity(CHUNK, out);
                    writer.perform(task, &mut out)?;
                    return out.flush().map_err(|error| error.to_string());
                }
                State::Running(helper) => {
                    let mut has_written = false;
                    let write = |bytes: &[u8]| {
                        has_written = true;
                        (self.progress)();
                        out.write_all(bytes)
                    };
                    let why = match converse(helper, self.target, task, write) {
                        Ok(outcome) => return outcome,
                        Err(error) => why_lost(&error),
                    };
                    self.state = self.after_losing_helper(&why);
                    if has_written {
                        return Err(why);
                    }
                }
            }
        }
    }

    /// Whether the first helper has been lost, and another has taken or will take its place.
    pub fn has_fallen_back(&self) -> bool {
        self.undiagnosed.is_some()
    }

    /// What the task writes, whole.
    pub fn bytes(&mut self, task: &Task) -> Result<Vec<u8>, String> {
        let mut out = allocator::Buffer::default();
        self.write(task, &mut out).map(|()| out.0)
    }

    /// The value that the task writes.
    pub fn value<T: DeserializeOwned>(&mut self, task: &Task) -> Result<T, String> {
        protocol::receive(&self.bytes(task)?[..]).map_err(|error| error.to_string())
    }

    fn start(&mut self) -> State<'a> {
        let mut helper = match self.launcher.start() {
            Ok(helper) => helper,
            Err(error) => return self.without_helper(&error),
        };
        let case = case(self.undiagnosed.clone());
        let socket = helper.socket.get_mut();
        (self.progress)();
        match protocol::send(&mut *socket, &case)
            .and_then(|()| protocol::send_snapshot(socket, self.snapshot))
        {
            Ok(()) => State::Running(helper),
            Err(error) => self.after_losing_helper(&why_lost(&error)),
        }
    }

    /// A second helper gets the same snapshot, but only to list its waves.
    fn after_losing_helper(&mut self, why: &str) -> State<'a> {
        match self.undiagnosed.replace(undiagnosed(why)) {
            None => State::NotStarted,
            Some(_) => State::Lost(why.to_owned()),
        }
    }

    fn without_helper(&self, error: &io::Error) -> State<'a> {
        let why = format!("no helper process could be started: {error}");
        let (snapshot, target) = (self.snapshot, self.target);
        let areas = snapshot.queues.iter().flat_map(|it| &it.state.save_areas);
        let needed = ROOM_TO_DECODE + 4 * areas.map(|area| area.bytes.len()).sum::<usize>();
        match allocator::zeroed(needed) {
            Ok(_) => State::InProcess(Box::new(ReportWriter::new(
                snapshot,
                target,
                Some(undiagnosed(&why)),
            ))),
            Err(no_memory) => State::Lost(format!("{no_memory}, and {why}")),
        }
    }
}

pub(super) fn case(undiagnosed: Option<Missing>) -> Case {
    let library = |start: &[u8]| {
        let is_named = |it: &PathBuf| {
            it.file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(start))
        };
        let mappings = undiagnosed.is_none().then(maps::read)?.ok()?;
        mappings.map(|mapping| mapping.name).find(is_named)
    };
    Case {
        comgr: library(b"libamd_comgr"),
        runtime: library(b"libhsa-runtime64"),
        undiagnosed,
        is_for_checks: false,
    }
}

pub(super) fn memory(size: usize, read: impl FnOnce(&mut [u8]) -> usize) -> Reply {
    let mut bytes = vec![0; size.min(CHUNK)];
    let count = read(&mut bytes);
    bytes.truncate(count);
    Ok(bytes.into())
}

pub(super) fn send_code_object(out: impl Write, entry: Result<&Entry, String>) -> io::Result<()> {
    let file = || entry.as_ref().map(|it| &it.storage).map_err(String::clone);
    let read = |offset, chunk: &mut [u8]| file()?.read(offset, chunk);
    protocol::send_file(out, file().map(|it| it.size), read)
}

fn undiagnosed(why: &str) -> Missing {
    Missing::new("diagnosis", why)
}

/// Fails if the helper is lost. If `write` fails, the rest of the output is dropped.
fn converse(
    helper: &mut Process,
    target: &LiveProcess,
    task: &Task,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Outcome> {
    let (socket, mut written) = (&mut helper.socket, Ok(()));
    socket.get_mut().restart_clock();
    protocol::send(socket.get_mut(), task)?;
    loop {
        let reply: Reply = match protocol::receive(&mut *socket)? {
            Message::ReadMemory { address, size } => {
                memory(size, |bytes| target.read_memory(address, bytes))
            }
            Message::ReadCodeObject { id } => {
                send_code_object(socket.get_mut(), target.entry(id))?;
                continue;
            }
            Message::ReadSnapshot | Message::IsGpus { .. } | Message::Checked(_) => {
                Err("no launch is being checked".into())
            }
            Message::ReadVariable { name } => environment::get(&name)
                .map(Into::into)
                .ok_or_else(|| "it is not set".to_owned()),
            Message::Output(bytes) => {
                written = written.and_then(|()| write(&bytes));
                // After a failure nothing renews the time, so the helper's work stays bounded.
                written
                    .iter()
                    .for_each(|()| socket.get_mut().restart_clock());
                continue;
            }
            Message::Done(outcome) => return Ok(written.map_err(|it| it.to_string()).and(outcome)),
        };
        protocol::send(socket.get_mut(), &reply)?;
    }
}
