//! Turns a snapshot of a stopped GPU into a diagnosis, as text, JSON or a core file.
//!
//! Make a [`Context`] of a snapshot and a target, call [`Context::report`], and give the report
//! to [`write_text`] or [`write_json`].

mod answers;
pub mod bytes;
pub mod check;
pub mod code;
mod context;
mod core_file;
mod describe;
mod diagnose;
pub mod elf;
#[cfg(test)]
mod fake_process;
pub mod file;
pub mod host_symbols;
mod layout;
mod message_pack;
mod missing;
pub mod model;
mod process_memory;
mod python_frames;
mod render;
mod source;
mod source_map;
pub mod stacks;
mod units;
mod view;
pub mod wave;

pub use context::Context;
pub use core_file::{CoreError, CoreFile, write_core};
pub use render::json::{JsonError, json_schema, read_json, write_json};
pub use render::text::{
    on_one_line, printable, wrapped, write_breakpoints, write_text, write_wave, write_wave_table,
};
pub use render::variable::{write_memory, write_variable};
pub use source_map::SourceMap;
pub use view::View;
