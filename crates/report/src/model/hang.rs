//! Whether the GPU is making progress, and what it waits for if not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Unrecognised;
use super::{Address, Buffer, Frame, Launch, Transfer, Waiter};

/// What two samples of the queues show.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hang {
    /// The verdict on the process as a whole.
    pub state: Progress,
    /// The time between the samples.
    pub interval_ms: Option<u64>,
    /// What each group of waves, or each queue without waves, is doing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// Whether work advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Nothing will advance until something outside the GPU changes.
    Stuck,
    /// Work advanced between the samples.
    Slow,
    /// No queue holds a packet.
    Idle,
    /// The samples do not tell.
    Unknown,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// What some waves, or a queue, are doing.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Halted by a trap or an exception that the runtime has not acted on.
    Halted,
    /// In a loop that cannot end unless memory changes.
    Spinning,
    /// Waiting for the other waves of their block.
    Barrier,
    /// The queue's next packet waits for a signal.
    Signal,
    /// Unchanged between the samples, for no reason that could be named.
    Stalled,
    /// Changed between the samples.
    Advancing,
    /// Seen only once, or not at all.
    #[default]
    Unknown,
    /// A value that a later release wrote.
    #[serde(untagged)]
    #[schemars(skip)]
    Unrecognised(Unrecognised),
}

/// Waves that do the same thing at the same place, or one queue.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Finding {
    /// What they are doing.
    pub kind: Activity,
    /// The HSA queue's id; 0 for a copy engine.
    pub queue: u64,
    /// The index of the queue's GPU.
    pub gpu: Option<u32>,
    /// Whether it is of a copy engine's queue.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub copy_engine: bool,
    /// The copy or the fill that the queue is at, if that is still remembered.
    pub copy: Option<Transfer>,
    /// How long a copy engine has been seen not to move, if for the whole of `--hang-timeout`.
    pub stalled_ms: Option<u64>,
    /// The kernel's demangled name.
    pub kernel: Option<String>,
    /// How many waves.
    pub waves: u64,
    /// The block of the first of them.
    pub block: Option<[u32; 3]>,
    /// Where they are, innermost first. For a spin, the load that polls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
    /// The words that decide whether the first wave's loop ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub polls: Vec<Poll>,
    /// For a loop that polls nothing, the word that the wave read before it, and entered it on.
    pub read_once: Option<Poll>,
    /// For a barrier, where the block's other waves are instead.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Frame>,
    /// The signals that the queue waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Signal>,
    /// The host threads that wait for the queue. Only its first finding has them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiters: Vec<Waiter>,
}

impl Finding {
    /// Whether it is of a copy engine, or of a copy that the runtime makes with a kernel.
    #[must_use]
    pub fn is_of_copy(&self) -> bool {
        self.copy_engine || self.copy.is_some()
    }
}

/// A word that a loop reads again and again.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Poll {
    /// Its name in the source, such as `locks[7]`.
    pub name: Option<String>,
    /// Its address; for shared memory, its offset there.
    pub address: Address,
    /// Whether it lies in the block's shared memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// Its size in bytes.
    pub size: u32,
    /// Its value now, unsigned.
    pub value: u64,
    /// The buffer that holds it.
    pub allocation: Option<Buffer>,
    /// If it is a lock that another thread of the same wave holds: the first thread that waits.
    pub thread: Option<[u32; 3]>,
    /// That other thread.
    pub holder: Option<[u32; 3]>,
}

/// A signal that a barrier packet or a copy waits for.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    /// The `hsa_signal_t`.
    pub handle: Address,
    /// Its value now.
    pub value: i64,
    /// What the packet waits for, such as `== 0`.
    pub condition: String,
    /// The queue whose pending packet completes it. Absent if none does.
    pub completed_by_queue: Option<u64>,
    /// The kernel that must end first.
    pub completed_by: Option<Launch>,
    /// The copy that completes it.
    pub completed_by_copy: Option<Transfer>,
}
