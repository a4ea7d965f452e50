//! Python's frames, which follow the native ones in a [`crate::HostStack`].

use serde::{Deserialize, Serialize};

use crate::HostAddress;

/// The lines of Python that stacks have passed through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PythonLines {
    /// The names of functions and files.
    pub names: Vec<String>,
    /// What a [`PythonFrame`] refers to.
    pub lines: Vec<PythonLine>,
    /// When the process started, in nanoseconds since the Unix epoch. A source file that was
    /// written later may not be what the interpreter read.
    pub started_ns: u64,
}

/// A line in a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PythonLine {
    /// An index into [`PythonLines::names`].
    pub function: u32,
    /// Likewise.
    pub file: u32,
    /// From 1; none for an instruction that the compiler gave no line.
    pub line: Option<u32>,
    /// Before Python 3.11 a method's name lacks its class. This is then its first line.
    pub definition: Option<u32>,
}

/// One frame of Python.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PythonFrame {
    /// An index into [`PythonLines::lines`].
    pub line: u32,
    /// Whether native code called it, and so a native frame of the interpreter begins with it.
    pub is_entry: bool,
}

impl PythonFrame {
    /// No process has so many modules.
    const MODULE: u16 = u16::MAX - 1;

    /// The word that stands for it in a [`crate::HostStack`].
    #[must_use]
    pub fn pack(self) -> u64 {
        let address = u64::from(self.is_entry) << 32 | u64::from(self.line);
        let module = Some(Self::MODULE);
        HostAddress { address, module }.pack()
    }

    /// The inverse of [`Self::pack`]; none for a native frame.
    #[must_use]
    pub fn unpack(word: u64) -> Option<Self> {
        let HostAddress { address, module } = HostAddress::unpack(word);
        (module == Some(Self::MODULE)).then_some(Self {
            line: address as u32,
            is_entry: address >> 32 != 0,
        })
    }
}
