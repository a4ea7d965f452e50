//! Which kernel, line and thread is to blame.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, Frame};

/// The code and the thread that caused the incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Culprit {
    /// The kernel's demangled name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The block's index in the grid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<[u32; 3]>,
    /// The thread's index in its block. Of several guilty threads in one wave, the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<[u32; 3]>,
    /// The device call stack at the guilty instruction, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
    /// Where the wave stopped, if the guilty access was not found. It lies past that access.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopped_at: Vec<Frame>,
    /// The guilty instruction's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pc: Option<Address>,
    /// The guilty instruction, in LLVM's syntax.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    /// What it did to memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// How many bytes each thread accessed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access_size: Option<u32>,
    /// The first byte that `thread` accessed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The faulting page, as the driver reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<Address>,
    /// How sure these facts are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
    /// How they are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// The wave that `thread` belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<u64>,
    /// How many of that wave's lanes are known to be guilty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lanes: Option<u32>,
    /// How many waves stopped for the same reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waves: Option<u64>,
    /// Accesses that could not be ruled out, in program order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidate_accesses: Vec<CandidateAccess>,
    /// The kernels that were pending, when no wave says which of them is guilty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidate_kernels: Vec<super::Launch>,
}

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// A load.
    Read,
    /// A store.
    Write,
    /// A read-modify-write.
    Atomic,
}

/// How sure a culprit is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// The GPU stopped at this instruction.
    Exact,
    /// The address that the instruction computed is the one that faulted.
    Matched,
    /// Nothing contradicts it, but nothing proves it.
    Candidate,
}

/// An access that may have faulted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CandidateAccess {
    /// The instruction's address.
    pub pc: Address,
    /// The instruction, in LLVM's syntax.
    pub instruction: String,
    /// What it does to memory.
    pub access: Access,
    /// Its source position, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
}
