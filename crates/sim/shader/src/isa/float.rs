//! What the floating-point instructions compute, and the exceptions that they raise.
//!
//! An `f16` arrives widened to `f32`. Results are rounded to nearest, and the approximations
//! (`rcp`, `sqrt`, `sin`, ...) are as exact as the host's, until [`approximation`] skews them.

use std::f64::consts::TAU;
use std::num::FpCategory;

use half::f16;

use super::approximation;
use super::column::{Column, Kernel, Sources, Value, binary, each_lane, ternary, unary};
use super::lanewise::Lanewise;
use super::vector::Operation;
use crate::decode::Type;
use crate::trap::alu;
use crate::wave::Lanes;

/// Defines the entries that read the same for `f32` and `f64`.
macro_rules! arithmetic {
    ($name:ident, $float:ty) => {
        fn $name(stem: &str) -> Option<Kernel> {
            type F = $float;
            let (min, max) = (
                |a: F, b: F| {
                    if a == b && a.is_sign_negative() {
                        a
                    } else if a == b {
                        b
                    } else {
                        a.min(b)
                    }
                },
                |a: F, b: F| {
                    if a == b && a.is_sign_positive() {
                        a
                    } else if a == b {
                        b
                    } else {
                        a.max(b)
                    }
                },
            );
            let or_nan = |a: F, b: F, value: F| {
                if a.is_nan() || b.is_nan() {
                    F::NAN
                } else {
                    value
                }
            };
            Some(match stem {
                "add" => binary(|a: F, b: F| a + b),
                "sub" => binary(|a: F, b: F| a - b),
                "subrev" => binary(|a: F, b: F| b - a),
                "mul" => binary(|a: F, b: F| a * b),
                "fma" | "fmac" | "fmaak" | "fmamk" | "fma_legacy" => ternary(F::mul_add),
                "min" => binary(min),
                "max" => binary(max),
                "minimum" => binary(move |a, b| or_nan(a, b, min(a, b))),
                "maximum" => binary(move |a, b| or_nan(a, b, max(a, b))),
                "min3" => ternary(move |a, b, c| min(min(a, b), c)),
                "max3" => ternary(move |a, b, c| max(max(a, b), c)),
                "minimum3" => ternary(move |a, b, c| or_nan(a, c, or_nan(a, b, min(min(a, b), c)))),
                "maximum3" => ternary(move |a, b, c| or_nan(a, c, or_nan(a, b, max(max(a, b), c)))),
                "minimummaximum" => {
                    ternary(move |a, b, c| or_nan(a, c, or_nan(a, b, max(min(a, b), c))))
                }
                "maximumminimum" => {
                    ternary(move |a, b, c| or_nan(a, c, or_nan(a, b, min(max(a, b), c))))
                }
                "minmax" => ternary(move |a, b, c| max(min(a, b), c)),
                "maxmin" => ternary(move |a, b, c| min(max(a, b), c)),
                "med3" => {
                    ternary(
                        move |a: F, b: F, c: F| match a.is_nan() || b.is_nan() || c.is_nan() {
                            true => min(min(a, b), c),
                            false => max(min(a, b), min(max(a, b), c)),
                        },
                    )
                }
                "trunc" => unary(F::trunc),
                "floor" => unary(F::floor),
                "ceil" => unary(F::ceil),
                "rndne" => unary(F::round_ties_even),
                "fract" => unary(|a: F| (a - a.floor()).clamp(0.0, F::next_down(1.0))),
                "rcp" | "rcp_iflag" => unary(F::recip),
                "sqrt" => unary(F::sqrt),
                "rsq" => unary(|a: F| a.sqrt().recip()),
                "ldexp" => binary(|a: F, exponent| scale(a.into(), exponent) as F),
                "frexp_mant" => unary(|a: F| split(a.into()).0 as F),
                "frexp_exp" => unary(|a: F| split(a.into()).1),
                // Division is a fixed sequence that scales, refines and fixes up. Here nothing is
                // scaled, and the last step, which is given both operands, divides exactly.
                "div_scale" => unary(|a: F| a),
                "div_fmas" => ternary(F::mul_add),
                "div_fixup" | "div_fixup_legacy" => {
                    ternary(|_: F, divisor: F, dividend: F| dividend / divisor)
                }
                _ => return None,
            })
        }
    };
}

