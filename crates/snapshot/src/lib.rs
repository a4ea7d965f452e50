//! The state of a stopped GPU process as plain data, and the layouts that it is read from.
//!
//! The agent fills a [`Snapshot`] and the report crate explains it. Nothing here opens a file,
//! reads debug info or knows a live process.

pub mod amd_queue;
mod bad_access;
pub mod bytes;
pub mod check;
mod copies;
mod device;
mod graphs;
mod home;
pub mod isa;
pub mod kfd;
mod ledger;
mod library_path;
pub mod options;
pub mod packet;
mod platform;
mod python;
mod snapshot;
pub mod target;
pub mod trap_record;
pub mod uri;

pub use copies::{CopyQueue, QueuedCopy, Rows, Transfer, Wait};
pub use device::{Gpu, Queue, QueueState, Region, RuntimeHandler};
pub use graphs::{CapturedLaunch, Graphs, LaunchShape};
pub use ledger::{
    Allocation, AllocationKind, Blocks, Dispatch, FailedAllocation, HostAddress, HostEvent,
    HostModule, HostStack, Span, StrayUnmap, UnloadedCode,
};
pub use platform::{Card, Platform};
pub use python::{PythonFrame, PythonLine, PythonLines};
pub use snapshot::{CodeObject, HostMapping, Incident, Missing, Process, Runtime, Snapshot};
