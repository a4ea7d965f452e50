//! The bytes of a device variable, for the gdb script to print.

use std::io::{self, Write};
use std::ops::Range;

use crate::context::Context;
use crate::elf::Symbol;

/// As gdb's `max-value-size`.
const MAX_BYTES: u64 = 64 << 10;

/// Writes a line for each loaded variable of this name: its GPU, its address, its size, and in hex
/// as much of `part` as it has.
///
/// # Errors
/// Those of `out`; or, in words for the user, that there is no such variable or it cannot be read.
pub fn write_variable(
    cx: &Context,
    name: &str,
    part: Range<u64>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut lines = String::new();
    for object in &cx.snapshot().code_objects {
        let Some(file) = cx.code.code_file(object.load_base) else {
            continue;
        };
        for Symbol {
            address,
            size,
            name: symbol,
            ..
        } in file.variables_named(name)
        {
            let unreadable = || io::Error::other(format!("The memory of {name} cannot be read."));
            // Clang makes a `__managed__` variable a pointer, and keeps its first value apart.
            let first = format!("{symbol}.managed");
            let (address, size) = match file
                .elf
                .variables_with(&first)
                .iter()
                .find(|it| it.name == first)
            {
                Some(first) => (
                    cx.memory.read_u64(address).ok_or_else(unreadable)?,
                    first.size,
                ),
                None => (address, size),
            };
            let count = part.end.min(size).saturating_sub(part.start).min(MAX_BYTES);
            let bytes = (cx.memory).read(address.wrapping_add(part.start), count as usize);
            let hex = bytes.ok_or_else(unreadable)?.into_iter();
            let gpu = object.gpu.map_or("?".to_owned(), |gpu| gpu.to_string());
            lines += &format!("{gpu} {address} {size} ");
            lines.extend(hex.map(|byte| format!("{byte:02x}")));
            lines.push('\n');
        }
    }
    if lines.is_empty() {
        return Err(io::Error::other(format!(
            "No loaded GPU code has a variable {name}. HIP loads a file's code at its first use, \
             and the compiler drops variables that no kernel needs."
        )));
    }
    out.write_all(lines.as_bytes())
}
