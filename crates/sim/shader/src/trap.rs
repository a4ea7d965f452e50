//! Exceptions: how late they reach a wave, and what the driver's first-level handler then does.

use crate::device::{Access, FailedAccess};
use crate::isa::{Class, Counter};
use crate::registers::STATUS_ECC_ERR;
use crate::target::Family;
use crate::unit::{Event, Unit};
use crate::unknowns::{RunOn, StoreInFlight};
use crate::wave::Wave;

/// Why a memory access failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Page(u64, Access),
    /// The address is in no aperture, or an atomic is misaligned. The driver is not told.
    Violation,
}

/// The ALU exceptions, as bits of the flag and enable fields.
pub(crate) mod alu {
    pub const INVALID: u32 = 1 << 0;
    pub const DENORMAL: u32 = 1 << 1;
    pub const DIVIDE_BY_ZERO: u32 = 1 << 2;
    pub const OVERFLOW: u32 = 1 << 3;
    pub const UNDERFLOW: u32 = 1 << 4;
    pub const INTEGER_DIVIDE_BY_ZERO: u32 = 1 << 6;
    pub const ALL: u32 = 0x7f;
}

const MODE_DX10_CLAMP: u32 = 1 << 8;
/// A field of EXCP_FLAG_PRIV: 1 for scalar memory, 3 for vector memory.
const FIRST_VIOLATION_SOURCE: u32 = 30;
const DEBUG_FLAG: u32 = 1 << 23;
/// The most instructions that a wave runs past a fault, if it meets no wait.
const VARIED_RUN_ON: u32 = 12;
const LONGEST_RUN_ON: u32 = 2000;

/// An exception on its way to the wave, which meanwhile runs on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pending {
    /// The bits to set in TRAPSTS.
    flags: u32,
    instructions_left: u32,
    counter: Option<Counter>,
    /// Operations issued on that counter since.
    younger: u16,
    is_store: bool,
}

/// Bits of TRAPSTS, or of EXCP_FLAG_PRIV.
pub(crate) struct Flags {
    pub memory_violation: u32,
    pub xnack_error: u32,
    pub illegal_instruction: u32,
}

impl Flags {
    pub fn of(family: Family) -> Self {
        let [memory_violation, xnack_error, illegal_instruction] = match family {
            Family::Gfx12 => [1 << 4, 1 << 12, 1 << 6],
            _ => [1 << 8, 1 << 28, 1 << 11],
        };
        Self {
            memory_violation,
            xnack_error,
            illegal_instruction,
        }
    }
}

impl Wave {
    /// The ALU exceptions that trap. DX10_CLAMP suppresses all (`amd-dbgapi.h`, known limitations).
    pub(crate) fn enabled_alu_exceptions(&self) -> u32 {
        match self.target.family {
            Family::Gfx12 => self.hardware.trap_control & alu::ALL,
            _ if self.hardware.mode & MODE_DX10_CLAMP != 0 => 0,
            _ => self.hardware.mode >> 12 & alu::ALL,
        }
    }
}

