//! LLVM 22 as a witness of what is legal.

use std::collections::BTreeSet;

use super::*;

/// Random words whose operand fields are often zero, as LLVM wants the unused ones.
fn plausible_encoding(random: &mut fastrand::Rng) -> Vec<u8> {
    let mut field = |width: u32| random.u32(..1 << width) * u32::from(random.bool());
    let operands = field(9) | field(9) << 9 | field(9) << 18 | field(5) << 27;
    let first = field(8) | field(6) << 8 | field(2) << 14 | random.u32(..) << 16;
    let words = [first, operands, random.u32(..256), 0, 0];
    words.map(u32::to_le_bytes).concat()
}

#[test]
fn what_a_newer_llvm_decodes_never_passes_for_illegal() {
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["gfx1030", "gfx1100", "gfx1151", "gfx1201"] {
        let target = Target::from_name(name).unwrap();
        let lanes = if target.family.is_rdna() { 32 } else { 64 };
        let [mut own, mut witness] = [Release::of(target), Release::Llvm22]
            .map(|release| Disassembler::new(release, target, lanes).unwrap());
        let (mut legal, mut mistaken) = (0, BTreeSet::new());
        for _ in 0..20_000 {
            let bytes = plausible_encoding(&mut random);
            let Some((text, _)) = witness.disassemble(&bytes) else {
                continue;
            };
            // LLVM 22 takes gfx9's encoding of these on every family.
            if text.starts_with("v_fma_mix") && bytes[3] == 0xd3 {
                continue;
            }
            legal += 1;
            if disassemble(&mut own, target.family, &bytes).is_none()
                && encoding::mnemonic(&mut own, target.family, &bytes).is_none()
            {
                mistaken.insert(text);
            }
        }
        assert!(legal > 5_000, "only {legal} on {name}");
        assert_eq!(mistaken, BTreeSet::new(), "on {name}");
    }
}
