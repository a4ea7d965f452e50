//! Device code: code objects, their kernels, and the disassembler.

pub mod disassembler;
mod instructions;
mod kernel;
mod loaded;
mod metadata;
mod object;

pub use kernel::{Kernel, KernelDescriptor};
pub(crate) use loaded::{Depth, LoadedCode};
pub use metadata::{ArgumentMetadata, KernelMetadata};
pub use object::{CodeFile, Function};
// Temporary: the path by which the agent still imports it.
pub use rocr_debug_snapshot::uri::Uri;
