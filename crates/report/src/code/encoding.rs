//! What an instruction's format says without a disassembler.

use rocr_debug_snapshot::bytes::{Field, u32_at};
use rocr_debug_snapshot::isa::Family;

/// The size of the instruction that `code` starts with, from its format alone. A newer compiler
/// emits some that the disassembler rejects, and their later words must not pass for instructions.
/// What has no format, or is cut off, counts as one word.
pub(super) fn encoded_size(family: Family, code: &[u8]) -> u32 {
    let [first, second] = [0, 4].map(|offset| u32_at(code, offset).unwrap_or(0));
    let has_constant = constant(family, code).is_some();
    let words = match Field(31, 30).of(first) {
        0..=2 if has_constant => 2,
        _ if has_constant => 3,
        0 | 1 => 1 + u32::from(is_extension(family, Field(8, 0).of(first))),
        2 => 1 + u32::from(extends_scalar(family, first)),
        _ => words_of_long_format(family, first, second),
    };
    if 4 * words as usize <= code.len() {
        4 * words
    } else {
        4
    }
}

// The formats and opcodes below are those of "Microcode Formats" in the ISA manuals.
pub(super) const LITERAL: u32 = 0xff;

/// Whether a vector instruction's first source stands for one more word: a literal, DPP or SDWA.
fn is_extension(family: Family, source: u32) -> bool {
    const DPP8: [u32; 2] = [0xe9, 0xea];
    const SDWA: u32 = 0xf9;
    const DPP: u32 = 0xfa;
    match source {
        LITERAL | DPP => true,
        SDWA => !matches!(family, Family::Gfx11 | Family::Gfx12),
        _ => DPP8.contains(&source) && !matches!(family, Family::Gfx9 | Family::Gfx94),
    }
}

/// The constant that ends `v_fmamk`, `v_fmaak` and their kin, if `code` starts with one of them.
pub(super) fn constant(family: Family, code: &[u8]) -> Option<u32> {
    let first = u32_at(code, 0)?;
    let is_recent = matches!(family, Family::Gfx11 | Family::Gfx12);
    let vop2: &[u32] = match family {
        Family::Gfx9 | Family::Gfx94 => &[0x17, 0x18, 0x24, 0x25],
        Family::Gfx101 => &[0x20, 0x21, 0x2c, 0x2d, 0x37, 0x38],
        Family::Gfx103 | Family::Gfx11 | Family::Gfx12 => &[0x2c, 0x2d, 0x37, 0x38],
    };
    let is_sop2 = is_recent && matches!(Field(31, 23).of(first), 0x145 | 0x146);
    if is_sop2 || vop2.contains(&Field(31, 25).of(first)) {
        return u32_at(code, 4);
    }
    let is_dual = is_recent && Field(31, 26).of(first) == 0x32;
    let halves = [Field(25, 22), Field(21, 17)].map(|opcode| opcode.of(first));
    u32_at(code, 8).filter(|_| is_dual && halves.iter().any(|half| matches!(half, 1 | 2)))
}

/// Whether a literal follows a scalar instruction.
fn extends_scalar(family: Family, first: u32) -> bool {
    const SOP1: u32 = 0x7d;
    const SOPP: u32 = 0x7f;
    let set_register_to_literal = match family {
        Family::Gfx9 | Family::Gfx94 => 0x74,
        Family::Gfx101 | Family::Gfx103 => 0x75,
        Family::Gfx11 | Family::Gfx12 => 0x73,
    };
    let is_literal = [Field(7, 0), Field(15, 8)].map(|source| source.of(first) == LITERAL);
    match Field(29, 23).of(first) {
        SOPP => false,
        SOP1 => is_literal[0],
        sopk @ 0x60..SOP1 => sopk == set_register_to_literal,
        _ => is_literal.contains(&true),
    }
}

