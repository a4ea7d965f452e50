//! Why an address was bad.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Unrecognised;
use super::{Address, Frame};

/// The verdict on a faulting address.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The class of bug.
    pub kind: CauseKind,
    /// What the verdict rests on; it reads on from the address.
    pub evidence: String,
    /// The buffer concerned.
    pub allocation: Option<Buffer>,
    /// The address minus the buffer's start.
    pub offset: Option<i64>,
    /// The index of the kernel argument that the address was computed from.
    pub argument: Option<u32>,
}

/// A class of memory bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    /// An offset from a null pointer.
    NullPointer,
    /// A buffer that had been freed.
    UseAfterFree,
    /// Past the end of a buffer.
    Overrun,
    /// Before the start of a buffer.
    Underrun,
    /// A 32-bit offset that wrapped.
    IndexWrap,
    /// Host memory that the GPU cannot reach.
    HostMemory,
    /// Another GPU's memory, without peer access.
    OtherGpu,
    /// A write to memory that may only be read.
    ReadOnly,
    /// Past the end of the thread's stack.
    StackOverflow,
    /// Far from every known buffer.
    Wild,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// A range from the allocation ledger.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Buffer {
    /// Its first byte.
    pub address: Address,
    /// The size asked for.
    pub size: u64,
    /// `device`, `host`, `pinned`, `managed`, `ipc`, `reserved` or `mapped`.
    pub kind: String,
    /// The GPU whose memory it is.
    pub gpu: Option<u32>,
    /// Whether it had been freed.
    pub freed: bool,
    /// Where it was allocated, innermost first, without the runtime's frames.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocation_stack: Vec<Frame>,
    /// Where it was freed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub free_stack: Vec<Frame>,
}
