//! `~` in the paths of options.

use std::path::{Path, PathBuf};

/// Expands a leading `~/`, which no shell does after `--json=` or inside a variable's quotes.
pub fn from_home(path: &Path, home: impl FnOnce() -> Option<PathBuf>) -> PathBuf {
    let in_home = |rest| Some(home()?.join(rest));
    path.strip_prefix("~")
        .ok()
        .and_then(in_home)
        .unwrap_or_else(|| path.to_owned())
}
