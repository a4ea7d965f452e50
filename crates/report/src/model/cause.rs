//! Why an address was bad.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Unrecognised;
use super::{Address, Frame};
use crate::units::bytes;

/// The verdict on a faulting address, or on a trap.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The class of bug.
    pub kind: CauseKind,
    /// What the verdict rests on. In the text it follows the address.
    pub evidence: String,
    /// The buffer or the variable concerned.
    pub allocation: Option<Buffer>,
    /// In place of `allocation`, the buffers of which one is concerned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Buffer>,
    /// The address minus the buffer's start.
    pub offset: Option<i64>,
    /// The index of the kernel argument that the address was computed from.
    pub argument: Option<u32>,
    /// The pointer that the address was computed from, such as `in`, `q.scales` or `argument 2`.
    pub pointer: Option<String>,
    /// The values that made the address bad or the check fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
}

impl Cause {
    /// A verdict that concerns no buffer.
    pub(crate) fn new(kind: CauseKind, evidence: String) -> Self {
        Self {
            kind,
            evidence,
            allocation: None,
            candidates: Vec::new(),
            offset: None,
            argument: None,
            pointer: None,
            inputs: Vec::new(),
        }
    }
}

/// A value that the thread read, or was given as an argument.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// Such as `ids[461]`, `n` or `element 461 of argument 1`.
    pub name: String,
    /// What the thread got, in decimal.
    pub value: String,
    /// What is wrong with it, or what it was used for. In the text it follows the value.
    pub remark: Option<String>,
    /// Where it lies in memory; absent for an argument and for shared memory.
    pub address: Option<Address>,
    /// The line that read it, then each call that it is inlined through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
    /// The least and the greatest of up to eight elements on either side, in decimal.
    pub neighbours: Option<[String; 2]>,
    /// What memory holds now, if that is something else.
    pub now: Option<String>,
    /// The last launch or copy before this launch that was given its buffer.
    pub last_given: Option<LastGiven>,
}

/// A launch or a copy that may have written a buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastGiven {
    /// A kernel's name, `a copy from the host`, `a copy` or `a fill`.
    pub what: String,
    /// The host stack that asked for it, innermost first, without the runtime's frames.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
    /// Whether it had not finished, though it was asked for before this launch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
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
    /// From a pointer that belongs to no buffer.
    Wild,
    /// An atomic on an address that is no multiple of its size.
    Misaligned,
    /// A call through a pointer that leads to no GPU code.
    BadCall,
    /// A trap that a comparison led to.
    FailedCheck,
    /// A valid access that faulted all the same: a bug of the driver or the firmware.
    LostMapping,
    /// Within shared memory or the stack, but from a base address outside that memory: the
    /// compiler's doing, or a negative index into a member array.
    MisplacedBase,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// A buffer, a tensor, a variable or another range of memory that the agent knows.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Buffer {
    /// Its first byte.
    pub address: Address,
    /// The size asked for.
    pub size: u64,
    /// `device`, `host`, `pinned`, `managed`, `ipc`, `reserved`, `mapped`, `pooled`, `tensor`,
    /// `declared`, `variable` or `code`.
    pub kind: String,
    /// A variable's name, or a declared block's label.
    pub name: Option<String>,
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

impl Buffer {
    /// What its user calls such a thing.
    pub(crate) fn noun(&self) -> &'static str {
        match &*self.kind {
            "tensor" => "tensor",
            "declared" => "block",
            _ => "buffer",
        }
    }

    /// `a tensor of 4 KiB`, or `the block "scratch" of 4 KiB`.
    pub(crate) fn sized(&self) -> String {
        let (noun, size) = (self.noun(), bytes(self.size));
        match self.name.as_ref().filter(|_| self.kind == "declared") {
            Some(label) => format!("the {noun} \"{label}\" of {size}"),
            None => format!("a {noun} of {size}"),
        }
    }
}
