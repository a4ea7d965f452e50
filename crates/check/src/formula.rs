//! What an operation is in algebra. The emulator gives most of them only as functions of numbers.

use rocr_debug_emulate::instruction::{Assign, NumberKind, Op};

use crate::algebra::{AND, Algebra, Form, OR, XOR};
use crate::span::{Int, Span};

/// How the bits of an input are read: how many, and whether with a sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number(pub u32, pub bool);

impl Number {
    pub fn of(self, algebra: &mut Algebra, form: Form) -> Form {
        match self {
            Self(bits, true) => algebra.signed(form, bits),
            Self(bits, false) => algebra.unsigned(form, bits),
        }
    }

    pub fn compared(kind: NumberKind, bits: u8) -> Option<Self> {
        (kind != NumberKind::Float).then_some(Self(bits.into(), kind == NumberKind::Signed))
    }
}

const U32: Number = Number(32, false);

/// Of the inputs `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formula {
    None,
    Add,
    Subtract,
    Carry,
    Borrow,
    /// `a - b`, or else 0.
    SubtractClamped,
    /// The low bits of `a * b + c`.
    Multiply,
    /// `a * b + c`, with the factors cut to a width.
    MultiplyOf(Number),
    MultiplyHigh(Number),
    /// `(a << b) + c`, where only so many bits of `b` count.
    ShiftLeft(u32),
    /// `(a << constant) + c`
    ShiftBy(u32),
    AddThenShift,
    ShiftThenOr,
    ShiftRight(Number),
    /// The least or the greatest of so many inputs.
    Extreme(Number, bool, usize),
    Median(Number),
    Magnitude,
    /// `c` bits of `a` from bit `b`; for a scalar instruction, `b` has both.
    Field(Number, bool),
    /// `(a << 32 | b) >> c`
    Align,
    /// A table on `a` and `b`, and one on that and `c`.
    Logic(u8, u8),
    XorThenAdd,
    Bitwise(u8),
    /// Gives the low half, and `c` the high one.
    Half(Half),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Add,
    Subtract,
    Multiply,
    ShiftLeft,
    ShiftRight(bool),
    Bitwise(u8),
}

impl Formula {
    /// That of the `index`th result of an instruction with this text.
    pub fn of(text: &str, index: usize, assign: &Assign) -> Self {
        let (text, index) = match text.split_once(" :: ") {
            Some(halves) => (if index == 0 { halves.0 } else { halves.1 }, 0),
            None => (text, index),
        };
        let mnemonic = text.split([' ', '\t']).next().unwrap_or(text);
        let name = (["s_", "v_dual_", "v_"]
            .iter()
            .find_map(|it| mnemonic.strip_prefix(it)))
        .unwrap_or("");
        let name = (["_e32", "_e64", "_sdwa"]
            .iter()
            .find_map(|it| name.strip_suffix(it)))
        .unwrap_or(name);
        let writes_part = text.contains("dst_sel:") && !text.contains("dst_sel:DWORD");
        match assign.op {
            Op::Add => Self::Add,
            Op::Subtract => Self::Subtract,
            Op::Bitwise(table) => Self::Bitwise(table),
            Op::Function(_) if index == 1 => flag(name),
            Op::Function(_) if text.contains("clamp") => match name {
                "sub_u32" | "sub_nc_u32" => Self::SubtractClamped,
                _ => Self::None,
            },
            _ if index != 0 || writes_part => Self::None,
            Op::Function(_) if name.ends_with("16") && !name.starts_with("pack") => {
                let writes_high = text.contains("1]")
                    || text.split(',').next().is_some_and(|it| it.ends_with(".h"));
                half(name)
                    .filter(|_| !writes_high)
                    .map_or(Self::None, Self::Half)
            }
            Op::Function(_) | Op::Product(_) | Op::Accumulate(_) => {
                named(name, mnemonic.starts_with('s'))
            }
            _ => Self::None,
        }
    }

