//! The debug agent: a tool library that the ROCm runtime loads.

mod boundary;
mod guard;
mod hsa;
mod ledger;
mod libraries;
mod os;
mod patience;
mod stack;
