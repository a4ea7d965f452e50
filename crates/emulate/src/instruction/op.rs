//! The operations that instructions are made of.

use std::cmp::Ordering::{Equal, Greater, Less};

/// A function of three inputs, each zero-extended. Its result is cut to the destination's width.
pub type Function = fn(u64, u64, u64) -> u64;

/// The same, with no result where GPUs or their modes differ: on denormals and NaNs.
pub type PartialFunction = fn(u64, u64, u64) -> Option<u64>;

/// An operation. Those up to [`Op::Select`] can also be run backwards or on partial inputs.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The first input.
    Copy,
    /// Bit by bit. Bit `2a + b` of the table is the result for input bits `a` and `b`.
    Bitwise(u8),
    /// The sum of the inputs.
    Add,
    /// The first input less the other two.
    Subtract,
    /// A function of the first two inputs, plus the third.
    Accumulate(Function),
    /// The second input where the third is set, else the first.
    Select,
    /// 1 if the input is not zero. It reads what the instruction wrote, not what was there before.
    NonZero,
    /// 1 if the first input stands in this relation to the second.
    Compare(Comparison),
    /// An integer product or left shift. Given sign-extended inputs, it gives what the result
    /// would be with 64 bits.
    Product(Function),
    /// Any other function of the inputs.
    Function(Function),
    /// Floating point.
    Partial(PartialFunction),
    /// The nearest result of an instruction that may be off by up to so many units in the last place.
    Approximate(PartialFunction, u32),
    /// The first input, in the lane that the second names.
    ReadLane,
    /// The first input, in the first active lane.
    ReadFirstLane,
    /// For each lane, the first input of the active lane whose number is a quarter of the sum of
    /// the other two.
    Gather,
    /// Puts the first input in the lane that the second names, whatever exec says.
    WriteLane,
    /// The second input, plus the bits of the first below this lane.
    CountLanes {
        /// Whether the first input stands for lanes 32 to 63.
        high: bool,
    },
    /// Not modelled. It leaves inactive lanes alone.
    Unknown,
    /// Not modelled, and it ignores exec.
    UnknownEverywhere,
}

impl Op {
    /// Whether it is an operation on floats, or a conversion to or from one.
    pub fn reads_floats(self) -> bool {
        match self {
            Self::Compare(comparison) => comparison.kind == NumberKind::Float,
            _ => matches!(self, Self::Partial(_) | Self::Approximate(..)),
        }
    }

    /// Its result in one lane, unless that depends on other lanes. An approximation is taken to be
    /// exact.
    #[inline]
    pub fn apply(self, lane: usize, [a, b, c]: [u64; 3]) -> Option<u64> {
        Some(match self {
            Self::Copy | Self::WriteLane => a,
            Self::Bitwise(table) => {
                let row = |number: u8| 0_u64.wrapping_sub((table >> number & 1).into());
                !a & !b & row(0) | !a & b & row(1) | a & !b & row(2) | a & b & row(3)
            }
            Self::Add => a.wrapping_add(b).wrapping_add(c),
            Self::Subtract => a.wrapping_sub(b).wrapping_sub(c),
            Self::Accumulate(function) => function(a, b, 0).wrapping_add(c),
            Self::Select if c == 0 => a,
            Self::Select => b,
            Self::NonZero => u64::from(a != 0),
            Self::Compare(comparison) => comparison.holds(a, b)?.into(),
            Self::Product(function) | Self::Function(function) => function(a, b, c),
            Self::Partial(function) | Self::Approximate(function, _) => function(a, b, c)?,
            Self::CountLanes { high } => {
                let below = ((1_u64 << lane) - 1) >> if high { 32 } else { 0 };
                u64::from((a & below).count_ones()) + b
            }
            Self::ReadLane
            | Self::ReadFirstLane
            | Self::Gather
            | Self::Unknown
            | Self::UnknownEverywhere => return None,
        })
    }
}

/// How bits are read as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    /// An unsigned integer.
    Unsigned,
    /// A signed integer.
    Signed,
    /// A float.
    Float,
}

/// A test of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The outcomes for which it holds: a sum of [`Self::BELOW`] and its like.
    pub outcomes: u8,
    /// How the numbers are read.
    pub kind: NumberKind,
    /// Their width.
    pub bits: u8,
}

impl Comparison {
    /// The first number is the smaller.
    pub const BELOW: u8 = 1;
    /// The two are equal.
    pub const EQUAL: u8 = 2;
    /// The first number is the larger.
    pub const ABOVE: u8 = 4;
    /// One of them is a NaN.
    pub const UNORDERED: u8 = 8;

    /// The same test, with its two sides exchanged.
    pub fn mirrored(self) -> Self {
        let outcomes = self.outcomes & (Self::EQUAL | Self::UNORDERED)
            | (self.outcomes & Self::BELOW) << 2
            | (self.outcomes & Self::ABOVE) >> 2;
        Self { outcomes, ..self }
    }

    /// Whether it holds. For a denormal that depends on the wave's mode.
    #[inline]
    pub fn holds(self, a: u64, b: u64) -> Option<bool> {
        let unused = 64 - self.bits;
        let order = match (self.kind, self.bits) {
            (NumberKind::Unsigned, _) => Some((a << unused).cmp(&(b << unused))),
            (NumberKind::Signed, _) => Some(((a << unused) as i64).cmp(&((b << unused) as i64))),
            (NumberKind::Float, 32) => {
                let [a, b] = [a, b].map(|bits| f32::from_bits(bits as u32));
                (!a.is_subnormal() && !b.is_subnormal()).then(|| a.partial_cmp(&b))?
            }
            (NumberKind::Float, 64) => {
                let [a, b] = [a, b].map(f64::from_bits);
                (!a.is_subnormal() && !b.is_subnormal()).then(|| a.partial_cmp(&b))?
            }
            (NumberKind::Float, _) => return None,
        };
        let outcome = match order {
            Some(Less) => Self::BELOW,
            Some(Equal) => Self::EQUAL,
            Some(Greater) => Self::ABOVE,
            None => Self::UNORDERED,
        };
        Some(self.outcomes & outcome != 0)
    }
}

/// What an instruction does to an operand as it reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    /// It takes a byte or a half of a word, and extends that to a word.
    Field {
        /// The lowest bit.
        shift: u8,
        /// The width.
        bits: u8,
        /// Whether the sign is extended.
        signed: bool,
    },
    /// It changes a float's sign.
    Sign {
        /// The sign's bit.
        bit: u8,
        /// Whether that is first cleared.
        absolute: bool,
        /// Whether it is then flipped.
        negated: bool,
    },
}

impl Modifier {
    /// What the instruction sees of `value`.
    #[inline]
    pub fn apply(self, value: u64) -> u64 {
        match self {
            Self::Field {
                shift,
                bits,
                signed,
            } => {
                let top = (value >> shift << (32 - bits)) as u32;
                u64::from(match signed {
                    true => (top as i32 >> (32 - bits)) as u32,
                    false => top >> (32 - bits),
                })
            }
            Self::Sign {
                bit,
                absolute,
                negated,
            } => value & !(u64::from(absolute) << bit) ^ u64::from(negated) << bit,
        }
    }
}
