//! The table of bitwise opcodes.

use super::Source;
use super::op::{Function, Op};
use super::recipe::every_pair;

pub const AND: u8 = 0b1000;
pub const OR: u8 = 0b1110;

/// The truth table of a bitwise opcode's stem, under its names before and after gfx11.
pub fn of_two(stem: &str) -> Option<u8> {
    Some(match stem {
        "and" => AND,
        "or" => OR,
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

/// The truth table of a vector opcode with three inputs: bit `4a + 2b + c` is its result.
pub fn of_three(name: &str, immediate: u8) -> Option<u8> {
    const A: u8 = 0xf0;
    const B: u8 = 0xcc;
    const C: u8 = 0xaa;
    Some(match name {
        "and_or_b32" => A & B | C,
        "or3_b32" => A | B | C,
        "xor3_b32" => A ^ B ^ C,
        "bfi_b32" => A & B | !A & C,
        "bitop3_b32" => immediate,
        _ => return None,
    })
}

/// The operation for such a table. It is [`Op::Bitwise`], through which a pointer can be followed,
/// if one input is all zeros, all ones, a repeat or without effect.
pub fn simplest(table: u8, from: [Source; 3]) -> (Op, [Source; 3]) {
    for (spare, [first, second]) in [(2, [0, 1]), (1, [0, 2]), (0, [1, 2])] {
        // The table of the other two, given the spare input's bit in each of its rows.
        let given = |spare_bits: u8| {
            (0..4).fold(0, |rest, row: u8| {
                let full_row = row >> 1 << (2 - first)
                    | (row & 1) << (2 - second)
                    | (spare_bits >> row & 1) << (2 - spare);
                rest | (table >> full_row & 1) << row
            })
        };
        let rest = match from[spare] {
            Source::Constant(0) => given(0),
            Source::Constant(0xffff_ffff) => given(0b1111),
            _ if given(0) == given(0b1111) => given(0),
            Source::Unknown => continue,
            same if same == from[first] => given(0b1100),
            same if same == from[second] => given(0b1010),
            _ => continue,
        };
        return (Op::Bitwise(rest), [from[first], from[second], Source::ZERO]);
    }
    let function = BY_TABLE[usize::from(table >> 4)][usize::from(table & 15)];
    (Op::Function(function), from)
}

/// `SET` and `CLEAR` are the tables of the last two inputs, where the first is set and clear.
fn by_table<const SET: u8, const CLEAR: u8>(a: u64, b: u64, c: u64) -> u64 {
    let rest = |table| Op::Bitwise(table).apply(0, [b, c, 0]).unwrap_or_default();
    a & rest(SET) | !a & rest(CLEAR)
}

static BY_TABLE: [[Function; 16]; 16] =
    every_pair!(by_table [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
