//! What the integer instructions of the vector ALU compute.
//!
//! Sources of 16 and 24 bits arrive extended to 32, so one entry serves those widths too.

use super::column::{Kernel, binary, each_lane, ternary, unary};
use super::vector::Operation;
use crate::decode::{Syntax, Type};

pub(super) fn look_up(
    syntax: &Syntax,
    stem: &str,
    result: Type,
    source: Type,
) -> Option<Operation> {
    let sources = match stem {
        "cndmask" => [source, source, Type::Mask],
        _ if stem.contains("_co") && result.bits() == 32 => [source, source, Type::Mask],
        "lshlrev" | "lshrrev" | "ashrrev" => [Type::U32, source, source],
        "lshl_add" => [source, Type::U32, source],
        "mad" | "mad_co" => [source, source, result],
        _ => [source; 3],
    };
    let kernel = match result.bits() {
        64 => wide(stem, source.is_signed())?,
        _ if stem == "bitop3" => truth_table(syntax.number("bitop3").unwrap_or(0)),
        32 if syntax.has("clamp") => saturating(stem, source.is_signed())?,
        _ => arithmetic(stem, source).or_else(|| bitwise(stem, source))?,
    };
    let result = if stem.starts_with("cvt_pk") {
        Type::U32
    } else {
        result
    };
    Some(Operation {
        kernel,
        result,
        sources,
    })
}

fn wide(stem: &str, signed: bool) -> Option<Kernel> {
    Some(match stem {
        "mov" => unary(|a: u64| a),
        "lshlrev" => binary(|count: u32, a: u64| a.wrapping_shl(count)),
        "lshrrev" => binary(|count: u32, a: u64| a.wrapping_shr(count)),
        "ashrrev" => binary(|count: u32, a: i64| a.wrapping_shr(count)),
        "lshl_add" => ternary(|a: u64, count: u32, b: u64| (a << (count & 7)).wrapping_add(b)),
        "mad" | "mad_co" if signed => {
            ternary(|a: i32, b: i32, c: i64| (i64::from(a) * i64::from(b)).wrapping_add(c))
        }
        "mad" | "mad_co" => {
            ternary(|a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).wrapping_add(c))
        }
        _ => return None,
    })
}

fn saturating(stem: &str, signed: bool) -> Option<Kernel> {
    Some(match stem {
        "add" if signed => binary(i32::saturating_add),
        "sub" if signed => binary(i32::saturating_sub),
        "add" => binary(u32::saturating_add),
        "sub" => binary(u32::saturating_sub),
        "subrev" => binary(|a, b: u32| b.saturating_sub(a)),
        _ => return None,
    })
}

fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

fn arithmetic(stem: &str, source: Type) -> Option<Kernel> {
    macro_rules! ordered {
        ($arity:ident, |$($name:ident),*| $body:expr) => {
            match source.is_signed() {
                true => $arity(|$($name: i32),*| $body),
                false => $arity(|$($name: u32),*| $body),
            }
        };
    }
    Some(match stem {
        "add" => binary(u32::wrapping_add),
        "sub" => binary(u32::wrapping_sub),
        "subrev" => binary(|a, b: u32| b.wrapping_sub(a)),
        "add3" => ternary(|a: u32, b, c| a.wrapping_add(b).wrapping_add(c)),
        "add_co" => binary(u32::overflowing_add),
        "sub_co" => binary(u32::overflowing_sub),
        "subrev_co" => binary(|a, b: u32| b.overflowing_sub(a)),
        "addc_co" | "add_co_ci" => ternary(u32::carrying_add),
        "subb_co" | "sub_co_ci" => ternary(u32::borrowing_sub),
        "subbrev_co" | "subrev_co_ci" => ternary(|a, b: u32, borrow| b.borrowing_sub(a, borrow)),
        "mul" | "mul_lo" => binary(u32::wrapping_mul),
        "mul_hi" if source.is_signed() => {
            binary(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as u32)
        }
        "mul_hi" => binary(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mad" | "mad_legacy" => ternary(|a: u32, b, c| a.wrapping_mul(b).wrapping_add(c)),
        "min" => ordered!(binary, |a, b| a.min(b)),
        "max" => ordered!(binary, |a, b| a.max(b)),
        "min3" => ordered!(ternary, |a, b, c| a.min(b).min(c)),
        "max3" => ordered!(ternary, |a, b, c| a.max(b).max(c)),
        "minmax" => ordered!(ternary, |a, b, c| a.min(b).max(c)),
        "maxmin" => ordered!(ternary, |a, b, c| a.max(b).min(c)),
        "med3" => ordered!(ternary, |a, b, c| median(a, b, c)),
        "sad" if source == Type::U32 => ternary(|a: u32, b, c| a.abs_diff(b).wrapping_add(c)),
        "cvt" => unary(|a: u32| a),
        "cvt_pk" if source.is_signed() => binary(|a: i32, b: i32| {
            let narrow = |value: i32| value.clamp(i16::MIN.into(), i16::MAX.into()) & 0xffff;
            narrow(a) | narrow(b) << 16
        }),
        "cvt_pk" => binary(|a: u32, b: u32| a.min(0xffff) | b.min(0xffff) << 16),
        _ => return None,
    })
}

/// `v_perm_b32`: each byte of `selectors` picks a byte or a sign of `high` and `low`.
fn permute(high: u32, low: u32, selectors: u32) -> u32 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    u32::from_le_bytes(
        selectors
            .to_le_bytes()
            .map(|selector| match usize::from(selector) {
                byte @ 0..8 => bytes[byte],
                sign @ 8..12 => (bytes[(sign - 8) * 2 + 1].cast_signed() >> 7).cast_unsigned(),
                12 => 0,
                _ => 0xff,
            }),
    )
}

