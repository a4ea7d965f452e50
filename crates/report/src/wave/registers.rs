//! One wave's registers, read in place from its save area.

use std::ops::Range;

use rocr_debug_snapshot::bytes::{bit, u32_at, u64_at, words};
use rocr_debug_snapshot::isa::Isa;

use super::reason::ExceptionRegisters;

// Dwords of the hardware register block that are alike in every family.
const M0: usize = 0;
pub(super) const PC: usize = 1;
const EXEC: usize = 3;
pub(super) const STATUS: usize = 5;
const TRAPSTS: usize = 6;
const XNACK_MASK: usize = 7;

const STATUS_FATAL_HALT_BIT: u32 = 23;
const STATUS_NO_VGPRS_BIT: u32 = 24;

/// The saved registers of a wave.
#[derive(Clone, Copy, Debug)]
pub struct Registers<'s> {
    pub(super) isa: &'static Isa,
    pub(super) lanes: u32,
    pub(super) vgprs: &'s [u8],
    pub(super) agprs: &'s [u8],
    pub(super) sgprs: &'s [u8],
    pub(super) hardware: &'s [u8],
    pub(super) ttmps: &'s [u8],
    pub(super) lds: &'s [u8],
}

impl<'s> Registers<'s> {
    /// How many SGPRs the wave has.
    pub fn sgpr_count(&self) -> u32 {
        self.aliases().end.min(self.isa.save_area.sgprs)
    }

    /// An SGPR, if the wave has it.
    pub fn sgpr(&self, number: u32) -> Option<u32> {
        // Before gfx10 the last six are also flat_scratch, xnack_mask and vcc, and a kernel that
        // needs none of those uses them as any other. xnack_mask is saved apart.
        (number < self.sgpr_count()).then(|| match number.checked_sub(self.aliases().start) {
            Some(alias @ (2 | 3)) => self.hardware(XNACK_MASK + alias as usize - 2),
            _ => self.sgpr_slot(number),
        })
    }

    /// How many VGPRs the wave has: none once it has released them.
    pub fn vgpr_count(&self) -> u32 {
        let released = self.isa.registers.releases_vgprs && bit(self.status(), STATUS_NO_VGPRS_BIT);
        if released {
            0
        } else {
            self.vgprs.len() as u32 / (self.lanes * 4)
        }
    }

    /// One lane of a VGPR.
    pub fn vgpr(&self, number: u32, lane: u32) -> Option<u32> {
        (number < self.vgpr_count()).then(|| self.lane_of(self.vgprs, number, lane))?
    }

    /// How many AGPRs the wave has.
    pub fn agpr_count(&self) -> u32 {
        self.agprs.len() as u32 / (self.lanes * 4)
    }

    /// One lane of an AGPR.
    pub fn agpr(&self, number: u32, lane: u32) -> Option<u32> {
        self.lane_of(self.agprs, number, lane)
    }

