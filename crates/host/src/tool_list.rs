//! `HSA_TOOLS_LIB`, which the runtime splits at spaces. It takes double quotes and backslash
//! escapes (ROCr `runtime.cpp: parse_tool_names`).

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// The variable.
pub const VARIABLE: &str = "HSA_TOOLS_LIB";

/// Unless this is 1, a runtime built with rocprofiler-register skips all listed tools in a process
/// that holds a profiler, as PyTorch's does.
pub const BESIDE_PROFILERS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";

fn contains(text: &[u8], part: &[u8]) -> bool {
    !part.is_empty() && text.windows(part.len()).any(|window| window == part)
}

/// Whether a list of libraries has one with the file name of `library`.
pub fn mentions(list: &OsStr, library: &Path) -> bool {
    let name = library.file_name().unwrap_or_default();
    contains(list.as_bytes(), name.as_bytes())
}

/// Whether `library` is the first tool.
pub fn starts_with(list: &OsStr, library: &Path) -> bool {
    let first = shlex::bytes::Shlex::new(list.as_bytes()).next();
    first.is_some_and(|first| mentions(OsStr::from_bytes(&first), library))
}

/// The list with `tool` at its end, unless it is listed already.
pub fn with(list: &OsStr, tool: &Path) -> OsString {
    let mut escaped = Vec::new();
    for &byte in tool.as_os_str().as_bytes() {
        escaped.extend(b"\\\" ".contains(&byte).then_some(b'\\'));
        escaped.push(byte);
    }
    if contains(list.as_bytes(), &escaped) {
        return list.to_owned();
    }
    let joined = [list.as_bytes(), &escaped].join(&b' ');
    OsString::from_vec(joined.trim_ascii_start().to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_is_added_as_one_word_and_only_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let letters =
                (0..random.usize(1..12)).map(|_| random.choice(['a', 'é', ' ', '"', '\\']));
            let path = format!("/{}/libtool.so", letters.flatten().collect::<String>());
            let tool = Path::new(&path);
            let list = with("libother.so".as_ref(), tool);
            let words = shlex::split(list.to_str().unwrap()).unwrap();
            assert_eq!(words, ["libother.so", &path]);
            assert_eq!(with(&list, tool), list);
            assert!(mentions(&list, tool) && !starts_with(&list, tool));
            assert!(starts_with(&with("".as_ref(), tool), tool));
        }
    }
}
