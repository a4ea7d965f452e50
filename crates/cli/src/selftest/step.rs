//! The steps, each of which is one child process, and what a child tells its parent.

use serde::{Deserialize, Serialize};

/// What a child does. docs/selftest.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Step {
    Healthy,
    BadIndex,
    UseAfterFree,
    LoadProbe,
    StoreProbe,
    Aperture,
    Trap,
    IllegalInstruction,
    Hang,
}

impl Step {
    /// As on the child's command line, in the table and in file names.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.map_or_else(String::new, |it| it.get_name().to_owned())
    }

    pub fn kernel(self) -> &'static str {
        match self {
            Self::Healthy => "reciprocals",
            Self::BadIndex | Self::Aperture => "read_element",
            Self::UseAfterFree => "write_element",
            Self::LoadProbe => "probe_load",
            Self::StoreProbe => "probe_store",
            Self::Trap => "trap",
            Self::IllegalInstruction => "illegal_instruction",
            Self::Hang => "spin",
        }
    }

    /// What the agent needs beyond a name for its JSON.
    pub fn agent_options(self) -> &'static [&'static str] {
        match self {
            Self::LoadProbe | Self::StoreProbe => &["--all", "--registers"],
            Self::Hang => &["--hang-timeout=1"],
            _ => &[],
        }
    }
}

/// The status of a child that the runtime has aborted.
pub const ABORTED: i32 = 134;

/// What a child knows without the agent. It prints this as a line of JSON whenever it learns more.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Truth {
    /// The runtime's `r_version`.
    pub r_version: u32,
    /// The processor that the runtime takes the GPU for.
    pub isa: String,
    pub pci: String,
    /// The address of the queue's packets.
    pub ring: u64,
    /// The index there of the step's launch.
    pub packet_index: u64,
    /// The buffer that the kernel misuses.
    pub buffer: u64,
    /// The address that it fails on or polls. For the load probe, the start of the bad pages.
    pub address: u64,
    /// What the runtime was told of a page fault.
    pub fault: Option<Fault>,
    /// What the GPU makes of 1/1, 1/2, 1/3 and so on, as bits.
    pub reciprocals: Vec<u32>,
}

/// The facts of `hsa_amd_gpu_memory_fault_info_t`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C)]
pub struct Fault {
    pub page: u64,
    pub reasons: u32,
}
