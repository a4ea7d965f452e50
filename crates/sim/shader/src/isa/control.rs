//! Branches, waits, messages, traps and hardware registers.

use super::{Class, Counter, Semantics, raise};
use crate::decode::{Syntax, Type};
use crate::device::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::registers::{HardwareRegister, STATUS_ECC_ERR, STATUS_FATAL_HALT};
use crate::shader::Stop;
use crate::target::Family;
use crate::unit::{Event, Unit};
use crate::wave::{Wave, slot};

const PC_MASK: u64 = (1 << 48) - 4;
const MODE_ROUNDING: u32 = 0xf;
pub(super) const MODE_GPR_INDEX: u32 = 1 << 27;

/// Hints, and cache operations: memory here is always coherent.
const NO_EFFECT: &[&str] = &[
    "s_nop",
    "s_clause",
    "s_delay_alu",
    "s_setprio",
    "s_wakeup",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_prefetch_",
    "s_singleuse_vdst",
    "s_icache_inv",
    "s_dcache_",
    "s_gl1_inv",
    "v_nop",
    "v_clrexcp",
    "ds_nop",
    "buffer_wb",
    "buffer_inv",
    "buffer_gl",
    "global_wb",
    "global_inv",
];

const RESULT_OF_MESSAGE: Class = Class::Memory {
    counter: Counter::Scalar,
    stores: false,
    returns: true,
};

fn nothing() -> Semantics {
    Box::new(|_| {})
}

pub(super) fn look_up(syntax: &Syntax) -> Option<(Class, Semantics)> {
    let name = syntax.mnemonic.as_str();
    let immediate = syntax.immediate;
    if NO_EFFECT.iter().any(|prefix| name.starts_with(prefix)) {
        return Some((Class::Scalar, nothing()));
    }
    let target = syntax.operand(0).unwrap_or_default();
    Some(match name {
        "s_endpgm" => (Class::End, raise(Event::Stop(Stop::Ended))),
        "s_barrier" | "s_barrier_wait" => (Class::Yield, raise(Event::Stop(Stop::Barrier))),
        // Arriving at a barrier and waiting for it are both left to `s_barrier_wait`.
        "s_barrier_signal" => (Class::Scalar, nothing()),
        "s_sleep" | "s_sleep_var" => (Class::Scalar, raise(Event::Stop(Stop::Sleeping))),
        "s_trap" => (Class::Yield, raise(Event::Trap(immediate as u8))),
        "s_code_end" | "v_illegal" => (Class::Yield, raise(Event::Illegal)),
        "s_sethalt" => (Class::Yield, set_halt(syntax)),
        "s_sendmsg" => return send_message(syntax),
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" => {
            let answer: fn(&Unit) -> u64 = match immediate as u8 {
                0x80 => |unit| doorbell(unit).into(),
                0x83 => |unit| unit.device.clock(),
                _ => return None,
            };
            (
                RESULT_OF_MESSAGE,
                Box::new(move |unit| unit.set_scalar(&target, answer(unit))),
            )
        }
        "s_memrealtime" | "s_memtime" => (
            RESULT_OF_MESSAGE,
            Box::new(move |unit| unit.set_scalar(&target, unit.device.clock())),
        ),
        _ if name.starts_with("s_wait") => (Class::Wait(wait_limits(syntax)), nothing()),
        _ => (Class::Scalar, jump(syntax).or_else(|| mode(syntax))?),
    })
}

fn wait_limits(syntax: &Syntax) -> [Option<u16>; 3] {
    let count = |name| syntax.number(name).map(|count| count as u16);
    let (whole, upper) = (Some(syntax.immediate), Some(syntax.immediate >> 8));
    match syntax.mnemonic.as_str() {
        "s_waitcnt" => {
            let stores = count("vmcnt").filter(|_| syntax.family == Family::Gfx12);
            [count("vmcnt"), stores, count("lgkmcnt")]
        }
        "s_waitcnt_vmcnt" | "s_wait_loadcnt" => [whole, None, None],
        "s_waitcnt_vscnt" | "s_wait_storecnt" => [None, whole, None],
        "s_waitcnt_lgkmcnt" | "s_wait_kmcnt" => [None, None, whole],
        "s_wait_loadcnt_dscnt" => [upper, None, None],
        "s_wait_storecnt_dscnt" => [None, upper, None],
        "s_wait_idle" => [Some(0); 3],
        _ => [None; 3],
    }
}

