//! The table of integer opcodes of 32 and 64 bits.

use super::op::Op::{Accumulate, Add, Copy, Partial, Product, Select, Subtract};
use super::op::{Function, Op};
use super::recipe::{Flag, Recipe};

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

fn extract_signed(value: i64, offset: u64, width: u64) -> u64 {
    let unused = 64 - width.min(64);
    if width == 0 {
        0
    } else {
        (value >> offset << unused >> unused) as u64
    }
}

/// A count of bits, or -1 if the search for a bit ran through all of the `width`.
fn found(count: u32, width: u32) -> u64 {
    if count < width {
        count.into()
    } else {
        u64::MAX
    }
}

fn overflows(result: i64) -> u64 {
    i32::try_from(result).is_err().into()
}

fn saturated(result: i64) -> u64 {
    result.clamp(i32::MIN.into(), i32::MAX.into()) as u64
}

fn median<T: Ord + std::marker::Copy>(a: T, b: T, c: T) -> T {
    c.clamp(a.min(b), a.max(b))
}

/// Each byte of `selectors` chooses a byte of the other two inputs, a sign or a constant.
fn permute(high: u64, low: u64, selectors: u64) -> u64 {
    let bytes = (high << 32 | low).to_le_bytes();
    let chosen = (selectors as u32)
        .to_le_bytes()
        .map(|selector| match usize::from(selector) {
            index @ 0..8 => bytes[index],
            sign @ 8..12 => (bytes[2 * (sign - 8) + 1] as i8 >> 7) as u8,
            12 => 0,
            _ => 0xff,
        });
    u32::from_le_bytes(chosen).into()
}

const fn flag(function: Function) -> Flag {
    Flag::Computed(Op::Function(function))
}

/// `s_lshl1_add_u32` and its like.
fn shift_and_add<const SHIFT: u32>() -> (Op, &'static str, Flag) {
    let carry = flag(|a, _, c| u64::from((a << SHIFT) + c > 0xffff_ffff));
    (Accumulate(|a, _, _| a << SHIFT), "w0w", carry)
}

const CARRY: Flag = flag(|a, b, c| (a + b + c) >> 32);
const BORROW: Flag = flag(|a, b, c| u64::from(a < b + c));
const SUM_OVERFLOWS: Flag = flag(|a, b, _| overflows(signed(a) + signed(b)));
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
const MIN: Function = |a, b, _| a.min(b);
const MAX: Function = |a, b, _| a.max(b);
const MIN_SIGNED: Function = |a, b, _| signed(a).min(signed(b)) as u64;
const MAX_SIGNED: Function = |a, b, _| signed(a).max(signed(b)) as u64;

/// The recipe of a scalar opcode, named without `s_`.
pub fn scalar(name: &str) -> Option<Recipe> {
    use Flag::{Computed, NonZero};
    use Op::Function;
    let (op, inputs, flag) = match name {
        "add_u32" | "add_co_u32" => (Add, "ww", CARRY),
        "addc_u32" | "add_co_ci_u32" => (Add, "wwC", CARRY),
        "sub_u32" | "sub_co_u32" => (Subtract, "ww", BORROW),
        "subb_u32" | "sub_co_ci_u32" => (Subtract, "wwC", BORROW),
        "add_i32" | "add_co_i32" => (Add, "ww", SUM_OVERFLOWS),
        "addk_i32" | "addk_co_i32" => (Add, "Wi", SUM_OVERFLOWS),
        "sub_i32" | "sub_co_i32" => (
            Subtract,
            "ww",
            flag(|a, b, _| overflows(signed(a) - signed(b))),
        ),
        "lshl_b32" => (Product(SHIFT_LEFT), "ww", NonZero),
        "lshr_b32" => (Function(SHIFT_RIGHT), "ww", NonZero),
        "ashr_i32" => (Function(SHIFT_SIGNED), "ww", NonZero),
        "lshl_b64" => (Product(SHIFT_LEFT_64), "dw", NonZero),
        "lshr_b64" => (Function(SHIFT_RIGHT_64), "dw", NonZero),
        "ashr_i64" => (Function(SHIFT_SIGNED_64), "dw", NonZero),
        "lshl1_add_u32" => shift_and_add::<1>(),
        "lshl2_add_u32" => shift_and_add::<2>(),
        "lshl3_add_u32" => shift_and_add::<3>(),
        "lshl4_add_u32" => shift_and_add::<4>(),
        "min_u32" => (Function(MIN), "ww", flag(|a, b, _| u64::from(a < b))),
        "min_i32" => (
            Function(MIN_SIGNED),
            "ww",
            flag(|a, b, _| u64::from(signed(a) < signed(b))),
        ),
        // The manuals differ on scc when the two are equal.
        "max_u32" => {
            let first = Partial(|a, b, _| (a != b).then_some(u64::from(a > b)));
            (Function(MAX), "ww", Computed(first))
        }
        "max_i32" => {
            let first = Partial(|a, b, _| (a != b).then_some(u64::from(signed(a) > signed(b))));
            (Function(MAX_SIGNED), "ww", Computed(first))
        }
        _ => {
            return match scalar_with_zero_test(name) {
                Some((function, inputs)) => {
                    Some(Recipe::new(Function(function), inputs).with_flag(NonZero))
                }
                None => scalar_keeping_scc(name),
            };
        }
    };
    Some(Recipe::new(op, inputs).with_flag(flag))
}

