//! Works out from machine code what a wave computes, and from what.
//!
//! The caller supplies disassembly through [`program::Code`] and memory through
//! [`memory::Memory`]. Nothing here knows of snapshots, files or reports.

pub mod definitions;
pub mod expression;
pub mod initial;
pub mod instruction;
pub mod memory;
pub mod program;
pub mod trace;
pub mod unwind;
pub mod value;
