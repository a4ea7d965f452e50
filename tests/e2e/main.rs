//! End-to-end tests: real programs, on the real runtime, under the built agent.
//!
//! See [`harness`] for how to write one.

#[allow(dead_code, unused_imports)]
mod harness;

mod bundle;
mod catalogue;
mod doctor;
mod launcher;
mod library;
mod merge;