fn jump(syntax: &Syntax) -> Option<Semantics> {
    let distance = i64::from(syntax.immediate.cast_signed()) * 4;
    let branch = |taken: fn(&Wave) -> bool| -> Semantics {
        Box::new(move |unit| {
            if taken(unit.wave) {
                unit.wave.pc = unit.wave.pc.wrapping_add_signed(distance) & PC_MASK;
            }
        })
    };
    let [first, second] = [0, 1].map(|index| syntax.operand(index).unwrap_or_default());
    Some(match syntax.mnemonic.as_str() {
        "s_branch" => branch(|_| true),
        "s_cbranch_scc0" => branch(|wave| !wave.hardware.scc),
        "s_cbranch_scc1" => branch(|wave| wave.hardware.scc),
        "s_cbranch_vccz" => branch(|wave| wave.vcc() & wave.all_lanes() == 0),
        "s_cbranch_vccnz" => branch(|wave| wave.vcc() & wave.all_lanes() != 0),
        "s_cbranch_execz" => branch(|wave| wave.active() == 0),
        "s_cbranch_execnz" => branch(|wave| wave.active() != 0),
        "s_getpc_b64" => Box::new(move |unit| unit.set_scalar(&first, unit.wave.pc)),
        "s_setpc_b64" => {
            Box::new(move |unit| unit.wave.pc = unit.scalar(&first, Type::U64) & PC_MASK)
        }
        "s_swappc_b64" => Box::new(move |unit| {
            let callee = unit.scalar(&second, Type::U64) & PC_MASK;
            unit.set_scalar(&first, unit.wave.pc);
            unit.wave.pc = callee;
        }),
        "s_call_b64" => Box::new(move |unit| {
            unit.set_scalar(&first, unit.wave.pc);
            unit.wave.pc = unit.wave.pc.wrapping_add_signed(distance) & PC_MASK;
        }),
        "s_rfe_b64" => Box::new(move |unit| {
            unit.wave.pc = unit.scalar(&first, Type::U64) & PC_MASK;
            unit.event = Some(Event::Return);
        }),
        _ => return None,
    })
}

/// From gfx10 on, bit 2 chooses FATAL_HALT, which also stops a privileged wave.
fn set_halt(syntax: &Syntax) -> Semantics {
    let halt = syntax.immediate & 1 != 0;
    if syntax.family.is_rdna() && syntax.immediate & 4 != 0 {
        Box::new(move |unit| unit.wave.hardware.status |= u32::from(halt) << STATUS_FATAL_HALT)
    } else {
        Box::new(move |unit| unit.wave.hardware.halted = halt)
    }
}

/// Only the low ten bits of the answer are defined, and that bit 31 is clear.
fn doorbell(unit: &Unit) -> u32 {
    unit.device.doorbell_id() | unit.garbage().u32(..) & 0x7fff_f000
}

fn send_message(syntax: &Syntax) -> Option<(Class, Semantics)> {
    let renumbered = syntax.family >= Family::Gfx11;
    Some(match syntax.immediate {
        1 => (
            Class::Scalar,
            Box::new(|unit| {
                unit.device
                    .interrupt(unit.wave.m0(), unit.wave.is_privileged())
            }),
        ),
        3 if renumbered => (
            Class::ReleaseVgprs,
            Box::new(|unit| unit.wave.hardware.vgprs_released = true),
        ),
        10 if !renumbered => (
            Class::Scalar,
            Box::new(|unit| {
                let undefined = unit.garbage().u64(..) << 32;
                unit.wave.set_exec(undefined | u64::from(doorbell(unit)));
            }),
        ),
        _ => return None,
    })
}

/// What `s_getreg` and `s_setreg` can name.
#[derive(Clone, Copy, PartialEq)]
enum Named {
    Register(HardwareRegister),
    /// The half of the scratch base at this shift.
    ScratchBase(u32),
    ApertureBases,
    Cycles,
}

