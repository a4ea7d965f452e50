//! Refuses trap-handler code that would misbehave on hardware.
//!
//! The errata are those that KFD's `cwsr_trap_handler_gfx{9,10,12}.asm` works around.

use std::ops::Range;

use crate::decode::{Operand, Place};
use crate::isa::{Class, Counter, Instruction};
use crate::target::Family;
use crate::trap::Flags;
use crate::unit::Unit;

/// A wave cannot be saved while it is in a handler, so one that spins would hang the GPU.
const LONGEST_HANDLER: u32 = 100_000;
/// From gfx11 on, three cache lines of 64 bytes are fetched ahead of the pc.
const PREFETCH_BYTES: u64 = 192;
const SGPR_HAZARD_PADDING: u32 = 8;

/// Watches one wave's stay in the trap handler.
#[derive(Default)]
pub(crate) struct HandlerWatch {
    instructions: u32,
    /// Destinations of loads that have not been waited for.
    loading: Vec<(Counter, Range<usize>)>,
    scalar_store_in_flight: bool,
    scalar_cache_dirty: bool,
    valu_cleared: bool,
    /// Registers that the VALU has lately used, and the padding since.
    valu_registers: Vec<Range<usize>>,
    padding: u32,
}

/// Numbers all registers in one sequence, so that ranges can be compared.
fn span(operand: &Operand) -> Range<usize> {
    let first = match operand.place {
        Place::Scalar(slot) => slot,
        Place::Vector(index) => 1000 + index,
        Place::Accumulator(index) => 2000 + index,
        _ => return 0..0,
    };
    first..first + operand.count
}

fn touches(instruction: &Instruction, registers: &Range<usize>) -> bool {
    let mut used = instruction.operands.iter().map(span);
    used.any(|used| registers.start < used.end && used.start < registers.end)
}

fn refuse_if(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Err(reason) } else { Ok(()) }
}

impl HandlerWatch {
    /// Checks the instruction at the wave's pc before it executes.
    #[inline(never)]
    pub fn check(&mut self, unit: &mut Unit, next: &Instruction) -> Result<(), &'static str> {
        self.instructions += 1;
        refuse_if(self.instructions > LONGEST_HANDLER, "it does not return")?;
        let family = unit.wave.target.family;
        let ahead = (unit.wave.pc + PREFETCH_BYTES) & !3;
        refuse_if(
            family >= Family::Gfx11 && unit.device.fetch(ahead, &mut [0; 4]).is_err(),
            "instruction prefetch runs past the end of its memory",
        )?;
        self.check_waits(next)?;
        self.check_stores(unit, next)?;
        if family == Family::Gfx12 {
            self.check_shared_sgprs(next)?;
        }

        let hardware = &unit.wave.hardware;
        let after_alu_exception = hardware.trap_status & unit.wave.enabled_alu_exceptions() != 0;
        self.valu_cleared |= next.text.starts_with("v_clrexcp");
        let valu_stuck = family == Family::Gfx103 && after_alu_exception && !self.valu_cleared;
        refuse_if(
            valu_stuck && next.class == Class::Vector,
            "after an ALU exception the VALU is unusable until v_clrexcp",
        )
    }

    /// KFD's `valu_sgpr_hazard`.
    fn check_shared_sgprs(&mut self, next: &Instruction) -> Result<(), &'static str> {
        if next.class == Class::Vector {
            self.valu_registers.extend(next.operands.iter().map(span));
            self.padding = 0;
        } else if next.text.starts_with("ds_nop") {
            self.padding += 1;
            if self.padding == SGPR_HAZARD_PADDING {
                self.valu_registers.clear();
            }
        }
        refuse_if(
            next.class == Class::Scalar
                && self.valu_registers.iter().any(|used| touches(next, used)),
            "the SALU uses a register that the VALU has just used: pad with eight ds_nop",
        )
    }

    /// Loads complete at once here, so a missing wait would otherwise go unnoticed.
    fn check_waits(&mut self, next: &Instruction) -> Result<(), &'static str> {
        refuse_if(
            self.loading.iter().any(|(_, busy)| touches(next, busy)),
            "it uses a register before waiting for the load into it",
        )?;
        match next.class {
            Class::Memory {
                counter,
                returns: true,
                ..
            } => self
                .loading
                .extend(next.operands.first().map(|first| (counter, span(first)))),
            Class::Wait(limits) => {
                let drains = |counter: Counter| limits[counter as usize] == Some(0);
                self.loading.retain(|&(counter, _)| !drains(counter));
                self.scalar_store_in_flight &= !drains(Counter::Scalar);
            }
            _ => {}
        }
        Ok(())
    }

    fn check_stores(&mut self, unit: &Unit, next: &Instruction) -> Result<(), &'static str> {
        let family = unit.wave.target.family;
        match next.class {
            Class::Memory {
                counter: Counter::Scalar,
                stores: true,
                ..
            } => {
                self.scalar_cache_dirty |=
                    next.text.starts_with("s_store") && !next.text.ends_with("glc");
                let concurrent = std::mem::replace(&mut self.scalar_store_in_flight, true);
                refuse_if(
                    concurrent && !family.is_rdna(),
                    "concurrent scalar stores may be corrupted: wait after each one",
                )
            }
            Class::Memory { stores: true, .. } => {
                let faulted = unit.wave.hardware.trap_status & Flags::of(family).xnack_error != 0;
                refuse_if(
                    faulted && family <= Family::Gfx101,
                    "vector stores fail after a page fault",
                )
            }
            _ => {
                self.scalar_cache_dirty &= !next.text.starts_with("s_dcache_wb");
                refuse_if(
                    self.scalar_cache_dirty && next.text.starts_with("s_rfe"),
                    "its scalar stores stay in the cache without s_dcache_wb",
                )
            }
        }
    }
}
