//! From gfx11 on, a 16-bit operand can be the upper half of a VGPR. Newer compilers use that, but
//! for most instructions LLVM 19 either omits the choice from its text or rejects the encoding.

use super::llvm::Disassembler;

const VOP3: u32 = 0b11_0101;
const VOP1: u32 = 0b011_1111;
const VOPC: u32 = 0b011_1110;
const DESTINATION: u32 = 1 << 3;

/// Whether it is one of gfx10's opcodes without a short form, which alone take halves there.
pub(super) fn is_only_vop3(bytes: &[u8]) -> bool {
    let first = bytes.first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
    first >> 26 == VOP3 && first >> 16 & 0x3ff >= 0x300
}

/// Disassembles, and adds the modifier `halves`, which has a bit for each upper half as VOP3's
/// `op_sel` does: three sources, then the destination.
pub(super) fn disassemble(llvm: &mut Disassembler, bytes: &[u8]) -> Option<(String, usize)> {
    let first = u32::from_le_bytes(*bytes.first_chunk()?);
    let mut without =
        |bits: u32| llvm.disassemble(&[&(first & !bits).to_le_bytes(), &bytes[4..]].concat());
    let (halves, (text, size)) = if first >> 26 == VOP3 {
        (first >> 11 & 15, without(0).or_else(|| without(15 << 11))?)
    } else if first >> 31 == 0 {
        // The short encodings use the top bit of a register's number. LLVM accepts it only in
        // wider operands, so the first set of bits whose removal helps is the set of halves.
        let places = [
            (1, 1 << 7, first >> 8 & 1 != 0),
            (2, 1 << 16, first >> 25 != VOP1),
            (DESTINATION, 1 << 24, first >> 25 != VOPC),
        ];
        (0..16).find_map(|halves| {
            let chosen = places.iter().filter(|&&(half, bit, is_register)| {
                is_register && halves & half != 0 && first & bit != 0
            });
            let (possible, bits) = chosen.fold((0, 0), |(halves, bits), (half, bit, _)| {
                (halves | half, bits | bit)
            });
            Some((halves, (possible == halves).then(|| without(bits))??))
        })?
    } else {
        return without(0);
    };
    Some(match halves {
        0 => (text, size),
        _ => (format!("{text} halves:{halves}"), size),
    })
}