arithmetic!(single, f32);
arithmetic!(double, f64);

/// `value` times two to the `exponent`, rounded once.
fn scale(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = split(value);
    let total = own.saturating_add(exponent).clamp(-2000, 2000);
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    mantissa * power(total / 2) * power(total - total / 2)
}

/// A mantissa from 0.5 up to 1, and its exponent.
fn split(value: f64) -> (f64, i32) {
    match value.classify() {
        FpCategory::Subnormal => {
            let (mantissa, exponent) = split(value * 2f64.powi(64));
            (mantissa, exponent - 64)
        }
        FpCategory::Normal => {
            let bits = value.to_bits();
            let mantissa = f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52);
            (mantissa, (bits >> 52 & 0x7ff) as i32 - 1022)
        }
        _ => (value, 0),
    }
}

/// The first 1216 bits of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b6bab,
];

/// `v_trig_preop_f64`: 53 of the bits of 2/π that matter when reducing `angle`.
fn segment_of_two_over_pi(angle: f64, segment: u32) -> f64 {
    let exponent = (angle.to_bits() >> 52 & 0x7ff) as usize;
    let first = segment as usize % 32 * 53 + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(*TWO_OVER_PI.get(first / 64 + index).unwrap_or(&0));
    let bits = (word(0) << 64 | word(1)) << (first % 64) >> (128 - 53);
    let against_underflow = if exponent >= 1968 { 128 } else { 0 };
    scale(bits as f64, against_underflow - 53 - first as i32)
}

fn to_half_toward_zero(value: f32) -> u32 {
    let nearest = f16::from_f32(value);
    u32::from(nearest.to_bits()) - u32::from(nearest.to_f32().abs() > value.abs())
}

fn only_single(stem: &str) -> Option<Kernel> {
    let zero_wins = |a: f32, b: f32| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    Some(match stem {
        "mad" | "mac" | "madak" | "madmk" | "mad_legacy" => {
            ternary(|a: f32, b: f32, c: f32| a * b + c)
        }
        "mul_legacy" | "mul_dx9_zero" => binary(zero_wins),
        "exp" => unary(f32::exp2),
        "log" => unary(f32::log2),
        "sin" => unary(|turns: f32| (f64::from(turns) * TAU).sin() as f32),
        "cos" => unary(|turns: f32| (f64::from(turns) * TAU).cos() as f32),
        "cvt_flr" | "cvt_floor" => unary(|a: f32| a.floor() as i32),
        "cvt_rpi" | "cvt_nearest" => unary(|a: f32| (a + 0.5).floor() as i32),
        "cvt_pkrtz" | "cvt_pk_rtz" => {
            binary(|a, b| to_half_toward_zero(a) | to_half_toward_zero(b) << 16)
        }
        "pack" | "cvt_pk" => binary(|a, b| {
            u32::from(f16::from_f32(a).to_bits()) | u32::from(f16::from_f32(b).to_bits()) << 16
        }),
        _ => {
            let byte: u32 = stem.strip_prefix("cvt_f32_ubyte")?.parse().ok()?;
            unary(move |a: u32| f32::from((a >> (byte * 8)) as u8))
        }
    })
}

fn convert(result: Type, source: Type) -> Option<Kernel> {
    Some(match (result, source) {
        (Type::F64, Type::F32) => unary(|a: f32| f64::from(a)),
        (Type::F64, Type::I32) => unary(|a: i32| f64::from(a)),
        (Type::F64, Type::U32) => unary(|a: u32| f64::from(a)),
        (Type::F32, Type::F64) => unary(|a: f64| a as f32),
        (Type::I32, Type::F64) => unary(|a: f64| a as i32),
        (Type::U32, Type::F64) => unary(|a: f64| a as u32),
        (Type::Float(_), Type::Float(_)) => unary(|a: f32| a),
        (Type::Float(_), Type::Signed(_)) => unary(|a: i32| a as f32),
        (Type::Float(_), Type::Unsigned(_)) => unary(|a: u32| a as f32),
        (Type::U32, Type::Float(_)) => unary(|a: f32| a as u32),
        (_, Type::Float(_)) => unary(|a: f32| a as i32),
        _ => return None,
    })
}

