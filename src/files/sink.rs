//! Something to write to, which may be full, closed, or read by nobody.

use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::sys::descriptor::{self, Descriptor};
use crate::sys::thread::{self, Failure};

/// A standard stream, or a file of ours.
#[derive(Clone)]
pub enum Sink {
    /// The program's.
    Stdout,
    /// The program's.
    Stderr,
    /// Ours.
    File(Arc<Descriptor>),
}

impl Sink {
    /// Takes a file over.
    pub fn file(file: impl Into<OwnedFd>) -> io::Result<Self> {
        Ok(Self::File(Arc::new(Descriptor::new(file)?)))
    }

    /// The standard stream that goes to this file. Written any other way, the file would have the
    /// program's next line on top of the report.
    pub(super) fn stream_behind(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        [Self::Stderr, Self::Stdout].into_iter().find(|stream| {
            let status = stream
                .descriptor()
                .and_then(|it| Ok(rustix::fs::fstat(it)?));
            status.is_ok_and(|it| (it.st_dev, it.st_ino) == (file.dev(), file.ino()))
        })
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        match self {
            Self::Stdout => Ok(rustix::stdio::stdout()),
            Self::Stderr => Ok(rustix::stdio::stderr()),
            Self::File(file) => file.get(),
        }
    }

    /// Whether the program has left it alone.
    pub fn is_open(&self) -> bool {
        self.descriptor().is_ok()
    }

    /// Whether a person is likely to be reading it.
    pub fn is_terminal(&self) -> bool {
        self.descriptor().is_ok_and(|it| it.is_terminal())
    }

    /// Writes from a thread of ours, since a closed or full pipe would end or hang the caller.
    /// With no thread to be had, which may be the very message, it writes only if that is safe.
    pub fn write(&self, bytes: Vec<u8>, limit: Duration) -> io::Result<()> {
        let (sink, bytes) = (self.clone(), Arc::new(bytes));
        let write = move || descriptor::write_all(&|| sink.descriptor(), &bytes, limit);
        match thread::within(limit, write.clone()) {
            Ok(written) => written,
            Err(Failure::NoThread(_)) if self.descriptor().is_ok_and(descriptor::can_write_now) => {
                write()
            }
            Err(why) => Err(io::Error::new(ErrorKind::TimedOut, why)),
        }
    }

    pub(super) fn truncate(&self) -> io::Result<()> {
        Ok(rustix::fs::ftruncate(self.descriptor()?, 0)?)
    }
}
