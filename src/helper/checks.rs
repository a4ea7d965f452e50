//! The agent's side of the helper that checks launches. One serves many, since it keeps the code
//! that it has read.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::check::{Answer, Question};

use super::client::{self, send_code_object};
use super::launcher::{Launcher, Process, why_lost};
use super::protocol::{self, Case, Message, Reply};
use crate::ledger::code_objects::Entry;

/// A helper that has opened more than this makes way for a new one.
const MAX_OBJECTS: usize = 256;
const MAX_OBJECT_BYTES: usize = 512 << 20;

/// The process, as the launch that is being checked has met it.
pub trait Launched {
    /// Reads only what cannot have changed since.
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize;
    fn code_object(&self, id: u64) -> Option<Arc<Entry>>;
    fn snapshot(&self) -> Snapshot;
    fn is_gpus(&self, address: u64) -> bool;
}

struct Running {
    process: Process,
    objects: BTreeSet<u64>,
    bytes: usize,
}

pub struct Checks {
    launcher: Launcher,
    running: Option<Running>,
}

impl Checks {
    /// Nothing starts before the first question.
    pub fn new(launcher: Launcher) -> Self {
        Self {
            launcher,
            running: None,
        }
    }

    /// The answer, or why there is none.
    pub fn ask(&mut self, question: &Question, launched: &dyn Launched) -> Result<Answer, String> {
        let id = question.object.id;
        let has_room = |it: &Running| {
            it.objects.contains(&id)
                || it.objects.len() < MAX_OBJECTS && it.bytes < MAX_OBJECT_BYTES
        };
        let mut running = match self.running.take().filter(has_room) {
            Some(running) => running,
            None => self
                .start()
                .map_err(|error| format!("no helper process could be started: {error}"))?,
        };
        if running.objects.insert(id) {
            running.bytes += launched.code_object(id).map_or(0, |it| it.storage.size);
        }
        let answer =
            converse(&mut running.process, question, launched).map_err(|error| why_lost(&error))?;
        self.running = Some(running);
        Ok(answer)
    }

    fn start(&self) -> io::Result<Running> {
        let mut process = self.launcher.start()?;
        let case = Case {
            is_for_checks: true,
            ..client::case(None)
        };
        protocol::send(process.socket.get_mut(), &case)?;
        Ok(Running {
            process,
            objects: BTreeSet::new(),
            bytes: 0,
        })
    }
}

fn converse(
    helper: &mut Process,
    question: &Question,
    launched: &dyn Launched,
) -> io::Result<Answer> {
    let socket = &mut helper.socket;
    socket.get_mut().restart_clock();
    protocol::send(socket.get_mut(), question)?;
    loop {
        let reply: Reply = match protocol::receive(&mut *socket)? {
            Message::ReadMemory { address, size } => {
                client::memory(size, |bytes| launched.read_memory(address, bytes))
            }
            Message::ReadCodeObject { id } => {
                let entry = launched.code_object(id);
                send_code_object(
                    socket.get_mut(),
                    entry.as_deref().ok_or("it is not loaded".to_owned()),
                )?;
                continue;
            }
            Message::ReadSnapshot => {
                protocol::send_snapshot(socket.get_mut(), &launched.snapshot())?;
                continue;
            }
            Message::IsGpus { address } => Ok(vec![launched.is_gpus(address).into()].into()),
            Message::Checked(answer) => return Ok(*answer),
            _ => Err("it is not known".into()),
        };
        protocol::send(socket.get_mut(), &reply)?;
    }
}
