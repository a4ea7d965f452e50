//! The table of operations: what each modelled opcode computes from its inputs.

use super::op::{Function, Op};

/// How an opcode's operands map to the inputs of its operation. A letter stands for each operand
/// after the destination: `w` 32 bits, `d` 64 bits, `m` a lane mask.
pub struct Recipe {
    pub op: Op,
    pub operands: &'static str,
    /// Whether the first two inputs swap, as in `v_subrev` and `v_lshlrev`.
    pub reversed: bool,
    /// What goes to scc, or to a vector instruction's second destination.
    pub flag: Flag,
}

/// An opcode's second result.
#[derive(Clone, Copy)]
pub enum Flag {
    None,
    /// Whether the first result is not zero.
    NonZero,
    /// A function of the same inputs.
    Computed(Function),
    Unknown,
}

fn signed(word: u64) -> i64 {
    i64::from(word as i32)
}

fn signed24(word: u64) -> i64 {
    i64::from((word as i32) << 8 >> 8)
}

fn low_bits(count: u64) -> u64 {
    if count >= 64 {
        u64::MAX
    } else {
        (1 << count) - 1
    }
}

fn extract_signed(value: u64, offset: u64, width: u64) -> u64 {
    let unused = 64 - width.min(32);
    if width == 0 {
        0
    } else {
        (signed(value) >> offset << unused >> unused) as u64
    }
}

fn float(word: u64) -> f32 {
    f32::from_bits(word as u32)
}

const CARRY: Flag = Flag::Computed(|a, b, c| (a + b + c) >> 32);
const BORROW: Flag = Flag::Computed(|a, b, c| u64::from(a < b + c));
const SHIFT_LEFT: Function = |a, b, _| a << (b & 31);
const SHIFT_RIGHT: Function = |a, b, _| a >> (b & 31);
const SHIFT_SIGNED: Function = |a, b, _| (signed(a) >> (b & 31)) as u64;
const SHIFT_LEFT_64: Function = |a, b, _| a << (b & 63);
const SHIFT_RIGHT_64: Function = |a, b, _| a >> (b & 63);
const SHIFT_SIGNED_64: Function = |a, b, _| (a as i64 >> (b & 63)) as u64;
const MULTIPLY: Function = |a, b, _| a.wrapping_mul(b);
const MULTIPLY_SIGNED: Function = |a, b, _| (signed(a) * signed(b)) as u64;
const MULTIPLY_24: Function = |a, b, _| (a & 0xff_ffff) * (b & 0xff_ffff);
const MULTIPLY_SIGNED_24: Function = |a, b, _| (signed24(a) * signed24(b)) as u64;
const MIN_SIGNED: Function = |a, b, _| signed(a).min(signed(b)) as u64;
const MAX_SIGNED: Function = |a, b, _| signed(a).max(signed(b)) as u64;

/// The truth table of a bitwise opcode's stem, under its names before and after gfx11.
pub fn truth_table(stem: &str) -> Option<u8> {
    Some(match stem {
        "and" => 0b1000,
        "or" => 0b1110,
        "xor" => 0b0110,
        "nand" => 0b0111,
        "nor" => 0b0001,
        "xnor" => 0b1001,
        "andn2" | "and_not1" => 0b0100,
        "orn2" | "or_not1" => 0b1101,
        "andn1" | "and_not0" => 0b0010,
        "orn1" | "or_not0" => 0b1011,
        "not" => 0b0011,
        _ => return None,
    })
}

fn float_relation(relation: &str) -> Option<Function> {
    use std::cmp::Ordering::{Equal, Greater, Less};
    macro_rules! ordered {
        ($orders:pat) => {
            |a, b, _| u64::from(matches!(float(a).partial_cmp(&float(b)), $orders))
        };
    }
    Some(match relation {
        "eq" => ordered!(Some(Equal)),
        "lt" => ordered!(Some(Less)),
        "le" => ordered!(Some(Less | Equal)),
        "gt" => ordered!(Some(Greater)),
        "ge" => ordered!(Some(Greater | Equal)),
        "neq" => ordered!(None | Some(Less | Greater)),
        "nlt" => ordered!(None | Some(Greater | Equal)),
        "nle" => ordered!(None | Some(Greater)),
        "ngt" => ordered!(None | Some(Less | Equal)),
        "nge" => ordered!(None | Some(Less)),
        _ => return None,
    })
}

