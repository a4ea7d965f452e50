//! System calls, threads, the loader and `/proc`: all that can block, or that the program can
//! disturb.

pub mod allocator;
pub mod boundary;
pub mod clock;
pub mod descriptor;
pub mod environment;
pub mod imports;
pub mod loader;
pub mod maps;
pub mod orphan;
pub mod process_memory;
pub mod signal;
pub mod symbols;
pub mod thread;
pub mod wait;
