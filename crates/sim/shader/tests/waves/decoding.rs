//! Decoding, and what happens to code that cannot be decoded or executed.

use std::collections::BTreeSet;

use rocr_sim_shader::{Error, Stop, Target, Wave};

use crate::machine::{Machine, assemble, shader};
use crate::{CODE, DATA, launch, load};

#[test]
fn a_missing_instruction_is_a_loud_error() {
    for (isa, kernel, name) in [
        ("gfx908", "v_lerp_u8 v0, v1, v2, v3", "v_lerp_u8"),
        ("gfx950", ".long 0x7e02b102", "v_prng_b32"),
        // With a modifier that the table has no meaning for.
        (
            "gfx90a",
            "v_dot2_f32_f16 v0, v1, v2, v3 op_sel:[1,0,0]",
            "v_dot2_f32_f16",
        ),
        // With a register in the source that it has no use for, which LLVM rejects.
        ("gfx1100", ".long 0xd5030000, 0x040e0501", "v_add_f32"),
        // Unknown to LLVM 19.
        ("gfx1201", ".long 0xbe805381", "s_alloc_vgpr"),
        // With a reserved SDWA selector, on which LLVM would crash.
        ("gfx942", ".long 0x0b26e0f9, 0xe157b901", "v_mul_f32"),
    ] {
        let outcome = load(isa, kernel, "").run(&mut shader(isa, &[]), &mut launch(isa, 0, DATA));
        let error = outcome.unwrap_err();
        assert!(matches!(error, Error::Unsupported { pc: CODE, .. }));
        assert!(error.to_string().contains(name), "{error}");
    }
}

#[test]
fn unused_sources_may_hold_the_constant_of_llvm_23() {
    // v_add_f32_e64 v1, v2, 0 and v_mov_b32_e64 v3, v1, with 0x80 in each unused source
    let kernel = ".long 0xd5030001, 0x02010102, 0xd5810003, 0x02010101\n s_endpgm";
    for isa in ["gfx1030", "gfx1100", "gfx1201"] {
        let mut wave = launch(isa, 0, 4f32.to_bits().into());
        wave.vgprs[2] = [2f32.to_bits(); 64];
        let stop = load(isa, kernel, "").run(&mut shader(isa, &[]), &mut wave);
        assert_eq!(stop.unwrap(), Stop::Ended);
        assert_eq!(wave.vgprs[3][0], 2f32.to_bits());
    }
}

#[test]
fn opcodes_that_llvm_19_lacks_are_executed() {
    // v_mov_b16_e64 v1.h, v2.l; v_swap_b16 v1.l, v2.h;
    // v_dual_dot2acc_f32_bf16 v4, v3, v3 :: v_dual_mov_b32 v5, v2
    let kernel = ".long 0xd59c4001, 0x102, 0x7e02cd82, 0xcb500703, 0x04040102\n s_endpgm";
    for isa in ["gfx1100", "gfx1201"] {
        let mut wave = launch(isa, 0, DATA);
        let two_and_three = 0x4000_4040;
        wave.vgprs[1..5]
            .copy_from_slice(&[0x1_0002, 0x3_0004, two_and_three, 0].map(|it| [it; 64]));
        load(isa, kernel, "")
            .run(&mut shader(isa, &[]), &mut wave)
            .unwrap();
        let values = [1, 5, 4].map(|index| wave.vgprs[index][0]);
        assert_eq!(values, [0x4_0003, 0x2_0004, 13f32.to_bits()]);
    }
}

#[test]
fn a_constant_added_to_a_bf16_dot_product_is_a_bf16() {
    let kernel = "v_dot2_bf16_bf16 v1, v2, v2, 1.0\n s_endpgm";
    let (two_and_three, fourteen) = (0x4000_4040, 0x4160);
    let mut wave = launch("gfx1100", 0, DATA);
    wave.vgprs[2] = [two_and_three; 64];
    load("gfx1100", kernel, "")
        .run(&mut shader("gfx1100", &[]), &mut wave)
        .unwrap();
    assert_eq!(wave.vgprs[1][0] & 0xffff, fourteen);
}

#[test]
fn gfx950_has_bitop3() {
    // v_bitop3_b32 v1, v2, v3, v4 bitop3:0xd8
    let mut machine = load("gfx950", ".long 0xd2340301, 0x1c120702\n s_endpgm", "");
    let mut wave = launch("gfx950", 0, DATA);
    wave.vgprs[2..5].copy_from_slice(&[[0xf0; 64], [0xcc; 64], [0xaa; 64]]);
    machine.run(&mut shader("gfx950", &[]), &mut wave).unwrap();
    assert_eq!(wave.vgprs[1], [0xd8; 64]);
}

#[test]
fn upper_halves_are_used_where_llvm_19_does_not_show_them() {
    // v_mul_lo_u16 v1.h, v2.h, 37; v_floor_f16 v3.h, v3.l; v_add_f16 v3.l, v3.h, v3.l
    let kernel = ".long 0xd7054801, 0x00014b02, 0x7f06b703, 0x64060783\n s_endpgm";
    for isa in ["gfx1100", "gfx1201"] {
        let mut wave = launch(isa, 0, DATA);
        let (two_and_a_half, two, four_and_a_half) = (0x4100, 0x4000, 0x4480);
        wave.vgprs[1..4].copy_from_slice(&[[5; 64], [2 << 16 | 3; 64], [two_and_a_half; 64]]);
        load(isa, kernel, "")
            .run(&mut shader(isa, &[]), &mut wave)
            .unwrap();
        assert_eq!(
            [wave.vgprs[1][0], wave.vgprs[3][0]],
            [74 << 16 | 5, two << 16 | four_and_a_half]
        );
    }
}

#[test]
fn old_code_runs_until_it_is_invalidated() {
    let mut machine = load("gfx900", "s_endpgm", "");
    let mut shader = shader("gfx900", &[]);
    for (invalidate, stop) in [
        (false, Stop::Ended),
        (false, Stop::Ended),
        (true, Stop::Halted),
    ] {
        if invalidate {
            shader.invalidate_code();
        }
        assert_eq!(
            machine
                .run(&mut shader, &mut launch("gfx900", 0, DATA))
                .unwrap(),
            stop
        );
        machine.map(CODE, &assemble("gfx900", "s_sethalt 1"));
    }
}

/// A wild jump makes the wave execute data. That may be an error, but never a crash.
#[test]
fn random_bytes_never_crash_any_target() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in Target::ALL {
        let mut shader = shader(target.name, &[]);
        let mut outcomes = BTreeSet::new();
        for _ in 0..2000 {
            let mut machine = Machine::default();
            machine.map(CODE, &random.u128(..).to_le_bytes());
            let lanes = if target.family.is_rdna() && random.bool() {
                32
            } else {
                64
            };
            let mut wave = Wave::new(*target, lanes, 256, 8);
            wave.pc = CODE;
            wave.set_exec(random.u64(..));
            wave.set_m0(random.u32(..));
            wave.sgprs_mut().fill_with(|| random.u32(..));
            shader.invalidate_code();
            let outcome = shader.run(&mut wave, &mut [0; 64], &mut machine, 1);
            outcomes.insert(outcome.map(|stop| stop == Stop::Halted).ok());
        }
        assert_eq!(outcomes.len(), 3, "on {}", target.name);
    }
}
