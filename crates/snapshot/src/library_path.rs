//! `--library` and `--own`, which say whose code a path holds.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::home::from_home;

/// Code that is a library's, or the user's, whatever the agent would take it for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LibraryPath {
    /// An absolute path; names that may stand anywhere in a path; or a namespace, ending in `::`.
    pub path: String,
    /// True for `--library`, false for `--own`.
    pub is_library: bool,
}

impl LibraryPath {
    /// Reads an option's value. `~`, `.` and `..` at its start are resolved now.
    pub fn new(text: &str, is_library: bool) -> Option<Self> {
        let path = from_home(Path::new(text), std::env::home_dir);
        let path = match path.starts_with(".") || path.starts_with("..") {
            true => std::path::absolute(path).ok()?,
            false => path,
        };
        let path = normalised(&path.to_string_lossy());
        (!path.is_empty()).then_some(Self { path, is_library })
    }

    /// Whether it names a [`normalised`] path, or a directory above that.
    pub fn covers_path(&self, path: &str) -> bool {
        if self.path.starts_with('/') {
            return Path::new(path).starts_with(&self.path);
        }
        // A library's name is also that of its versions: `libm.so.6`.
        let [path, name] = [path, &self.path].map(|it| format!("/{it}"));
        path.match_indices(&name).any(|(at, _)| {
            let rest = &path[at + name.len()..];
            rest.is_empty()
                || rest.starts_with('/')
                || name.ends_with(".so") && rest.starts_with('.')
        })
    }

    /// Whether it names a namespace that a qualified name is in.
    pub fn covers_function(&self, name: &str) -> bool {
        self.path.ends_with("::") && name.starts_with(&self.path)
    }
}

/// A path without `.`, `..` or needless slashes. Compilers name headers by way of their own directory.
pub fn normalised(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let root = if path.starts_with('/') { "/" } else { "" };
    root.to_owned() + &parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_covers_whole_names_only() {
        for (rule, path, covers) in [
            ("/src/my lib/", "/src/my lib/é.h", true),
            ("/src/lib", "/src/library/a.h", false),
            ("/lib", "/src/lib/a.h", false),
            ("/src/x/../lib", "/src/lib/a.h", true),
            ("third_party", "/src/third_party/a.h", true),
            ("third_party/", "third_party/a.h", true),
            ("party", "/src/third_party/a.h", false),
            ("a/b.h", "/src/a/b.h", true),
            ("libm.so", "/x/libm.so.6", true),
            ("solver", "/x/solver.hip", false),
        ] {
            let rule = LibraryPath::new(rule, true).unwrap();
            assert_eq!(rule.covers_path(path), covers, "{rule:?} {path}");
        }
    }

    #[test]
    fn a_dot_is_the_working_directory() {
        let here = std::env::current_dir().unwrap();
        for (text, path) in [(".", here.clone()), ("./a", here.join("a"))] {
            assert_eq!(
                Path::new(&LibraryPath::new(text, false).unwrap().path),
                path
            );
        }
        assert_eq!(LibraryPath::new("", true), None);
    }
}
