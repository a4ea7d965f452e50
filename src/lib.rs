//! The debug agent: a tool library that the ROCm runtime loads.