fn scalar_with_zero_test(name: &str) -> Option<(Function, &'static str)> {
    Some(match name {
        "abs_i32" => (|a, _, _| signed(a).unsigned_abs(), "w"),
        "absdiff_i32" => (|a, b, _| signed(a.wrapping_sub(b)).unsigned_abs(), "ww"),
        "bfe_u32" => (|a, b, _| a >> (b & 31) & low_bits(b >> 16 & 127), "ww"),
        "bfe_u64" => (|a, b, _| a >> (b & 63) & low_bits(b >> 16 & 127), "dw"),
        "bfe_i32" => (
            |a, b, _| extract_signed(signed(a), b & 31, b >> 16 & 127),
            "ww",
        ),
        "bfe_i64" => (
            |a, b, _| extract_signed(a as i64, b & 63, b >> 16 & 127),
            "dw",
        ),
        "bcnt0_i32_b32" => (|a, _, _| (a as u32).count_zeros().into(), "w"),
        "bcnt0_i32_b64" => (|a, _, _| a.count_zeros().into(), "d"),
        "bcnt1_i32_b32" => (|a, _, _| a.count_ones().into(), "w"),
        "bcnt1_i32_b64" => (|a, _, _| a.count_ones().into(), "d"),
        _ => return None,
    })
}

fn scalar_keeping_scc(name: &str) -> Option<Recipe> {
    use Op::Function;
    let (op, inputs) = match name {
        "movk_i32" | "sext_i32_i16" => (Copy, "i"),
        "sext_i32_i8" => (Copy, "b"),
        "cmovk_i32" => (Select, "WiC"),
        "add_nc_u64" => (Add, "dd"),
        "sub_nc_u64" => (Subtract, "dd"),
        "mul_i32" => (Product(MULTIPLY), "ww"),
        "mulk_i32" => (Product(MULTIPLY), "Wi"),
        "mul_u64" => (Product(MULTIPLY), "dd"),
        "bfm_b64" => (Function(|a, b, _| low_bits(a & 63) << (b & 63)), "ww"),
        "brev_b64" => (Function(|a, _, _| a.reverse_bits()), "d"),
        "ff0_i32_b32" => (Function(|a, _, _| found(a.trailing_ones(), 32)), "w"),
        "ff0_i32_b64" => (Function(|a, _, _| found(a.trailing_ones(), 64)), "d"),
        "ff1_i32_b64" | "ctz_i32_b64" => (Function(|a, _, _| found(a.trailing_zeros(), 64)), "d"),
        "flbit_i32_b64" | "clz_i32_u64" => (Function(|a, _, _| found(a.leading_zeros(), 64)), "d"),
        "flbit_i32_i64" | "cls_i32_i64" => (
            Function(|a, _, _| found(a.leading_zeros().max(a.leading_ones()), 64)),
            "d",
        ),
        "bitset0_b32" => (Function(|a, b, _| a & !(1 << (b & 31))), "Ww"),
        "bitset1_b32" => (Function(|a, b, _| a | 1 << (b & 31)), "Ww"),
        "bitset0_b64" => (Function(|a, b, _| a & !(1 << (b & 63))), "Dw"),
        "bitset1_b64" => (Function(|a, b, _| a | 1 << (b & 63)), "Dw"),
        // The low half may be the top of the pointer in a buffer's descriptor.
        "pack_ll_b32_b16" => {
            return Some(Recipe::new(Accumulate(|a, _, _| a << 16), "u0w").led_by(2));
        }
        "pack_lh_b32_b16" => {
            return Some(Recipe::new(Accumulate(|a, _, _| a & !0xffff), "u0w").led_by(2));
        }
        "pack_hl_b32_b16" => (Function(|a, b, _| a >> 16 | b << 16), "ww"),
        "pack_hh_b32_b16" => (Function(|a, b, _| a >> 16 | b & !0xffff), "ww"),
        _ => return either(name),
    };
    Some(Recipe::new(op, inputs))
}

