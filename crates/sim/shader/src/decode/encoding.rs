//! Encodings that hardware takes and LLVM's disassembler does not.
//!
//! Hardware ignores the fields that an instruction has no use for. LLVM wants them zero.

use super::llvm::Disassembler;
use crate::target::Family::{self, Gfx9, Gfx11, Gfx12, Gfx94};

const VOP3: u32 = 0b11_0101;
const VOPD: u32 = 0b11_0010;
const VOP3P: u32 = 0b1100_1100;
/// The inline constant 0, which LLVM 23 puts in unused sources from gfx10 on.
const UNUSED_SOURCE: u32 = 0x80;
const SOURCE_MASK: u32 = 0x1ff;

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes
        .as_chunks()
        .0
        .get(index)
        .copied()
        .map(u32::from_le_bytes)
}

/// Calls `disassemble` on a VOP3 or VOP3P instruction with its unused sources cleared.
pub(super) fn without_unused_sources<T>(
    bytes: &[u8],
    mut disassemble: impl FnMut(&[u8]) -> Option<T>,
) -> Option<T> {
    let (first, mut sources) = (word(bytes, 0)?, word(bytes, 1)?);
    if first >> 26 != VOP3 && first >> 24 != VOP3P {
        return None;
    }
    let mut with =
        |sources: u32| disassemble(&[&bytes[..4], &sources.to_le_bytes(), &bytes[8..]].concat());
    for shift in [18, 9, 0] {
        if !matches!(sources >> shift & SOURCE_MASK, 0 | UNUSED_SOURCE) {
            break;
        }
        sources &= !(SOURCE_MASK << shift);
        if let Some(decoded) = with(sources) {
            // If the field can name s2 as well as s0, it is in use after all.
            return with(sources | 2 << shift).is_none().then_some(decoded);
        }
    }
    None
}

/// Opcodes that LLVM 19 does not know, as the bits of the first word. Each has the first and last
/// family with it, and perhaps an opcode whose operands are encoded alike.
const NEWER: &[(u32, &str, [Family; 2], Option<u32>)] = &[
    (0xd59c_0000, "v_mov_b16", [Gfx11, Gfx12], Some(0xd5e9_0000)),
    (0x7e00_cc00, "v_swap_b16", [Gfx11, Gfx12], Some(0x7e00_d200)),
    (0xbfb2_0000, "s_endpgm_ordered_ps_done", [Gfx11; 2], None),
    (0xbe80_5300, "s_alloc_vgpr", [Gfx12; 2], None),
    (0xdb34_0000, "ds_bpermute_fi_b32", [Gfx12; 2], None),
    (
        0xdb80_0000,
        "ds_bvh_stack_push4_pop1_rtn_b32",
        [Gfx12; 2],
        None,
    ),
    (
        0xdb84_0000,
        "ds_bvh_stack_push8_pop1_rtn_b32",
        [Gfx12; 2],
        None,
    ),
    (
        0xdb88_0000,
        "ds_bvh_stack_push8_pop2_rtn_b64",
        [Gfx12; 2],
        None,
    ),
];

fn newer(family: Family, first: u32) -> Option<(&'static str, Option<u32>)> {
    let opcode = first & opcode_mask(family, first);
    let found = NEWER
        .iter()
        .find(|entry| entry.0 == opcode && entry.2.contains(&family));
    found.map(|&(_, name, _, like)| (name, like))
}

/// Calls `disassemble`, with a stand-in for an opcode that LLVM 19 does not know.
pub(super) fn with_known_opcode(
    family: Family,
    bytes: &[u8],
    disassemble: impl FnOnce(&[u8]) -> Option<(String, usize)>,
) -> Option<(String, usize)> {
    let first = word(bytes, 0)?;
    if first >> 26 == VOPD {
        return dual(first, bytes, disassemble);
    }
    let Some((name, Some(like))) = newer(family, first) else {
        return disassemble(bytes);
    };
    let stand_in = first & !opcode_mask(family, first) | like;
    let (text, size) = disassemble(&[&stand_in.to_le_bytes(), &bytes[4..]].concat())?;
    Some((format!("{name} {}", text.split_once(' ')?.1), size))
}

