//! A 16-bit operand can be the upper half of a register. Newer compilers use that on RDNA, and
//! LLVM 19 leaves it out of its text, which then reads as another instruction. LLVM 22 does so for SGPRs.

use super::operand::Syntax;

const VOP3: u32 = 0b11_0101;

/// `text`, which is the disassembly of what `code` starts with, mended to show upper halves.
pub fn with_halves_shown(text: String, code: &[u8]) -> String {
    with_op_sel(with_upper_registers(text), code)
}

/// In a short encoding, `v130` with a complaint stands for `v2.h`.
fn with_upper_registers(mut text: String) -> String {
    while let Some((before, after)) = text.split_once("/*Invalid register, operand has '")
        && let Some((_, after)) = after.split_once("_Lo128' register class*/")
        && let Some((before, number)) = before.rsplit_once('v')
        && let Ok(number @ 128..) = number.parse::<u8>()
    {
        text = format!("{before}v{}.h{after}", number - 128);
    }
    text
}

/// Adds the `op_sel` of an integer operation.
fn with_op_sel(text: String, code: &[u8]) -> String {
    let first = code.first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
    // Three sources, then the destination.
    let halves = first >> 11 & 15;
    let is_shown =
        || text.contains("op_sel") || text.matches(".h").count() as u32 == halves.count_ones();
    if first >> 26 != VOP3 || is_shown() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_register_is_an_upper_half() {
        let note = "/*Invalid register, operand has 'VGPR_32_Lo128' register class*/";
        let text = format!("v_cmp_lt_u16_e32 vcc_lo, v129{note}, v130{note}");
        let code = 0x7c73_0581_u32.to_le_bytes();
        assert_eq!(
            with_halves_shown(text, &code),
            "v_cmp_lt_u16_e32 vcc_lo, v1.h, v2.h"
        );
    }
}
