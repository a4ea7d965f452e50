//! The simulator is no kinder than hardware, and each switch changes what it says it does.

use std::collections::BTreeSet;

use rocr_sim_shader::{Access, HardwareRegister, Stop, Unknowns, Wave};

use crate::machine::{Machine, shader};
use crate::{CODE, DATA, UNMAPPED, launch, load};

const MEM_VIOL: u32 = 1 << 8;
const XNACK_ERROR: u32 = 1 << 28;
const ILLEGAL_INST: u32 = 1 << 11;

/// Halts the wave where the trap found it.
const HALT: &str = "s_sethalt 1\n s_and_b32 ttmp1, ttmp1, 0xffff\n s_rfe_b64 ttmp[0:1]";
const LOAD: &str = "global_load_dword v1, v0, s[0:1]";
const STORE: &str = "global_store_dword v0, v1, s[0:1]";
/// Where the wait is in [`load_then_wait`].
const WAIT: u64 = 8 + 20 * 4;

fn load_then_wait() -> Machine {
    let kernel = format!("{LOAD}\n .rept 20\n s_nop 0\n .endr\n s_waitcnt vmcnt(0)\n s_endpgm");
    load("gfx900", &kernel, HALT)
}

fn halt(machine: &mut Machine, switches: &[(&str, &str)], mut wave: Wave) -> Wave {
    let stop = machine.run(&mut shader(wave.target.name, switches), &mut wave);
    assert_eq!(stop.unwrap(), Stop::Halted);
    wave
}

fn flags(wave: &Wave) -> u32 {
    wave.register(HardwareRegister::TrapStatus)
}

#[test]
fn waves_of_one_fault_stop_at_different_places_the_same_each_time() {
    let mut machine = load_then_wait();
    let mut stops = |switches: &[_], precise_memory| -> Vec<u64> {
        machine.setup.precise_memory = precise_memory;
        let waves = (0..32).map(|group| launch("gfx900", group, UNMAPPED));
        waves
            .map(|wave| halt(&mut machine, switches, wave).pc - CODE)
            .collect()
    };
    let varied = stops(&[("run-on", "varied")], false);
    assert_eq!(varied, stops(&[("run-on", "varied")], false));
    assert!(varied.iter().all(|&pc| 8 < pc && pc <= WAIT));
    assert!(BTreeSet::from_iter(varied).len() > 5);
    assert_eq!(stops(&[], false), [WAIT; 32]);
    assert_eq!(stops(&[("run-on", "shortest")], false), [8; 32]);
    assert_eq!(stops(&[("run-on", "longest")], true), [8; 32]);
}

#[test]
fn with_xnack_a_wave_stops_on_the_access_and_says_that_it_may_replay() {
    let mut machine = load_then_wait();
    machine.setup.xnack = true;
    let mut wave = launch("gfx900", 0, UNMAPPED);
    wave.vgprs[1] = [99; 64];
    let wave = halt(&mut machine, &[("failed-load", "zero")], wave);
    assert_eq!((wave.pc - CODE, wave.vgprs[1][0]), (0, 99));
    assert_eq!(wave.register(HardwareRegister::Status) >> 22 & 1, 1);
}

#[test]
fn a_wait_for_older_loads_only_does_not_stop_the_wave() {
    let kernel = format!(
        "{LOAD}\n s_waitcnt vmcnt(1)\n s_waitcnt lgkmcnt(0)\n {LOAD}\n s_waitcnt vmcnt(1)\n s_endpgm"
    );
    let mut machine = load("gfx900", &kernel, HALT);
    let wave = halt(
        &mut machine,
        &[("run-on", "longest")],
        launch("gfx900", 0, UNMAPPED),
    );
    assert_eq!(wave.pc - CODE, 24);
}

#[test]
fn switches_choose_what_a_failed_load_leaves() {
    let mut machine = load_then_wait();
    // Lane 0 reads the last mapped word, and the others read the next page.
    let mut first_lanes = |switches: &[_]| {
        let mut wave = launch("gfx900", 0, UNMAPPED - 4);
        wave.vgprs[1] = [99; 64];
        let wave = halt(&mut machine, switches, wave);
        assert_eq!(flags(&wave), MEM_VIOL | XNACK_ERROR);
        assert_eq!(machine.faults.split_off(0), [(UNMAPPED, Access::Read)]);
        [wave.vgprs[1][0], wave.vgprs[1][1]]
    };
    assert_eq!(first_lanes(&[("failed-load", "zero")]), [0x0707_0707, 0]);
    assert_eq!(first_lanes(&[]), [0x0707_0707, 99]);
    assert_eq!(
        first_lanes(&[("failed-load", "keep"), ("good-lanes", "drop")]),
        [99, 99]
    );
    assert!(![0, 99].contains(&first_lanes(&[("failed-load", "garbage")])[1]));
}

