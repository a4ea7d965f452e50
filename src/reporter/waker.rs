//! The reporting thread's sleep, and the descriptors through which other processes end it.

use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use rocr_debug_host::dump_request::{DUMP, DUMP_AND_REPLY, REPLY_FILE, ThreadName};
use rustix::event::PollFlags;
use rustix::fs::{MemfdFlags, OFlags};

use super::inbox::Inbox;
use crate::debugger::mailbox;
use crate::files::Sink;
use crate::sys::{descriptor, thread};

/// Closing the pipe wakes the thread, but not while a forked child has it open too.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const SLEEP_WITHOUT_PIPE: Duration = Duration::from_millis(50);
/// A program that has closed our descriptors may be about to close or replace more.
const TIME_TO_REOPEN: Duration = Duration::from_secs(1);

pub struct Waker {
    inbox: &'static Inbox,
    /// Where `rocr-debug dump` finds its copy of the text.
    replies: Option<Sink>,
    is_reply_wanted: bool,
    dumps: u64,
    closed_since: Option<Instant>,
}

impl Waker {
    pub fn new(inbox: &'static Inbox) -> Self {
        let mut waker = Self {
            inbox,
            replies: None,
            is_reply_wanted: false,
            dumps: 0,
            closed_since: None,
        };
        waker.open();
        waker
    }

    fn open(&mut self) {
        let _ = self.inbox.pipe.open();
        let create = || {
            let file = rustix::fs::memfd_create(REPLY_FILE, MemfdFlags::CLOEXEC).ok()?;
            rustix::fs::fcntl_setfl(&file, OFlags::APPEND).ok()?;
            Sink::file(file).ok()
        };
        self.replies = self.replies.take().filter(Sink::is_open).or_else(create);
    }

    /// Tells gdb and `rocr-debug dump` which descriptor wakes the calling thread, if one does.
    pub fn announce(&self) {
        let pipe = self
            .inbox
            .pipe
            .ends()
            .ok()
            .map(|(_, it)| it.as_raw_fd() as u32);
        let name = pipe.map(|pipe| ThreadName::new(pipe, self.dumps).to_string());
        thread::rename(&CString::new(name.unwrap_or("rocr-debug".into())).unwrap_or_default());
        mailbox::open(thread::id(), pipe);
    }

    /// Takes the requests of other processes. While all is well, this allocates nothing.
    pub fn collect(&mut self) {
        self.inbox.pipe.drain(|bytes| {
            self.is_reply_wanted |= bytes.contains(&DUMP_AND_REPLY);
            if bytes.contains(&DUMP) || bytes.contains(&DUMP_AND_REPLY) {
                self.inbox.request_dump();
            }
        });
        match self.closed_since {
            None if self.inbox.pipe.reader().is_none() => self.closed_since = Some(Instant::now()),
            Some(time) if time.elapsed() > TIME_TO_REOPEN => {
                self.closed_since = None;
                self.open();
            }
            _ => return,
        }
        self.announce();
    }

    /// Where a copy of the next dump goes, if one has been asked for.
    pub fn take_reply(&mut self) -> Option<Sink> {
        self.replies
            .clone()
            .filter(|_| std::mem::take(&mut self.is_reply_wanted))
    }

    pub fn count_dump(&mut self) {
        self.dumps += 1;
        self.announce();
    }

    /// Sleeps until there is a request, `events` can be read, or `timeout` is up.
    pub fn sleep(&self, events: Option<BorrowedFd>, timeout: Option<Duration>) {
        let pipe = self.inbox.pipe.reader();
        let longest = if pipe.is_some() {
            LONGEST_SLEEP
        } else {
            SLEEP_WITHOUT_PIPE
        };
        descriptor::poll(
            [pipe, events],
            PollFlags::IN,
            timeout.unwrap_or(longest).min(longest),
        );
    }
}
