//! The table of opcodes that write part of a register: 16-bit ones, and those with an SDWA
//! destination. The third input of each operation supplies the rest of the register.

use super::op::{Function, Op};
use super::recipe::{Recipe, every_pair};

/// A byte or a half of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub shift: u8,
    pub bits: u8,
}

impl Part {
    /// The low or the high half.
    pub fn half(high: bool) -> Self {
        Self {
            shift: 16 * u8::from(high),
            bits: 16,
        }
    }

    /// What an SDWA selection other than `DWORD` names.
    pub fn named(selection: &str) -> Option<Self> {
        let (unit, number) = selection.split_once('_')?;
        let bits = if unit == "BYTE" { 8 } else { 16 };
        let shift = number.parse::<u8>().ok()?.checked_mul(bits)?;
        (shift < 32).then_some(Self { shift, bits })
    }
}

fn insert(value: u64, rest: u64, shift: u32, bits: u32) -> u64 {
    let mask = ((1 << bits) - 1) << shift;
    value << shift & mask | rest & !mask
}

/// The function that puts the result of a function of two inputs in a part.
macro_rules! placed {
    ($part:expr, $function:expr) => {{
        const RESULT: fn(u64, u64) -> u64 = $function;
        let function: Function = match ($part.shift, $part.bits) {
            (0, 16) => |a, b, rest| insert(RESULT(a, b), rest, 0, 16),
            (_, 16) => |a, b, rest| insert(RESULT(a, b), rest, 16, 16),
            (0, _) => |a, b, rest| insert(RESULT(a, b), rest, 0, 8),
            (8, _) => |a, b, rest| insert(RESULT(a, b), rest, 8, 8),
            (16, _) => |a, b, rest| insert(RESULT(a, b), rest, 16, 8),
            _ => |a, b, rest| insert(RESULT(a, b), rest, 24, 8),
        };
        function
    }};
}

/// The recipe of a 16-bit opcode, named without `v_`.
pub fn half_word(name: &str, clamped: bool, part: Part) -> Option<Recipe> {
    let function = match (name, clamped) {
        ("add_u16" | "add_nc_u16", true) => {
            placed!(part, |a, b| (a as u16).saturating_add(b as u16).into())
        }
        ("sub_u16" | "sub_nc_u16", true) => {
            placed!(part, |a, b| (a as u16).saturating_sub(b as u16).into())
        }
        (_, true) => return None,
        ("add_u16" | "add_nc_u16" | "add_nc_i16", _) => placed!(part, u64::wrapping_add),
        ("sub_u16" | "sub_nc_u16" | "sub_nc_i16", _) => placed!(part, u64::wrapping_sub),
        ("subrev_u16", _) => placed!(part, |a, b| b.wrapping_sub(a)),
        ("mul_lo_u16", _) => placed!(part, u64::wrapping_mul),
        ("lshlrev_b16", _) => placed!(part, |a, b| b << (a & 15)),
        ("lshrrev_b16", _) => placed!(part, |a, b| (b & 0xffff) >> (a & 15)),
        ("ashrrev_i16", _) => placed!(part, |a, b| (b as i16 >> (a & 15)) as u64),
        ("min_u16", _) => placed!(part, |a, b| (a as u16).min(b as u16).into()),
        ("max_u16", _) => placed!(part, |a, b| (a as u16).max(b as u16).into()),
        ("min_i16", _) => placed!(part, |a, b| (a as i16).min(b as i16) as u64),
        ("max_i16", _) => placed!(part, |a, b| (a as i16).max(b as i16) as u64),
        ("and_b16", _) => placed!(part, |a, b| a & b),
        ("or_b16", _) => placed!(part, |a, b| a | b),
        ("xor_b16", _) => placed!(part, |a, b| a ^ b),
        ("mov_b16", _) => return Some(Recipe::new(Op::Function(placed!(part, |a, _| a)), "h")),
        ("not_b16", _) => return Some(Recipe::new(Op::Function(placed!(part, |a, _| !a)), "h")),
        _ => return None,
    };
    Some(Recipe::new(Op::Function(function), "hh"))
}

/// The recipe of a 32-bit opcode with an SDWA destination, named without `v_`.
pub fn word(name: &str, part: Part) -> Option<Recipe> {
    let function = match name {
        "add_u32" | "add_nc_u32" => placed!(part, u64::wrapping_add),
        "sub_u32" | "sub_nc_u32" => placed!(part, u64::wrapping_sub),
        "subrev_u32" | "subrev_nc_u32" => placed!(part, |a, b| b.wrapping_sub(a)),
        "mul_u32_u24" | "mul_i32_i24" => placed!(part, u64::wrapping_mul),
        "and_b32" => placed!(part, |a, b| a & b),
        "or_b32" => placed!(part, |a, b| a | b),
        "xor_b32" => placed!(part, |a, b| a ^ b),
        "lshlrev_b32" => placed!(part, |a, b| b << (a & 31)),
        "lshrrev_b32" => placed!(part, |a, b| b >> (a & 31)),
        "ashrrev_i32" => placed!(part, |a, b| (b as i32 >> (a & 31)) as u64),
        "min_u32" => placed!(part, u64::min),
        "max_u32" => placed!(part, u64::max),
        "min_i32" => placed!(part, |a, b| (a as i32).min(b as i32) as u64),
        "max_i32" => placed!(part, |a, b| (a as i32).max(b as i32) as u64),
        "mov_b32" => return Some(Recipe::new(Op::Function(placed!(part, |a, _| a)), "w")),
        _ => return None,
    };
    Some(Recipe::new(Op::Function(function), "ww"))
}

/// The recipe of a 16-bit opcode with three operands, named without `v_`. It has no input to spare
/// for the rest of the register, so its operation is of use only as [`in_place`] gives it.
pub fn of_three(name: &str) -> Option<Recipe> {
    match name {
        "mad_u16" | "mad_i16" => Some(Recipe::new(Op::Unknown, "hhh")),
        "cndmask_b16" => Some(Recipe::new(Op::Unknown, "hhm")),
        _ => None,
    }
}

/// The operation of such an opcode, where input `holder` is the whole destination, of which it uses
/// the high half if `reads_high`.
pub fn in_place(name: &str, holder: usize, reads_high: bool, writes_high: bool) -> Op {
    // The bits of `FORM` are `reads_high`, `writes_high` and whether it selects.
    fn function<const HOLDER: usize, const FORM: u32>(a: u64, b: u64, c: u64) -> u64 {
        let mut inputs = [a, b, c];
        let rest = inputs[HOLDER];
        inputs[HOLDER] >>= 16 * (FORM & 1);
        let result = match inputs {
            [a, b, c] if FORM & 4 == 0 => a.wrapping_mul(b).wrapping_add(c),
            [a, _, 0] => a,
            [_, b, _] => b,
        };
        insert(result, rest, 8 * (FORM & 2), 16)
    }
    static FUNCTIONS: [[Function; 8]; 3] = every_pair!(function rows [0 1 2] [0 1 2 3 4 5 6 7]);
    let selects = name == "cndmask_b16";
    let form = usize::from(reads_high) | usize::from(writes_high) << 1 | usize::from(selects) << 2;
    Op::Function(FUNCTIONS[holder][form])
}