    /// The low bits of the result, if the inputs that must be constant are.
    pub fn apply(self, algebra: &mut Algebra, [a, b, c]: [Form; 3], bits: u32) -> Option<Form> {
        let count = |form: Form, bits: u32| Some(form.value()? as u32 & ((1 << bits) - 1));
        let shifted = |algebra: &mut Algebra, form, count: u32| {
            let power = Form::constant(1 << count);
            algebra
                .can_multiply(form, power)
                .then(|| algebra.times(form, 1 << count))
        };
        Some(match self {
            Self::None => return None,
            Self::Add | Self::Subtract => {
                let rest = algebra.add(b, c);
                algebra.add_times(a, rest, if self == Self::Add { 1 } else { -1 })
            }
            Self::Carry | Self::Borrow => {
                let [a, b] = [a, b].map(|it| U32.of(algebra, it));
                let (rest, sign) = (algebra.add(b, c), if self == Self::Carry { 1 } else { -1 });
                let whole = algebra.add_times(a, rest, sign);
                let beyond = algebra.quotient(whole, 1 << 32);
                algebra.times(beyond, sign)
            }
            Self::SubtractClamped => {
                let [a, b] = [a, b].map(|it| U32.of(algebra, it));
                let difference = algebra.subtract(a, b);
                extreme(algebra, difference, Form::ZERO, true)
            }
            Self::Multiply => {
                let [a, b] = [a, b].map(|it| algebra.congruent(it, bits));
                let product = product(algebra, a, b)?;
                algebra.add(product, c)
            }
            Self::MultiplyOf(number) | Self::MultiplyHigh(number) => {
                let [a, b] = [a, b].map(|it| number.of(algebra, it));
                let product = product(algebra, a, b)?;
                match self {
                    Self::MultiplyHigh(_) => algebra.quotient(product, 1 << 32),
                    _ => algebra.add(product, c),
                }
            }
            Self::ShiftLeft(width) => {
                let product = shifted(algebra, a, count(b, width)?)?;
                algebra.add(product, c)
            }
            Self::ShiftBy(count) => algebra.add_times(c, a, 1 << count),
            Self::AddThenShift => {
                let sum = algebra.add(a, b);
                shifted(algebra, sum, count(c, 5)?)?
            }
            Self::ShiftThenOr => {
                let product = shifted(algebra, a, count(b, 5)?)?;
                let product = algebra.congruent(product, 32);
                algebra.bitwise(OR, product, c)
            }
            Self::ShiftRight(number) => {
                let (count, whole) = (count(b, number.0.ilog2())?, number.of(algebra, a));
                algebra.quotient(whole, 1 << count)
            }
            Self::Extreme(number, is_greatest, count) => {
                let [a, b, c] = [a, b, c].map(|it| number.of(algebra, it));
                ([b, c][..count - 1].iter())
                    .fold(a, |best, &it| extreme(algebra, best, it, is_greatest))
            }
            Self::Median(number) => {
                let [a, b, c] = [a, b, c].map(|it| number.of(algebra, it));
                let [low, high] = [false, true].map(|it| extreme(algebra, b, c, it));
                let raised = extreme(algebra, a, low, true);
                extreme(algebra, raised, high, false)
            }
            Self::Magnitude => {
                let a = algebra.signed(a, 32);
                let opposite = algebra.times(a, -1);
                extreme(algebra, a, opposite, true)
            }
            Self::Field(number, is_scalar) => {
                let low = count(b, number.0.ilog2())?;
                let width = if is_scalar {
                    (b.value()? >> 16) as u32 & 127
                } else {
                    count(c, 5)?
                };
                if width == 0 || low + width > number.0 {
                    return None;
                }
                let field = Number(low + width, number.1).of(algebra, a);
                algebra.quotient(field, 1 << low)
            }
            Self::Align => {
                let (count, low) = (count(c, 5)?, U32.of(algebra, b));
                let whole = algebra.add_times(low, a, 1 << 32);
                algebra.quotient(whole, 1 << count)
            }
            Self::Logic(first, second) => {
                let inner = algebra.bitwise(first, a, b);
                algebra.bitwise(second, inner, c)
            }
            Self::XorThenAdd => {
                let inner = algebra.bitwise(XOR, a, b);
                algebra.add(inner, c)
            }
            Self::Bitwise(table) => algebra.bitwise(table, a, b),
            Self::Half(half) => {
                let low = half.apply(algebra, a, b)?;
                let (low, high) = (algebra.unsigned(low, 16), algebra.quotient(c, 1 << 16));
                algebra.add_times(low, high, 1 << 16)
            }
        })
    }
}

