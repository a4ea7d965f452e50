//! The debug agent: a tool library that the ROCm runtime loads.
//!
//! Hooks keep ledgers; an incident wakes the one reporting thread; capture stops the GPUs and
//! fills a snapshot; and the `rocr-debug-report` crate explains it.

mod agent;
mod boundary;
mod capture;
mod code_objects;
mod debugger;
mod driver;
mod entry;
mod events;
mod files;
mod guard;
mod hsa;
mod ledger;
mod libraries;
mod log;
mod memory;
mod os;
mod patience;
mod process;
mod queues;
mod reporter;
mod settings;
mod signals;
mod stack;
mod tool_list;
mod trap_handler;
