//! Turns a snapshot of a stopped GPU into a diagnosis, as text, JSON or a core file.
//!
//! Make a [`Context`] of a [`snapshot::Snapshot`] and a [`target::Target`], call
//! [`Context::analyse`], and give the report to [`write_text`] or [`write_json`].

mod analysis;
pub mod bytes;
pub mod code;
mod context;
mod core_file;
mod diagnosis;
pub mod elf;
pub mod host_symbols;
mod json;
pub mod model;
mod source_map;
mod text;
pub mod wave;

pub use context::Context;
pub use core_file::{CoreError, CoreFile, write_core};
pub use json::{JsonError, json_schema, read_json, write_json};
pub use source_map::SourceMap;
pub use text::{printable, write_breakpoints, write_text, write_wave, write_wave_table};

// Temporary: the paths by which the agent still imports the snapshot crate.
pub use rocr_debug_snapshot as snapshot;
pub use rocr_debug_snapshot::{isa, options, packet, target, trap_record};

/// What a report holds, and how its text looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct View {
    /// The text's layout.
    pub format: options::Format,
    /// Every wave, not only those with an event.
    pub all: bool,
    /// Registers and LDS: of one wave in each group, or with `all`, in JSON, of every wave.
    pub registers: bool,
    /// Whether the text has ANSI colours.
    pub colour: bool,
}

/// Reads MessagePack that may be corrupt, without running out of stack on it.
fn from_message_pack<'a, T: serde::Deserialize<'a>>(
    bytes: &'a [u8],
) -> Result<T, rmp_serde::decode::Error> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(32);
    T::deserialize(&mut deserializer)
}
