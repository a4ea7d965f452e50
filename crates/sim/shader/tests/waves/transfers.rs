//! Memory instructions that compilers seldom choose, and libraries do.

use rocr_sim_shader::{Stop, Wave};

use crate::machine::shader;
use crate::{DATA, launch, load};

/// Runs `kernel` with a buffer of `size` bytes in s[0:3]. Each byte of it holds its offset.
fn run(isa: &str, size: u32, kernel: &str) -> (Wave, Vec<u8>) {
    const RAW_RANGE_CHECK: u32 = 3 << 28;
    let mut machine = load(isa, &format!("{kernel}\n s_endpgm"), "");
    machine.map(DATA, &(0..=u8::MAX).collect::<Vec<_>>());
    let (mut wave, mut lds) = (launch(isa, 0, DATA), vec![0xee; 512]);
    wave.sgprs_mut()[2..4].copy_from_slice(&[size, RAW_RANGE_CHECK]);
    let stop = shader(isa, &[]).run(&mut wave, &mut lds, &mut machine, 100);
    assert_eq!(stop.unwrap(), Stop::Ended);
    (wave, lds)
}

#[test]
fn a_load_can_go_straight_to_lds() {
    for (isa, load) in [
        (
            "gfx90a",
            "buffer_load_ushort v0, s[0:3], 0 offen offset:4 lds",
        ),
        ("gfx90a", "global_load_ushort v0, s[0:1] offset:4 lds"),
        ("gfx942", "global_load_lds_ushort v0, s[0:1] offset:4"),
    ] {
        let (_, lds) = run(
            isa,
            256,
            &format!("s_mov_b32 m0, 8\n s_mov_b64 exec, 5\n {load}"),
        );
        let expected = [
            [0xee; 4],
            [4, 5, 0, 0],
            [0xee; 4],
            [12, 13, 0, 0],
            [0xee; 4],
        ];
        assert_eq!(&lds[8..28], expected.as_flattened(), "{load}");
    }
}

#[test]
fn a_buffers_end_is_checked_word_by_word() {
    for isa in ["gfx90a", "gfx1100"] {
        let (wave, _) = run(isa, 8, "buffer_load_dwordx2 v[2:3], v0, s[0:3], 0 offen");
        assert_eq!(wave.vgprs[2][..3], [0x0302_0100, 0x0706_0504, 0]);
        assert_eq!(wave.vgprs[3][..3], [0x0706_0504, 0, 0]);
    }
}

#[test]
fn with_ecc_a_load_of_one_half_clears_the_other() {
    let kernel = "v_mov_b32 v1, 7\n global_load_short_d16_hi v1, v0, s[0:1]";
    for (isa, expected) in [("gfx900", 0x0100_0007), ("gfx90a", 0x0100_0000)] {
        assert_eq!(run(isa, 0, kernel).0.vgprs[1][0], expected);
    }
}

#[test]
fn a_barrier_across_the_grid_opens_for_the_last_wave() {
    let kernel = "s_mov_b32 m0, 0\n v_mov_b32 v2, 1\n s_cmp_eq_u32 s0, 0\n s_cbranch_scc1 meet
        ds_gws_init v2 gds\n s_endpgm
        meet: ds_gws_barrier v2 gds\n ds_gws_barrier v2 gds\n s_endpgm";
    let (mut machine, mut shader) = (load("gfx90a", kernel, ""), shader("gfx90a", &[]));
    let mut waves = [1, 0, 0].map(|prepares| launch("gfx90a", 0, prepares));
    let has_ended = [0, 1, 1, 2, 1, 2]
        .map(|turn| machine.run(&mut shader, &mut waves[turn]).unwrap() == Stop::Ended);
    assert_eq!(has_ended, [true, false, false, false, true, true]);
}
