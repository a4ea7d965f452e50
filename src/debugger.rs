//! What the agent offers to gdb and to tracers.

mod layout;
pub mod lists;
pub mod probes;
