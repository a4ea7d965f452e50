//! Runs programs under the ROCr debug agent and reads its reports.

fn main() {}
