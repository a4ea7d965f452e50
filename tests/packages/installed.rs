//! Installations in directories of their own, whose names are as awkward as users' can be.

use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

use crate::harness::Outcome;

/// The newest package whose name starts and ends so.
pub fn package(start: &str, end: &str) -> PathBuf {
    let directory = env::var_os("ROCR_TEST_PACKAGES").expect("`make test-packages` sets it");
    let is_it = |name: &str| name.starts_with(start) && name.ends_with(end);
    let files = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let files = files.filter(|it| is_it(&it.file_name().to_string_lossy()));
    let newest = files.max_by_key(|it| it.metadata().unwrap().modified().unwrap());
    newest.unwrap().path()
}

pub struct Installed(TempDir);

impl Installed {
    fn empty() -> Self {
        Self(TempDir::with_prefix("my tools é ").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn debs() -> Self {
        let root = Self::empty();
        for name in ["rocr-debug-agent", "rocr-sim"] {
            let deb = package(name, ".deb");
            Outcome::of("dpkg", ["-x".as_ref(), &*deb, root.0.path()]).assert_success();
        }
        root
    }

    /// The wheel, in a new virtual environment.
    pub fn venv() -> Self {
        let root = Self::empty();
        Outcome::of("python3", ["-m".as_ref(), "venv".as_ref(), root.0.path()]).assert_success();
        pip_install(&root.path("bin/python"), &[]);
        root
    }

    /// The wheel, by that Python's `pip install --target`.
    pub fn for_python(python: &Path) -> Self {
        let root = Self::empty();
        pip_install(python, &["--target", root.0.path().to_str().unwrap()]);
        root
    }
}

fn pip_install(python: &Path, options: &[&str]) {
    let wheel = package("rocr_debug", ".whl");
    let words = [
        "-m",
        "pip",
        "install",
        "--no-index",
        "--disable-pip-version-check",
    ];
    let words = [&words, options, &[wheel.to_str().unwrap()]].concat();
    Outcome::of(python, words).assert_success();
}
