//! The binaries under test.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `cargo test` builds neither a cdylib nor another package's binaries, so this does.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(directory) = env::var_os("ROCR_TEST_BINARIES") {
        return directory.into();
    }
    let test = env::current_exe().unwrap();
    let directory = test.parent().and_then(Path::parent).unwrap();
    let build = Command::new(env!("CARGO"))
        .current_dir(super::repository())
        .args(["build", "--workspace"])
        .args(directory.ends_with("release").then_some("--release"))
        .output()
        .unwrap();
    let messages = String::from_utf8_lossy(&build.stderr);
    assert!(build.status.success(), "cargo build failed:\n{messages}");
    directory.to_owned()
});

/// The path of `librocr_debug_agent64.so`.
pub fn agent_library() -> PathBuf {
    DIRECTORY.join("librocr_debug_agent64.so")
}

/// The path of `rocr-debug`.
pub fn rocr_debug() -> PathBuf {
    DIRECTORY.join("rocr-debug")
}

/// The path of `rocr-sim`.
pub fn rocr_sim() -> PathBuf {
    DIRECTORY.join("rocr-sim")
}
