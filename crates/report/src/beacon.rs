//! How `rocr-debug dump` finds the agent in another process: by the name of its reporting thread.
//!
//! The name gives the descriptor of the pipe that wakes the thread, which the same user can open
//! through `/proc`. No signal is sent, so a process without the agent cannot come to harm.

use std::fmt;

/// Written to the pipe to ask for a dump.
pub const DUMP_REQUEST: u8 = b'd';

const PREFIX: &str = "rocr:";

/// What the thread's name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beacon {
    /// The pipe's descriptor.
    pub pipe: u32,
    /// Changes with each finished dump. Only two digits fit into a thread's name.
    pub dumps: u8,
}

impl Beacon {
    /// Reads a thread's `comm`.
    pub fn parse(name: &str) -> Option<Self> {
        let (pipe, dumps) = name.trim_end().strip_prefix(PREFIX)?.split_once(':')?;
        Some(Self {
            pipe: pipe.parse().ok()?,
            dumps: dumps.parse().ok()?,
        })
    }

    /// The beacon after one more dump.
    #[must_use]
    pub fn advanced(self) -> Self {
        Self {
            dumps: (self.dumps + 1) % 100,
            ..self
        }
    }
}

impl fmt::Display for Beacon {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{PREFIX}{}:{}", self.pipe, self.dumps)
    }
}
