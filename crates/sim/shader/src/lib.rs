//! The compute units of the simulated GPU: they execute AMDGPU machine code, one wave at a time.
//!
//! A scheduler makes waves with [`Wave::launch`] and gives each a turn with [`Shader::run`].
//! Whatever lies outside a wave, from memory to interrupts, is reached through [`Device`].

mod decode;
mod device;
mod errata;
mod isa;
mod launch;
mod registers;
mod shader;
mod target;
mod trap;
mod unit;
mod unknowns;
mod wave;

pub use decode::{Disassembler, Release};
pub use device::{
    Access, Device, FailedAccess, LDS_APERTURE, PRIVATE_APERTURE, PageFault, TrapSetup,
};
pub use launch::{Kernel, Launch, LaunchIds};
pub use registers::HardwareRegister;
pub use shader::{Error, Shader, Stop};
pub use target::{Family, Target};
pub use unknowns::Unknowns;
pub use wave::{Lanes, Wave};
