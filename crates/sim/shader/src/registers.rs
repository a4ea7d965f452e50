//! The hardware registers that `s_getreg` and a context save read.
//!
//! Bit positions are those of KFD's `cwsr_trap_handler_gfx{9,10,12}.asm`.

use crate::target::Family;
use crate::wave::Wave;

/// A 32-bit hardware register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HardwareRegister {
    /// MODE.
    Mode,
    /// STATUS.
    Status,
    /// TRAPSTS, or EXCP_FLAG_PRIV on gfx12.
    TrapStatus,
    /// STATE_PRIV of gfx12.
    StatePriv,
    /// EXCP_FLAG_USER of gfx12.
    UserExceptions,
    /// TRAP_CTRL of gfx12.
    TrapControl,
    /// SCHED_MODE of gfx12.
    SchedulingMode,
    /// IB_STS.
    InstructionBufferStatus,
    /// HW_ID, or HW_ID1 from gfx10 on.
    HardwareId,
    /// HW_ID2 from gfx10 on.
    HardwareId2,
    /// XCC_ID of gfx942.
    XccId,
}

const STATUS_PRIV: u32 = 5;
const STATUS_TRAP_EN: u32 = 6;
const STATUS_EXECZ: u32 = 9;
const STATUS_VCCZ: u32 = 10;
const STATUS_IN_BARRIER: u32 = 12;
const STATUS_VALID: u32 = 16;
const STATUS_NO_VGPRS: u32 = 24;
const STATUS_WAVE64: u32 = 29;
pub(crate) const MODE_FP16_OVERFLOW: u32 = 1 << 23;
pub(crate) const STATUS_ECC_ERR: u32 = 17;
pub(crate) const STATUS_ALLOW_REPLAY: u32 = 22;
pub(crate) const STATUS_FATAL_HALT: u32 = 23;

/// The registers' storage. Bits that execution consults often are kept apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hardware {
    pub scc: bool,
    pub halted: bool,
    pub at_barrier: bool,
    /// At a barrier across the grid, how often that had opened when the wave arrived.
    pub awaited_opening: Option<u32>,
    pub in_handler: bool,
    pub traps_off: bool,
    pub vgprs_released: bool,
    pub mode: u32,
    /// The bits of STATUS that nothing above stands for.
    pub status: u32,
    /// The bits of STATE_PRIV that nothing above stands for.
    pub state_priv: u32,
    pub trap_status: u32,
    pub user_exceptions: u32,
    pub trap_control: u32,
    pub scheduling_mode: u32,
    pub instruction_buffer_status: u32,
    pub ids: [u32; 3],
    pub flat_scratch: u64,
}

impl Wave {
    /// The register that holds SCC and HALT, and their bits in it.
    pub(crate) fn state_register(&self) -> (HardwareRegister, u32, u32) {
        match self.target.family {
            Family::Gfx12 => (HardwareRegister::StatePriv, 9, 14),
            _ => (HardwareRegister::Status, 0, 13),
        }
    }

    /// Reads a hardware register.
    pub fn register(&self, register: HardwareRegister) -> u32 {
        let hardware = &self.hardware;
        let value = match register {
            HardwareRegister::Mode => hardware.mode,
            HardwareRegister::Status => hardware.status | self.derived_status(),
            HardwareRegister::TrapStatus => hardware.trap_status,
            HardwareRegister::StatePriv => hardware.state_priv,
            HardwareRegister::UserExceptions => hardware.user_exceptions,
            HardwareRegister::TrapControl => hardware.trap_control,
            HardwareRegister::SchedulingMode => hardware.scheduling_mode,
            HardwareRegister::InstructionBufferStatus => hardware.instruction_buffer_status,
            HardwareRegister::HardwareId => hardware.ids[0],
            HardwareRegister::HardwareId2 => hardware.ids[1],
            HardwareRegister::XccId => hardware.ids[2],
        };
        match self.state_register() {
            (state, scc, halt) if state == register => {
                value | u32::from(hardware.scc) << scc | u32::from(hardware.halted) << halt
            }
            _ => value,
        }
    }

    /// Writes a hardware register, as a context restore does. Bits that follow from other state,
    /// such as EXECZ and IN_BARRIER, are ignored.
    pub fn set_register(&mut self, register: HardwareRegister, mut value: u32) {
        let (state, scc, halt) = self.state_register();
        let hardware = &mut self.hardware;
        if register == state {
            hardware.scc = value >> scc & 1 != 0;
            hardware.halted = value >> halt & 1 != 0;
            value &= !(1 << scc | 1 << halt);
        }
        match register {
            HardwareRegister::Mode => hardware.mode = value,
            HardwareRegister::Status => {
                let derived = [
                    STATUS_PRIV,
                    STATUS_TRAP_EN,
                    STATUS_EXECZ,
                    STATUS_VCCZ,
                    STATUS_IN_BARRIER,
                    STATUS_VALID,
                    STATUS_NO_VGPRS,
                    STATUS_WAVE64,
                ];
                hardware.status = derived.iter().fold(value, |rest, bit| rest & !(1 << bit));
            }
            HardwareRegister::TrapStatus => hardware.trap_status = value,
            HardwareRegister::StatePriv => hardware.state_priv = value,
            HardwareRegister::UserExceptions => hardware.user_exceptions = value,
            HardwareRegister::TrapControl => hardware.trap_control = value,
            HardwareRegister::SchedulingMode => hardware.scheduling_mode = value,
            HardwareRegister::InstructionBufferStatus => hardware.instruction_buffer_status = value,
            HardwareRegister::HardwareId => hardware.ids[0] = value,
            HardwareRegister::HardwareId2 => hardware.ids[1] = value,
            HardwareRegister::XccId => hardware.ids[2] = value,
        }
    }

    /// Whether STATUS.PRIV is set. With traps off, waves always run privileged.
    pub(crate) fn is_privileged(&self) -> bool {
        self.hardware.in_handler || self.hardware.traps_off
    }

    fn derived_status(&self) -> u32 {
        let hardware = &self.hardware;
        let gfx12 = self.target.family == Family::Gfx12;
        [
            (STATUS_PRIV, self.is_privileged()),
            (STATUS_TRAP_EN, !hardware.traps_off),
            (STATUS_EXECZ, self.active() == 0),
            (STATUS_VCCZ, self.vcc() & self.all_lanes() == 0),
            (STATUS_IN_BARRIER, hardware.at_barrier && !gfx12),
            (STATUS_VALID, true),
            (STATUS_NO_VGPRS, hardware.vgprs_released),
            (STATUS_WAVE64, gfx12 && self.lanes == 64),
        ]
        .iter()
        .map(|&(bit, set)| u32::from(set) << bit)
        .sum()
    }
}
