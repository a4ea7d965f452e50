//! What `--check` asks about a launch, and what it learns.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use crate::bad_access::{BadAccess, Wrong};
use crate::snapshot::CodeObject;

/// A launch, as it was when its doorbell rang.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Question {
    /// The processor that runs it.
    pub isa: String,
    /// The code object of its kernel.
    pub object: CodeObject,
    /// The 64-byte AQL packet.
    #[serde(with = "serde_bytes")]
    pub packet: Vec<u8>,
    /// Where that lay.
    pub packet_address: u64,
    /// Its arguments.
    #[serde(with = "serde_bytes")]
    pub arguments: Vec<u8>,
    /// The live buffer that each of some pointers among them lay in.
    pub buffers: Vec<(u64, Extent)>,
    /// The contents of some small ones, by address, if no earlier work was pending.
    pub contents: Vec<(u64, serde_bytes::ByteBuf)>,
    /// Whether all earlier work has finished, and the launch is held until the answer.
    pub is_held: bool,
}

/// The bytes of a live buffer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Its addresses.
    pub range: Range<u64>,
    /// Whether it is one of PyTorch's tensors.
    pub is_tensor: bool,
}

/// What a launch will do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// The kernel's name, without its parameters.
    pub kernel: String,
    /// Its bad accesses.
    pub findings: Vec<(Site, BadAccess)>,
    /// How much of it was checked.
    pub coverage: Coverage,
    /// Bit n: it rests on the words at 4n bytes into the arguments, and at every 512 after.
    pub matters: u128,
    /// Whether it rests on what memory held.
    pub rests_on_data: bool,
    /// If it rests on more of the buffers than [`Question::buffers`] said: each further address
    /// that was looked up, and the live buffer there.
    pub looked_up: Option<Vec<(u64, Option<Range<u64>>)>>,
}

impl Answer {
    /// For a launch of which nothing was checked.
    #[must_use]
    pub fn unchecked(why: String) -> Self {
        Self {
            coverage: Coverage::Nothing(why),
            ..Self::default()
        }
    }
}

/// How much of a launch was checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Coverage {
    /// Every access of every thread.
    #[default]
    Whole,
    /// It is one of the runtime's own copies and fills, which do not count.
    Exempt,
    /// All but those that rest on what memory holds.
    WithoutData,
    /// Not all, for this other reason.
    Part(String),
    /// None, for this reason.
    Nothing(String),
}

/// A place in the source at which a pointer is misused.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// The kernel's whole name.
    pub kernel: String,
    /// The file and line of the access, and of each call that led to it.
    pub lines: Vec<(String, u32)>,
    /// `read`, `write` or `atomic`.
    pub access: String,
    /// The pointer's offset, if it is among the arguments.
    pub argument: Option<u64>,
}