/// The comparison named by a suffix such as `lt_i32`, and whether it is 64 bits wide.
pub fn comparison(suffix: &str) -> Option<(Function, bool)> {
    macro_rules! relation {
        ($relation:expr, $type:ty) => {{
            let function: Function = match $relation {
                "eq" => |a, b, _| u64::from(a as $type == b as $type),
                "ne" | "lg" => |a, b, _| u64::from(a as $type != b as $type),
                "lt" => |a, b, _| u64::from((a as $type) < b as $type),
                "le" => |a, b, _| u64::from(a as $type <= b as $type),
                "gt" => |a, b, _| u64::from(a as $type > b as $type),
                "ge" => |a, b, _| u64::from(a as $type >= b as $type),
                _ => return None,
            };
            function
        }};
    }
    let (relation, operand_type) = suffix.split_once('_')?;
    Some(match operand_type {
        "f32" => (float_relation(relation)?, false),
        "u16" => (relation!(relation, u16), false),
        "i16" => (relation!(relation, i16), false),
        "u32" => (relation!(relation, u32), false),
        "i32" => (relation!(relation, i32), false),
        "u64" => (relation!(relation, u64), true),
        "i64" => (relation!(relation, i64), true),
        _ => return None,
    })
}

/// The recipe of a scalar opcode, named without `s_`.
pub fn scalar(name: &str) -> Option<Recipe> {
    use Op::{Accumulate, Add, Function, Subtract};
    let overflow = Flag::Computed(|a, b, _| u64::from((a as i32).checked_add(b as i32).is_none()));
    let (op, operands, flag) = match name {
        "add_u32" | "add_co_u32" | "addc_u32" | "add_co_ci_u32" => (Add, "ww", CARRY),
        "sub_u32" | "sub_co_u32" | "subb_u32" | "sub_co_ci_u32" => (Subtract, "ww", BORROW),
        "add_i32" | "add_co_i32" => (Add, "ww", overflow),
        "sub_i32" | "sub_co_i32" => (Subtract, "ww", Flag::Unknown),
        "add_nc_u64" => (Add, "dd", Flag::None),
        "sub_nc_u64" => (Subtract, "dd", Flag::None),
        "mul_i32" => (Function(MULTIPLY), "ww", Flag::None),
        "mul_u64" => (Function(MULTIPLY), "dd", Flag::None),
        "mul_hi_u32" => (Function(|a, b, _| (a * b) >> 32), "ww", Flag::None),
        "mul_hi_i32" => (
            Function(|a, b, _| MULTIPLY_SIGNED(a, b, 0) >> 32),
            "ww",
            Flag::None,
        ),
        "lshl_b32" => (Function(SHIFT_LEFT), "ww", Flag::NonZero),
        "lshr_b32" => (Function(SHIFT_RIGHT), "ww", Flag::NonZero),
        "ashr_i32" => (Function(SHIFT_SIGNED), "ww", Flag::NonZero),
        "lshl_b64" => (Function(SHIFT_LEFT_64), "dw", Flag::NonZero),
        "lshr_b64" => (Function(SHIFT_RIGHT_64), "dw", Flag::NonZero),
        "ashr_i64" => (Function(SHIFT_SIGNED_64), "dw", Flag::NonZero),
        "lshl1_add_u32" => (Function(|a, b, _| (a << 1) + b), "ww", Flag::Unknown),
        "lshl2_add_u32" => (Function(|a, b, _| (a << 2) + b), "ww", Flag::Unknown),
        "lshl3_add_u32" => (Function(|a, b, _| (a << 3) + b), "ww", Flag::Unknown),
        "lshl4_add_u32" => (Function(|a, b, _| (a << 4) + b), "ww", Flag::Unknown),
        "min_u32" => (Function(|a, b, _| a.min(b)), "ww", Flag::Unknown),
        "max_u32" => (Function(|a, b, _| a.max(b)), "ww", Flag::Unknown),
        "min_i32" => (Function(MIN_SIGNED), "ww", Flag::Unknown),
        "max_i32" => (Function(MAX_SIGNED), "ww", Flag::Unknown),
        "abs_i32" => (
            Function(|a, _, _| signed(a).unsigned_abs()),
            "w",
            Flag::NonZero,
        ),
        "bfe_u32" => (
            Function(|a, b, _| a >> (b & 31) & low_bits(b >> 16 & 127)),
            "ww",
            Flag::NonZero,
        ),
        "bfe_i32" => (
            Function(|a, b, _| extract_signed(a, b & 31, b >> 16 & 127)),
            "ww",
            Flag::NonZero,
        ),
        "sext_i32_i8" => (Function(|a, _, _| a as i8 as u64), "w", Flag::None),
        "sext_i32_i16" => (Function(|a, _, _| a as i16 as u64), "w", Flag::None),
        "brev_b32" => (
            Function(|a, _, _| u64::from((a as u32).reverse_bits())),
            "w",
            Flag::None,
        ),
        "bcnt1_i32_b32" => (
            Function(|a, _, _| u64::from(a.count_ones())),
            "w",
            Flag::NonZero,
        ),
        "bcnt1_i32_b64" => (
            Function(|a, _, _| u64::from(a.count_ones())),
            "d",
            Flag::NonZero,
        ),
        "ff1_i32_b32" | "ctz_i32_b32" => (Function(FIRST_SET), "w", Flag::None),
        "ff1_i32_b64" | "ctz_i32_b64" => (Function(FIRST_SET), "d", Flag::None),
        "pack_ll_b32_b16" => (Accumulate(|a, b, _| a & 0xffff | b << 16), "ww", Flag::None),
        "cvt_f32_u32" | "cvt_u32_f32" | "cvt_f32_i32" | "cvt_i32_f32" | "mul_f32" => {
            return vector(name);
        }
        _ => return None,
    };
    Some(Recipe {
        op,
        operands,
        reversed: false,
        flag,
    })
}

