//! HIP's graphs: the launches that were captured, and the replays.

use serde::{Deserialize, Serialize};

use crate::{HostEvent, Span};

/// The latest replays of graphs that were captured from streams.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Graphs {
    /// For each graph, the launches that the program made while it was being captured, in order.
    pub captures: Vec<Vec<CapturedLaunch>>,
    /// Each call of `hipGraphLaunch`, and an index into `captures`.
    pub replays: Vec<(Span, u32)>,
}

/// A launch that was made during a capture.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CapturedLaunch {
    /// What it can be recognised by in a replay.
    pub shape: LaunchShape,
    /// Whether it went to the stream that began the capture. Another may or may not have joined it.
    pub is_on_stream: bool,
    /// The call.
    pub launched: HostEvent,
}

/// A kernel and its sizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchShape {
    kernel: u32,
    threads: [u32; 3],
    block: [u32; 3],
}

impl LaunchShape {
    /// From the kernel's mangled name, and the threads of the grid and of a block.
    #[must_use]
    pub fn new(kernel: &[u8], threads: [u32; 3], block: [u32; 3]) -> Self {
        Self {
            // Such names run to thousands of bytes.
            kernel: crc32fast::hash(kernel),
            threads,
            block,
        }
    }
}
