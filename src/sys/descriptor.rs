//! Descriptors in a table that is the program's: it may close ours, reuse their numbers, or leave
//! no number free.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::pipe::PipeFlags;

use super::wait::Countdown;

const NONE: RawFd = -1;
/// In a program that closed its standard streams, what it prints must not land in our file.
const LOWEST: RawFd = libc::STDERR_FILENO + 1;

/// A descriptor of ours, which is used or closed only while it still leads to the same file.
pub struct Descriptor {
    number: AtomicI32,
    device: AtomicU64,
    inode: AtomicU64,
}

impl Descriptor {
    /// One that is not open yet.
    pub const fn none() -> Self {
        Self {
            number: AtomicI32::new(NONE),
            device: AtomicU64::new(0),
            inode: AtomicU64::new(0),
        }
    }

    /// Takes a file over.
    pub fn new(file: impl Into<OwnedFd>) -> io::Result<Self> {
        let descriptor = Self::none();
        descriptor.set(file).map(|()| descriptor)
    }

    /// Takes a file over, in place of the one before.
    pub fn set(&self, file: impl Into<OwnedFd>) -> io::Result<()> {
        let mut file = file.into();
        if file.as_raw_fd() < LOWEST {
            file = rustix::io::fcntl_dupfd_cloexec(&file, LOWEST)?;
        }
        let status = rustix::fs::fstat(&file)?;
        // The new file has the old number only if the program has closed that.
        if self.number.load(SeqCst) != file.as_raw_fd() {
            self.close();
        }
        self.device.store(status.st_dev, SeqCst);
        self.inode.store(status.st_ino, SeqCst);
        self.number.store(file.into_raw_fd(), SeqCst);
        Ok(())
    }

    /// The descriptor, unless the program has closed it. Safe in a signal handler.
    pub fn get(&self) -> io::Result<BorrowedFd<'_>> {
        let number = Some(self.number.load(SeqCst)).filter(|&number| number != NONE);
        // SAFETY: `fstat` is harmless on any number, and it is handed out only if it is ours.
        let file = unsafe { BorrowedFd::borrow_raw(number.ok_or(Errno::BADF)?) };
        let status = rustix::fs::fstat(file)?;
        let is_ours =
            (status.st_dev, status.st_ino) == (self.device.load(SeqCst), self.inode.load(SeqCst));
        Ok(is_ours.then_some(file).ok_or(Errno::BADF)?)
    }

    /// The descriptor, opened anew if the program has closed it.
    pub fn get_or_open<F: Into<OwnedFd>>(
        &self,
        open: impl FnOnce() -> io::Result<F>,
    ) -> io::Result<BorrowedFd<'_>> {
        self.get().or_else(|_| {
            self.set(open()?)?;
            self.get()
        })
    }

    /// Closes it, unless the program has.
    pub fn close(&self) {
        let is_ours = self.get().is_ok();
        let number = self.number.swap(NONE, SeqCst);
        if is_ours && number != NONE {
            // SAFETY: the descriptor is ours, and the swap gives it to one caller only.
            drop(unsafe { OwnedFd::from_raw_fd(number) });
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.close();
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(rustix::pipe::pipe_with(
        PipeFlags::CLOEXEC | PipeFlags::NONBLOCK,
    )?)
}

/// A pipe that never blocks, for waking a thread. It counts as closed once either end is.
pub struct Pipe {
    reader: Descriptor,
    writer: Descriptor,
}

impl Pipe {
    /// One that is not open yet.
    pub const fn closed() -> Self {
        Self {
            reader: Descriptor::none(),
            writer: Descriptor::none(),
        }
    }

    /// Opens it, unless it is open.
    pub fn open(&self) -> io::Result<()> {
        if self.ends().is_ok() {
            return Ok(());
        }
        self.writer.close();
        self.reader.close();
        let (reader, writer) = pipe()?;
        self.reader.set(reader)?;
        self.writer.set(writer)
    }

    /// The reading end, then the writing end.
    pub fn ends(&self) -> io::Result<(BorrowedFd<'_>, BorrowedFd<'_>)> {
        Ok((self.reader.get()?, self.writer.get()?))
    }

    /// The end to wait for.
    pub fn reader(&self) -> Option<BorrowedFd<'_>> {
        self.ends().ok().map(|(reader, _)| reader)
    }

    /// Writes a byte, unless the pipe is full. Safe in a signal handler.
    pub fn notify(&self) {
        let _ = self
            .ends()
            .map(|(_, writer)| rustix::io::write(writer, &[0]));
    }

    /// Takes out what has been written.
    pub fn drain(&self, mut take: impl FnMut(&[u8])) {
        let mut bytes = [0; 256];
        while let Some(Ok(count @ 1..)) = self.reader().map(|it| rustix::io::read(it, &mut bytes)) {
            take(&bytes[..count]);
        }
    }
}

/// Numbers that are kept taken, and let go of when some are needed.
pub struct Spares<const COUNT: usize>([Descriptor; COUNT]);

