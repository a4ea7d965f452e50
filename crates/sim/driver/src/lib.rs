//! A preloaded library that plays the KFD kernel driver, and the GPUs behind it, under the
//! unmodified ROCm runtime.
//!
//! `interpose` catches the runtime's calls and `ioctl` decodes them. They act on the one
//! `Process`, which `device` also works on from a thread of its own.

mod abi;
mod address_space;
mod debug;
mod device;
mod driver;
mod events;
mod exceptions;
mod host;
mod interpose;
mod ioctl;
mod memory;
mod process;
mod queue;
mod session;
mod sharing;
mod svm;
