//! `HSA_TOOLS_LIB`, which the runtime splits on spaces outside double quotes (ROCr `runtime.cpp:
//! parse_tool_names`).

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The variable.
pub const VARIABLE: &str = "HSA_TOOLS_LIB";

fn mentions(text: &str, library: &Path) -> bool {
    text.contains(&*library.file_name().unwrap_or_default().to_string_lossy())
}

/// Whether a variable that lists libraries has one of this file name.
pub fn names(variable: &str, library: &Path) -> bool {
    mentions(
        &env::var_os(variable).unwrap_or_default().to_string_lossy(),
        library,
    )
}

/// Whether `library` is the first tool.
pub fn starts_with(library: &Path) -> bool {
    let list = env::var_os(VARIABLE).unwrap_or_default();
    let first = shlex::Shlex::new(&list.to_string_lossy()).next();
    first.is_some_and(|first| mentions(&first, library))
}

/// The list with one more tool at its end.
pub fn with(tool: &Path) -> OsString {
    let mut list = env::var_os(VARIABLE).unwrap_or_default().into_vec();
    if !list.is_empty() {
        list.push(b' ');
    }
    list.push(b'"');
    for &byte in tool.as_os_str().as_bytes() {
        list.extend(b"\"\\".contains(&byte).then_some(b'\\'));
        list.push(byte);
    }
    list.push(b'"');
    OsString::from_vec(list)
}
