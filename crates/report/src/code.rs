//! Device code: code objects, their kernels, and the disassembler.

pub mod disassembler;
mod kernel;
mod metadata;
mod object;

pub use kernel::{Kernel, KernelDescriptor};
pub use metadata::{ArgumentMetadata, KernelMetadata};
pub use object::{CodeFile, Function};
pub use rocr_debug_snapshot::uri::Uri;

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its loaded address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u32,
    /// Its assembly in LLVM's syntax; absent if it is not a valid instruction.
    pub text: Option<String>,
}
