//! Turns a snapshot of a stopped GPU into a diagnosis, as text, JSON or a core file.

pub mod snapshot;
pub mod target;
pub mod trap_record;
pub mod options;
