//! A wave that enters the runtime's trap handler through ours ends up as if it had entered directly.
//!
//! Both handlers are taken from a live process, and then run on single waves of random state.

#[allow(dead_code)]
#[path = "../../crates/sim/shader/tests/waves/machine.rs"]
mod machine;

use std::fs;

use fastrand::Rng;
use rocr_sim_shader::{Family, HardwareRegister, Stop, TrapSetup, Wave};

use crate::harness::{Program, Run, Target, exhaustive, has_simulator, pairings_of, since_rocm_6};
use machine::{DOORBELL, Machine, assemble, shader, target};

/// The runtime takes the old exception path under a driver this old.
const OLD_DRIVER: &[&str] = &["--kfd", "1.11"];

// The tests' own memory lies far below anything that a process maps.
const KERNELS: u64 = 0x10_0000;
const KERNEL_SIZE: u64 = 256;
const QUEUE: u64 = 0x20_0000;
const UNMAPPED: u32 = 0x30_0000;

// From trap_handlers/layout.inc.
const DEBUG_RING: usize = 0x8000;
const SLOT_SIZE: usize = 128;
const SLOTS: usize = 256;
const ARRIVALS: usize = 4;
const HIDE_DEBUG_FLAG: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Trap(u8),
    IllegalInstruction,
    DivisionByZero,
    BadLoad,
    BadScalarLoad,
    ApertureViolation,
    /// It arrives at `s_endpgm`, and from gfx11 on after the VGPRs have been released.
    BadLastStore,
}

const CAUSES: [Cause; 11] = [
    Cause::Trap(1),
    Cause::Trap(2),
    Cause::Trap(3),
    Cause::Trap(7),
    Cause::Trap(15),
    Cause::IllegalInstruction,
    Cause::DivisionByZero,
    Cause::BadLoad,
    Cause::BadScalarLoad,
    Cause::ApertureViolation,
    Cause::BadLastStore,
];

impl Cause {
    /// The access happens in lane 0 alone, and the trap finds the exec mask that s[4:5] gives.
    /// A wave that the handlers let go on halts by itself.
    fn kernel(self, family: Family) -> String {
        let (before, after) = match self {
            Self::Trap(id) => ("", format!("s_trap {id}")),
            Self::IllegalInstruction => ("", ".long 0xbfff0000".into()),
            Self::DivisionByZero => ("v_rcp_f32 v1, 0", "s_nop 0".into()),
            Self::BadLoad => ("global_load_dword v0, v3, s[0:1]", "s_waitcnt 0".into()),
            Self::BadScalarLoad => ("s_load_dword s6, s[0:1], 0", "s_waitcnt 0".into()),
            Self::ApertureViolation => ("global_load_dword v0, v3, s[2:3]", "s_waitcnt 0".into()),
            Self::BadLastStore => {
                let release = if family >= Family::Gfx11 {
                    "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
                } else {
                    ""
                };
                (
                    "global_store_dword v3, v1, s[0:1]",
                    format!("{release}\n s_endpgm"),
                )
            }
        };
        format!(
            "{before}\n s_mov_b64 exec, s[4:5]\n {after}\n s_sethalt 1\n .balign {KERNEL_SIZE}\n"
        )
    }

    /// The offset of the ring that must get a record, if one must.
    fn ring(self, family: Family) -> Option<usize> {
        match self {
            Self::Trap(1) => None,
            Self::BadLastStore if family >= Family::Gfx11 => None,
            Self::Trap(3) => Some(DEBUG_RING),
            _ => Some(0),
        }
    }
}

/// The two handlers of one process, in a machine that also holds a kernel for each cause.
struct Handlers {
    isa: &'static str,
    machine: Machine,
    runtime: TrapSetup,
    ours: TrapSetup,
}

