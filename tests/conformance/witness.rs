//! Builds `witness.cpp`, and reads what it writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::harness::{Outcome, clang, repository};

/// A wave as dbgapi describes it.
#[derive(Deserialize)]
pub struct Wave {
    pub pc: u64,
    pub exec: u64,
    /// None for a wave that dbgapi had to stop in order to read it.
    pub stop_reasons: u32,
    pub block: [u32; 3],
    pub wave_in_block: u32,
    pub lanes: u32,
    pub scratch_base: u64,
    pub lds: Vec<u32>,
    /// The start of lane 0's private memory.
    pub private: Vec<u32>,
    pub registers: BTreeMap<String, Vec<u32>>,
}

fn build(name: &str, flags: &[&str]) -> PathBuf {
    let output = std::env::temp_dir().join(name);
    let source = repository().join("tests/conformance/witness.cpp");
    let common = [
        "--driver-mode=g++",
        "-std=c++20",
        "-O1",
        "-Wall",
        "-Werror",
        "-fuse-ld=lld",
    ];
    let files = [
        source.to_str().unwrap(),
        "-lrocm-dbgapi",
        "-o",
        output.to_str().unwrap(),
    ];
    Outcome::of(clang(), [&common, flags, &files].concat()).assert_success();
    output
}

/// The library that attaches dbgapi to the process that loads it.
pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> =
        LazyLock::new(|| build("libwitness.so", &["-shared", "-fPIC"]));
    &LIBRARY
}

/// The waves that dbgapi finds in a core file.
pub fn of_core(core: &Path) -> Vec<Wave> {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("witness", &[]));
    let output = core.with_extension("jsonl");
    Outcome::of(&*PROGRAM, [core, &output]).assert_success();
    parse(&fs::read_to_string(output).unwrap())
}

pub fn parse(lines: &str) -> Vec<Wave> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