/// Either half can be a dot product that LLVM 19 does not know. `v_dual_fmac_f32`, whose opcode is
/// zero, stands in for it.
fn dual(
    first: u32,
    bytes: &[u8],
    disassemble: impl FnOnce(&[u8]) -> Option<(String, usize)>,
) -> Option<(String, usize)> {
    let dots = [(22, 15), (17, 31)].map(|(shift, mask)| match first >> shift & mask {
        12 => (mask << shift, Some("dot2acc_f32_f16")),
        13 => (mask << shift, Some("dot2acc_f32_bf16")),
        _ => (0, None),
    });
    let stand_in: u32 = first & !(dots[0].0 | dots[1].0);
    let (text, size) = disassemble(&[&stand_in.to_le_bytes(), &bytes[4..]].concat())?;
    let rename = |(half, (_, name)): (&str, (_, Option<&str>))| match name {
        Some(name) => half.replace("fmac_f32", name),
        None => half.to_owned(),
    };
    let halves: Vec<_> = text.split(" :: ").zip(dots).map(rename).collect();
    Some((halves.join(" :: "), size))
}

/// The bits of the first word that choose the instruction ("Microcode Formats" in the ISA manuals).
fn opcode_mask(family: Family, first: u32) -> u32 {
    match (first >> 23, family) {
        (0x0fc..=0x0ff, _) => 0xfe01_fe00,                     // VOP1
        (0x0f8..=0x0fb, _) => 0xfffe_0000,                     // VOPC
        (0x000..=0x0f7, _) => 0xfe00_0000,                     // VOP2
        (0x17d, _) => 0xff80_ff00,                             // SOP1
        (0x17e | 0x17f, _) => 0xffff_0000,                     // SOPC, SOPP
        (0x100..=0x17c, _) => 0xff80_0000,                     // SOP2, SOPK
        (0x190..=0x197, Gfx11 | Gfx12) => 0xfffe_0000,         // VOPD
        (0x1e8..=0x1ef, Gfx12) => 0xfc07_e000,                 // SMEM
        (0x188..=0x18f, Gfx12) => 0xfc3f_c000,                 // VBUFFER
        (0x1a0..=0x1a7 | 0x1c8..=0x1cf, Gfx12) => 0xfc3f_c000, // VIMAGE, VSAMPLE
        (0x1d8..=0x1df, Gfx12) => 0xff3f_c000,                 // VFLAT, VGLOBAL, VSCRATCH
        (0x1b0..=0x1b7, Gfx9 | Gfx94) => 0xfdfe_0000,          // DS
        (0x1b8..=0x1bf, Gfx11) => 0xfdff_0000,                 // FLAT
        (0x1b8..=0x1bf, _) => 0xfdfc_c000,
        (0x198..=0x1af, _) => 0xffff_0000, // VOP3, VOP3P
        _ => 0xfffc_0000,                  // SMEM, DS, MUBUF, MTBUF, MIMG
    }
}

/// The mnemonic of an instruction that LLVM rejects, if its opcode is legal: found by giving that
/// opcode plain operands.
pub(super) fn mnemonic(llvm: &mut Disassembler, family: Family, bytes: &[u8]) -> Option<String> {
    /// Registers numbered 0, then v0 or v1 as sources, then each family's "no scalar address".
    const OPERANDS: [(u32, u32); 11] = [
        (0, 0),
        (0x100, 0),
        (0, 0x100),
        (0, 0x101 << 9 | 0x100),
        (0, 0x101 << 9),
        (0, 0x100 << 18 | 0x101 << 9 | 0x100),
        (0, 0x7f << 16),
        (0, 0x7d << 16),
        (0, 0x7c << 16),
        (0x7c, 0),
        (0x7e, 0),
    ];
    let first = word(bytes, 0)?;
    if let Some((name, _)) = newer(family, first) {
        return Some(name.to_owned());
    }
    let mask = opcode_mask(family, first);
    OPERANDS.into_iter().find_map(|(low, high)| {
        let words = [first & mask | low & !mask, high, 0].map(u32::to_le_bytes);
        let (text, _) = llvm.disassemble(words.as_flattened())?;
        Some(text.split(' ').next()?.to_owned())
    })
}
