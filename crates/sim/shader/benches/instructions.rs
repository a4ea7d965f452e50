//! Prints how many wave instructions a second one core executes, with every lane active.

#[path = "../tests/waves/machine.rs"]
mod machine;

use std::fs;

use machine::{Machine, assemble, shader, target};
use rocr_sim_shader::{HardwareRegister, Stop, Wave};

const CODE: u64 = 0x10_0000;
const DATA: u64 = 0x20_0000;
const ROUNDS: u32 = 500_000;
const KEEP_DENORMALS: u32 = 0xf0;

const SCALAR: &str = "s_add_u32 s4, s4, s5\n s_lshl_b64 s[6:7], s[4:5], 3\n s_and_b32 s5, s6, 0xff";
const VECTOR: &str = "v_lshlrev_b32 v2, 2, v0\n v_xor_b32 v2, s4, v2\n v_mul_f32 v3, 2.0, v3";
const MEMORY: &str =
    "global_load_dword v1, v0, s[0:1]\n s_waitcnt vmcnt(0)\n global_store_dword v0, v1, s[0:1]";

/// This thread's time on a CPU, which a busy machine disturbs less than it does the clock.
fn cpu_seconds() -> f64 {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    let nanoseconds: f64 = statistics.split(' ').next().unwrap().parse().unwrap();
    nanoseconds / 1e9
}

/// The best of three runs of a loop around `body`.
fn instructions_a_second(isa: &str, lanes: usize, body: &str) -> f64 {
    let source = format!("again: {body}\n s_sub_u32 s2, s2, 1\n s_cbranch_scc0 again\n s_endpgm");
    let mut machine = Machine::default();
    machine.map(CODE, &assemble(isa, &source));
    machine.map(DATA, &[]);
    let measure = |_| {
        let mut shader = shader(isa, &[]);
        let mut wave = Wave::new(target(isa), lanes, 8, 0);
        wave.pc = CODE;
        wave.set_exec(u64::MAX);
        wave.set_register(HardwareRegister::Mode, KEEP_DENORMALS);
        wave.sgprs_mut()[..3].copy_from_slice(&[DATA as u32, 0, ROUNDS]);
        wave.vgprs[0] = std::array::from_fn(|lane| 4 * lane as u32);
        let start = cpu_seconds();
        assert_eq!(machine.run(&mut shader, &mut wave).unwrap(), Stop::Ended);
        shader.executed() as f64 / (cpu_seconds() - start)
    };
    (0..3).map(measure).fold(0.0, f64::max)
}

fn main() {
    let mixed = [SCALAR, VECTOR, VECTOR, MEMORY].join("\n");
    println!("Simulator: millions of wave instructions a second");
    for (isa, lanes) in [("gfx90a", 64), ("gfx1201", 32)] {
        for (name, body) in [
            ("scalar", SCALAR),
            ("vector", VECTOR),
            ("memory", MEMORY),
            ("mixed", &mixed),
        ] {
            let millions = instructions_a_second(isa, lanes, body) / 1e6;
            println!("{isa:8} wave{lanes}  {name:7}{millions:6.1}");
        }
    }
}
