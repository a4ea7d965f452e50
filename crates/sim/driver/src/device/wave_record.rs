//! One wave's part of a save area, as the first-level trap handler writes it
//! (cwsr_trap_handler_gfx*.asm).

use rocr_sim_machine::{Generation, Gpu};
use rocr_sim_shader::{HardwareRegister, Kernel, Wave};
use zerocopy::IntoBytes;

use super::dispatch::{Resident, Workgroup};

const BLOCK_WORDS: usize = 16;
/// The handler itself works in the other trap temporaries.
const SAVED_TTMPS: [usize; 9] = [4, 5, 6, 7, 8, 9, 10, 11, 13];
/// Fills words that the handler leaves as they were.
const STALE: u32 = 0x5a5a_5a5a;

const M0: usize = 0;
const PC: usize = 1;
const EXEC: usize = 3;
const XNACK_MASK: usize = 7;
const RDNA_FLAT_SCRATCH: usize = 9;
const GFX12_BARRIER_STATE: usize = 14;

fn hardware_registers(gpu: &Gpu) -> &'static [(usize, HardwareRegister)] {
    use HardwareRegister::{Mode, StatePriv, Status, TrapControl, TrapStatus, UserExceptions};
    match gpu.model.generation {
        Generation::Gfx12 => &[
            (5, StatePriv),
            (6, TrapStatus),
            (8, Mode),
            (11, UserExceptions),
            (12, TrapControl),
            (13, Status),
        ],
        Generation::Gfx10 | Generation::Gfx11 => &[(5, Status), (6, TrapStatus), (8, Mode)],
        _ => &[(5, Status), (6, TrapStatus), (9, Mode)],
    }
}

pub fn sgpr_slots(gpu: &Gpu, kernel: &Kernel) -> usize {
    kernel
        .sgprs
        .min(if gpu.model.is_rdna() { 128 } else { 112 })
}

/// The slot of `vcc`. On gfx9 `flat_scratch` and `xnack_mask` are other names for the four before.
fn vcc_slot(slots: usize) -> usize {
    slots.min(108) - 2
}

/// The slot of `flat_scratch` on gfx9, unless the kernel keeps ordinary SGPRs there.
fn flat_scratch_slot(gpu: &Gpu, resident: &Resident, slots: usize) -> Option<usize> {
    let wave = &resident.wave;
    let is_set = wave.target.family.has_architected_scratch()
        || wave.flat_scratch() != resident.initial_flat_scratch;
    (is_set && !gpu.model.is_rdna()).then_some(vcc_slot(slots) - 4)
}

fn put_pair(words: &mut [u32], at: usize, value: u64) {
    words[at..at + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
}

fn pair(words: &[u32], at: usize) -> u64 {
    u64::from(words[at]) | u64::from(words[at + 1]) << 32
}

/// The record of the wave at `position`; the first of a workgroup carries the LDS.
pub fn encode(gpu: &Gpu, kernel: &Kernel, group: &Workgroup, position: usize) -> Vec<u8> {
    let resident = &group.waves[position];
    let wave = &resident.wave;
    let mut record = Vec::new();
    for register in wave.vgprs.iter().chain(&wave.agprs) {
        record.extend(register[..wave.lanes].as_bytes());
    }

    let mut sgprs = vec![STALE; sgpr_slots(gpu, kernel)];
    let vcc = vcc_slot(sgprs.len());
    sgprs[..vcc].copy_from_slice(&wave.sgprs()[..vcc]);
    put_pair(&mut sgprs, vcc, wave.vcc());
    if let Some(slot) = flat_scratch_slot(gpu, resident, sgprs.len()) {
        put_pair(&mut sgprs, slot, wave.flat_scratch());
    }
    record.extend(sgprs.as_bytes());

    let mut hardware = [STALE; BLOCK_WORDS];
    hardware[M0] = wave.m0();
    put_pair(&mut hardware, PC, wave.pc);
    put_pair(&mut hardware, EXEC, wave.exec());
    if gpu.model.is_rdna() {
        hardware[XNACK_MASK] = 0;
        put_pair(&mut hardware, RDNA_FLAT_SCRATCH, wave.flat_scratch());
    } else {
        put_pair(&mut hardware, XNACK_MASK, pair(&sgprs, vcc - 2));
    }
    if gpu.model.generation == Generation::Gfx12 {
        hardware[GFX12_BARRIER_STATE] = barrier_state(group);
    }
    for &(index, register) in hardware_registers(gpu) {
        hardware[index] = wave.register(register);
    }
    record.extend(hardware.as_bytes());

    let mut ttmps = [STALE; BLOCK_WORDS];
    for index in SAVED_TTMPS {
        ttmps[index] = wave.ttmps()[index];
    }
    record.extend(ttmps.as_bytes());
    if position == 0 {
        record.extend(&group.lds);
    }
    if !gpu.model.is_rdna() {
        record.extend([STALE; BLOCK_WORDS].as_bytes());
    }
    record
}

/// What `s_get_barrier_state` gives: valid, the member count, and how many have signalled.
fn barrier_state(group: &Workgroup) -> u32 {
    let signalled = group
        .waves
        .iter()
        .filter(|resident| resident.wave.is_at_barrier())
        .count();
    1 | (group.waves.len() as u32) << 4 | (signalled as u32) << 16
}

pub fn decode(
    gpu: &Gpu,
    kernel: &Kernel,
    group: &mut Workgroup,
    position: usize,
    mut record: &[u32],
) {
    let mut take = |words: usize| {
        record
            .split_off(..words)
            .expect("`encode` gave the record its size")
    };
    let slots = sgpr_slots(gpu, kernel);
    let flat_scratch = flat_scratch_slot(gpu, &group.waves[position], slots);
    let wave: &mut Wave = &mut group.waves[position].wave;
    let lanes = wave.lanes;
    for register in wave.vgprs.iter_mut().chain(&mut wave.agprs) {
        register[..lanes].copy_from_slice(take(lanes));
    }

    let (sgprs, vcc) = (take(slots), vcc_slot(slots));
    for slot in (0..vcc).filter(|&slot| flat_scratch != Some(slot & !1)) {
        wave.sgprs_mut()[slot] = sgprs[slot];
    }
    wave.set_vcc(pair(sgprs, vcc));
    if let Some(slot) = flat_scratch {
        wave.set_flat_scratch(pair(sgprs, slot));
    }

    let hardware = take(BLOCK_WORDS);
    wave.set_m0(hardware[M0]);
    wave.pc = pair(hardware, PC) & ((1 << 48) - 1);
    wave.set_exec(pair(hardware, EXEC));
    if gpu.model.is_rdna() {
        wave.set_flat_scratch(pair(hardware, RDNA_FLAT_SCRATCH));
    }
    for &(index, register) in hardware_registers(gpu) {
        wave.set_register(register, hardware[index]);
    }

    let ttmps = take(BLOCK_WORDS);
    for index in SAVED_TTMPS {
        wave.ttmps_mut()[index] = ttmps[index];
    }
    if position == 0 {
        let words = group.lds.len() / 4;
        group.lds.copy_from_slice(take(words).as_bytes());
    }
}
