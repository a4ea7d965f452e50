//! Gives a wave its turn.

use crate::{Device, Target, Unknowns, Wave};

/// Why a wave's turn is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It has ended.
    Ended,
    /// It waits for its workgroup: see [`Wave::release_barrier`].
    Barrier,
    /// Its HALT bit is set.
    Halted,
    /// It executed `s_sleep`, so it is probably polling.
    Sleeping,
    /// It used up its budget.
    Budget,
}

/// Why the simulation cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no decoder.
    #[error("cannot load LLVM 19, which decodes GPU code (install libllvm19): {0}")]
    NoDecoder(String),
}

/// Executes waves of one GPU, and caches their decoded code.
pub struct Shader {}

impl Shader {
    /// A shader with nothing cached. LLVM is loaded when the first instruction is decoded.
    pub fn new(_target: Target, _unknowns: Unknowns) -> Self {
        Self {}
    }

    /// Forgets decoded code, as an instruction cache invalidation does.
    pub fn invalidate_code(&mut self) {}

    /// How many instructions have been executed.
    pub fn executed(&self) -> u64 {
        0
    }

    /// Runs `wave` for about `budget` instructions. `lds` is its workgroup's.
    ///
    /// A turn never ends inside a trap handler or with a fault undelivered, so the wave can be
    /// saved between any two turns.
    pub fn run(
        &mut self,
        _wave: &mut Wave,
        _lds: &mut [u8],
        _device: &mut dyn Device,
        _budget: u32,
    ) -> Result<Stop, Error> {
        Err(Error::NoDecoder("execution is not written yet".into()))
    }
}
