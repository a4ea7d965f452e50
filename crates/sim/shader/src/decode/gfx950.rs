//! gfx950 is decoded as gfx942, since LLVM 19 does not know it. This covers the difference.

use super::llvm::Disassembler;

const VOP3: u64 = 0b11_0100;
const ADD_F32: u64 = 0x101;
const FMA_F32: u64 = 0x1cb;

/// New VOP3 opcodes, each with an old one whose operands are encoded alike.
const ADDED: &[(u64, &str, u64)] = &[
    (0x233, "v_bitop3_b16", FMA_F32),
    (0x234, "v_bitop3_b32", FMA_F32),
    (0x267, "v_cvt_pk_f16_f32", ADD_F32),
    (0x2a8, "v_minimum3_f32", FMA_F32),
    (0x2a9, "v_maximum3_f32", FMA_F32),
];

/// Disassembles. A vector instruction that gfx942 lacks may well be legal, so one that is not known
/// here either gets a text that no entry of the table matches.
pub(super) fn disassemble(llvm: &mut Disassembler, bytes: &[u8]) -> Option<(String, usize)> {
    if let Some(known) = llvm.disassemble(bytes) {
        return Some(known);
    }
    let mut bits = u64::from_le_bytes(*bytes.first_chunk()?);
    let field = move |shift: u32, width: u32| bits >> shift & ((1 << width) - 1);
    let is_vop3 = field(26, 6) == VOP3;
    let Some(&(_, name, like)) = ADDED
        .iter()
        .find(|added| is_vop3 && added.0 == field(16, 10))
    else {
        return (is_vop3 || field(31, 1) == 0).then(|| (format!(".quad {bits:#018x}"), 8));
    };
    let mut modifiers = format!("halves:{}", field(11, 4));
    if name.contains("bitop3") {
        // The truth table takes the place of the output, absolute and negation modifiers.
        modifiers += &format!(
            " bitop3:{}",
            field(59, 2) << 6 | field(8, 3) << 3 | field(61, 3)
        );
        bits &= !(0x1f << 59 | 7 << 8);
    }
    let stand_in = bits & !(0x3ff << 16 | 15 << 11) | like << 16;
    let (text, size) = llvm.disassemble(&stand_in.to_le_bytes())?;
    Some((
        format!("{name} {} {modifiers}", text.split_once(' ')?.1),
        size,
    ))
}