impl<const COUNT: usize> Spares<COUNT> {
    /// Takes as many of them as are free.
    pub fn take() -> Self {
        // A new pipe has an inode that no file of the program's can share.
        let file = pipe().map(|(reader, _)| reader);
        let copy = || Descriptor::new(file.as_ref().ok()?.try_clone().ok()?).ok();
        Self(std::array::from_fn(|_| {
            copy().unwrap_or(Descriptor::none())
        }))
    }

    /// Frees the numbers.
    pub fn release(&self) {
        self.0.iter().for_each(Descriptor::close);
    }
}

/// Whether a process on this machine is known to have a file open for writing. Linux then refuses
/// a lease on it (fcntl(2)).
pub fn has_writer(path: &Path) -> bool {
    const F_SETSIG: c_int = 10;
    // SAFETY: the calls take no pointer, and the lease ends with the file. Should a writer come in
    // that instant, the process gets SIGURG, which is ignored by default, and not SIGIO.
    let is_refused = |file: File| unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
            && io::Error::last_os_error().kind() == ErrorKind::WouldBlock
    };
    File::open(path).is_ok_and(is_refused)
}

/// Waits until one of the files is ready for `events`, or the time is up.
pub fn poll<const COUNT: usize>(
    files: [Option<BorrowedFd>; COUNT],
    events: PollFlags,
    timeout: Duration,
) {
    let timeout = Timespec::try_from(timeout).ok();
    // The array is filled up with a repeat, so that an idle thread allocates nothing.
    let _ = match files.into_iter().flatten().next() {
        Some(first) => {
            let mut watched =
                files.map(|file| PollFd::from_borrowed_fd(file.unwrap_or(first), events));
            rustix::event::poll(&mut watched, timeout.as_ref())
        }
        None => rustix::event::poll(&mut [], timeout.as_ref()),
    };
}

/// Whether a short write would neither block nor raise SIGPIPE.
pub fn can_write_now(file: BorrowedFd) -> bool {
    let mut watched = [PollFd::from_borrowed_fd(file, PollFlags::OUT)];
    rustix::event::poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents() == PollFlags::OUT
}

/// Repeats a call on a non-blocking file until it goes through, or `limit` runs out. The file is
/// asked for anew after each wait.
pub fn when_ready<'a, T>(
    file: &dyn Fn() -> io::Result<BorrowedFd<'a>>,
    events: PollFlags,
    limit: &mut Countdown,
    mut call: impl FnMut(BorrowedFd) -> Result<T, Errno>,
) -> io::Result<T> {
    loop {
        let file = file()?;
        match call(file) {
            Err(Errno::AGAIN | Errno::INTR) => limit
                .wait(|step| poll([Some(file)], events, step))
                .ok_or(ErrorKind::TimedOut)?,
            outcome => return Ok(outcome?),
        }
    }
}

/// Writes all of `bytes`, even to a stream that the program has made non-blocking.
pub fn write_all<'a>(
    file: &dyn Fn() -> io::Result<BorrowedFd<'a>>,
    mut bytes: &[u8],
    limit: Duration,
) -> io::Result<()> {
    let mut limit = Countdown::new(limit);
    while !bytes.is_empty() {
        let write = |file: BorrowedFd| rustix::io::write(file, bytes);
        match when_ready(file, PollFlags::OUT, &mut limit, write)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            count => bytes = &bytes[count..],
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_number_that_the_program_has_reused_is_neither_used_nor_closed() {
        let ours = Descriptor::new(pipe().unwrap().0).unwrap();
        let number = ours.get().unwrap().as_raw_fd();
        // SAFETY: the test takes the descriptor from `ours`, as a program would.
        let mut theirs = unsafe { OwnedFd::from_raw_fd(number) };
        rustix::io::dup2(File::open("/dev/zero").unwrap(), &mut theirs).unwrap();
        assert!(ours.get().is_err());

        let reopened = ours.get_or_open(|| File::open("/dev/null")).unwrap();
        assert_ne!(reopened.as_raw_fd(), number);
        drop(ours);
        assert_eq!(rustix::io::read(&theirs, &mut [1; 4]), Ok(4));
    }

    #[test]
    fn a_full_pipe_is_waited_for_but_not_for_ever() {
        let (mut reader, writer) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&writer, true).unwrap();
        let bytes = vec![7; 1 << 20];
        let (_idle_reader, idle_writer) = pipe().unwrap();
        let unread = write_all(
            &|| Ok(idle_writer.as_fd()),
            &bytes,
            Duration::from_millis(20),
        );
        assert_eq!(unread.unwrap_err().kind(), ErrorKind::TimedOut);

        let reading = std::thread::spawn(move || reader.read_to_end(&mut Vec::new()).unwrap());
        write_all(&|| Ok(writer.as_fd()), &bytes, Duration::from_secs(60)).unwrap();
        drop(writer);
        assert_eq!(reading.join().unwrap(), bytes.len());
    }
}
