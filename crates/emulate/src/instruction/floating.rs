//! The table of floating-point opcodes, which indices are scaled and divided with.
//!
//! Results are rounded to the nearest, as in the mode that compilers launch kernels in.

use super::op::Op::{Approximate, Function, Partial};
use super::recipe::Recipe;

/// The rows that f32 and f64 share, as a module.
macro_rules! precision {
    ($module:ident, $float:ty, $bits:ty, $letter:literal, $destination:literal, $error:expr) => {
        mod $module {
            use super::{Approximate, Partial, Recipe, scaled, split};

            /// An input, unless the wave's mode decides what is made of it.
            pub fn read(bits: u64) -> Option<$float> {
                let value = <$float>::from_bits(bits as $bits);
                (!value.is_nan() && !value.is_subnormal()).then_some(value)
            }

            /// A result, likewise. The least normal number may be a denormal that was rounded up.
            pub fn write(value: $float) -> Option<u64> {
                let bits = u64::from(value.to_bits());
                (read(bits)?.abs() != <$float>::MIN_POSITIVE).then_some(bits)
            }

            /// The inputs from the least to the greatest, with -0 below +0.
            pub fn sorted<const N: usize>(inputs: [u64; N]) -> Option<[$float; N]> {
                let mut values = [0.0; N];
                for (value, bits) in values.iter_mut().zip(inputs) {
                    *value = read(bits)?;
                }
                values.sort_by(<$float>::total_cmp);
                Some(values)
            }

            fn fused(a: u64, b: u64, c: u64) -> Option<u64> {
                write(read(a)?.mul_add(read(b)?, read(c)?))
            }

            /// The manuals leave open a difference that is rounded up to 1.
            fn fraction(value: $float) -> Option<u64> {
                write(Some(value - value.floor()).filter(|&rest| rest < 1.0)?)
            }

            pub fn recipe(stem: &str) -> Option<Recipe> {
                const ONE: &str = $letter;
                const TWO: &str = concat!($letter, $letter);
                let (op, inputs) = match stem {
                    "add" => (Partial(|a, b, _| write(read(a)? + read(b)?)), TWO),
                    "sub" => (Partial(|a, b, _| write(read(a)? - read(b)?)), TWO),
                    "subrev" => (Partial(|a, b, _| write(read(b)? - read(a)?)), TWO),
                    "mul" => (Partial(|a, b, _| write(read(a)? * read(b)?)), TWO),
                    "fma" | "fmamk" | "fmaak" => {
                        (Partial(fused), concat!($letter, $letter, $letter))
                    }
                    "fmac" => (Partial(fused), concat!($letter, $letter, $destination)),
                    "min" | "min_num" | "minimum" => {
                        (Partial(|a, b, _| write(sorted([a, b])?[0])), TWO)
                    }
                    "max" | "max_num" | "maximum" => {
                        (Partial(|a, b, _| write(sorted([a, b])?[1])), TWO)
                    }
                    "floor" => (Partial(|a, _, _| write(read(a)?.floor())), ONE),
                    "ceil" => (Partial(|a, _, _| write(read(a)?.ceil())), ONE),
                    "trunc" => (Partial(|a, _, _| write(read(a)?.trunc())), ONE),
                    "rndne" => (Partial(|a, _, _| write(read(a)?.round_ties_even())), ONE),
                    "fract" => (Partial(|a, _, _| fraction(read(a)?)), ONE),
                    "frexp_mant" => (
                        Partial(|a, _, _| write(split(read(a)?.into()).0 as $float)),
                        ONE,
                    ),
                    "frexp_exp_i32" => (
                        Partial(|a, _, _| Some(split(read(a)?.into()).1 as u64)),
                        ONE,
                    ),
                    "ldexp" => (
                        Partial(|a, b, _| write(scaled(read(a)?.into(), b as i32)? as $float)),
                        concat!($letter, "w"),
                    ),
                    // It ends the sequence for a correctly rounded division, and sees both operands.
                    "div_fixup" => (
                        Partial(|_, b, c| write(read(c)? / read(b)?)),
                        concat!("x", $letter, $letter),
                    ),
                    "rcp" | "rcp_iflag" => {
                        (Approximate(|a, _, _| write(read(a)?.recip()), $error), ONE)
                    }
                    "sqrt" => (Approximate(|a, _, _| write(read(a)?.sqrt()), $error), ONE),
                    "rsq" => (
                        Approximate(
                            |a, _, _| write(f64::from(read(a)?).sqrt().recip() as $float),
                            $error,
                        ),
                        ONE,
                    ),
                    _ => return None,
                };
                Some(Recipe::new(op, inputs))
            }
        }
    };
}

// The errors are those that the ISA manuals give with each opcode.
precision!(single, f32, u32, "f", "W", 1);
precision!(double, f64, u64, "g", "D", 1 << 29);

/// `value` times two to the `power`, unless that underflows.
fn scaled(value: f64, power: i32) -> Option<f64> {
    let power = power.clamp(-3000, 3000);
    let two_to = |power: i32| f64::from_bits(((1023 + power) as u64) << 52);
    let result = value * two_to(power / 3) * two_to(power / 3) * two_to(power - power / 3 * 2);
    (result != 0.0 || value == 0.0).then_some(result)
}

/// A mantissa from 0.5 up to 1, and its exponent.
fn split(value: f64) -> (f64, i32) {
    if !value.is_normal() {
        return (value, 0);
    }
    let exponent = (value.to_bits() >> 52 & 0x7ff) as i64 - 1022;
    let mantissa = value.to_bits().wrapping_sub((exponent << 52) as u64);
    (f64::from_bits(mantissa), exponent as i32)
}

