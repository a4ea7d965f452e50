//! Operands that are random, and often at an edge.

use fastrand::Rng;
use rocr_sim_shader::{HardwareRegister, Target, Wave};

/// How many SGPRs and VGPRs the operands lie in.
pub const REGISTERS: usize = 10;

pub fn word(random: &mut Rng) -> u32 {
    let sign = u32::from(random.bool()) << 31;
    let near = random.u32(..3).wrapping_sub(1);
    match random.u8(..10) {
        0 => near,
        1 => random.u32(..70),
        2 => (1_u32 << random.u32(..32)).wrapping_add(near),
        3 => (u32::MAX << random.u32(..32)).wrapping_add(near),
        4 => (random.u16(..) as f32 / 4.0).to_bits() | sign,
        5 => {
            let edges = [
                f32::MIN_POSITIVE,
                0.5,
                1.0,
                2e9,
                2_f32.powi(31),
                2_f32.powi(32),
                f32::INFINITY,
            ];
            edges[random.usize(..edges.len())]
                .to_bits()
                .wrapping_add(near)
                | sign
        }
        6 => {
            ((random.u32(..) >> random.u32(..32)) as f64 / 2.0)
                .to_bits()
                .rotate_left(32) as u32
                | sign
        }
        // Selectors of bytes, and the offset and width of a field.
        7 => random.u32(..) & [0x0f0f_0f0f, 0x3f_003f][random.usize(..2)],
        _ => random.u32(..),
    }
}

/// LLVM 22 misprints some literals that equal the code of an inline constant.
pub fn literal(random: &mut Rng) -> u32 {
    match word(random) {
        code @ 128..256 => 2 * code,
        other => other,
    }
}

pub fn wave(target: Target, lanes: usize, random: &mut Rng) -> Wave {
    let mut wave = Wave::new(target, lanes, REGISTERS, 0);
    wave.sgprs_mut()[..REGISTERS].fill_with(|| word(random));
    for register in &mut wave.vgprs {
        register.fill_with(|| word(random));
    }
    // Some lanes hold the same in all registers, so that comparisons find equal numbers.
    for register in 1..REGISTERS {
        (wave.vgprs[register][0], wave.vgprs[register][9]) = (wave.vgprs[0][0], wave.vgprs[0][9]);
    }
    wave.set_vcc(random.u64(..));
    wave.set_exec((random.u64(..) | random.u64(..)) >> (64 - lanes));
    // Denormals are kept or flushed.
    wave.set_register(
        HardwareRegister::Mode,
        if random.bool() { 0xf0 } else { 0xc0 },
    );
    let (register, bit) = super::model::scc(&wave);
    wave.set_register(register, u32::from(random.bool()) << bit);
    wave
}
