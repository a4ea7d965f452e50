//! Device code: code objects, their kernels, and the disassembler.

pub mod disassembler;
mod encoding;
mod instructions;
mod kernel;
mod loaded;
mod metadata;
mod object;
mod start;
mod triton;

pub use kernel::{Kernel, KernelDescriptor};
pub(crate) use loaded::{Depth, Disassembling, LoadedCode};
pub use metadata::{ArgumentMetadata, KernelMetadata};
pub use object::{CodeFile, Function};
