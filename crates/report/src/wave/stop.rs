//! Undoes what the runtime's trap handler does to a wave that it stops.
//!
//! The handler has two conventions: ROCr `trap_handler.s`, and the older `amd_gpu_shaders.h`.

use rocr_debug_snapshot::bytes::{Field, bit};
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::{Gpu, Runtime};

use super::{Reasons, Registers};
use crate::code::LoadedCode;

pub(super) const STOPPED_BIT: u32 = 30;
const SAVED_TRAP_ID: Field = Field(28, 25);
const PARKED_PC_HIGH: Field = Field(22, 7);
/// In ttmp7: the old handler has moved the packet there, to make room for the pc.
const OLD_PARKED_BIT: u32 = 31;

/// How far before clang's halt the `s_trap 2` of the same sequence can lie.
const ABORT_SEQUENCE_BYTES: u64 = 80;

/// Which of the runtime's handlers serves a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Convention {
    /// Flags in ttmp7; the pc stays on an `s_trap`.
    Old,
    /// Flags in ttmp6; the pc moves past an `s_trap`.
    New,
}

impl Convention {
    pub fn of(runtime: &Runtime, gpu: &Gpu) -> Self {
        let old = match gpu.runtime_handler {
            Some(handler) => handler.tma != 0,
            // The new path needs ROCr 5.7 and a driver with the debug ioctl.
            None => {
                runtime.runtime_state == Some(0)
                    || runtime.r_version.is_some_and(|version| version < 8)
                    || ((1, 0)..(1, 13)).contains(&runtime.kfd_version)
            }
        };
        if old { Self::Old } else { Self::New }
    }
}

/// Where and why a wave stopped.
pub(super) struct Stop {
    pub pc: u64,
    pub trap_pc: Option<u64>,
    pub reasons: Reasons,
    pub parked: bool,
}

impl Stop {
    pub fn of(code: &LoadedCode, registers: &Registers, convention: Convention) -> Self {
        let isa = registers.isa;
        let reasons = Reasons::of_exceptions(isa, registers.exception_registers());
        let mut stop = Self {
            pc: registers.saved_pc(),
            trap_pc: None,
            reasons,
            parked: false,
        };
        if !registers.halted() {
            return stop;
        }
        let flags = registers.ttmp(if convention == Convention::Old { 7 } else { 6 });
        let mut trap = None;
        if bit(flags, STOPPED_BIT) {
            if let Some(pc) = parked_pc(code, registers, convention) {
                (stop.pc, stop.parked) = (pc, true);
            }
            trap = marked_trap(code, isa, stop.pc, SAVED_TRAP_ID.of(flags), convention);
        }
        if trap.is_none() {
            trap = inline_abort(code, isa, stop.pc).map(|address| (address, 2));
        }
        if let Some((address, id)) = trap {
            stop.trap_pc = Some(address);
            stop.reasons = stop.reasons.union(Reasons::of_trap(id));
        }
        stop
    }
}

fn parked_pc(code: &LoadedCode, registers: &Registers, convention: Convention) -> Option<u64> {
    let ttmp = registers.isa.traps.parked_pc_ttmp?;
    if code.loaded_at(registers.saved_pc()).is_some() {
        return None;
    }
    let low = match convention {
        Convention::Old if bit(registers.ttmp(7), OLD_PARKED_BIT) => registers.ttmp(6),
        Convention::Old => return None,
        Convention::New => registers.ttmp(ttmp),
    };
    Some(u64::from(PARKED_PC_HIGH.of(registers.ttmp(11))) << 32 | u64::from(low))
}

/// The `s_trap` that the flags tell of. On some GPUs they start as garbage, so the code has the
/// last word wherever it can be read.
fn marked_trap(
    code: &LoadedCode,
    isa: &Isa,
    pc: u64,
    id: u32,
    convention: Convention,
) -> Option<(u64, u8)> {
    if id == 0 {
        return None;
    }
    let address = if convention == Convention::New {
        pc.wrapping_sub(4)
    } else {
        pc
    };
    let agrees = code
        .code_word(address)
        .is_none_or(|word| word & !0xffff == isa.traps.s_trap);
    agrees.then_some((address, id as u8))
}

/// Where traps may be off, clang follows `s_trap 2` with its own interrupt and a loop on
/// `s_sethalt 5` (LLVM `SIInstrInfo::insertSimulatedTrap`). Such a wave carries no flag.
fn inline_abort(code: &LoadedCode, isa: &Isa, pc: u64) -> Option<u64> {
    let abort_halt = isa.traps.abort_halt?;
    let halt = [pc.wrapping_sub(4), pc]
        .into_iter()
        .find(|&at| code.code_word(at) == Some(abort_halt))?;
    let mut earlier = (1..=ABORT_SEQUENCE_BYTES / 4).map(|back| halt.wrapping_sub(back * 4));
    Some(
        earlier
            .find(|&at| code.code_word(at) == Some(isa.traps.s_trap | 2))
            .unwrap_or(halt),
    )
}
