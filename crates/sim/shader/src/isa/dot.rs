//! Dot products within a lane: of the two, four or eight parts of a word.

use super::column::{Kernel, ternary};
use super::minifloat::Minifloat;
use super::vector::Operation;
use crate::decode::{Syntax, Type};

/// The sum of the products of the `BITS`-bit parts, each source signed or not.
fn of_integers<const BITS: u32>(signed: [bool; 2], limits: Option<(i64, i64)>) -> Kernel {
    let signs = signed.map(|signed| i32::from(signed) << (BITS - 1));
    let part = move |word: u32, source: usize, index: u32| {
        ((word >> (index * BITS) & ((1 << BITS) - 1)).cast_signed() ^ signs[source]) - signs[source]
    };
    let Some((min, max)) = limits else {
        return ternary(
            #[inline(always)]
            move |a, b, mut sum: i32| {
                for index in 0..32 / BITS {
                    sum = sum.wrapping_add(part(a, 0, index).wrapping_mul(part(b, 1, index)));
                }
                sum
            },
        );
    };
    ternary(move |a, b, addend: u32| {
        let product = |index| i64::from(part(a, 0, index)) * i64::from(part(b, 1, index));
        let addend = if min < 0 {
            addend.cast_signed().into()
        } else {
            i64::from(addend)
        };
        (addend + (0..32 / BITS).map(product).sum::<i64>()).clamp(min, max) as u32
    })
}

/// `flips` has, for each source, the sign bits that its modifiers invert.
#[inline(always)]
fn sum_of_floats(formats: [Minifloat; 2], flips: [u32; 2], words: [u32; 2], mut sum: f32) -> f32 {
    let bits = formats[0].bits;
    for index in (0..32 / bits).rev() {
        let a = formats[0].widen((words[0] ^ flips[0]) >> (index * bits));
        let b = formats[1].widen((words[1] ^ flips[1]) >> (index * bits));
        sum = a.mul_add(b, sum);
    }
    sum
}

fn of_floats(syntax: &Syntax, result: &str, formats: [Minifloat; 2]) -> (Kernel, Type) {
    let sign = |name, source, bit: u32| u32::from(syntax.is_set(name, source)) << bit;
    let flips = [0, 1].map(|source| sign("neg_lo", source, 15) | sign("neg_hi", source, 31));
    let addend_flip = sign("neg_lo", 2, 31);
    let addend = move |bits: u32| f32::from_bits(bits ^ addend_flip);
    let kernel = match (result, formats[0]) {
        ("bf16", _) => ternary(move |a, b, c| {
            let sum = sum_of_floats(
                [Minifloat::BF16; 2],
                flips,
                [a, b],
                Minifloat::BF16.widen(c),
            );
            Minifloat::BF16.narrow(sum, false)
        }),
        // Naming the format lets the compiler vectorise the common case.
        (_, Minifloat::F16) => ternary(
            #[inline(always)]
            move |a, b, c| sum_of_floats([Minifloat::F16; 2], flips, [a, b], addend(c)),
        ),
        _ => ternary(move |a, b, c| sum_of_floats(formats, flips, [a, b], addend(c))),
    };
    (kernel, Type::parse(result).unwrap_or(Type::Unsigned(16)))
}

/// From `v_dot4_i32_iu8`, `v_dot2c_f32_bf16` or `v_dot4_f32_fp8_bf8`, whose types are not all
/// among those of a [`Type`].
pub(super) fn look_up(syntax: &Syntax) -> Option<Operation> {
    let mut types = syntax.mnemonic.split_once("dot")?.1.split('_').skip(1);
    let (result, a) = (types.next()?, types.next()?);
    let formats = [a, types.next().unwrap_or(a)].map(|name| Minifloat::named(name, syntax.target));
    // Each source must be taken whole. Only a 16-bit sum can be chosen among halves.
    let is_whole =
        |source| !syntax.is_set("op_sel", source) && syntax.entry("op_sel_hi", source) != Some(0);
    if !(is_whole(0) && is_whole(1)) {
        return None;
    }
    let (kernel, result) = if let [Some(a), Some(b)] = formats {
        of_floats(syntax, result, [a, b])
    } else {
        let (kind, bits) = a.split_at(a.find(|c: char| c.is_ascii_digit())?);
        let signed =
            [0, 1].map(|source| kind == "i" || kind == "iu" && syntax.is_set("neg_lo", source));
        let limits = syntax.has("clamp").then_some(match result {
            "i32" => (i32::MIN.into(), i32::MAX.into()),
            _ => (0, u32::MAX.into()),
        });
        let kernel = match bits {
            "16" => of_integers::<16>(signed, limits),
            "8" => of_integers::<8>(signed, limits),
            _ => of_integers::<4>(signed, limits),
        };
        (kernel, Type::U32)
    };
    Some(Operation {
        kernel,
        result,
        sources: [Type::U32, Type::U32, result],
    })
}