/// Opcodes with both a scalar and a vector form.
fn either(name: &str) -> Option<Recipe> {
    let (function, inputs): (Function, _) = match name {
        "mul_hi_u32" => (|a, b, _| (a * b) >> 32, "ww"),
        "mul_hi_i32" => (|a, b, _| MULTIPLY_SIGNED(a, b, 0) >> 32, "ww"),
        "bfm_b32" => (|a, b, _| low_bits(a & 31) << (b & 31), "ww"),
        "brev_b32" | "bfrev_b32" => (|a, _, _| (a as u32).reverse_bits().into(), "w"),
        "ff1_i32_b32" | "ffbl_b32" | "ctz_i32_b32" => {
            (|a, _, _| found(a.trailing_zeros(), 32), "w")
        }
        "flbit_i32_b32" | "ffbh_u32" | "clz_i32_u32" => {
            (|a, _, _| found((a as u32).leading_zeros(), 32), "w")
        }
        "flbit_i32" | "ffbh_i32" | "cls_i32" | "cls_i32_i32" => (
            |a, _, _| {
                found(
                    (a as u32).leading_zeros().max((a as u32).leading_ones()),
                    32,
                )
            },
            "w",
        ),
        _ => return None,
    };
    Some(Recipe::new(Op::Function(function), inputs))
}

/// The recipe of a vector opcode, named without `v_`. One with a flag has a second destination.
pub fn vector(name: &str) -> Option<Recipe> {
    let (op, inputs, flag) = match name {
        "add_co_u32" => (Add, "ww", CARRY),
        "addc_co_u32" | "add_co_ci_u32" => (Add, "wwm", CARRY),
        "sub_co_u32" | "subrev_co_u32" => (Subtract, "ww", BORROW),
        "subb_co_u32" | "sub_co_ci_u32" | "subbrev_co_u32" | "subrev_co_ci_u32" => {
            (Subtract, "wwm", BORROW)
        }
        // Compilers discard the carry of these.
        "mad_u64_u32" | "mad_co_u64_u32" => (Accumulate(MULTIPLY), "wwd", Flag::Unknown),
        "mad_i64_i32" | "mad_co_i64_i32" => (Accumulate(MULTIPLY_SIGNED), "wwd", Flag::Unknown),
        _ => match (vector_operation(name), vector_function(name)) {
            (Some((op, inputs)), _) => (op, inputs, Flag::None),
            (_, Some((function, inputs))) => (Op::Function(function), inputs, Flag::None),
            _ => return either(name),
        },
    };
    let leading = usize::from(name.contains("rev_"));
    Some(Recipe::new(op, inputs).with_flag(flag).led_by(leading))
}

fn vector_operation(name: &str) -> Option<(Op, &'static str)> {
    Some(match name {
        "add_u32" | "add_nc_u32" | "add_i32" | "add_nc_i32" => (Add, "ww"),
        "add3_u32" => (Add, "www"),
        "sub_u32" | "sub_nc_u32" | "sub_i32" | "sub_nc_i32" => (Subtract, "ww"),
        "subrev_u32" | "subrev_nc_u32" => (Subtract, "ww"),
        "cndmask_b32" => (Select, "ffm"),
        "cvt_u32_u16" => (Copy, "u"),
        "cvt_i32_i16" => (Copy, "i"),
        "mul_lo_u32" => (Product(MULTIPLY), "ww"),
        "mul_u32_u24" => (Product(MULTIPLY_24), "ww"),
        "mul_i32_i24" => (Product(MULTIPLY_SIGNED_24), "ww"),
        "lshlrev_b32" => (Product(SHIFT_LEFT), "ww"),
        "lshlrev_b64" => (Product(SHIFT_LEFT_64), "wd"),
        "add_lshl_u32" => (Product(|a, b, c| a.wrapping_add(b) << (c & 31)), "www"),
        "lshl_or_b32" => (Product(|a, b, c| a << (b & 31) | c), "www"),
        "lshl_add_u32" => (Accumulate(SHIFT_LEFT), "www"),
        "lshl_add_u64" => (Accumulate(|a, b, _| a << (b & 7)), "dwd"),
        "mad_u32_u24" => (Accumulate(MULTIPLY_24), "www"),
        "mad_i32_i24" => (Accumulate(MULTIPLY_SIGNED_24), "www"),
        "mad_u32_u16" => (Accumulate(MULTIPLY), "uuw"),
        "mad_i32_i16" => (Accumulate(MULTIPLY_SIGNED), "iiw"),
        "xad_u32" => (Accumulate(|a, b, _| a ^ b), "www"),
        "sad_u32" => (Accumulate(|a, b, _| a.abs_diff(b)), "www"),
        "bcnt_u32_b32" => (Accumulate(|a, _, _| a.count_ones().into()), "w0w"),
        "mbcnt_lo_u32_b32" => (Op::CountLanes { high: false }, "ww"),
        "mbcnt_hi_u32_b32" => (Op::CountLanes { high: true }, "ww"),
        "readlane_b32" => (Op::ReadLane, "ww"),
        "readfirstlane_b32" => (Op::ReadFirstLane, "w"),
        "writelane_b32" => (Op::WriteLane, "ww"),
        _ => return None,
    })
}