impl Half {
    fn apply(self, algebra: &mut Algebra, a: Form, b: Form) -> Option<Form> {
        let power = || Some::<Int>(1 << (a.value()? & 15));
        let is_signed = self == Self::ShiftRight(true);
        let [low_a, low_b] = [a, b].map(|it| Number(16, is_signed).of(algebra, it));
        Some(match self {
            Self::Add => algebra.add(a, b),
            Self::Subtract => algebra.subtract(a, b),
            Self::Multiply => product(algebra, low_a, low_b)?,
            Self::ShiftLeft => algebra.times(b, power()?),
            Self::ShiftRight(_) => algebra.quotient(low_b, power()?),
            Self::Bitwise(table) => algebra.bitwise(table, low_a, low_b),
        })
    }
}

fn product(algebra: &mut Algebra, a: Form, b: Form) -> Option<Form> {
    algebra.can_multiply(a, b).then(|| algebra.multiply(a, b))
}

fn extreme(algebra: &mut Algebra, a: Form, b: Form, is_greatest: bool) -> Form {
    let is_above = algebra.at_least(a, b);
    let (above, below) = if is_greatest { (a, b) } else { (b, a) };
    algebra.select(is_above, above, below)
}

/// The unknown rest of a register that is written by halves.
pub const HIGH_HALF: Span = Span::unsigned(16);

fn flag(name: &str) -> Formula {
    match name {
        "add_u32" | "add_co_u32" | "addc_u32" | "addc_co_u32" | "add_co_ci_u32" => Formula::Carry,
        "sub_u32" | "sub_co_u32" | "subrev_co_u32" | "subb_u32" | "subb_co_u32"
        | "sub_co_ci_u32" | "subbrev_co_u32" | "subrev_co_ci_u32" => Formula::Borrow,
        _ => Formula::None,
    }
}

fn half(name: &str) -> Option<Half> {
    Some(match name {
        "add_u16" | "add_nc_u16" | "add_nc_i16" => Half::Add,
        "sub_u16" | "sub_nc_u16" | "sub_nc_i16" => Half::Subtract,
        "mul_lo_u16" => Half::Multiply,
        "lshlrev_b16" => Half::ShiftLeft,
        "lshrrev_b16" => Half::ShiftRight(false),
        "ashrrev_i16" => Half::ShiftRight(true),
        "and_b16" => Half::Bitwise(AND),
        "or_b16" => Half::Bitwise(OR),
        "xor_b16" => Half::Bitwise(XOR),
        _ => return None,
    })
}

fn named(name: &str, is_scalar: bool) -> Formula {
    let (stem, suffix) = name.rsplit_once('_').unwrap_or_default();
    let bits = suffix.get(1..).and_then(|it| it.parse().ok()).unwrap_or(32);
    let number = Number(bits, suffix.starts_with('i'));
    match stem {
        "mul" | "mulk" | "mul_lo" => Formula::Multiply,
        "mul_u32" | "mul_i32" | "mad_u32" | "mad_i32" | "mad_u64" | "mad_i64" | "mad_co_u64"
        | "mad_co_i64" => Formula::MultiplyOf(number),
        "mul_hi" | "mul_hi_u32" | "mul_hi_i32" => Formula::MultiplyHigh(number),
        "lshl_add" if bits == 64 => Formula::ShiftLeft(3),
        "lshl" | "lshlrev" | "lshl_add" => Formula::ShiftLeft(bits.ilog2()),
        "lshl1_add" => Formula::ShiftBy(1),
        "lshl2_add" => Formula::ShiftBy(2),
        "lshl3_add" => Formula::ShiftBy(3),
        "lshl4_add" => Formula::ShiftBy(4),
        "pack_ll_b32" => Formula::ShiftBy(16),
        "add_lshl" => Formula::AddThenShift,
        "lshl_or" => Formula::ShiftThenOr,
        "lshr" | "lshrrev" | "ashr" | "ashrrev" => Formula::ShiftRight(number),
        "min" | "max" => Formula::Extreme(number, stem == "max", 2),
        "min3" | "max3" => Formula::Extreme(number, stem == "max3", 3),
        "med3" => Formula::Median(number),
        "abs" => Formula::Magnitude,
        "bfe" => Formula::Field(number, is_scalar),
        "alignbit" => Formula::Align,
        "and_or" => Formula::Logic(AND, OR),
        "or3" => Formula::Logic(OR, OR),
        "xor3" => Formula::Logic(XOR, XOR),
        "xad" => Formula::XorThenAdd,
        _ => Formula::None,
    }
}