fn named(family: Family, id: u16) -> Option<Named> {
    use HardwareRegister::*;
    let gfx12 = family == Family::Gfx12;
    Some(Named::Register(match id {
        1 => Mode,
        2 => Status,
        3 if !gfx12 => TrapStatus,
        4 if gfx12 => StatePriv,
        4 if !family.is_rdna() => HardwareId,
        7 => InstructionBufferStatus,
        15 if !gfx12 => return Some(Named::ApertureBases),
        17 if gfx12 => TrapStatus,
        18 if gfx12 => UserExceptions,
        19 if gfx12 => TrapControl,
        20 if family == Family::Gfx94 => XccId,
        20 | 21 if family.is_rdna() => return Some(Named::ScratchBase(u32::from(id - 20) * 32)),
        23 if family.is_rdna() => HardwareId,
        24 if family.is_rdna() => HardwareId2,
        26 if gfx12 => SchedulingMode,
        29 if family >= Family::Gfx103 => return Some(Named::Cycles),
        _ => return None,
    }))
}

fn read_named(unit: &Unit, name: Named) -> u32 {
    match name {
        Named::Register(register) => unit.wave.register(register),
        Named::ScratchBase(shift) => (unit.wave.flat_scratch() >> shift) as u32,
        Named::ApertureBases => (LDS_APERTURE >> 48 << 16 | PRIVATE_APERTURE >> 48) as u32,
        Named::Cycles => unit.device.clock() as u32,
    }
}

fn write_named(unit: &mut Unit, name: Named, mask: u32, bits: u32) {
    use HardwareRegister::*;
    let value = read_named(unit, name) & !mask | bits & mask;
    match name {
        Named::Register(Mode) if value & MODE_ROUNDING != 0 => {
            unit.event = Some(Event::Unsupported)
        }
        Named::Register(Status | StatePriv | TrapControl) if !unit.wave.is_privileged() => {}
        Named::Register(TrapStatus) | Named::ScratchBase(_)
            if unit.wave.target.family == Family::Gfx12 && !unit.wave.is_privileged() => {}
        Named::Register(Status) if (bits & mask) >> STATUS_ECC_ERR & 1 != 0 => {
            // The runtime's own handler does so from garbage, if no first level comes before it.
            if unit.setup.is_first_level {
                unit.wave
                    .set_register(Status, value | 1 << STATUS_FATAL_HALT);
            } else {
                unit.event = Some(Event::Erratum("writing ECC_ERR causes a fatal halt"));
            }
        }
        Named::Register(HardwareId | HardwareId2 | XccId)
        | Named::ApertureBases
        | Named::Cycles => {}
        Named::Register(register) => unit.wave.set_register(register, value),
        Named::ScratchBase(shift) => {
            let other_half = unit.wave.flat_scratch() & !(0xffff_ffff << shift);
            unit.wave
                .set_flat_scratch(other_half | u64::from(value) << shift);
        }
    }
}

fn mode(syntax: &Syntax) -> Option<Semantics> {
    const MODE: Named = Named::Register(HardwareRegister::Mode);
    let immediate = u32::from(syntax.immediate);
    let (shift, width) = (immediate >> 6 & 31, (immediate >> 11) + 1);
    let mask = (u32::MAX >> (32 - width)) << shift;
    let name = named(syntax.family, syntax.immediate & 63);
    let operand = syntax.operand(0).unwrap_or_default();
    Some(match syntax.mnemonic.as_str() {
        "s_getreg_b32" => {
            let name = name?;
            Box::new(move |unit| {
                unit.set_scalar(&operand, ((read_named(unit, name) & mask) >> shift).into())
            })
        }
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let name = name?;
            Box::new(move |unit| write_named(unit, name, mask, unit.word(&operand) << shift))
        }
        "s_round_mode" => Box::new(move |unit| write_named(unit, MODE, MODE_ROUNDING, immediate)),
        "s_denorm_mode" => Box::new(move |unit| write_named(unit, MODE, 0xf0, immediate << 4)),
        "s_set_gpr_idx_on" => Box::new(move |unit| {
            let (index, operands) = (unit.word(&operand) & 0xff, immediate >> 8 & 0xf);
            let m0 = &mut unit.wave.scalars[slot::M0];
            *m0 = *m0 & !0xf0ff | operands << 12 | index;
            unit.wave.hardware.mode |= MODE_GPR_INDEX;
        }),
        "s_set_gpr_idx_off" => Box::new(|unit| unit.wave.hardware.mode &= !MODE_GPR_INDEX),
        _ => return None,
    })
}