fn vector_function(name: &str) -> Option<(Function, &'static str)> {
    Some(match name {
        "lshrrev_b32" => (SHIFT_RIGHT, "ww"),
        "ashrrev_i32" => (SHIFT_SIGNED, "ww"),
        "lshrrev_b64" => (SHIFT_RIGHT_64, "wd"),
        "ashrrev_i64" => (SHIFT_SIGNED_64, "wd"),
        "mul_hi_u32_u24" => (|a, b, _| MULTIPLY_24(a, b, 0) >> 32, "ww"),
        "mul_hi_i32_i24" => (|a, b, _| MULTIPLY_SIGNED_24(a, b, 0) >> 32, "ww"),
        // gfx9's other 16-bit multiply-add keeps the high half, which would be a fourth input.
        "mad_legacy_u16" | "mad_legacy_i16" => (|a, b, c| (a * b + c) & 0xffff, "hhh"),
        "bfe_u32" => (|a, b, c| a >> (b & 31) & low_bits(c & 31), "www"),
        "bfe_i32" => (|a, b, c| extract_signed(signed(a), b & 31, c & 31), "www"),
        "alignbit_b32" => (|a, b, c| (a << 32 | b) >> (c & 31), "wwh"),
        "alignbyte_b32" => (|a, b, c| (a << 32 | b) >> (8 * (c & 3)), "wwh"),
        "cvt_pk_u16_u32" => (|a, b, _| b.min(0xffff) << 16 | a.min(0xffff), "ww"),
        "perm_b32" => (permute, "www"),
        "min_u32" => (MIN, "ww"),
        "max_u32" => (MAX, "ww"),
        "min_i32" => (MIN_SIGNED, "ww"),
        "max_i32" => (MAX_SIGNED, "ww"),
        "min3_u32" => (|a, b, c| a.min(b).min(c), "www"),
        "max3_u32" => (|a, b, c| a.max(b).max(c), "www"),
        "med3_u32" => (median, "www"),
        "minmax_u32" => (|a, b, c| a.min(b).max(c), "www"),
        "maxmin_u32" => (|a, b, c| a.max(b).min(c), "www"),
        "min3_i32" => (|a, b, c| MIN_SIGNED(MIN_SIGNED(a, b, 0), c, 0), "www"),
        "max3_i32" => (|a, b, c| MAX_SIGNED(MAX_SIGNED(a, b, 0), c, 0), "www"),
        "med3_i32" => (
            |a, b, c| median(signed(a), signed(b), signed(c)) as u64,
            "www",
        ),
        "minmax_i32" => (|a, b, c| MAX_SIGNED(MIN_SIGNED(a, b, 0), c, 0), "www"),
        "maxmin_i32" => (|a, b, c| MIN_SIGNED(MAX_SIGNED(a, b, 0), c, 0), "www"),
        _ => return None,
    })
}

/// The recipe of a vector opcode with the `clamp` modifier, named without `v_`.
pub fn clamped(name: &str) -> Option<Recipe> {
    let function: Function = match name {
        "add_u32" | "add_nc_u32" => |a, b, _| (a + b).min(0xffff_ffff),
        "sub_u32" | "sub_nc_u32" => |a, b, _| a.saturating_sub(b),
        "subrev_u32" | "subrev_nc_u32" => |a, b, _| b.saturating_sub(a),
        "add_i32" | "add_nc_i32" => |a, b, _| saturated(signed(a) + signed(b)),
        "sub_i32" | "sub_nc_i32" => |a, b, _| saturated(signed(a) - signed(b)),
        _ => return None,
    };
    Some(Recipe::new(Op::Function(function), "ww"))
}