#[test]
fn switches_choose_the_fate_of_a_wave_with_a_bad_store_in_flight() {
    let kernel = format!("{STORE}\n s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)\n s_endpgm");
    let mut machine = load("gfx1150", &kernel, HALT);
    for (reading, stop, released) in [
        ("trap", Stop::Halted, false),
        ("late", Stop::Halted, true),
        ("end", Stop::Ended, true),
    ] {
        let mut wave = launch("gfx1150", 0, UNMAPPED);
        let outcome = machine.run(
            &mut shader("gfx1150", &[("store-in-flight", reading)]),
            &mut wave,
        );
        assert_eq!(
            (outcome.unwrap(), wave.has_released_vgprs()),
            (stop, released)
        );
        assert_eq!(machine.faults.split_off(0), [(UNMAPPED, Access::Write)]);
    }
}

#[test]
fn the_driver_hears_nothing_of_an_aperture_violation() {
    let mut machine = load_then_wait();
    let wave = halt(&mut machine, &[], launch("gfx900", 0, 0xdead << 48));
    assert_eq!((flags(&wave), machine.faults), (MEM_VIOL, Vec::new()));
}

#[test]
fn a_jump_to_nowhere_halts_without_the_handler() {
    let mut machine = load("gfx900", "s_setpc_b64 s[0:1]", "s_endpgm");
    let wave = halt(&mut machine, &[], launch("gfx900", 0, UNMAPPED));
    assert_eq!(
        (wave.pc, machine.faults),
        (UNMAPPED, vec![(UNMAPPED, Access::Execute)])
    );
}

#[test]
fn without_a_second_level_traps_are_passed_and_exceptions_rewind() {
    let mut machine = load(
        "gfx942",
        "s_nop 0\n s_nop 0\n s_trap 2\n .long 0xbfff0000",
        "",
    );
    let wave = halt(&mut machine, &[], launch("gfx942", 0, DATA));
    assert_eq!((wave.pc - CODE, flags(&wave)), (12 - 8, ILLEGAL_INST));
}

#[test]
fn with_traps_off_no_handler_runs() {
    let kernel = format!("s_trap 2\n {LOAD}\n s_waitcnt vmcnt(0)\n s_endpgm");
    let mut machine = load(
        "gfx1100",
        &kernel,
        "s_sendmsg sendmsg(MSG_INTERRUPT)\n s_endpgm",
    );
    machine.setup.traps_off = true;
    for (reading, stop) in [("halt", Stop::Halted), ("ignore", Stop::Ended)] {
        let mut shader = shader("gfx1100", &[("untrapped-exception", reading)]);
        assert_eq!(
            machine
                .run(&mut shader, &mut launch("gfx1100", 0, UNMAPPED))
                .unwrap(),
            stop
        );
    }
    assert_eq!(machine.interrupts, []);
}

#[test]
fn an_alu_exception_traps_only_if_enabled_and_not_suppressed() {
    const DIVIDE_BY_ZERO: u32 = 1 << 2;
    const DX10_CLAMP: u32 = 1 << 8;
    let mut machine = load("gfx900", "v_rcp_f32 v1, 0\n s_endpgm", HALT);
    let enabled = DIVIDE_BY_ZERO << 12;
    for (mode, stop) in [
        (0, Stop::Ended),
        (enabled | DX10_CLAMP, Stop::Ended),
        (enabled, Stop::Halted),
    ] {
        let mut wave = launch("gfx900", 0, DATA);
        wave.set_register(HardwareRegister::Mode, mode);
        let outcome = machine.run(&mut shader("gfx900", &[]), &mut wave);
        assert_eq!((outcome.unwrap(), flags(&wave)), (stop, DIVIDE_BY_ZERO));
    }
}

#[test]
fn every_listed_reading_can_be_chosen_and_the_first_is_the_default() {
    for (switch, readings) in Unknowns::SWITCHES {
        for (index, reading) in readings.iter().enumerate() {
            let mut unknowns = Unknowns::default();
            assert!(unknowns.set(switch, reading));
            assert_eq!(unknowns == Unknowns::default(), index == 0);
        }
        assert!(!Unknowns::default().set(switch, "other"));
    }
}
