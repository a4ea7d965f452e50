//! A 16-bit operand can be the upper half of a register. Newer compilers use that on RDNA, and
//! LLVM 19 leaves it out of its text, which then reads as another instruction.

use super::operand::Syntax;

const VOP3: u32 = 0b11_0101;

/// The disassembly of the instruction that `code` starts with, with an `op_sel` if that was left
/// out of an operation on 16-bit integers.
pub fn with_halves_shown(text: String, code: &[u8]) -> String {
    let first = code.first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
    // Three sources, then the destination.
    let halves = first >> 11 & 15;
    if first >> 26 != VOP3 || halves == 0 || text.contains("op_sel") || text.contains(".h") {
        return text;
    }
    let syntax = Syntax::parse(&text);
    let has_suffix = |suffix: &&str| syntax.name.ends_with(suffix);
    if !["_b16", "_i16", "_u16"].iter().any(has_suffix) && !syntax.name.starts_with("v_align") {
        return text;
    }
    let sources = (syntax.len()).saturating_sub(usize::from(!syntax.name.starts_with("v_cmpx")));
    let bits = (0..sources.min(3)).chain([3]);
    let bits: Vec<_> = bits.map(|bit| (halves >> bit & 1).to_string()).collect();
    format!("{text} op_sel:[{}]", bits.join(","))
}