/// `v_bitop3`: the three sources' bits, the first highest, index `table`.
fn truth_table(table: i64) -> Kernel {
    ternary(move |a: u32, b: u32, c: u32| {
        let term = |row: u32| {
            let literal = |source: u32, bit: u32| if row & bit != 0 { source } else { !source };
            literal(a, 4) & literal(b, 2) & literal(c, 1)
        };
        (0..8)
            .filter(|row| table >> row & 1 != 0)
            .fold(0, |sum, row| sum | term(row))
    })
}

/// `v_mbcnt`: counts the mask's bits that stand for lanes below this one.
fn count_lanes_below(first_lane: u32) -> Kernel {
    each_lane(move |sources, lane| {
        let below = (((1u64 << lane) - 1) >> first_lane) as u32;
        let count = (sources.value::<u32>(0, lane) & below).count_ones();
        count.wrapping_add(sources.value(1, lane))
    })
}

fn bitwise(stem: &str, source: Type) -> Option<Kernel> {
    let count_mask = source.bits() - 1;
    let found = |index: u32| if index < 32 { index } else { u32::MAX };
    let funnel = |high: u32, low: u32, count: u32| {
        ((u64::from(high) << 32 | u64::from(low)) >> count) as u32
    };
    Some(match stem {
        "mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => unary(|a: u32| a),
        "cndmask" => ternary(|a: u32, b: u32, chosen: bool| if chosen { b } else { a }),
        "not" => unary(|a: u32| !a),
        "and" => binary(|a: u32, b: u32| a & b),
        "or" => binary(|a: u32, b: u32| a | b),
        "xor" => binary(|a: u32, b: u32| a ^ b),
        "xnor" => binary(|a: u32, b: u32| !(a ^ b)),
        "or3" => ternary(|a: u32, b: u32, c: u32| a | b | c),
        "xor3" => ternary(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or" => ternary(|a: u32, b: u32, c: u32| a & b | c),
        "xad" => ternary(|a: u32, b: u32, c| (a ^ b).wrapping_add(c)),
        "lshlrev" => binary(move |count: u32, a: u32| a << (count & count_mask)),
        "lshrrev" => binary(move |count: u32, a: u32| a >> (count & count_mask)),
        "ashrrev" => binary(move |count: u32, a: i32| a >> (count & count_mask)),
        "lshl_add" => ternary(|a: u32, count, b| a.wrapping_shl(count).wrapping_add(b)),
        "add_lshl" => ternary(|a: u32, b, count| a.wrapping_add(b).wrapping_shl(count)),
        "lshl_or" => ternary(|a: u32, count, b: u32| a.wrapping_shl(count) | b),
        "alignbit" => ternary(move |high, low, count: u32| funnel(high, low, count & 31)),
        "alignbyte" => ternary(move |high, low, count: u32| funnel(high, low, count % 4 * 8)),
        "bfe" if source.is_signed() => ternary(|a: i32, shift, width: u32| match width & 31 {
            0 => 0,
            width => a.wrapping_shr(shift) << (32 - width) >> (32 - width),
        }),
        "bfe" => {
            ternary(|a: u32, shift, width| a.wrapping_shr(shift) & (1u32.wrapping_shl(width) - 1))
        }
        "bfi" => ternary(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm" => binary(|width, shift| (1u32.wrapping_shl(width) - 1).wrapping_shl(shift)),
        "bfrev" => unary(u32::reverse_bits),
        "bcnt" => binary(|a: u32, b| a.count_ones().wrapping_add(b)),
        "ffbl" | "ctz" => unary(move |a: u32| found(a.trailing_zeros())),
        "ffbh" | "cls" if source.is_signed() => {
            unary(move |a: i32| found((a ^ a >> 31).leading_zeros()))
        }
        "ffbh" | "clz" => unary(move |a: u32| found(a.leading_zeros())),
        "perm" => ternary(permute),
        "mbcnt_lo" => count_lanes_below(0),
        "mbcnt_hi" => count_lanes_below(32),
        _ => return None,
    })
}
