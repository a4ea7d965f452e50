//! How `rocr-debug dump` reaches the agent in another process.
//!
//! The reporting thread's name gives the descriptor of the pipe that wakes it, which the same user
//! can open through `/proc`. No signal is sent, so a process without the agent cannot come to harm.
//! The text comes back in a memory file, so a reader that goes away holds nothing up.

use std::fmt;

/// Written to the pipe to ask for a dump.
pub const DUMP: u8 = b'd';
/// The same, with a copy of the text added to the reply file.
pub const DUMP_AND_REPLY: u8 = b'r';

/// The name of that file. Version 0.1.0 of the agent may lack it.
pub const REPLY_FILE: &str = "rocr-debug-reply";
/// Comes before each reply. Reports hold no control characters.
pub const REPLY_START: u8 = 2;
/// Comes after each reply.
pub const REPLY_END: u8 = 3;

const PREFIX: &str = "rocr:";

/// The name of the reporting thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadName {
    /// The pipe's descriptor.
    pub pipe: u32,
    /// Changes with each finished dump. Only two digits fit into a thread's name.
    pub dumps: u8,
}

impl ThreadName {
    /// The name once `dumps` dumps are finished.
    pub fn new(pipe: u32, dumps: u64) -> Self {
        let dumps = (dumps % 100) as u8;
        Self { pipe, dumps }
    }

    /// Reads a thread's `comm`.
    pub fn parse(name: &str) -> Option<Self> {
        let (pipe, dumps) = name.trim_end().strip_prefix(PREFIX)?.split_once(':')?;
        Some(Self {
            pipe: pipe.parse().ok()?,
            dumps: dumps.parse().ok()?,
        })
    }
}

impl fmt::Display for ThreadName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{PREFIX}{}:{}", self.pipe, self.dumps)
    }
}

/// The last whole reply in the reply file. What precedes it was meant for a reader that has gone.
pub fn last_reply(contents: &[u8]) -> Option<&[u8]> {
    let contents = contents.strip_suffix(&[REPLY_END])?;
    let start = contents.iter().rposition(|&byte| byte == REPLY_START)?;
    Some(&contents[start + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_fits_a_thread_and_reads_back() {
        let name = ThreadName::new(1_048_575, 199);
        assert!(name.to_string().len() <= 15);
        assert_eq!(ThreadName::parse(&format!("{name}\n")), Some(name));
        assert_eq!(ThreadName::parse("rocr-debug"), None);
    }

    #[test]
    fn only_a_whole_reply_counts() {
        assert_eq!(last_reply(b"rest\x03\x02text\x03"), Some(&b"text"[..]));
        for unfinished in [&b""[..], b"rest\x03", b"\x02old\x03\x02te"] {
            assert_eq!(last_reply(unfinished), None);
        }
    }
}
