//! Lets waves go on from `s_trap 3`, by undoing in their save areas what the runtime's handler did.
//!
//! Follows ROCdbgapi `architecture.cpp: wave_set_state` and `wave.cpp: unpark`.

use rocr_debug_snapshot::Queue;
use rocr_debug_snapshot::bytes::bit;

use super::registers::{PC, STATUS};
use super::stop::STOPPED_BIT;
use super::{PC_MASK, Reasons, Wave};

/// In ttmp6: HALT as the wave had it before the trap.
const SAVED_HALT_BIT: u32 = 29;
const FLAGS_TTMP: usize = 6;

/// Bytes to write into the save area of a queue that is still suspended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// Where they go.
    pub address: u64,
    /// The wave's hardware registers, then its trap temporaries.
    pub bytes: Vec<u8>,
}

impl Wave<'_> {
    /// Whether it stands after `s_trap 3` with nothing else wrong.
    pub fn at_debug_trap(&self) -> bool {
        self.reasons == Reasons::DEBUG_TRAP && self.registers.is_some()
    }

    /// What makes it go on, if it is [`Self::at_debug_trap`] on the new exception path.
    pub(crate) fn resumption(&self, queue: &Queue) -> Option<Edit> {
        let registers = self.registers.filter(|_| self.at_debug_trap())?;
        let area = queue.state.save_areas.get(self.xcc as usize)?;
        let offset = registers.hardware.as_ptr().addr() - area.bytes.as_ptr().addr();

        let flags = registers.ttmp(FLAGS_TTMP as u32);
        let halt_bit = self.isa.exceptions.halt_bit;
        let mut status = registers.hardware(STATUS) & !(1 << halt_bit);
        status |= u32::from(bit(flags, SAVED_HALT_BIT)) << halt_bit;
        if let Some(mark) = self.isa.traps.stop_mark_bit {
            status &= !(1 << mark);
        }
        let above_pc = registers.hardware(PC + 1) & !(PC_MASK >> 32) as u32;

        let mut bytes = [registers.hardware, registers.ttmps].concat();
        for (dword, value) in [
            (PC, self.pc as u32),
            (PC + 1, above_pc | (self.pc >> 32) as u32),
            (STATUS, status),
            (
                registers.hardware.len() / 4 + FLAGS_TTMP,
                flags & !(1 << STOPPED_BIT | 1 << SAVED_HALT_BIT),
            ),
        ] {
            bytes[dword * 4..][..4].copy_from_slice(&value.to_le_bytes());
        }
        Some(Edit {
            address: area.address + offset as u64,
            bytes,
        })
    }
}
