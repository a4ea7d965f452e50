//! Single waves of hand-written code: how faults reach them, and which handlers are refused.

mod decoding;
mod engine;
mod errata;
mod faults;
mod machine;
mod matrices;
mod transfers;

use machine::{Machine, assemble, target};
use rocr_sim_shader::{Kernel, Launch, Wave};

const CODE: u64 = 0x10_0000;
const HANDLER: u64 = 0x20_0000;
/// One page, which is also the handler's TMA.
const DATA: u64 = 0x30_0000;
const UNMAPPED: u64 = DATA + 4096;

/// A machine that holds `kernel` and, unless that is empty, `handler`.
fn load(isa: &str, kernel: &str, handler: &str) -> Machine {
    let mut machine = Machine::default();
    machine.map(CODE, &assemble(isa, kernel));
    machine.map(DATA, &[7; 4096]);
    if !handler.is_empty() {
        machine.map(HANDLER, &assemble(isa, handler));
        (machine.setup.handler, machine.setup.memory) = (HANDLER, DATA);
    }
    machine
}

/// A full wave with 8 VGPRs, `address` in s[0:1], and four times each lane's number in v0.
fn launch(isa: &str, group: u32, address: u64) -> Wave {
    let target = target(isa);
    let mut descriptor = [0; 64];
    descriptor[48] = u8::from(!target.family.is_rdna() && !target.has_unified_vgprs());
    descriptor[44] = 1; // ACCUM_OFFSET
    descriptor[57] = 4; // wave32
    let kernel = Kernel::parse(target, CODE, &descriptor);
    let launch = Launch {
        group: [group, 0, 0],
        group_size: [kernel.lanes as u32, 1, 1],
        ..Launch::default()
    };
    let mut wave = Wave::launch(&kernel, &launch);
    wave.sgprs_mut()[..2].copy_from_slice(&[address as u32, (address >> 32) as u32]);
    wave.vgprs[0] = std::array::from_fn(|lane| 4 * lane as u32);
    wave
}
