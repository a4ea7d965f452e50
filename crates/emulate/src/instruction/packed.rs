//! The table of opcodes that work on both 16-bit halves of a word at once.

use super::op::{Function, Op};
use super::recipe::every_pair;

/// For the low and the high result, a bit for each input whose high half it takes.
pub type Choices = [u8; 2];

fn each_half(inputs: [u64; 3], choices: Choices, function: impl Fn([u16; 3]) -> u16) -> u64 {
    let [low, high] = choices.map(|choice| {
        let half = |number: usize| (inputs[number] >> (16 * (choice >> number & 1))) as u16;
        u64::from(function([0, 1, 2].map(half)))
    });
    high << 16 | low
}

/// The operation of an opcode with two operands, named without `v_pk_`. Its third input is its
/// [`Choices`], as a little-endian number.
pub fn of_two(name: &str, clamped: bool) -> Option<Op> {
    macro_rules! both {
        ($function:expr) => {
            |a, b, choices| {
                let function: fn(u16, u16) -> u16 = $function;
                each_half([a, b, 0], (choices as u16).to_le_bytes(), |[a, b, _]| {
                    function(a, b)
                })
            }
        };
    }
    Some(Op::Function(match (name, clamped) {
        ("add_u16", true) => both!(u16::saturating_add),
        ("sub_u16", true) => both!(u16::saturating_sub),
        ("add_i16", true) => both!(|a, b| (a as i16).saturating_add(b as i16) as u16),
        ("sub_i16", true) => both!(|a, b| (a as i16).saturating_sub(b as i16) as u16),
        (_, true) => return None,
        ("add_u16" | "add_i16", _) => both!(u16::wrapping_add),
        ("sub_u16" | "sub_i16", _) => both!(u16::wrapping_sub),
        ("mul_lo_u16", _) => both!(u16::wrapping_mul),
        ("lshlrev_b16", _) => both!(|a, b| b << (a & 15)),
        ("lshrrev_b16", _) => both!(|a, b| b >> (a & 15)),
        ("ashrrev_i16", _) => both!(|a, b| (b as i16 >> (a & 15)) as u16),
        ("min_u16", _) => both!(u16::min),
        ("max_u16", _) => both!(u16::max),
        ("min_i16", _) => both!(|a, b| (a as i16).min(b as i16) as u16),
        ("max_i16", _) => both!(|a, b| (a as i16).max(b as i16) as u16),
        _ => return None,
    }))
}

/// `v_pk_mad_u16`, which has no input to spare for its choices.
pub fn multiply_add([low, high]: Choices) -> Op {
    fn chosen<const LOW: u8, const HIGH: u8>(a: u64, b: u64, c: u64) -> u64 {
        each_half([a, b, c], [LOW, HIGH], |[a, b, c]| {
            a.wrapping_mul(b).wrapping_add(c)
        })
    }
    static BY_CHOICES: [[Function; 8]; 8] = every_pair!(chosen [0 1 2 3 4 5 6 7]);
    Op::Function(BY_CHOICES[usize::from(low)][usize::from(high)])
}
