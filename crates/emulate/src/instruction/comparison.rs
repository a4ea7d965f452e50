//! The table of comparisons.

use super::op::{Comparison, NumberKind, Op};
use super::recipe::Recipe;

/// The recipe of the comparison named by a suffix such as `lt_i32`.
pub fn recipe(suffix: &str) -> Option<Recipe> {
    use NumberKind::{Float, Signed, Unsigned};
    let (relation, number) = suffix.split_once('_')?;
    let (kind, bits, inputs) = match number {
        "u16" => (Unsigned, 16, "hh"),
        "i16" => (Signed, 16, "hh"),
        "u32" => (Unsigned, 32, "ww"),
        "i32" => (Signed, 32, "ww"),
        "u64" => (Unsigned, 64, "dd"),
        "i64" => (Signed, 64, "dd"),
        "f32" => (Float, 32, "ff"),
        "f64" => (Float, 64, "gg"),
        _ => return None,
    };
    Some(match (relation, kind, bits) {
        ("class", Float, 32) => Recipe::new(Op::Function(|a, b, _| b >> class(a, 8, 23) & 1), "fw"),
        ("class", Float, _) => Recipe::new(Op::Function(|a, b, _| b >> class(a, 11, 52) & 1), "gw"),
        _ => {
            let comparison = Comparison {
                outcomes: outcomes(relation)?,
                kind,
                bits,
            };
            Recipe::new(Op::Compare(comparison), inputs)
        }
    })
}

fn outcomes(relation: &str) -> Option<u8> {
    const BELOW: u8 = Comparison::BELOW;
    const EQUAL: u8 = Comparison::EQUAL;
    const ABOVE: u8 = Comparison::ABOVE;
    const ANY: u8 = BELOW | EQUAL | ABOVE | Comparison::UNORDERED;
    Some(match relation {
        "f" => 0,
        "lt" => BELOW,
        "eq" => EQUAL,
        "gt" => ABOVE,
        "le" => BELOW | EQUAL,
        "ge" => ABOVE | EQUAL,
        "ne" | "lg" => BELOW | ABOVE,
        "o" => BELOW | EQUAL | ABOVE,
        "u" => Comparison::UNORDERED,
        "t" | "tru" => ANY,
        _ => ANY & !outcomes(relation.strip_prefix('n').filter(|it| it.len() == 2)?)?,
    })
}

/// The bit that stands for a float's class: the two NaNs, then from -infinity to +infinity.
fn class(float: u64, exponent_bits: u32, fraction_bits: u32) -> u32 {
    let top = (1 << exponent_bits) - 1;
    let fraction = float & ((1 << fraction_bits) - 1);
    let magnitude = match (float >> fraction_bits & top, fraction) {
        (0, 0) => 0,
        (0, _) => 1,
        (exponent, _) if exponent != top => 2,
        (_, 0) => 3,
        _ => return (fraction >> (fraction_bits - 1)) as u32,
    };
    match float >> (exponent_bits + fraction_bits) & 1 {
        0 => 6 + magnitude,
        _ => 5 - magnitude,
    }
}
