//! Carries the gdb script in `.debug_gdb_scripts`, from where gdb loads it with the library.
#![allow(unsafe_code)]

/// Byte 4 marks Python text, whose first line is its name (gdb's manual, "Script Text Entries").
const ENTRY: &str = concat!("\x04rocm.py\n", include_str!("../../probes/rocm.py"), "\0");

#[used]
#[unsafe(link_section = ".debug_gdb_scripts")]
static SCRIPT: [u8; ENTRY.len()] = *ENTRY.as_bytes().first_chunk().unwrap();
