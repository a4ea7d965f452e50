//! Executes AMD GPU machine code for the simulated device.
