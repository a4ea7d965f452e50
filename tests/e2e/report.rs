//! What a report says of waves, in each of its forms: text, JSON and core file.

mod core_files;
mod corruption;
mod debug_files;
mod failures;
mod json;
mod later_releases;
mod limited_cores;
mod outputs;
mod symbols;
mod text;
mod waves;

use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Outcome, Program, rocr_debug};

/// The catalogue's program of that name, without HIP's slow start.
fn plain(name: &str) -> Program {
    Program::new(name).plain_hsa()
}

/// `rocr-debug show`, with no disassembler, as on a machine without ROCm.
pub fn show(file: &Path, options: &[&str]) -> Outcome {
    let tool = rocr_debug();
    let command = [
        "ROCR_DEBUG_DISASSEMBLER=none".as_ref(),
        tool.as_os_str(),
        "show".as_ref(),
        file.as_os_str(),
    ];
    Outcome::of(
        "env",
        command.into_iter().chain(options.iter().map(OsStr::new)),
    )
}

#[track_caller]
fn address(value: &Value) -> u64 {
    let text = value.as_str().and_then(|text| text.strip_prefix("0x"));
    u64::from_str_radix(text.unwrap_or_else(|| panic!("{value} is no address")), 16).unwrap()
}

/// The entry of a report's `missing` for a fact.
#[track_caller]
pub fn missing<'a>(report: &'a Value, what: &str) -> &'a Value {
    let all = report["missing"].as_array().unwrap();
    all.iter()
        .find(|entry| entry["what"] == what)
        .unwrap_or_else(|| panic!("no {what} in {all:#?}"))
}

#[track_caller]
fn assert_no_control_characters(text: &str) {
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
}
