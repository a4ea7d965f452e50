//! GPUs and their queues, as the driver and the runtime describe them.

use serde::{Deserialize, Serialize};

use crate::trap_record::TrapRing;

/// Bytes copied from the process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// Where they were.
    pub address: u64,
    /// The copy. A core file stores it apart.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// One GPU. The counts are KFD's topology properties of the same names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    /// The real processor, such as `gfx90a`.
    pub isa: String,
    /// The marketing name.
    pub name: String,
    /// The runtime's node number, as in "GPU node-1".
    pub node: u32,
    /// KFD's `gpu_id`; 0 if the GPU was not found in the topology.
    pub gpu_id: u32,
    /// Accelerator complexes, each with a save area of its own.
    pub num_xcc: u32,
    /// Shader arrays in each XCC.
    pub array_count: u32,
    /// Shader arrays in each shader engine.
    pub simd_arrays_per_engine: u32,
    /// `HSA_CAP_*` bits.
    pub capability: u32,
    /// `HSA_DBG_*` bits; 0x400 says that waves always have launch ids.
    pub debug_prop: u64,
    /// The `kfd_dbg_device_info_entry`, from the driver or else made from the topology.
    #[serde(with = "serde_bytes")]
    pub device_entry: Vec<u8>,
    /// The runtime's own trap handler, if it was found.
    pub runtime_handler: Option<RuntimeHandler>,
    /// What our handler recorded of faults, exceptions and aborts.
    pub faults: TrapRing,
    /// What it recorded of `s_trap 3`.
    pub debug_traps: TrapRing,
}

/// The runtime's second-level trap handler on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeHandler {
    /// Its first instruction.
    pub address: u64,
    /// The size of its allocation; a parked wave's pc lies within it.
    pub size: u64,
    /// Its TMA, which is not null on the runtime's old exception path alone.
    pub tma: u64,
}

/// One AQL queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// `hsa_queue_t.id`.
    pub id: u64,
    /// KFD's queue id.
    pub driver_id: u32,
    /// The GPU that it feeds.
    pub gpu: Option<u32>,
    /// Whether the runtime made it for itself.
    pub internal: bool,
    /// The doorbell id that trap records name it by.
    pub doorbell_id: Option<u32>,
    /// The base of the context save area.
    pub save_area_address: u64,
    /// The size of the save area of one XCC.
    pub save_area_size: u32,
    /// KFD's `exception_status`, which only a session held since before the event sees.
    pub exception_status: u64,
    /// The state when the queue was stopped.
    pub state: QueueState,
    /// For a dump or a hang, the state a moment earlier. The queue ran in between.
    pub earlier: Option<QueueState>,
}

/// A queue at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueState {
    /// When it was read.
    pub time_ns: u64,
    /// The index of the oldest packet that the GPU has not finished with.
    pub read_index: u64,
    /// The index of the next packet to be written.
    pub write_index: u64,
    /// The `amd_queue_t`.
    pub descriptor: Region,
    /// The whole packet ring.
    pub ring: Region,
    /// One for each XCC, from its refreshed header to the upper end of its wave data. Empty if
    /// the queue could not be stopped, or had no pending packet.
    pub save_areas: Vec<Region>,
}