pub(super) fn look_up(stem: &str, result: Type, source: Type) -> Option<Operation> {
    let kernel = match (stem, source) {
        ("cvt", _) => convert(result, source)?,
        // It is the one instruction of these with two results: the second says "not scaled".
        ("div_scale", Type::F32) => unary(|a: u32| (a, false)),
        ("fma_legacy" | "fmac_legacy" | "fma_dx9_zero" | "fmac_dx9_zero", Type::F32) => {
            ternary(|a: f32, b: f32, c: f32| {
                if a == 0.0 || b == 0.0 {
                    c
                } else {
                    a.mul_add(b, c)
                }
            })
        }
        ("trig_preop", _) => binary(segment_of_two_over_pi),
        (_, Type::F64) => double(stem)?,
        _ => single(stem).or_else(|| only_single(stem))?,
    };
    let (result, sources) = match stem {
        "ldexp" if source == Type::F16 => (result, [source, Type::Signed(16), source]),
        "ldexp" | "trig_preop" => (result, [source, Type::I32, source]),
        "cvt_pk" if result != Type::F16 => return None,
        "cvt_pk" | "cvt_pkrtz" | "cvt_pk_rtz" => (Type::U32, [source; 3]),
        _ if stem.starts_with("cvt_f32") => (Type::F32, [source; 3]),
        _ => (result, [source; 3]),
    };
    Some(Operation {
        kernel: approximation::skewed(kernel, stem, source),
        result,
        sources,
    })
}

/// The value in one lane of a column, and whether it is denormal in its own format.
fn lane_value(column: [&Lanes; 2], lane: usize, kind: Type) -> (f64, bool) {
    let (low, high) = (column[0][lane], column[1][lane]);
    let (value, smallest) = match kind {
        Type::F64 => (f64::from_words(low, high), f64::MIN_POSITIVE),
        Type::F16 => (
            f16::from_f32(f32::from_bits(low)).into(),
            f16::MIN_POSITIVE.into(),
        ),
        _ => (f32::from_bits(low).into(), f32::MIN_POSITIVE.into()),
    };
    (value, value != 0.0 && value.abs() < smallest)
}

/// `v_cmp_class`: the second source has a bit for each kind of value.
pub(super) fn class(kind: Type) -> Kernel {
    each_lane(move |sources, lane| {
        let values = sources.words[0];
        let (value, denormal) = lane_value(values, lane, kind);
        let quiet = if kind == Type::F64 {
            values[1][lane] >> 19
        } else {
            values[0][lane] >> 22
        };
        let magnitude = match value.classify() {
            FpCategory::Zero => 0,
            _ if denormal => 1,
            FpCategory::Infinite => 3,
            _ => 2,
        };
        let bit = match value {
            _ if value.is_nan() => quiet & 1,
            _ if value.is_sign_negative() => 5 - magnitude,
            _ => 6 + magnitude,
        };
        sources.value::<u32>(1, lane) >> bit & 1 != 0
    })
}

/// The ALU exceptions that one lane has just raised. Inexact results are not detected.
pub(super) fn exceptions(
    instruction: &Lanewise,
    sources: &Sources,
    result: &Column,
    lane: usize,
) -> u32 {
    let (result, tiny) = lane_value(result.each_ref(), lane, instruction.result.1);
    let sources = || {
        let typed = sources.words.into_iter().zip(&instruction.sources);
        let floats = typed.filter(|(_, (_, kind))| kind.is_float());
        floats.map(|(column, &(_, kind))| lane_value(column, lane, kind))
    };
    let raised = match instruction.zero_divisor {
        _ if result.is_nan() && sources().all(|(value, _)| !value.is_nan()) => alu::INVALID,
        Some(flag) if result.is_infinite() && sources().any(|(value, _)| value == 0.0) => flag,
        _ if result.is_infinite()
            && sources().all(|(value, _)| value.is_finite() && value != 0.0) =>
        {
            alu::OVERFLOW
        }
        _ if tiny => alu::UNDERFLOW,
        _ => 0,
    };
    if sources().any(|(_, denormal)| denormal) {
        raised | alu::DENORMAL
    } else {
        raised
    }
}