    /// The block's LDS.
    pub fn lds(&self) -> &'s [u8] {
        self.lds
    }

    /// A trap temporary. Only 4 to 11 and 13 are saved.
    pub fn ttmp(&self, number: u32) -> u32 {
        u32_at(self.ttmps, number as usize * 4).unwrap_or(0)
    }

    /// M0.
    pub fn m0(&self) -> u32 {
        self.hardware(M0)
    }

    /// VCC, cut to the wave's size.
    pub fn vcc(&self) -> u64 {
        self.vcc_pair() & self.lane_mask()
    }

    /// The first of the two SGPRs that VCC is kept in. From gfx10 no instruction can name them.
    pub fn vcc_sgpr(&self) -> u32 {
        self.aliases().end.saturating_sub(2)
    }

    /// Both halves of VCC; a wave32 may use the high one as an ordinary register.
    pub fn vcc_pair(&self) -> u64 {
        self.sgpr_slot_pair(self.vcc_sgpr())
    }

    /// The scalar condition code.
    pub fn scc(&self) -> bool {
        bit(self.hardware(STATUS), self.isa.registers.scc_bit)
    }

    /// STATUS.
    pub fn status(&self) -> u32 {
        self.hardware(self.isa.registers.status)
    }

    /// MODE.
    pub fn mode(&self) -> u32 {
        self.hardware(self.isa.registers.mode)
    }

    /// FLAT_SCRATCH. Without architected scratch it means something only if the kernel set it.
    pub fn flat_scratch(&self) -> u64 {
        if let Some(dword) = self.isa.registers.flat_scratch {
            self.hardware_pair(dword)
        } else {
            self.sgpr_slot_pair(self.aliases().start)
        }
    }

    /// A dword of the hardware register block, such as gfx12's barrier state at 14.
    pub fn hardware(&self, dword: usize) -> u32 {
        u32_at(self.hardware, dword * 4).unwrap_or(0)
    }

    pub(super) fn saved_pc(&self) -> u64 {
        self.hardware_pair(PC) & super::PC_MASK
    }

    pub(super) fn exec(&self) -> u64 {
        self.hardware_pair(EXEC) & self.lane_mask()
    }

    pub(super) fn halted(&self) -> bool {
        bit(self.hardware(STATUS), self.isa.exceptions.halt_bit)
            || bit(self.status(), STATUS_FATAL_HALT_BIT)
    }

    /// Whether XNACK is on (KFD `cwsr_trap_handler_gfx9.asm: SQ_WAVE_STATUS_ALLOW_REPLAY_MASK`).
    pub(crate) fn allows_replay(&self) -> bool {
        const ALLOW_REPLAY_BIT: u32 = 22;
        !self.isa.has_wave32 && bit(self.status(), ALLOW_REPLAY_BIT)
    }

    pub(super) fn exception_registers(&self) -> ExceptionRegisters {
        let layout = &self.isa.registers;
        ExceptionRegisters {
            exceptions: self.hardware(TRAPSTS),
            enables: self.hardware(layout.exception_enables),
            alu_flags: self.hardware(layout.alu_flags.unwrap_or(TRAPSTS)),
        }
    }

    /// Each VGPR as a row of lanes.
    pub(crate) fn vgpr_rows(&self) -> Vec<Vec<u32>> {
        self.rows(self.vgprs)
            .take(self.vgpr_count() as usize)
            .collect()
    }

    /// Each AGPR as a row of lanes.
    pub(crate) fn agpr_rows(&self) -> Vec<Vec<u32>> {
        self.rows(self.agprs).collect()
    }

    /// The hardware registers that a debugger lists, exactly as they were saved.
    pub(crate) fn special(&self) -> Vec<(&'static str, u64)> {
        let narrow = |name, dword| (name, self.hardware(dword).into());
        let mut all = vec![
            narrow("m0", M0),
            ("vcc", self.vcc()),
            ("status", self.status().into()),
            ("mode", self.mode().into()),
            ("flat_scratch", self.flat_scratch()),
        ];
        for &(name, dword, size) in self.isa.registers.listed {
            all.push(if size == 2 {
                (name, self.hardware_pair(dword))
            } else {
                narrow(name, dword)
            });
        }
        let ttmps = [
            "ttmp4", "ttmp5", "ttmp6", "ttmp7", "ttmp8", "ttmp9", "ttmp10", "ttmp11",
        ];
        let numbered = (4..).zip(ttmps).chain([(13, "ttmp13")]);
        all.extend(numbered.map(|(number, name)| (name, self.ttmp(number).into())));
        all
    }

    /// The SGPR slots that hold other registers: the last of those that the wave has.
    fn aliases(&self) -> Range<u32> {
        let layout = self.isa.save_area;
        let end = (layout.sgprs + layout.sgpr_aliases).min(self.sgprs.len() as u32 / 4);
        end.saturating_sub(layout.sgpr_aliases)..end
    }

    fn rows(&self, file: &'s [u8]) -> impl Iterator<Item = Vec<u32>> + 's {
        file.chunks_exact(self.lanes as usize * 4)
            .map(|row| words(row).collect())
    }

    fn lane_of(&self, file: &[u8], number: u32, lane: u32) -> Option<u32> {
        let index = number as usize * self.lanes as usize + lane as usize;
        (lane < self.lanes).then(|| u32_at(file, index * 4))?
    }

    fn lane_mask(&self) -> u64 {
        super::lane_mask(self.lanes)
    }

    fn sgpr_slot(&self, slot: u32) -> u32 {
        u32_at(self.sgprs, slot as usize * 4).unwrap_or(0)
    }

    fn sgpr_slot_pair(&self, slot: u32) -> u64 {
        u64_at(self.sgprs, slot as usize * 4).unwrap_or(0)
    }

    fn hardware_pair(&self, dword: usize) -> u64 {
        u64_at(self.hardware, dword * 4).unwrap_or(0)
    }
}
