//! Which kernel, line and thread is to blame.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Unrecognised;
use super::{Address, Frame};

/// The code and the thread that caused the incident.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Culprit {
    /// The kernel's demangled name.
    pub kernel: Option<String>,
    /// The block's index in the grid.
    pub block: Option<[u32; 3]>,
    /// The thread's index in its block. Of several faulting threads in one wave, the first.
    pub thread: Option<[u32; 3]>,
    /// The device call stack at the faulting instruction, innermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
    /// Where the wave stopped, if the faulting access was not found. It lies past that access.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopped_at: Vec<Frame>,
    /// The faulting instruction's address.
    pub pc: Option<Address>,
    /// The faulting instruction, in LLVM's syntax.
    pub instruction: Option<String>,
    /// What it did to memory.
    pub access: Option<Access>,
    /// How many bytes each thread accessed.
    pub access_size: Option<u32>,
    /// The first byte that `thread` accessed.
    pub address: Option<Address>,
    /// The faulting page, as the driver reported it.
    pub page: Option<Address>,
    /// How sure these facts are.
    pub confidence: Option<Confidence>,
    /// How they are known.
    pub evidence: Option<String>,
    /// The wave that `thread` belongs to.
    pub wave: Option<u64>,
    /// How many of that wave's lanes are known to have faulted.
    pub lanes: Option<u32>,
    /// How many waves stopped for the same reason.
    pub waves: Option<u64>,
    /// Accesses that could not be ruled out, in program order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidate_accesses: Vec<CandidateAccess>,
    /// The kernels that were pending, when no wave says which of them is to blame.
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
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// How sure a culprit is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    /// The GPU stopped at this instruction.
    Exact,
    /// The address that the instruction computed is the one that faulted.
    Matched,
    /// It was worked out from the launch, and not observed.
    Computed,
    /// Nothing contradicts it, but nothing proves it.
    Candidate,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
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