impl Handlers {
    fn of(pairing: &Target, simulator_options: &[&str]) -> Self {
        let program = Program::new("instructions/save_handlers")
            .plain_hsa()
            .flag("-rdynamic");
        let outcome = Run::new(program, pairing).sim(simulator_options).finish();
        outcome.assert_success();
        assert_eq!(outcome.printed("count"), "2");
        let mut machine = Machine::default();
        let [runtime, ours] = [0, 1].map(|index| {
            let [handler, memory] = ["code", "memory"].map(|kind| {
                let name = format!("{index}.{kind}");
                let address = outcome.printed(&name).parse().unwrap();
                if address != 0 {
                    machine.map(address, &fs::read(outcome.path(name)).unwrap());
                }
                address
            });
            TrapSetup {
                handler,
                memory,
                ..TrapSetup::default()
            }
        });
        if runtime.memory != 0 {
            add_queue(&mut machine, runtime.memory);
        }
        let family = target(pairing.isa).family;
        let kernels = CAUSES.map(|cause| cause.kernel(family)).concat();
        machine.map(KERNELS, &assemble(pairing.isa, &kernels));
        Self {
            isa: pairing.isa,
            machine,
            runtime,
            ours,
        }
    }

    fn compare(&self) {
        let family = target(self.isa).family;
        let mut shader = shader(
            self.isa,
            &[("run-on", "longest"), ("store-in-flight", "late")],
        );
        let rounds = if exhaustive() { 512 } else { 32 };
        for (index, cause) in (0..).zip(CAUSES) {
            for round in 0..rounds {
                let context = format!("{}, {cause:?}, round {round}", self.isa);
                let [empty_exec, full_ring, debug, hidden, wave64] =
                    [1, 2, 4, 8, 16].map(|bit| round & bit != 0);
                let lanes = if wave64 || !family.is_rdna() { 64 } else { 32 };
                let mut start = random_wave(
                    self.isa,
                    lanes,
                    empty_exec,
                    &mut Rng::with_seed(round * 100 + index),
                );
                start.pc = KERNELS + index * KERNEL_SIZE;

                let mut before = self.machine.clone();
                let rings = before.memory.get_mut(&self.ours.memory).unwrap();
                rings[HIDE_DEBUG_FLAG] = hidden.into();
                let arrivals = if full_ring {
                    SLOTS - 1
                } else {
                    round as usize % (SLOTS - 1)
                };
                (rings[ARRIVALS], rings[DEBUG_RING + ARRIVALS]) = (arrivals as u8, arrivals as u8);
                let rings = rings.clone();

                let mut run = |setup| {
                    let (mut machine, mut wave) = (
                        Machine {
                            setup,
                            ..before.clone()
                        },
                        start.clone(),
                    );
                    let stop = machine.run(&mut shader, &mut wave);
                    assert_eq!(
                        stop.unwrap_or_else(|error| panic!("{context}: {error}")),
                        Stop::Halted,
                        "{context}"
                    );
                    clear_free_registers(&mut wave);
                    (
                        machine.memory.remove(&self.ours.memory).unwrap(),
                        machine,
                        wave,
                    )
                };
                // The one intended difference: the agent's own session does not count at s_trap 3.
                let seen_by_runtime = debug && !(hidden && cause == Cause::Trap(3));
                let (_, direct, direct_wave) = run(TrapSetup {
                    debug: seen_by_runtime,
                    ..self.runtime
                });
                let (written, chained, chained_wave) = run(TrapSetup { debug, ..self.ours });
                assert_eq!(chained_wave, direct_wave, "{context}");
                assert_eq!(chained.interrupts, direct.interrupts, "{context}");
                assert!(chained.memory == direct.memory, "{context}: memory differs");
                check_record(
                    &rings,
                    &written,
                    cause.ring(family),
                    arrivals,
                    start.pc,
                    &context,
                );
            }
        }
    }
}

/// Gives the old path's handler what it follows: its table leads to an `amd_queue_t`, that to the
/// queue's inactive signal, and that to an event's mailbox.
fn add_queue(machine: &mut Machine, table: u64) {
    let (signal, mailbox) = (QUEUE + 0x400, QUEUE + 0x800);
    machine.map(QUEUE, &[]);
    let entry = table + 8 * u64::from(DOORBELL);
    for (address, value) in [
        (entry, QUEUE),
        (QUEUE + 0xc0, signal),
        (signal + 16, mailbox),
        (signal + 24, 9),
    ] {
        rocr_sim_shader::Device::write(machine, address, &value.to_le_bytes()).unwrap();
    }
}

