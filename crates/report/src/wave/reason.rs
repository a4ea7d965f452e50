//! Why a wave stopped, under the names that AMD's agent prints.

use std::fmt;

use rocr_debug_snapshot::bytes::bit;
use rocr_debug_snapshot::isa::Isa;

/// A set of reasons. An empty one means that the wave was merely running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reasons(u16);

/// In the order of `amd_dbgapi_wave_stop_reasons_t`, less the single step.
const NAMES: [&str; 15] = [
    "BREAKPOINT",
    "WATCHPOINT",
    "FP_INPUT_DENORMAL",
    "FP_DIVIDE_BY_0",
    "FP_OVERFLOW",
    "FP_UNDERFLOW",
    "FP_INEXACT",
    "FP_INVALID_OPERATION",
    "INT_DIVIDE_BY_0",
    "DEBUG_TRAP",
    "ASSERT_TRAP",
    "TRAP",
    "MEMORY_VIOLATION",
    "ADDRESS_ERROR",
    "ILLEGAL_INSTRUCTION",
];

/// The reason for each of the hardware's ALU flags, from bit 0.
const ALU_FLAG_REASONS: [u16; 7] = [7, 2, 3, 4, 5, 6, 8];

/// The registers that hold a wave's exceptions, under their names in [`rocr_debug_snapshot::trap_record`].
#[derive(Clone, Copy)]
pub(crate) struct ExceptionRegisters {
    pub exceptions: u32,
    pub enables: u32,
    pub alu_flags: u32,
}

impl Reasons {
    /// `s_trap 1`.
    pub const BREAKPOINT: Self = Self(1);
    /// A debugger's address watch.
    pub const WATCHPOINT: Self = Self(1 << 1);
    /// Any enabled floating-point or integer exception.
    pub const ALU: Self = Self(0x7f << 2);
    /// `s_trap 3`.
    pub const DEBUG_TRAP: Self = Self(1 << 9);
    /// `s_trap 2`, or the sequence that clang emits in its place.
    pub const ASSERT_TRAP: Self = Self(1 << 10);
    /// Any other `s_trap`.
    pub const TRAP: Self = Self(1 << 11);
    /// A page fault.
    pub const MEMORY_VIOLATION: Self = Self(1 << 12);
    /// An address outside every aperture.
    pub const ADDRESS_ERROR: Self = Self(1 << 13);
    /// An undefined opcode.
    pub const ILLEGAL_INSTRUCTION: Self = Self(1 << 14);
    /// Either kind of bad access.
    pub const MEMORY: Self = Self::MEMORY_VIOLATION.with(Self::ADDRESS_ERROR);
    /// Any `s_trap`.
    pub const ANY_TRAP: Self = Self::BREAKPOINT
        .with(Self::DEBUG_TRAP)
        .with(Self::ASSERT_TRAP)
        .with(Self::TRAP);

    /// Whether the wave has no event.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the two sets share a reason.
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The union.
    #[must_use]
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The name of each reason in the set.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        (0..)
            .zip(NAMES)
            .filter(move |&(n, _)| bit(self.0.into(), n))
            .map(|(_, name)| name)
    }

    pub(crate) const fn of_trap(id: u8) -> Self {
        match id {
            0 => Self(0),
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
            reasons.0 |= u16::from(bit(raised, flag)) << reason;
        }
        if bit(exceptions, flags.xnack_error_bit) {
            reasons = reasons.with(Self::MEMORY_VIOLATION);
        } else if bit(exceptions, flags.memory_violation_bit) {
            reasons = reasons.with(Self::ADDRESS_ERROR);
        }
        if bit(exceptions, flags.illegal_instruction_bit) {
            reasons = reasons.with(Self::ILLEGAL_INSTRUCTION);
        }
        if exceptions & flags.watch_mask != 0 && bit(enables, flags.watch_enable_bit) {
            reasons = reasons.with(Self::WATCHPOINT);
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
        f.write_str(&self.names().collect::<Vec<_>>().join("|"))
    }
}
