//! End-to-end tests: real programs, on the real runtime, under the built agent.
//!
//! See `docs/contributing/testing.md` for how to write one.

mod harness;
mod host;

mod blocks;
mod bundle;
mod catalogue;
mod chaining;
mod check;
mod diagnosis;
mod doctor;
mod gdb;
mod guard;
mod hangs;
mod history;
mod install;
mod instructions;
mod launcher;
mod ledger;
mod library;
mod machine;
mod merge;
mod python;
mod reading;
mod released;
mod report;
mod rocm7;
mod selftest;
mod simulator;
mod tracers;
mod triton;
mod truth;