impl Unit<'_> {
    /// The executing instruction's access has failed.
    pub fn memory_fault(&mut self, fault: Fault, counter: Counter, is_store: bool) {
        if self.wave.hardware.in_handler {
            self.event = Some(Event::Erratum("its own memory access faults"));
            return;
        }
        let bits = Flags::of(self.wave.target.family);
        let mut flags = bits.memory_violation;
        if let Fault::Page(address, access) = fault {
            self.device.page_fault(address, access);
            flags |= bits.xnack_error;
        }
        if self.wave.target.family == Family::Gfx12 && self.pending.is_none() {
            flags |= if counter == Counter::Scalar { 1 } else { 3 } << FIRST_VIOLATION_SOURCE;
        }
        // The pc goes back for the replay, and stays there when the driver gives up (ROCgdb's
        // `precise-memory.exp`).
        let is_replayed = self.setup.xnack && fault != Fault::Violation;
        if is_replayed {
            self.wave.pc = self.pc;
            self.pending
                .iter_mut()
                .for_each(|it| it.instructions_left = 0);
        }
        let instructions_left = match self.unknowns.run_on {
            _ if self.setup.precise_memory || is_replayed => 0,
            _ if is_store && self.unknowns.store_in_flight != StoreInFlight::Trap => LONGEST_RUN_ON,
            RunOn::Varied => self.garbage().u32(1..=VARIED_RUN_ON),
            RunOn::Shortest => 0,
            RunOn::Longest => LONGEST_RUN_ON,
        };
        self.add_pending(Pending {
            flags,
            instructions_left,
            counter: Some(counter),
            younger: 0,
            is_store,
        });
    }

    /// The executing instruction has raised these ALU exceptions.
    pub fn alu_exception(&mut self, raised: u32) {
        match self.wave.target.family {
            Family::Gfx12 => self.wave.hardware.user_exceptions |= raised,
            _ => self.wave.hardware.trap_status |= raised,
        }
        if raised & self.wave.enabled_alu_exceptions() != 0 && !self.wave.is_privileged() {
            let instructions_left = match self.unknowns.run_on {
                RunOn::Shortest => 0,
                RunOn::Varied => self.garbage().u32(0..=2),
                RunOn::Longest => 2,
            };
            self.add_pending(Pending {
                flags: 0,
                instructions_left,
                counter: None,
                younger: 0,
                is_store: false,
            });
        }
    }

    fn add_pending(&mut self, new: Pending) {
        match &mut self.pending {
            None => self.pending = Some(new),
            Some(first) => {
                first.flags |= new.flags;
                // The wave must not use a failed load's result, whatever was pending before.
                if !new.is_store && first.counter != new.counter {
                    first.instructions_left = 0;
                }
                first.is_store &= new.is_store;
            }
        }
    }

    /// Delivers the pending exception if it is due before an instruction of class `next`.
    pub fn deliver_before(&mut self, next: Class) -> bool {
        let Some(pending) = &mut self.pending else {
            return false;
        };
        let in_flight = match pending.is_store {
            true => self.unknowns.store_in_flight,
            false => StoreInFlight::Trap,
        };
        let must_arrive = match next {
            Class::Wait(limits) => (pending.counter)
                .and_then(|counter| limits[counter as usize])
                .is_some_and(|limit| limit <= pending.younger),
            Class::Yield => true,
            Class::ReleaseVgprs => in_flight == StoreInFlight::Trap,
            Class::End => in_flight != StoreInFlight::End,
            _ => false,
        };
        if must_arrive || pending.instructions_left == 0 {
            let flags = pending.flags;
            self.pending = None;
            self.take_exception(flags);
            return true;
        }
        pending.instructions_left -= 1;
        if matches!(next, Class::Memory { counter, .. } if Some(counter) == pending.counter) {
            pending.younger += 1;
        }
        false
    }

    /// The instruction at the pc is illegal.
    pub fn illegal_instruction(&mut self) {
        self.take_exception(Flags::of(self.wave.target.family).illegal_instruction);
        self.wave.hardware.halted |= self.setup.traps_off;
    }

    /// The pc cannot be read. The hardware halts the wave, and no second-level handler runs.
    pub fn fetch_fault(&mut self) {
        self.device.page_fault(self.wave.pc, Access::Execute);
        self.failed.push(FailedAccess {
            pc: self.wave.pc,
            lane: None,
            address: self.wave.pc,
            size: 4,
            access: Access::Execute,
            is_violation: false,
        });
        let bits = Flags::of(self.wave.target.family);
        let pending = self.pending.take().map_or(0, |pending| pending.flags);
        self.wave.hardware.trap_status |= pending | bits.memory_violation | bits.xnack_error;
        self.wave.hardware.halted = true;
    }

    /// The instruction at the pc is an `s_trap`.
    pub fn trap(&mut self, id: u8) {
        if self.setup.traps_off || self.setup.handler == 0 || id == 0 {
            self.wave.pc += 4;
        } else {
            self.enter_handler(id);
        }
    }

    fn take_exception(&mut self, flags: u32) {
        self.wave.hardware.trap_status |= flags;
        if self.setup.traps_off {
            self.wave.hardware.halted = !self.unknowns.ignores_untrapped_exception;
        } else if self.setup.handler == 0 {
            // KFD's L_NO_NEXT_TRAP rewinds, because a wave halted at s_endpgm cannot be saved.
            self.wave.hardware.halted = true;
            self.wave.pc = self.wave.pc.wrapping_sub(8);
        } else {
            self.enter_handler(0);
        }
    }

    /// What the hardware and then KFD's `cwsr_trap_handler` (L_FETCH_2ND_TRAP) leave for the
    /// second-level handler. The hardware's own part is the pc and the trap's id.
    fn enter_handler(&mut self, id: u8) {
        let wave = &mut *self.wave;
        let family = wave.target.family;
        wave.hardware.in_handler = true;
        if self.setup.is_first_level {
            let shift = if family == Family::Gfx12 { 28 } else { 16 };
            let pc = [
                wave.pc as u32,
                (wave.pc >> 32) as u32 & 0xffff | u32::from(id) << shift,
            ];
            wave.ttmps_mut()[..2].copy_from_slice(&pc);
            wave.pc = self.setup.handler;
            return;
        }
        let mut state = wave.register(wave.state_register().0);
        let mut pc_high = (wave.pc >> 32) as u32 & 0xffff;
        let flags_ttmp = if family == Family::Gfx94 { 13 } else { 11 };
        let mut flags = wave.ttmps()[flags_ttmp] & !DEBUG_FLAG;
        if self.setup.debug {
            flags |= DEBUG_FLAG;
        }
        if family == Family::Gfx12 {
            let scheduling = std::mem::take(&mut wave.hardware.scheduling_mode) & 3;
            flags = flags & !(3 << 26) | scheduling << 26;
            pc_high |= u32::from(id) << 28 | scheduling << 26;
            state &= !(3 << 10 | 1 << 15); // SYS_PRIO and POISON_ERR
        } else {
            pc_high |= u32::from(id) << 16;
            state &= !(3 << 1 | 1 << STATUS_ECC_ERR); // SPI_PRIO
        }
        // The replay state of IB_STS is put aside, so that the handler's own loads cannot lose it.
        let replay = &mut wave.hardware.instruction_buffer_status;
        if !family.is_rdna() {
            flags = flags & !(0x3f << 26) | (*replay >> 15 & 0x3f) << 26;
            *replay &= !(0x3f << 15);
        } else if family == Family::Gfx101 {
            flags =
                flags & !(0xff << 24) | (*replay >> 15 & 0x7f) << 24 | (*replay >> 25 & 1) << 31;
            *replay &= !(0x7f << 15 | 1 << 25);
        }
        let (pc, handler, memory) = (wave.pc, self.setup.handler, self.setup.memory);
        let ttmps = wave.ttmps_mut();
        ttmps[..4].copy_from_slice(&[pc as u32, pc_high, handler as u32, (handler >> 32) as u32]);
        ttmps[flags_ttmp] = flags;
        ttmps[12] = state;
        ttmps[14..].copy_from_slice(&[memory as u32, (memory >> 32) as u32]);
        wave.hardware.scc = true;
        wave.pc = handler;
    }
}