fn words_of_long_format(family: Family, first: u32, second: u32) -> u32 {
    use Family::{Gfx9, Gfx11, Gfx12, Gfx94, Gfx101, Gfx103};
    let vop3 = || {
        let others = [Field(17, 9), Field(26, 18)].map(|source| source.of(second));
        2 + u32::from(is_extension(family, Field(8, 0).of(second)) || others.contains(&LITERAL))
    };
    let dual = || {
        let sources = [first, second].map(|word| Field(8, 0).of(word));
        2 + u32::from(sources.contains(&LITERAL))
    };
    match (family, Field(31, 24).of(first)) {
        // SMEM and exports, VOP3, then DS, FLAT and MUBUF, MTBUF, MIMG.
        (Gfx9 | Gfx94, 0xc0..=0xc7 | 0xd0..=0xd3 | 0xd8..=0xe3 | 0xe8..=0xeb | 0xf0..=0xf3) => 2,
        (Gfx9 | Gfx94, _) => 1,
        (_, 0xcc | 0xd4..=0xd7) => vop3(),
        (Gfx11 | Gfx12, 0xc8..=0xcb) => dual(),
        // An image's addresses may follow it.
        (Gfx101 | Gfx103, 0xf0..=0xf3) => 2 + Field(2, 1).of(first),
        (Gfx11, 0xf0..=0xf3) => 2 + (first & 1),
        // VBUFFER, VIMAGE, VSAMPLE, then VFLAT and its kin.
        (Gfx12, 0xc4..=0xc7 | 0xd0..=0xd3 | 0xe4..=0xe7 | 0xec..=0xee) => 3,
        // VINTERP; DS, SMEM and exports; FLAT and MUBUF, MTBUF.
        (Gfx11 | Gfx12, 0xcd) | (_, 0xd8..=0xdb | 0xf4..=0xfb) => 2,
        (Gfx101 | Gfx103 | Gfx11, 0xdc..=0xe3 | 0xe8..=0xeb) => 2,
        _ => 1,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rocr_debug_snapshot::isa::Isa;

    use super::*;
    use crate::code::disassembler::Disassembler;

    #[test]
    fn a_format_gives_the_size_that_the_disassembler_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut mistaken = BTreeMap::new();
        for name in [
            "gfx900", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201",
        ] {
            let isa = Isa::named(name).unwrap();
            let disassembler = Disassembler::open(isa, 32).unwrap();
            let mut decoded = 0;
            for _ in 0..20_000 {
                // LLVM wants unused fields zero, and only a few sources lengthen an instruction.
                let mut source = || [0, 0, 0xe9, 0xfa, LITERAL, 0x101][random.usize(..6)];
                let (low, second) = (source(), source() | source() << 9 | source() << 18);
                let first = random.u32(..) & u32::MAX << [9, 14, 16][random.usize(..3)] | low;
                let code = [first, second, LITERAL, 0, 0]
                    .map(u32::to_le_bytes)
                    .concat();
                // LLVM comments on an operand that the instruction cannot take.
                let found = disassembler.decode(&code, 0);
                let Some((size, text)) = found.filter(|found| !found.1.contains("/*")) else {
                    continue;
                };
                // LLVM 22 takes gfx9's packed encodings on every family.
                if isa.has_wave32 && first >> 24 == 0xd3 && text.starts_with("v_") {
                    continue;
                }
                // It also allows the mark of a literal in an unused source, which no compiler emits.
                let has_mark = [0, 9, 18].iter().any(|at| second >> at & 0x1ff == LITERAL);
                if first >> 26 == 0x35 && has_mark && !text.contains("0xff") {
                    continue;
                }
                decoded += 1;
                if size != encoded_size(isa.family, &code) {
                    mistaken.insert(text, format!("{name} {first:08x} {second:08x}"));
                }
            }
            assert!(decoded > 5_000, "only {decoded} on {name}");
        }
        assert_eq!(mistaken, BTreeMap::new());
    }
}
