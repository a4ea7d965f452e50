//! A copy or a fill that the report is about.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Address, Buffer, Frame};

/// One copy or fill, as the program asked for it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Transfer {
    /// `a copy from the host`, `a copy to the host`, `a copy` or `a fill`.
    pub what: String,
    /// How many bytes it writes.
    pub size: u64,
    /// Where it writes.
    pub destination: TransferEnd,
    /// Where it reads; absent for a fill.
    pub source: Option<TransferEnd>,
    /// What carries it out: `sdma`, which is a copy engine, or `kernel`.
    pub engine: String,
    /// The index of the GPU that does so.
    pub gpu: Option<u32>,
    /// The host stack that asked for it, innermost first, without the runtime's frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<Frame>,
}

/// One side of a copy.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TransferEnd {
    /// Its first byte.
    pub address: Address,
    /// The buffer that held that byte when the copy was asked for, without its stacks.
    pub allocation: Option<Buffer>,
}

/// A host thread that is waiting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waiter {
    /// Its id in the kernel.
    pub thread: u32,
    /// Its stack, innermost first, without the runtime's frames.
    pub stack: Vec<Frame>,
}
