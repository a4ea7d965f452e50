//! The architectural state of one wave.

use crate::registers::{Hardware, STATUS_FATAL_HALT};
use crate::target::Target;

/// One vector register. A wave32 uses the first 32 lanes.
pub type Lanes = [u32; 64];

/// Places in the scalar file, numbered as gfx10 encodes its operands.
pub(crate) mod slot {
    /// Only on gfx9; later families have ordinary SGPRs here.
    pub const FLAT_SCRATCH: usize = 102;
    /// Only on gfx9.
    pub const XNACK_MASK: usize = 104;
    pub const VCC: usize = 106;
    pub const TTMP: usize = 108;
    pub const M0: usize = 124;
    pub const EXEC: usize = 126;
}

/// One wave. Between two turns this is all of its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wave {
    /// The GPU that it runs on.
    pub target: Target,
    /// 32 or 64.
    pub lanes: usize,
    /// The address of the next instruction.
    pub pc: u64,
    /// As many VGPRs as the kernel was allocated.
    pub vgprs: Vec<Lanes>,
    /// As many AGPRs as the kernel was allocated.
    pub agprs: Vec<Lanes>,
    pub(crate) scalars: [u32; 128],
    pub(crate) hardware: Hardware,
    /// Decides how far this wave runs past a fault, and what garbage it sees.
    pub(crate) seed: u64,
}

impl Wave {
    /// A wave whose registers are all zero.
    pub fn new(target: Target, lanes: usize, vgprs: usize, agprs: usize) -> Self {
        Self {
            target,
            lanes,
            pc: 0,
            vgprs: vec![[0; 64]; vgprs],
            agprs: vec![[0; 64]; agprs],
            scalars: [0; 128],
            hardware: Hardware::default(),
            seed: 0,
        }
    }

    /// s0 to s105. On gfx9 the last four are `flat_scratch` and `xnack_mask`.
    pub fn sgprs(&self) -> &[u32] {
        &self.scalars[..slot::VCC]
    }

    /// See [`Wave::sgprs`].
    pub fn sgprs_mut(&mut self) -> &mut [u32] {
        &mut self.scalars[..slot::VCC]
    }

    /// ttmp0 to ttmp15.
    pub fn ttmps(&self) -> &[u32] {
        &self.scalars[slot::TTMP..slot::M0]
    }

    /// See [`Wave::ttmps`].
    pub fn ttmps_mut(&mut self) -> &mut [u32] {
        &mut self.scalars[slot::TTMP..slot::M0]
    }

    /// `m0`.
    pub fn m0(&self) -> u32 {
        self.scalars[slot::M0]
    }

    /// Sets `m0`.
    pub fn set_m0(&mut self, value: u32) {
        self.scalars[slot::M0] = value;
    }

    /// Both halves of `exec`.
    pub fn exec(&self) -> u64 {
        self.pair(slot::EXEC)
    }

    /// Sets both halves of `exec`.
    pub fn set_exec(&mut self, value: u64) {
        self.set_pair(slot::EXEC, value);
    }

    /// Both halves of `vcc`.
    pub fn vcc(&self) -> u64 {
        self.pair(slot::VCC)
    }

    /// Sets both halves of `vcc`.
    pub fn set_vcc(&mut self, value: u64) {
        self.set_pair(slot::VCC, value);
    }

    /// The base of this wave's scratch, wherever its family keeps it.
    pub fn flat_scratch(&self) -> u64 {
        if self.target.family.is_rdna() {
            self.hardware.flat_scratch
        } else {
            self.pair(slot::FLAT_SCRATCH)
        }
    }

    /// See [`Wave::flat_scratch`].
    pub fn set_flat_scratch(&mut self, value: u64) {
        if self.target.family.is_rdna() {
            self.hardware.flat_scratch = value;
        } else {
            self.set_pair(slot::FLAT_SCRATCH, value);
        }
    }

    /// The XNACK mask, which is zero from gfx10 on.
    pub fn xnack_mask(&self) -> u64 {
        if self.target.family.is_rdna() {
            0
        } else {
            self.pair(slot::XNACK_MASK)
        }
    }

    /// Whether HALT or FATAL_HALT is set.
    pub fn is_halted(&self) -> bool {
        self.hardware.halted || self.hardware.status >> STATUS_FATAL_HALT & 1 != 0
    }

    /// Whether the wave waits at a barrier. Its pc is then that of the barrier.
    pub fn is_at_barrier(&self) -> bool {
        self.hardware.at_barrier
    }

    /// Lets a wave that waits at a barrier go on.
    pub fn release_barrier(&mut self) {
        if std::mem::take(&mut self.hardware.at_barrier) {
            self.pc += 4;
        }
    }

    /// Whether the wave has given up its VGPRs. A context save ends such a wave.
    pub fn has_released_vgprs(&self) -> bool {
        self.hardware.vgprs_released
    }

    /// One bit for each lane that the wave has.
    pub(crate) fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    /// The lanes that vector instructions act on.
    pub(crate) fn active(&self) -> u64 {
        self.exec() & self.all_lanes()
    }

    pub(crate) fn pair(&self, slot: usize) -> u64 {
        u64::from(self.scalars[slot]) | u64::from(self.scalars[(slot + 1) % 128]) << 32
    }

    pub(crate) fn set_pair(&mut self, slot: usize, value: u64) {
        self.scalars[slot] = value as u32;
        self.scalars[slot + 1] = (value >> 32) as u32;
    }
}