/// A multiply-add that rounds the product too.
fn unfused(a: u64, b: u64, c: u64) -> Option<u64> {
    use single::{read, write};
    write(read(write(read(a)? * read(b)?)?)? + read(c)?)
}

/// The manuals find the median with `==`, which leaves the sign of a zero in doubt.
fn median(a: u64, b: u64, c: u64) -> Option<u64> {
    let middle = single::sorted([a, b, c])?[1];
    single::write(middle).filter(|_| middle != 0.0 || ![a, b, c].contains(&(1 << 31)))
}

fn from_unsigned(value: u64) -> u64 {
    (value as f32).to_bits().into()
}

/// The recipe of an opcode, named without `v_`, `s_` or `v_s_`. None of them writes scc.
pub fn recipe(name: &str) -> Option<Recipe> {
    use single::{read, sorted, write};
    let (op, inputs) = match name {
        "cvt_f32_u32" => (Function(|a, _, _| from_unsigned(a)), "w"),
        "cvt_f32_i32" => (Function(|a, _, _| (a as i32 as f32).to_bits().into()), "w"),
        "cvt_f32_ubyte0" => (Function(|a, _, _| from_unsigned(a & 255)), "w"),
        "cvt_f32_ubyte1" => (Function(|a, _, _| from_unsigned(a >> 8 & 255)), "w"),
        "cvt_f32_ubyte2" => (Function(|a, _, _| from_unsigned(a >> 16 & 255)), "w"),
        "cvt_f32_ubyte3" => (Function(|a, _, _| from_unsigned(a >> 24 & 255)), "w"),
        "cvt_f64_u32" => (Function(|a, _, _| f64::from(a as u32).to_bits()), "w"),
        "cvt_f64_i32" => (Function(|a, _, _| f64::from(a as i32).to_bits()), "w"),
        "cvt_u32_f32" => (Partial(|a, _, _| Some((read(a)? as u32).into())), "f"),
        "cvt_i32_f32" => (Partial(|a, _, _| Some(read(a)? as i32 as u64)), "f"),
        "cvt_flr_i32_f32" | "cvt_floor_i32_f32" => {
            (Partial(|a, _, _| Some(read(a)?.floor() as i32 as u64)), "f")
        }
        "cvt_u32_f64" => (
            Partial(|a, _, _| Some((double::read(a)? as u32).into())),
            "g",
        ),
        "cvt_i32_f64" => (Partial(|a, _, _| Some(double::read(a)? as i32 as u64)), "g"),
        "cvt_f32_f64" => (Partial(|a, _, _| write(double::read(a)? as f32)), "g"),
        "cvt_f64_f32" => (Partial(|a, _, _| double::write(read(a)?.into())), "f"),
        "mad_f32" | "madmk_f32" | "madak_f32" => (Partial(unfused), "fff"),
        "mac_f32" => (Partial(unfused), "ffW"),
        "min3_f32" | "min3_num_f32" => (Partial(|a, b, c| write(sorted([a, b, c])?[0])), "fff"),
        "max3_f32" | "max3_num_f32" => (Partial(|a, b, c| write(sorted([a, b, c])?[2])), "fff"),
        "minmax_f32" | "minmax_num_f32" => (
            Partial(|a, b, c| write(sorted([write(sorted([a, b])?[0])?, c])?[1])),
            "fff",
        ),
        "maxmin_f32" | "maxmin_num_f32" => (
            Partial(|a, b, c| write(sorted([write(sorted([a, b])?[1])?, c])?[0])),
            "fff",
        ),
        "med3_f32" | "med3_num_f32" => (Partial(median), "fff"),
        "exp_f32" => (
            Approximate(|a, _, _| write(libm::exp2(read(a)?.into()) as f32), 1),
            "f",
        ),
        "log_f32" => (
            Approximate(|a, _, _| write(libm::log2(read(a)?.into()) as f32), 1),
            "f",
        ),
        _ => {
            return match name.rsplit_once('_')? {
                (stem, "f32") => single::recipe(stem),
                (stem, "f64") => double::recipe(stem),
                _ => None,
            };
        }
    };
    Some(Recipe::new(op, inputs))
}

/// The recipe of an opcode with the `clamp` modifier, which holds its result between 0 and 1.
pub fn clamped(name: &str) -> Option<Recipe> {
    use single::{read, sorted, write};
    // The manuals do not give the sign of a zero that is clamped.
    fn clamp(value: f32) -> Option<u64> {
        write(value.clamp(0.0, 1.0)).filter(|&bits| bits != 1 << 31)
    }
    let (op, inputs) = match name {
        "add_f32" => (Partial(|a, b, _| clamp(read(a)? + read(b)?)), "ff"),
        "sub_f32" => (Partial(|a, b, _| clamp(read(a)? - read(b)?)), "ff"),
        "mul_f32" => (Partial(|a, b, _| clamp(read(a)? * read(b)?)), "ff"),
        "max_f32" | "max_num_f32" => (Partial(|a, b, _| clamp(sorted([a, b])?[1])), "ff"),
        "fma_f32" => (
            Partial(|a, b, c| clamp(read(a)?.mul_add(read(b)?, read(c)?))),
            "fff",
        ),
        _ => return None,
    };
    Some(Recipe::new(op, inputs))
}
