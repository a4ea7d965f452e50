//! The debug agent: a tool library that the ROCm runtime loads.

mod boundary;
mod hsa;
mod libraries;
mod os;
mod patience;
