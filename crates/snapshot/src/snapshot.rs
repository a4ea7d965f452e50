//! What capture learns while the GPU is stopped: plain data, nothing decoded or inferred.
//!
//! Times named `time_ns` are `CLOCK_MONOTONIC`. A GPU is named by its index in [`Snapshot::gpus`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bad_access::BadAccess;
use crate::copies::{CopyQueue, QueuedCopy, Transfer, Wait};
use crate::device::{Gpu, Queue};
use crate::graphs::Graphs;
use crate::ledger::{
    Allocation, Blocks, Dispatch, FailedAllocation, HostModule, Span, StrayUnmap, UnloadedCode,
};
use crate::library_path::LibraryPath;
use crate::platform::Platform;
use crate::python::PythonLines;

/// The state of one process and its GPUs at one incident.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    /// Whose state this is.
    pub process: Process,
    /// When the incident was heard.
    pub time_ns: u64,
    /// The same moment, in nanoseconds since the Unix epoch.
    pub unix_time_ns: u64,
    /// Why the snapshot was taken.
    pub incident: Incident,
    /// The runtime and the driver.
    pub runtime: Runtime,
    /// The cards and the versions.
    pub platform: Option<Platform>,
    /// The GPUs that the runtime shows, in its order.
    pub gpus: Vec<Gpu>,
    /// The AQL queues, the runtime's own included.
    pub queues: Vec<Queue>,
    /// The loaded code objects, one entry for each GPU that an object is loaded on.
    pub code_objects: Vec<CodeObject>,
    /// Live ranges, and the freed ones that are still remembered.
    pub allocations: Vec<Allocation>,
    /// Recent launches, oldest first.
    pub dispatches: Vec<Dispatch>,
    /// The latest allocations that failed, oldest first.
    pub failed_allocations: Vec<FailedAllocation>,
    /// The latest calls that unmapped what was not theirs to unmap.
    pub stray_unmaps: Vec<StrayUnmap>,
    /// Recent copies and fills, oldest first.
    pub transfers: Vec<Transfer>,
    /// The asynchronous copies that the runtime was given for them, oldest first.
    pub queued_copies: Vec<QueuedCopy>,
    /// The copy engines' queues.
    pub copy_queues: Vec<CopyQueue>,
    /// For a dump or a hang, the threads that wait for a signal.
    pub waits: Vec<Wait>,
    /// The code objects that were unloaded last, oldest first.
    pub unloaded_code: Vec<UnloadedCode>,
    /// Tensors, and the blocks of other allocators.
    pub blocks: Blocks,
    /// The latest calls of PyTorch's `backward`.
    pub backward_calls: Vec<Span>,
    /// The autograd nodes that made the launches, each with the address of its type's mangled name.
    pub autograd_nodes: Vec<(Span, u64)>,
    /// Where the launches of the latest graphs were captured.
    pub graphs: Graphs,
    /// The modules that all these stacks refer to.
    pub host_modules: Vec<HostModule>,
    /// The lines of Python that they refer to.
    pub python: PythonLines,
    /// For a page fault, the mappings that the host can read, by address.
    pub host_mappings: Vec<HostMapping>,
    /// `--library` and `--own`.
    pub library_paths: Vec<LibraryPath>,
    /// What capture could not learn.
    pub missing: Vec<Missing>,
}

impl Snapshot {
    /// Whether XNACK is known to be on.
    pub fn has_xnack(&self) -> bool {
        self.platform.as_ref().and_then(|it| it.xnack) == Some(true)
    }
}

/// The host process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    /// The process id.
    pub pid: u32,
    /// The machine's host name.
    pub host: String,
    /// The rank given by MPI, Slurm or torchrun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// How many ranks the job has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world_size: Option<u32>,
    /// The program's short name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
}

impl Process {
    /// `rank 3 on node7`, or `pid 4965 on node7`. The runtime's own core file names no process.
    pub fn label(&self) -> Option<String> {
        match (self.rank, self.pid) {
            (Some(rank), _) => Some(format!("rank {rank} on {}", self.host)),
            (None, 0) => None,
            (None, pid) => Some(format!("pid {pid} on {}", self.host)),
        }
    }
}

/// One line of the process's memory map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostMapping {
    /// Its first byte.
    pub start: u64,
    /// The byte after its last.
    pub end: u64,
    /// Its file, or a name such as `[heap]`; empty if it is anonymous.
    pub name: String,
    /// Whether it is known that the host may not write it.
    #[serde(default)]
    pub is_read_only: bool,
}