const FIRST_SET: Function = |a, _, _| {
    if a == 0 {
        u64::MAX
    } else {
        u64::from(a.trailing_zeros())
    }
};

/// The recipe of a vector opcode, named without `v_`. One with a flag has a second destination.
pub fn vector(name: &str) -> Option<Recipe> {
    use Op::{Accumulate, Add, Function, Subtract};
    let (op, operands, flag) = match name {
        "add_co_u32" => (Add, "ww", CARRY),
        "addc_co_u32" | "add_co_ci_u32" => (Add, "wwm", CARRY),
        "sub_co_u32" | "subrev_co_u32" => (Subtract, "ww", BORROW),
        "subb_co_u32" | "sub_co_ci_u32" | "subbrev_co_u32" | "subrev_co_ci_u32" => {
            (Subtract, "wwm", BORROW)
        }
        "mad_u64_u32" | "mad_co_u64_u32" => (Accumulate(MULTIPLY), "wwd", Flag::Unknown),
        "mad_i64_i32" | "mad_co_i64_i32" => (Accumulate(MULTIPLY_SIGNED), "wwd", Flag::Unknown),
        _ => {
            let (op, operands) = match name {
                "add_u32" | "add_nc_u32" | "add_i32" | "add_nc_i32" => (Add, "ww"),
                "add3_u32" => (Add, "www"),
                "sub_u32" | "sub_nc_u32" | "sub_i32" | "sub_nc_i32" => (Subtract, "ww"),
                "subrev_u32" | "subrev_nc_u32" => (Subtract, "ww"),
                "cndmask_b32" => (Op::Select, "wwm"),
                "lshlrev_b32" => (Function(SHIFT_LEFT), "ww"),
                "lshrrev_b32" => (Function(SHIFT_RIGHT), "ww"),
                "ashrrev_i32" => (Function(SHIFT_SIGNED), "ww"),
                "lshlrev_b64" => (Function(SHIFT_LEFT_64), "wd"),
                "lshrrev_b64" => (Function(SHIFT_RIGHT_64), "wd"),
                "ashrrev_i64" => (Function(SHIFT_SIGNED_64), "wd"),
                "lshl_add_u32" => (Accumulate(SHIFT_LEFT), "www"),
                "lshl_add_u64" => (Accumulate(|a, b, _| a << (b & 7)), "dwd"),
                "mad_u32_u24" => (Accumulate(MULTIPLY_24), "www"),
                "mad_i32_i24" => (Accumulate(MULTIPLY_SIGNED_24), "www"),
                "xad_u32" => (Accumulate(|a, b, _| a ^ b), "www"),
                "mbcnt_lo_u32_b32" => (Op::CountLanes { high: false }, "ww"),
                "mbcnt_hi_u32_b32" => (Op::CountLanes { high: true }, "ww"),
                "readlane_b32" => (Op::ReadLane, "ww"),
                "readfirstlane_b32" => (Op::ReadFirstLane, "w"),
                "writelane_b32" => (Op::WriteLane, "ww"),
                _ => vector_function(name)
                    .map(|(function, operands)| (Function(function), operands))?,
            };
            (op, operands, Flag::None)
        }
    };
    Some(Recipe {
        op,
        operands,
        reversed: name.contains("rev_") && name != "bfrev_b32",
        flag,
    })
}