fn random_wave(isa: &str, lanes: usize, empty_exec: bool, random: &mut Rng) -> Wave {
    const DIVIDE_BY_ZERO: u32 = 1 << 2;
    let mut wave = Wave::new(target(isa), lanes, 4, 0);
    wave.sgprs_mut().fill_with(|| random.u32(..));
    wave.ttmps_mut().fill_with(|| random.u32(..));
    wave.vgprs.as_flattened_mut().fill_with(|| random.u32(..));
    wave.set_m0(random.u32(..));
    wave.set_vcc(random.u64(..));
    wave.set_exec(1);
    wave.vgprs[3][0] = 0;
    wave.sgprs_mut()[..4].copy_from_slice(&[UNMAPPED, 0, 0, 0xdead_0000]);
    if empty_exec {
        wave.sgprs_mut()[4..6].fill(0);
    }
    wave.set_register(
        HardwareRegister::InstructionBufferStatus,
        random.u32(..0x40) << 15,
    );
    let (scc, enables) = (
        u32::from(random.bool()),
        random.u32(..0x80) | DIVIDE_BY_ZERO,
    );
    if wave.target.family == Family::Gfx12 {
        wave.set_register(HardwareRegister::StatePriv, scc << 9);
        wave.set_register(HardwareRegister::TrapControl, enables);
        wave.set_register(HardwareRegister::SchedulingMode, random.u32(..4));
    } else {
        wave.set_register(HardwareRegister::Status, scc);
        wave.set_register(HardwareRegister::Mode, enables << 12);
    }
    wave
}

/// KFD's first level leaves these free, so nothing after a handler reads them.
fn clear_free_registers(wave: &mut Wave) {
    wave.ttmps_mut()[2..4].fill(0);
    if wave.target.family >= Family::Gfx103 {
        wave.ttmps_mut()[13] = 0;
    }
}

/// Our handler counted the wave, filled the next slot if there was one, and wrote nowhere else.
fn check_record(
    before: &[u8],
    after: &[u8],
    ring: Option<usize>,
    arrivals: usize,
    kernel: u64,
    context: &str,
) {
    let mut expected = before.to_vec();
    if let Some(ring) = ring {
        expected[ring + ARRIVALS..][..4].copy_from_slice(&(arrivals as u32 + 1).to_le_bytes());
        if arrivals < SLOTS - 1 {
            let start = ring + (arrivals + 1) * SLOT_SIZE;
            let record = &after[start..][..SLOT_SIZE];
            let pc = u64::from(u32::from_le_bytes(*record.first_chunk().unwrap()));
            assert!(
                (kernel..kernel + KERNEL_SIZE).contains(&pc),
                "{context}: the record has pc {pc:#x}"
            );
            expected[start..][..SLOT_SIZE].copy_from_slice(record);
        }
    }
    assert!(after == expected, "{context}: the rings differ");
}

fn compare_all(isas: &[&'static str], old_path: bool) {
    let pairings = match old_path {
        true if !has_simulator() => return,
        true => pairings_of(isas),
        false => since_rocm_6(pairings_of(isas)),
    };
    for pairing in pairings {
        let handlers = Handlers::of(&pairing, if old_path { OLD_DRIVER } else { &[] });
        assert_eq!(
            handlers.runtime.memory != 0,
            old_path,
            "the path of {pairing}"
        );
        handlers.compare();
    }
}

#[test]
fn on_the_driver_exception_path() {
    compare_all(
        &[
            "gfx900", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
        ],
        false,
    );
}

/// The other families have no handler on this path.
#[test]
fn on_the_old_path() {
    compare_all(&["gfx900", "gfx90a", "gfx1010", "gfx1030"], true);
}