/// What woke the reporting thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Incident {
    /// The driver reported a page fault.
    MemoryFault {
        /// The GPU that faulted.
        gpu: Option<u32>,
        /// The start of the 4 KiB page.
        page: u64,
        /// `hsa_amd_memory_fault_reason_t` bits. They are hints: see KFD `kfd_int_process_v9.c`.
        reasons: u32,
    },
    /// The runtime called a queue's error callback.
    QueueError {
        /// The [`Queue::id`].
        queue: u64,
        /// The `hsa_status_t` given to the callback.
        status: u32,
        /// The runtime's text for that status.
        message: String,
    },
    /// The driver reported a GPU reset or an uncorrectable error.
    HardwareException {
        /// The GPU affected.
        gpu: Option<u32>,
        /// `hsa_amd_hw_exception_reset_cause_t` bits: 1 a hang, 2 ECC.
        cause: u32,
    },
    /// The process is aborting, and the trap handler has records that no report has shown.
    Abort,
    /// Waves stopped at `s_trap 3` under `--breakpoints`.
    Breakpoint,
    /// No queue advanced for the time given to `--hang-timeout`.
    Hang {
        /// How long the oldest stalled queue has stood still.
        stalled_ms: u64,
        /// Whether only copy engines and the runtime's own queues have stood still for the whole timeout.
        #[serde(default)]
        only_copies: bool,
    },
    /// `--check` has worked out a bad access of the only launch.
    BadAccess(Box<BadAccess>),
    /// Somebody asked for a dump.
    #[default]
    Requested,
}

impl Incident {
    /// The [`Self::HardwareException`] of a hang.
    pub const HANG: u32 = 1;
    /// That of an uncorrectable ECC error.
    pub const ECC: u32 = 2;

    /// What a memory event stands for. The driver also sends one for an ECC error, to every process
    /// on the GPU (KFD `kfd_signal_reset_event`).
    pub fn of_memory_event(gpu: Option<u32>, page: u64, reasons: u32) -> Self {
        const DRAM_OR_SRAM_ECC: u32 = 1 << 4 | 1 << 6;
        const HANG_RECOVERY: u32 = 1 << 31;
        let cause = match reasons {
            _ if reasons & DRAM_OR_SRAM_ECC != 0 => Self::ECC,
            _ if reasons & HANG_RECOVERY != 0 => Self::HANG,
            _ => return Self::MemoryFault { gpu, page, reasons },
        };
        Self::HardwareException { gpu, cause }
    }

    /// The page of a page fault, unless the driver had none (KFD `kfd_signal_vm_fault_event`).
    pub fn page(&self) -> Option<u64> {
        const IMPRECISE: u32 = 1 << 5;
        match *self {
            Self::MemoryFault { page, reasons, .. } if page != 0 || reasons & IMPRECISE == 0 => {
                Some(page)
            }
            _ => None,
        }
    }
}

/// The runtime and the driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    /// KFD's major and minor interface version.
    pub kfd_version: (u32, u32),
    /// The address of `_amdgpu_r_debug`.
    pub r_debug: Option<u64>,
    /// Its `r_version`, which names the trap handler's convention.
    pub r_version: Option<u32>,
    /// `kfd_runtime_info.runtime_state`, if a debug session was had.
    pub runtime_state: Option<u32>,
    /// Whether waves were given launch ids even on GPUs that do not do so by default.
    pub launch_ids_requested: bool,
    /// Whether waves stop right after a faulting access.
    pub precise_memory: bool,
    /// Whether waves stop right after an ALU exception.
    pub precise_alu: bool,
    /// Whether allocations end at an unmapped page.
    pub guard: bool,
}

/// A code object as loaded on one GPU. Its bytes come from [`crate::target::Target`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeObject {
    /// Unique in the process, from 1 in order of loading.
    pub id: u64,
    /// The GPU that it is loaded on.
    pub gpu: Option<u32>,
    /// The loader's `file://` or `memory://` URI.
    pub uri: String,
    /// The first loaded address.
    pub load_base: u64,
    /// The size of the loaded range.
    pub load_size: u64,
    /// Loaded address minus ELF address, wrapping.
    pub load_delta: u64,
}

/// Something that could not be learned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Missing {
    /// The fact that is lacking, such as `block` or `wave state`.
    pub what: String,
    /// The cause.
    pub why: String,
    /// How to get it next time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Missing {
    /// A lacking fact with no known remedy.
    pub fn new(what: impl Into<String>, why: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            why: why.into(),
            remedy: None,
        }
    }

    /// Adds the remedy.
    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }
}
