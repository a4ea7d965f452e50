//! gfx950 is decoded as gfx942, since LLVM 19 does not know it. This covers the difference.

use super::llvm::Disassembler;

const VOP3: u64 = 0b11_0100;
const BITOP3_B16: u64 = 0x233;
const BITOP3_B32: u64 = 0x234;
const BFI_B32: u64 = 0x1ca;

/// The text and size of a vector instruction that gfx942 lacks. It may well be legal, so one that
/// is not known here gets a text that no entry of the table matches.
pub(super) fn disassemble(llvm: &mut Disassembler, bytes: &[u8]) -> Option<(String, usize)> {
    let bits = u64::from_le_bytes(*bytes.first_chunk()?);
    let field = |shift: u32, width: u32| bits >> shift & ((1 << width) - 1);
    let suffix = match (field(26, 6), field(16, 10)) {
        (VOP3, BITOP3_B32) => "b32",
        (VOP3, BITOP3_B16) if field(11, 4) == 0 => "b16",
        (VOP3 | 0..0b10_0000, _) => return Some((format!(".quad {bits:#018x}"), 8)),
        _ => return None,
    };
    // The truth table takes the place of the output, absolute and negation modifiers. Without it
    // the operands are encoded as those of any other three-source instruction.
    let table = field(59, 2) << 6 | field(8, 3) << 3 | field(61, 3);
    let stand_in = bits & !(0x1f << 59 | 0x3ff << 16 | 0xff << 8) | BFI_B32 << 16;
    let (text, size) = llvm.disassemble(&stand_in.to_le_bytes())?;
    let operands = text.strip_prefix("v_bfi_b32")?;
    Some((
        format!("v_bitop3_{suffix}{operands} bitop3:{table:#x}"),
        size,
    ))
}
