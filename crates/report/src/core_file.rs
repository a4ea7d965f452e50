//! GPU core files: the runtime's format (ROCr `amd_core_dump.cpp`), with notes of our own added.

mod driver_note;
mod read;
mod runtime_core;
mod segments;
mod write;

use serde::{Deserialize, Serialize};

pub use read::{CoreError, CoreFile};
pub use write::write_core;

use crate::answers::Answers;
use rocr_debug_snapshot::{QueueState, Region, Snapshot};

const DRIVER_NOTE_NAME: &[u8] = b"AMDGPU";
const NT_AMDGPU_CORE_STATE: u32 = 33;

const NOTE_NAME: &[u8] = b"ROCR-DEBUG";
/// A version, a CRC-32 of the rest, and a [`State`] in MessagePack.
const NT_STATE: u32 = 0x5244_0001;
/// This and the next: a code object's 64-bit id, then the file.
const NT_CODE_OBJECT: u32 = 0x5244_0002;
const NT_DEBUG_FILE: u32 = 0x5244_0003;
/// A region's 64-bit position among those of the queues' earlier states, then its bytes.
const NT_EARLIER_REGION: u32 = 0x5244_0004;

const STATE_VERSION: u32 = 1;

/// All that is not memory. The snapshot's regions are stored without their bytes.
#[derive(Serialize, Deserialize)]
struct State<S = Snapshot, A = Answers> {
    snapshot: S,
    answers: A,
    /// The size of each region of the queues' final states, whose bytes are in the loaded segments.
    region_sizes: Vec<u64>,
}

fn regions(state: &QueueState) -> impl Iterator<Item = &Region> {
    [&state.descriptor, &state.ring]
        .into_iter()
        .chain(&state.save_areas)
}

fn regions_mut(state: &mut QueueState) -> impl Iterator<Item = &mut Region> {
    [&mut state.descriptor, &mut state.ring]
        .into_iter()
        .chain(&mut state.save_areas)
}