/// A 16-bit opcode, named without `v_`. The third input supplies the result's high half.
pub fn half_word(name: &str) -> Option<Function> {
    fn join(low: u64, high: u64) -> u64 {
        low & 0xffff | high & !0xffff
    }
    Some(match name {
        "add_u16" | "add_nc_u16" => |a, b, high| join(a + b, high),
        "sub_u16" | "sub_nc_u16" => |a, b, high| join(a.wrapping_sub(b), high),
        "mul_lo_u16" => |a, b, high| join(a * b, high),
        "lshlrev_b16" => |a, b, high| join(b << (a & 15), high),
        "lshrrev_b16" => |a, b, high| join((b & 0xffff) >> (a & 15), high),
        _ => return None,
    })
}

fn vector_function(name: &str) -> Option<(Function, &'static str)> {
    Some(match name {
        "mul_lo_u32" => (MULTIPLY, "ww"),
        "mul_hi_u32" => (|a, b, _| (a * b) >> 32, "ww"),
        "mul_hi_i32" => (|a, b, _| MULTIPLY_SIGNED(a, b, 0) >> 32, "ww"),
        "mul_u32_u24" => (MULTIPLY_24, "ww"),
        "mul_i32_i24" => (MULTIPLY_SIGNED_24, "ww"),
        "mul_hi_u32_u24" => (|a, b, _| MULTIPLY_24(a, b, 0) >> 32, "ww"),
        "mul_hi_i32_i24" => (|a, b, _| MULTIPLY_SIGNED_24(a, b, 0) >> 32, "ww"),
        "add_lshl_u32" => (|a, b, c| (a + b) << (c & 31), "www"),
        "lshl_or_b32" => (|a, b, c| a << (b & 31) | c, "www"),
        "and_or_b32" => (|a, b, c| a & b | c, "www"),
        "or3_b32" => (|a, b, c| a | b | c, "www"),
        "xor3_b32" => (|a, b, c| a ^ b ^ c, "www"),
        "bfe_u32" => (|a, b, c| a >> (b & 31) & low_bits(c & 31), "www"),
        "bfe_i32" => (|a, b, c| extract_signed(a, b & 31, c & 31), "www"),
        "bfi_b32" => (|a, b, c| a & b | !a & c, "www"),
        "bfrev_b32" => (|a, _, _| u64::from((a as u32).reverse_bits()), "w"),
        "alignbit_b32" => (|a, b, c| (a << 32 | b) >> (c & 31), "www"),
        "min_u32" => (|a, b, _| a.min(b), "ww"),
        "max_u32" => (|a, b, _| a.max(b), "ww"),
        "min_i32" => (MIN_SIGNED, "ww"),
        "max_i32" => (MAX_SIGNED, "ww"),
        // Indices are scaled in floating point, and integer division starts from such an estimate.
        "cvt_f32_u32" => (|a, _, _| u64::from((a as f32).to_bits()), "w"),
        "cvt_u32_f32" => (|a, _, _| u64::from(float(a) as u32), "w"),
        "cvt_f32_i32" => (|a, _, _| u64::from((a as i32 as f32).to_bits()), "w"),
        "cvt_i32_f32" => (|a, _, _| float(a) as i32 as u64, "w"),
        "rcp_iflag_f32" => (|a, _, _| u64::from(float(a).recip().to_bits()), "w"),
        "mul_f32" => (|a, b, _| u64::from((float(a) * float(b)).to_bits()), "ww"),
        _ => return None,
    })
}
