//! Forms of matrix instructions that none of the outside programs uses.

use std::array::from_fn;

use crate::machine::shader;
use crate::{DATA, launch, load};

#[test]
fn sixteen_blocks_can_share_their_inputs() {
    let kernel = "v_mfma_f32_4x4x1f32 v[4:7], v1, v2, 1.0 cbsz:1 abid:1 blgp:3\n s_endpgm";
    let mut wave = launch("gfx90a", 0, DATA);
    wave.vgprs[1] = from_fn(|lane| (lane as f32).to_bits());
    wave.vgprs[2] = from_fn(|lane| (100.0 + lane as f32).to_bits());
    wave.set_exec(1);
    load("gfx90a", kernel, "")
        .run(&mut shader("gfx90a", &[]), &mut wave)
        .unwrap();
    for row in 0..4 {
        // A block is four lanes. Each pair takes the A of its second, and B from 16 lanes on.
        let expected = from_fn(|lane| {
            let (a, b) = (((lane / 4) | 1) * 4 + row, 100 + (lane + 16) % 64);
            ((a * b + 1) as f32).to_bits()
        });
        assert_eq!(wave.vgprs[4 + row], expected);
    }
}
