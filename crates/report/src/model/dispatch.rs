//! The launch of the guilty kernel, and those around it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Unrecognised;
use super::{Address, Buffer, Frame};

/// One kernel launch in full.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Dispatch {
    /// The kernel's demangled name.
    pub kernel: Option<String>,
    /// The HSA queue's id.
    pub queue: u64,
    /// The GPU's index.
    pub gpu: Option<u32>,
    /// The GPU's processor, such as `gfx942`.
    pub isa: Option<String>,
    /// The packet's index in its queue.
    pub packet_index: u64,
    /// The grid in blocks, as in `<<<grid, block>>>`.
    pub grid: [u32; 3],
    /// A block in threads.
    pub block: [u32; 3],
    /// The grid in threads, as HSA counts it.
    pub grid_threads: [u32; 3],
    /// Shared memory for each block, static and dynamic.
    pub shared_bytes: u32,
    /// Stack for each thread.
    pub private_bytes: u32,
    /// The explicit arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Argument>,
    /// The host stack at the launch, innermost first, without the runtime's frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launch_stack: Vec<Frame>,
    /// The PyTorch operation that the user's code called, such as `aten::embedding`.
    pub operation: Option<String>,
    /// The node of PyTorch's backward pass that launched it, such as `AddBackward0`.
    pub autograd_node: Option<String>,
    /// Whether a graph launched it. `launch_stack` is then the replay, not the capture.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub graph: bool,
    /// For a graph's kernel, the host stack that launched it into the capture, if that is known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capture_stack: Vec<Frame>,
    /// Earlier launches on the same GPU, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Launch>,
    /// Unfinished launches at the head of the GPU's other queues.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub concurrent: Vec<Launch>,
}

/// One kernel argument.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Argument {
    /// Its position, from 0.
    pub index: u32,
    /// Its name in the source.
    pub name: Option<String>,
    /// Its type in the source.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// Its offset in the kernel argument segment.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Its value, written as its type suggests.
    pub value: Option<String>,
    /// The pointer that it is, or those that it holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pointers: Vec<Pointer>,
}

/// A pointer among the arguments.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pointer {
    /// Its offset in the argument.
    pub offset: u32,
    /// The member that holds it, such as `cache.data`.
    pub member: Option<String>,
    /// Its value.
    pub value: Address,
    /// What it points to.
    pub state: PointerState,
    /// The buffer that it points into. Only a tensor or another block has its stacks.
    pub allocation: Option<Buffer>,
    /// Whether the faulting address was computed from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guilty: bool,
}

/// What a pointer points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PointerState {
    /// Nothing.
    Null,
    /// A live buffer.
    Live,
    /// A buffer that has been freed.
    Freed,
    /// A live buffer of another GPU, without peer access.
    OtherGpu,
    /// A variable of a loaded code object.
    DeviceVariable,
    /// No memory that the agent knows.
    Unknown,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// One kernel launch in brief.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    /// The kernel's demangled name; absent if its code object is gone.
    pub kernel: Option<String>,
    /// The HSA queue's id.
    pub queue: u64,
    /// The packet's index in its queue.
    pub packet_index: u64,
    /// How far it had got.
    pub state: LaunchState,
    /// The host stack at the launch; given for candidates only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launch_stack: Vec<Frame>,
}

/// How far a launch had got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaunchState {
    /// The queue has moved past it.
    Done,
    /// It has waves on the GPU.
    Running,
    /// It is in the queue, and no wave of it was seen.
    Pending,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}
