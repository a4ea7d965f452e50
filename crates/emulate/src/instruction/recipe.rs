//! How an opcode's operands become the inputs of its operation.

use super::op::Op;

/// One row of the table of opcodes.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub op: Op,
    /// A letter for each input. A small letter takes the next operand:
    ///
    /// - `w` 32 bits, `d` 64 bits, `m` a lane mask, `f` an f32, `g` an f64;
    /// - `h` 16 bits, with anything above them; `u` and `i` 16 bits, extended without and with
    ///   their sign; `b` a byte, extended with its sign;
    /// - `x` an operand that is not used.
    ///
    /// Others take none: `W` and `D` are the destination's 32 and 64 bits, `C` is scc, `0` is zero.
    pub inputs: &'static str,
    /// The input that changes places with the first, as in `v_subrev` and `v_lshlrev`.
    pub leading: usize,
    /// What goes to scc, or to a vector instruction's second destination.
    pub flag: Flag,
}

/// An opcode's second result.
#[derive(Clone, Copy)]
pub enum Flag {
    None,
    /// Whether the first result is not zero.
    NonZero,
    /// Another operation on the same inputs.
    Computed(Op),
    Unknown,
}

impl Recipe {
    /// One with a single result, and its inputs in the operands' order.
    pub fn new(op: Op, inputs: &'static str) -> Self {
        Self {
            op,
            inputs,
            leading: 0,
            flag: Flag::None,
        }
    }

    /// See [`Self::flag`].
    pub fn with_flag(self, flag: Flag) -> Self {
        Self { flag, ..self }
    }

    /// See [`Self::leading`].
    pub fn led_by(self, leading: usize) -> Self {
        Self { leading, ..self }
    }

    /// How many operands it reads.
    pub fn operands(&self) -> usize {
        self.inputs.bytes().filter(u8::is_ascii_lowercase).count()
    }
}

/// A generic function's instances for every pair of the values, since an operation captures nothing.
macro_rules! every_pair {
    ($function:ident $all:tt) => { every_pair!($function rows $all $all) };
    ($function:ident rows [$($row:literal)*] $all:tt) => { [$(every_pair!($function row $row $all)),*] };
    ($function:ident row $row:literal [$($column:literal)*]) => { [$($function::<$row, $column>),*] };
}
pub(super) use every_pair;
