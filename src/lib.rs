//! The debug agent: a tool library that the ROCm runtime loads.
//!
//! Hooks keep ledgers; an incident wakes the one reporting thread; capture stops the GPUs and
//! fills a snapshot; and a helper process explains it with the `rocr-debug-report` crate.
//!
//! Each module uses only those in the groups above its own. `tests/layers.rs` keeps it so.

mod sys;

mod files;

mod log;

mod hip;
mod hsa;
mod settings;
mod stack;

mod driver;
mod ledger;

mod trap_handler;

mod agent;

mod capture;

mod helper;

mod debugger;

mod reporter;

mod checker;

mod hooks;

mod first_copy;
mod lifecycle;

mod entry;
