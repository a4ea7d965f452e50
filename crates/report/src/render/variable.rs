//! Device variables and their bytes, for the gdb script to print.

use std::io::{self, Write};

use super::text::printable;
use crate::code::CodeFile;
use crate::context::Context;
use crate::elf::Symbol;

/// Writes a line for each loaded variable of this name: its GPU, its address and its size.
///
/// # Errors
/// Those of `out`; or, in words for the user, that there is no such variable.
pub fn write_variable(cx: &Context, name: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = String::new();
    for object in &cx.snapshot().code_objects {
        let Some(file) = cx.code.code_file(object.load_base) else {
            continue;
        };
        let gpu = object.gpu.map_or("?".to_owned(), |gpu| gpu.to_string());
        let variables = file.variables_named(name).into_iter();
        for (address, size) in variables.filter_map(|it| storage(cx, file, &it)) {
            lines += &format!("{gpu} {address} {size}\n");
        }
    }
    if lines.is_empty() {
        return Err(io::Error::other(format!(
            "No loaded GPU code has a variable {}. HIP loads a file's code at its first use, \
             and the compiler drops variables that no kernel needs.",
            printable(name)
        )));
    }
    out.write_all(lines.as_bytes())
}

/// The address and the size of a variable's value.
fn storage(cx: &Context, file: &CodeFile, variable: &Symbol) -> Option<(u64, u64)> {
    // Clang makes a `__managed__` variable a pointer, and keeps its first value apart.
    let first = format!("{}.managed", variable.name);
    let namesakes = file.elf.variables_with(&first);
    match namesakes.iter().find(|it| it.name == first) {
        Some(first) => Some((cx.memory.read_u64(variable.address)?, first.size)),
        None => Some((variable.address, variable.size)),
    }
}

/// Writes memory in hex.
///
/// # Errors
/// Those of `out`; or, in words for the user, that the memory cannot be read.
pub fn write_memory(
    cx: &Context,
    address: u64,
    size: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let unreadable = || io::Error::other(format!("The memory at {address:#x} cannot be read."));
    let bytes = cx.memory.read(address, size).ok_or_else(unreadable)?;
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    out.write_all(hex.as_bytes())
}
