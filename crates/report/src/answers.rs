//! The answers that came from this machine's files and libraries, which a core file carries along.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::model::{Frame, Missing};

/// The size and text of the instruction at each address.
pub(crate) type Instructions = BTreeMap<u64, (u32, Option<String>)>;
/// By file and line.
pub(crate) type SourceLines = BTreeMap<String, BTreeMap<u32, String>>;
/// By the word of a host stack.
pub(crate) type HostFrames = BTreeMap<u64, Vec<Frame>>;
/// By the load address of a code object, and the place in its DWARF of a mere declaration.
pub(crate) type HostClasses = BTreeMap<u64, BTreeMap<u64, Option<Layout>>>;
/// By kernel descriptor: the parameters of a Triton kernel, or why they are not known.
pub(crate) type TritonKernels = BTreeMap<u64, Result<Vec<TritonParameter>, String>>;

/// One parameter of a compiled Triton kernel. What is absent could not be told for sure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TritonParameter {
    /// `x_ptr`, or `strides[1]` for a part of a tuple.
    pub name: Option<String>,
    /// As Triton's IR has it, such as `i32` or `!tt.ptr<f32>`.
    pub ir_type: Option<String>,
}

/// Memory and code objects are answers too, but a core file keeps those in its own form.
///
/// A field may be added, and is then empty in older cores. None may change its form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Answers {
    pub instructions: Instructions,
    /// What limits their accuracy.
    pub caveats: Vec<Missing>,
    pub source_lines: SourceLines,
    pub host_frames: HostFrames,
    /// Why a code object could not be read, by its id.
    pub unreadable_code_objects: BTreeMap<u64, String>,
    /// The pages that the live process could not read either.
    pub unreadable_pages: BTreeSet<u64>,
    /// The writer's diagnosis. It is JSON, so that a form that cannot be read costs nothing else.
    pub diagnosis: Option<String>,
    /// What the writer's report lacked.
    pub missing: Vec<Missing>,
    pub triton_kernels: TritonKernels,
    pub host_classes: HostClasses,
}
