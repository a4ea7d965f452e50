//! The ROCm runtime, as seen through the API table that it hands to its tools.

mod gpus;
pub mod image;
mod loader;
mod runtime;
pub mod slots;
pub mod table;

pub use gpus::Gpu;
pub use loader::LoadedObject;
pub use runtime::{Runtime, Status};
pub use table::{Hook, Table};

/// The types of the HSA headers.
#[allow(unsafe_code, missing_docs, dead_code, unused_imports, clippy::all)]
#[allow(
    clippy::undocumented_unsafe_blocks,
    nonstandard_style,
    unsafe_op_in_unsafe_fn
)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/hsa.rs"));
}
