//! The parts of a report that say what was seen, and infer nothing.

pub mod groups;
pub mod incident;
pub mod listing;
pub mod trap_entries;
pub mod wave_state;
