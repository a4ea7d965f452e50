//! Runs a program on simulated AMD GPUs under the real ROCm runtime.

fn main() {}
