//! Why a wave stopped, under the names that AMD's agent prints.

use std::fmt;

use rocr_debug_snapshot::bytes::bit;
use rocr_debug_snapshot::isa::Isa;

bitflags::bitflags! {
    /// A set of reasons. An empty one means that the wave was merely running.
    ///
    /// They are in the order of `amd_dbgapi_wave_stop_reasons_t`, less the single step.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Reasons: u16 {
        /// `s_trap 1`.
        const BREAKPOINT = 1 << 0;
        /// A debugger's address watch.
        const WATCHPOINT = 1 << 1;
        /// A denormal input.
        const FP_INPUT_DENORMAL = 1 << 2;
        /// A floating-point division by zero.
        const FP_DIVIDE_BY_0 = 1 << 3;
        /// A result too large.
        const FP_OVERFLOW = 1 << 4;
        /// A result too small.
        const FP_UNDERFLOW = 1 << 5;
        /// A rounded result.
        const FP_INEXACT = 1 << 6;
        /// An operation without a result.
        const FP_INVALID_OPERATION = 1 << 7;
        /// An integer division by zero.
        const INT_DIVIDE_BY_0 = 1 << 8;
        /// `s_trap 3`.
        const DEBUG_TRAP = 1 << 9;
        /// `s_trap 2`, or the sequence that clang emits in its place.
        const ASSERT_TRAP = 1 << 10;
        /// Any other `s_trap`.
        const TRAP = 1 << 11;
        /// A page fault.
        const MEMORY_VIOLATION = 1 << 12;
        /// An address outside every aperture.
        const ADDRESS_ERROR = 1 << 13;
        /// An undefined opcode.
        const ILLEGAL_INSTRUCTION = 1 << 14;
    }
}

/// The reason for each of the hardware's ALU flags, from bit 0.
const ALU_FLAG_REASONS: [Reasons; 7] = [
    Reasons::FP_INVALID_OPERATION,
    Reasons::FP_INPUT_DENORMAL,
    Reasons::FP_DIVIDE_BY_0,
    Reasons::FP_OVERFLOW,
    Reasons::FP_UNDERFLOW,
    Reasons::FP_INEXACT,
    Reasons::INT_DIVIDE_BY_0,
];

/// The registers that hold a wave's exceptions, under their names in a trap record.
#[derive(Clone, Copy)]
pub(crate) struct ExceptionRegisters {
    pub exceptions: u32,
    pub enables: u32,
    pub alu_flags: u32,
}

impl Reasons {
    /// Any enabled floating-point or integer exception.
    pub const ALU: Self = Self::from_bits_retain(0x7f << 2);
    /// Either kind of bad access.
    pub const MEMORY: Self = Self::MEMORY_VIOLATION.union(Self::ADDRESS_ERROR);
    /// Any `s_trap`.
    pub const ANY_TRAP: Self = Self::BREAKPOINT
        .union(Self::DEBUG_TRAP)
        .union(Self::ASSERT_TRAP)
        .union(Self::TRAP);

    pub(crate) const fn of_trap(id: u8) -> Self {
        match id {
            0 => Self::empty(),
            1 => Self::BREAKPOINT,
            2 => Self::ASSERT_TRAP,
            3 => Self::DEBUG_TRAP,
            _ => Self::TRAP,
        }
    }

    /// Follows ROCdbgapi `architecture.cpp: signaled_exceptions, wave_get_state`.
    pub(crate) fn of_exceptions(isa: &Isa, registers: ExceptionRegisters) -> Self {
        let ExceptionRegisters {
            exceptions,
            enables,
            alu_flags,
        } = registers;
        let flags = isa.exceptions;
        let raised = alu_flags & flags.alu_enables.of(enables);
        let mut reasons = Self::default();
        for (flag, reason) in (0..).zip(ALU_FLAG_REASONS) {
            reasons.set(reason, bit(raised, flag));
        }
        if bit(exceptions, flags.xnack_error_bit) {
            reasons |= Self::MEMORY_VIOLATION;
        } else if bit(exceptions, flags.memory_violation_bit) {
            reasons |= Self::ADDRESS_ERROR;
        }
        if bit(exceptions, flags.illegal_instruction_bit) {
            reasons |= Self::ILLEGAL_INSTRUCTION;
        }
        if exceptions & flags.watch_mask != 0 && bit(enables, flags.watch_enable_bit) {
            reasons |= Self::WATCHPOINT;
        }
        reasons
    }

    /// The names joined by `|`, unless there are none.
    pub(crate) fn text(self) -> Option<String> {
        (!self.is_empty()).then(|| self.to_string())
    }
}

impl fmt::Display for Reasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name).collect();
        f.write_str(&names.join("|"))
    }
}
