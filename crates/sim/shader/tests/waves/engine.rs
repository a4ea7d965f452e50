//! The simulator and the agent's engine share no code, so each is a witness of the other's table
//! of instructions.

mod encodings;
mod indices;
mod model;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::env;

use fastrand::Rng;
use rocr_debug_emulate::instruction::{Dialect, Flow, Instruction, Reg, with_halves_shown};
use rocr_sim_shader::{Disassembler, Release, Stop, Wave};

use crate::machine::{Machine, shader, target};
use crate::{CODE, DATA, launch, load};
use encodings::Encoder;

/// How often each encoding is tried under each reading of `approximation`.
fn rounds() -> usize {
    match env::var_os("ROCR_TEST_FULL") {
        Some(value) if value == "1" => 60,
        _ => 6,
    }
}

/// Whether the engine gave a first result to compare, or else the first difference.
fn compare(
    instruction: &Instruction,
    dialect: Dialect,
    before: &Wave,
    after: &Wave,
) -> Result<bool, String> {
    let written: Vec<_> = instruction.writes(dialect).collect();
    let numbered =
        (0..values::REGISTERS as u16).flat_map(|number| [Reg(number), Reg::V0.plus(number)]);
    let special = [
        Reg::SCC,
        Reg::VCC,
        Reg::VCC.plus(1),
        Reg::EXEC,
        Reg::EXEC.plus(1),
    ];
    for register in numbered.chain(special).filter(|it| !written.contains(it)) {
        let lanes = if register.is_vector() {
            before.lanes
        } else {
            1
        };
        if (0..lanes)
            .any(|lane| model::word(before, register, lane) != model::word(after, register, lane))
        {
            return Err(format!("only the simulator writes {register:?}"));
        }
    }
    let mut compared = Vec::new();
    for (index, assign) in instruction.assigns.iter().enumerate() {
        // Of two results in one register, neither side says which stays.
        let alone = |index: usize| Instruction {
            assigns: vec![instruction.assigns[index]],
            ..instruction.clone()
        };
        let is_shared = |register| written.iter().filter(|&&it| it == register).count() > 1;
        if instruction.assigns.len() > 1 && alone(index).writes(dialect).any(is_shared) {
            return Ok(false);
        }
        compared.push(model::compare(assign, before, after)?);
    }
    Ok(compared.first() == Some(&true))
}

/// Asserts that the two agree on most ALU opcodes, as `release` prints them, and differ on none.
fn agree(isa: &str, lanes: usize, release: Release) {
    let target = target(isa);
    let dialect = Dialect {
        lanes: lanes as u32,
        rdna: target.family.is_rdna(),
    };
    let mut disassembler = Disassembler::new(release, target, lanes).unwrap();
    let mut random = Rng::with_seed(1);
    let (mut opcodes, mut instances, mut differences) = (BTreeSet::new(), 0, BTreeMap::new());
    for reading in ["exact", "low", "high"] {
        let mut shader = shader(isa, &[("approximation", reading)]);
        for _ in 0..rounds() {
            let waves = [(); 16].map(|()| values::wave(target, lanes, &mut random));
            let mut encoder = Encoder {
                family: target.family,
                random: &mut random,
            };
            for (first, second) in encoder.one_of_each() {
                let literal = values::literal(&mut random);
                let bytes = [first, second.unwrap_or(literal), literal]
                    .map(u32::to_le_bytes)
                    .concat();
                let Some((text, size)) = disassembler.disassemble(&bytes) else {
                    continue;
                };
                // An odd register starts a pair.
                if text.contains("Warning") {
                    continue;
                }
                let text = with_halves_shown(text, &bytes);
                let instruction = Instruction::lower(CODE, size as u32, &text, dialect);
                if instruction.flow != Flow::Next {
                    continue;
                }
                let before = &waves[random.usize(..waves.len())];
                let (mut after, mut machine) = (before.clone(), Machine::default());
                after.pc = CODE;
                machine.map(CODE, &bytes);
                shader.invalidate_code();
                let stop = shader.run(&mut after, &mut [], &mut machine, 1);
                if !matches!(stop, Ok(Stop::Budget)) || after.pc != instruction.next {
                    continue;
                }
                let mnemonic = text.split(' ').next().unwrap();
                let opcode = ["_e32", "_e64", "_sdwa"]
                    .iter()
                    .fold(mnemonic, |name, suffix| name.trim_end_matches(suffix));
                match compare(&instruction, dialect, before, &after) {
                    Ok(false) => {}
                    Ok(true) => {
                        opcodes.insert(opcode.to_owned());
                        instances += 1;
                    }
                    Err(difference) => {
                        differences.insert(opcode.to_owned(), format!("{text}: {difference}"));
                    }
                }
            }
        }
    }
    println!("{isa}: {instances} instances of {} opcodes", opcodes.len());
    let differences: Vec<_> = differences.into_values().collect();
    assert!(
        differences.is_empty(),
        "on {isa}:\n{}",
        differences.join("\n")
    );
    assert!(opcodes.len() >= 450 && instances >= 7000);
}

#[test]
fn the_engine_agrees_on_gfx9() {
    agree("gfx900", 64, Release::Llvm19);
    agree("gfx90a", 64, Release::Llvm22);
}

#[test]
fn the_engine_agrees_on_gfx94() {
    agree("gfx942", 64, Release::Llvm19);
    agree("gfx950", 64, Release::Llvm22);
}

#[test]
fn the_engine_agrees_on_gfx10() {
    agree("gfx1010", 64, Release::Llvm22);
    agree("gfx1030", 32, Release::Llvm19);
}

#[test]
fn the_engine_agrees_on_gfx11() {
    agree("gfx1100", 64, Release::Llvm19);
    agree("gfx1151", 32, Release::Llvm22);
}

#[test]
fn the_engine_agrees_on_gfx12() {
    agree("gfx1200", 32, Release::Llvm19);
    agree("gfx1201", 32, Release::Llvm22);
}

#[test]
fn an_approximation_lies_on_the_chosen_side() {
    let third = (1.0_f32 / 3.0).to_bits();
    // The nearest float lies above a third, and below a twenty-fifth.
    let twenty_fifth = 0.04_f32.to_bits();
    for (reading, expected) in [
        ("exact", [third, twenty_fifth]),
        ("low", [third - 1, twenty_fifth]),
        ("high", [third, twenty_fifth + 1]),
    ] {
        let mut wave = launch("gfx942", 0, DATA);
        wave.vgprs[1][..3].copy_from_slice(&[3.0, 25.0, 2.0].map(f32::to_bits));
        load("gfx942", "v_rcp_iflag_f32 v1, v1\n s_endpgm", "")
            .run(
                &mut shader("gfx942", &[("approximation", reading)]),
                &mut wave,
            )
            .unwrap();
        assert_eq!(wave.vgprs[1][..2], expected, "{reading}");
        assert_eq!(wave.vgprs[1][2], 0.5_f32.to_bits());
    }
}
