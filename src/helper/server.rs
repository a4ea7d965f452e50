//! The helper's side: what the agent's library does when it is run as a program.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rocr_debug_report::check::{self, Checker};
use rocr_debug_report::code::disassembler;
use rocr_debug_snapshot::target::{SharedBytes, Target};
use rocr_debug_snapshot::{CodeObject, Snapshot};
use rustix::event::PollFlags;
use rustix::process::DumpableBehavior;
use rustix::stdio;
use serde_bytes::ByteBuf;

use super::protocol::{self, CHUNK, Case, Message, Reply};
use super::report_writer::ReportWriter;
use crate::sys::{descriptor, loader, thread};

/// Serves the agent at descriptor 0, until that hangs up.
pub fn serve() -> io::Result<()> {
    thread::rename(c"rocr-debug-help");
    // Short of memory, the kernel is to end the helper and not the program.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    // It holds the program's memory, and a crash is to leave no core among the user's files.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if let Ok(null) = File::options().write(true).open("/dev/null") {
        // It has taken descriptor 2, which must stay taken.
        stdio::dup2_stdout(&null)?;
        std::mem::forget(null);
    }
    let socket = UnixStream::from(stdio::stdin().try_clone_to_owned()?);
    // The agent cannot kill what is not its child, so a thread that is stuck ends with this one.
    let work = move || {
        let _hang_up = HangUp(&socket);
        perform_tasks(&socket)
    };
    let Ok(_worker) = thread::spawn(c"rocr-debug-help", work) else {
        return perform_tasks(&UnixStream::from(stdio::stdin().try_clone_to_owned()?));
    };
    descriptor::poll([Some(stdio::stdin())], PollFlags::RDHUP, Duration::MAX);
    Ok(())
}

/// Ends the conversation, and with it the process, even on a panic.
struct HangUp<'a>(&'a UnixStream);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

fn perform_tasks(socket: &UnixStream) -> io::Result<()> {
    protocol::send(
        socket,
        &ByteBuf::from(loader::our_build_id().unwrap_or_default()),
    )?;
    let mut input = BufReader::new(socket);
    let Case {
        undiagnosed,
        comgr,
        runtime,
        is_for_checks,
    } = protocol::receive(&mut input)?;
    let snapshot = (!is_for_checks)
        .then(|| protocol::receive_snapshot(&mut input))
        .transpose()?;
    // SAFETY: the program has loaded this library too. A later search for its soname finds it.
    let _comgr = comgr.map(|path| unsafe { libloading::Library::new(path) });
    runtime
        .as_deref()
        .into_iter()
        .for_each(disassembler::look_beside);

    let program = Program {
        socket,
        input: RefCell::new(input),
        pid: snapshot.as_ref().map(|it| it.process.pid),
    };
    let Some(snapshot) = snapshot else {
        return check_launches(&program);
    };
    let mut writer = ReportWriter::new(&snapshot, &program, undiagnosed);
    loop {
        let task = protocol::receive(&mut *program.input.borrow_mut())?;
        let mut out = BufWriter::with_capacity(CHUNK, &program);
        let outcome = writer.perform(&task, &mut out);
        out.flush()?;
        protocol::send(socket, &Message::Done(outcome))?;
    }
}

fn check_launches(program: &Program) -> io::Result<()> {
    let mut checker = Checker::new(program);
    loop {
        let question = protocol::receive(&mut *program.input.borrow_mut())?;
        protocol::send(
            program.socket,
            &Message::Checked(Box::new(checker.answer(&question))),
        )?;
    }
}

/// The program, as reached through its agent.
struct Program<'a> {
    socket: &'a UnixStream,
    input: RefCell<BufReader<&'a UnixStream>>,
    pid: Option<u32>,
}

impl Program<'_> {
    fn ask(&self, question: &Message) -> Reply {
        protocol::send(self.socket, question)
            .and_then(|()| protocol::receive(&mut *self.input.borrow_mut()))
            .map_err(|error| error.to_string())?
    }
}

impl Target for Program<'_> {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        for part in buffer.chunks_mut(CHUNK) {
            let (address, size) = (address.wrapping_add(done as u64), part.len());
            let bytes = self
                .ask(&Message::ReadMemory { address, size })
                .unwrap_or_default();
            part[..bytes.len()].copy_from_slice(&bytes);
            done += bytes.len();
            if bytes.len() < size {
                break;
            }
        }
        done
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        let file = protocol::send(self.socket, &Message::ReadCodeObject { id: object.id })
            .and_then(|()| protocol::receive_file(&mut *self.input.borrow_mut()));
        Ok(Arc::new(file.map_err(|error| error.to_string())??))
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        let value = self.ask(&Message::ReadVariable { name: name.into() });
        Some(OsString::from_vec(value.ok()?.into_vec()))
    }

    fn executable(&self) -> Option<PathBuf> {
        Some(format!("/proc/{}/exe", self.pid?).into())
    }
}

impl check::Process for Program<'_> {
    fn snapshot(&self) -> Option<Snapshot> {
        protocol::send(self.socket, &Message::ReadSnapshot).ok()?;
        protocol::receive_snapshot(&mut *self.input.borrow_mut()).ok()
    }

    fn is_gpus(&self, address: u64) -> bool {
        !self
            .ask(&Message::IsGpus { address })
            .is_ok_and(|it| it[..] == [0])
    }
}

impl Write for &Program<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(CHUNK)];
        protocol::send(self.socket, &Message::Output(part.to_vec().into())).map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
