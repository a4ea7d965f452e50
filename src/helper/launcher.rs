//! Starts a helper, by having the dynamic loader run the agent's own library.

use std::env;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::net::{RecvFlags, SendFlags, Shutdown};
use serde_bytes::ByteBuf;

use super::protocol;
use crate::sys::descriptor::{self, Descriptor};
use crate::sys::loader::{self, Library};
use crate::sys::orphan::{self, Orphan};
use crate::sys::wait::Countdown;
use crate::sys::{environment, maps};

/// How long a helper may work without writing anything.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(40);

/// How the variables start that a helper reads. Others could load the program's tools into it, or
/// be too long to pass on.
const PASSED_ON: [&str; 2] = ["ROCR_DEBUG_", "ROCR_TEST_"];
const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// All that starting a helper takes, gathered at start-up: days later the library's file may have
/// been upgraded, and the environment may be changing.
pub struct Launcher {
    dynamic_loader: PathBuf,
    library_path: PathBuf,
    library: Descriptor,
    build_id: Option<Vec<u8>>,
    environment: Vec<CString>,
}

impl Launcher {
    /// Gathers it. What is lacking is told when a helper is needed.
    pub fn new() -> Self {
        let loaded = Library::all();
        let path_of = |name: &str| {
            let is_named = |path: &&PathBuf| {
                path.file_name()
                    .is_some_and(|it| it.as_encoded_bytes().starts_with(name.as_bytes()))
            };
            loaded.iter().map(|library| &library.path).find(is_named)
        };
        // A program may bring a loader and a libc of its own, and those work only together.
        let needed = ["libc.so", "libgcc_s.so"]
            .into_iter()
            .filter_map(|name| path_of(name)?.parent());
        let given = env::var_os(SEARCH_PATH).filter(|list| !list.is_empty());
        let directories = given
            .iter()
            .flat_map(env::split_paths)
            .chain(needed.map(PathBuf::from));
        let search_path = env::join_paths(directories).map(|list| (SEARCH_PATH.into(), list));
        let ours = Library::ours().and_then(|ours| match ours.path.is_absolute() {
            true => Some(ours.path),
            false => maps::file_at(ours.base as u64),
        });
        let is_passed_on = |name: &[u8]| PASSED_ON.iter().any(|it| name.starts_with(it.as_bytes()));
        let variables = env::vars_os().filter(|(name, _)| is_passed_on(name.as_encoded_bytes()));
        let launcher = Self {
            dynamic_loader: path_of("ld-").cloned().unwrap_or_default(),
            library_path: ours.unwrap_or_default(),
            library: Descriptor::none(),
            build_id: loader::our_build_id(),
            environment: variables
                .chain(search_path)
                .filter_map(|(name, value)| environment::entry(name, value))
                .collect(),
        };
        let _ = launcher
            .library
            .get_or_open(|| File::open(&launcher.library_path));
        launcher
    }

    /// Starts one, and waits until it has named its build.
    pub(super) fn start(&self) -> io::Result<Process> {
        let library = self
            .library
            .get_or_open(|| File::open(&self.library_path))?;
        let (ours, theirs) = UnixStream::pair()?;
        let (ours, theirs) = (Descriptor::new(ours)?, Descriptor::new(theirs)?);
        let loader = CString::new(self.dynamic_loader.clone().into_os_string().into_vec())?;
        let arguments = vec![loader, c"/proc/self/fd/1".into()];
        let orphan = orphan::spawn(
            arguments,
            self.environment.clone(),
            [theirs.get()?, library],
        )?;
        drop(theirs);

        let socket = Socket {
            file: ours,
            limit: Countdown::new(SILENCE_LIMIT),
        };
        let mut process = Process {
            socket: BufReader::new(socket),
            orphan,
        };
        let build_id: ByteBuf = protocol::receive(&mut process.socket).map_err(|_| {
            let unknown = || io::Error::other("it ended at once");
            process.orphan.failure().unwrap_or_else(unknown)
        })?;
        if Some(build_id.into_vec()) != self.build_id {
            return Err(io::Error::other(format!(
                "{} has been replaced",
                self.library_path.display()
            )));
        }
        Ok(process)
    }
}

/// A running helper, which ends when this is dropped.
pub struct Process {
    pub socket: BufReader<Socket>,
    orphan: Orphan,
}

impl Drop for Process {
    fn drop(&mut self) {
        // A child that the program has forked meanwhile would keep the socket open.
        let socket = self.socket.get_ref().file.get();
        let _ = socket.map(|socket| rustix::net::shutdown(socket, Shutdown::Both));
    }
}

/// Our end of the socket. Waiting for the helper counts against one limit.
pub struct Socket {
    file: Descriptor,
    limit: Countdown,
}

impl Socket {
    /// Gives the helper its whole time again.
    pub fn restart_clock(&mut self) {
        self.limit = Countdown::new(SILENCE_LIMIT);
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        descriptor::when_ready(
            &|| self.file.get(),
            PollFlags::IN,
            &mut self.limit,
            |socket| {
                rustix::net::recv(socket, &mut *buffer, RecvFlags::DONTWAIT).map(|(count, _)| count)
            },
        )
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        descriptor::when_ready(
            &|| self.file.get(),
            PollFlags::OUT,
            &mut self.limit,
            |socket| rustix::net::send(socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
        )
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Why a helper is lost, in words for a report.
pub fn why_lost(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::TimedOut => format!(
            "the helper process took more than {} s",
            SILENCE_LIMIT.as_secs()
        ),
        _ if error.raw_os_error() == Some(libc::EBADF) => {
            "the program closed the agent's descriptors".into()
        }
        _ => "the helper process crashed, or ran out of memory".into(),
    }
}
