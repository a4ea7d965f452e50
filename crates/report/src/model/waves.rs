//! Waves, their groups, and the records of our trap handler.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Address, Frame};

/// Waves of one kernel that are at one pc for one reason.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WaveGroup {
    /// The kernel's demangled name.
    pub kernel: Option<String>,
    /// Where the waves would go on. After a memory fault it lies past the faulting access.
    pub pc: Address,
    /// Why they stopped, under AMD's names joined by `|`; absent if they were running.
    pub reason: Option<String>,
    /// How many waves there are.
    pub count: u64,
    /// The lowest and the highest index of their blocks, on each axis.
    pub block_range: Option<[[u32; 3]; 2]>,
    /// The source position of the pc, or of the `s_trap` before it, with inlined calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub frames: Vec<Frame>,
    /// One of the waves: the culprit's if it is here, else the first.
    pub wave: WaveState,
    /// The code around the pc. Without `--all`, only the first few groups have it.
    pub disassembly: Option<Disassembly>,
}

/// One wave.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WaveState {
    /// Its number in this report, from 1.
    pub id: u32,
    /// Its GPU's index.
    pub gpu: u32,
    /// Its queue's `hsa_queue_t.id`.
    pub queue: Option<u64>,
    /// The index of its dispatch packet in that queue.
    pub packet_index: Option<u64>,
    /// Its kernel's demangled name.
    pub kernel: Option<String>,
    /// That kernel's first instruction.
    pub kernel_entry: Option<Address>,
    /// Where that kernel's arguments lie.
    pub kernargs: Option<Address>,
    /// Where it would go on.
    pub pc: Address,
    /// Why it stopped, under AMD's names joined by `|`; absent if it was running.
    pub reason: Option<String>,
    /// Its block's index in the grid.
    pub block: Option<[u32; 3]>,
    /// Its position among that block's waves.
    pub wave_in_block: Option<u32>,
    /// 32 or 64.
    pub lanes: u32,
    /// Its exec mask.
    pub exec: Address,
    /// The start of its private memory.
    pub scratch_base: Option<Address>,
    /// The `order` of its trap record.
    pub arrival: Option<u32>,
    /// Its registers, with `--registers`.
    pub registers: Option<RegisterValues>,
}

/// A wave's registers, as the GPU saved them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RegisterValues {
    /// `m0`, `vcc`, `status`, `mode`, the trap temporaries and so on, by name.
    pub special: BTreeMap<String, Address>,
    /// From s0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sgprs: Vec<u32>,
    /// From v0, each by lane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vgprs: Vec<Vec<u32>>,
    /// From a0, each by lane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agprs: Vec<Vec<u32>>,
    /// The block's LDS, in 32-bit words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lds: Vec<u32>,
}

/// The code around a pc.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Disassembly {
    /// The demangled function.
    pub function: Option<String>,
    /// The URI of its code object.
    pub code_object: Option<String>,
    /// The start and the end of that code object.
    pub loaded_at: Option<[Address; 2]>,
    /// The instruction at which the waves stopped.
    pub current: Address,
    /// By rising address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<ListedInstruction>,
}

/// One line of a disassembly.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ListedInstruction {
    /// Its address.
    pub address: Address,
    /// Bytes from the start of the function.
    pub offset: Option<u64>,
    /// Its assembly in LLVM's syntax, or `.long` and a word that could not be decoded.
    pub text: String,
    /// Its source file, given where the line changes.
    pub file: Option<String>,
    /// Its line, given where that changes.
    pub line: Option<u32>,
    /// The text of that line.
    pub source: Option<String>,
}

/// What the agent's trap handler recorded of one wave.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TrapEntry {
    /// The order of arrival in the handler, from 1, counted apart for each GPU and for `s_trap 3`.
    pub order: u32,
    /// The GPU's index.
    pub gpu: u32,
    /// The queue's `hsa_queue_t.id`.
    pub queue: Option<u64>,
    /// The pc on entry: for a trap, that of the `s_trap` itself.
    pub pc: Address,
    /// The demangled function that holds it.
    pub function: Option<String>,
    /// Why the wave entered, under AMD's names joined by `|`.
    pub reason: Option<String>,
    /// The operand of the `s_trap`.
    pub trap_id: Option<u8>,
    /// The exec mask.
    pub exec: Address,
    /// The block's index in the grid.
    pub block: Option<[u32; 3]>,
    /// The wave's position among that block's waves.
    pub wave_in_block: Option<u32>,
    /// HW_ID, with XCC_ID on gfx94x; from gfx10, HW_ID1 and HW_ID2.
    pub hardware_id: [u32; 2],
    /// The GPU's real-time counter.
    pub time: Address,
}
