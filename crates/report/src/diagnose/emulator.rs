//! Puts the loaded code at the emulator's disposal.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use rocr_debug_emulate::instruction::Dialect;
use rocr_debug_emulate::program::{Code, Program};
use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::isa::Isa;

use super::emulated_wave::EmulatedWave;
use crate::code::{Disassembling, LoadedCode};
use crate::process_memory::ProcessMemory;
use crate::wave::Wave;

/// Makes waves ready to be run forwards or backwards.
pub struct Emulator<'a> {
    pub snapshot: &'a Snapshot,
    pub code: &'a LoadedCode<'a>,
    memory: &'a ProcessMemory<'a>,
    /// By processor and wave size, so that no function is disassembled twice.
    programs: RefCell<HashMap<(&'static str, u32), Rc<Program<'a>>>>,
}

impl<'a> Emulator<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        code: &'a LoadedCode<'a>,
        memory: &'a ProcessMemory<'a>,
    ) -> Self {
        Self {
            snapshot,
            code,
            memory,
            programs: RefCell::default(),
        }
    }

    pub fn load(&self, wave: &Wave<'a>) -> EmulatedWave<'a> {
        EmulatedWave::new(
            wave,
            self.program(wave),
            self.snapshot,
            self.code,
            self.memory,
        )
    }

    /// The code as a wave reads it.
    pub fn program(&self, wave: &Wave) -> Rc<Program<'a>> {
        let (code, isa, lanes) = (self.code, wave.isa, wave.lanes);
        self.program_or(isa, lanes, Disassembling { code, isa, lanes })
    }

    /// The program for one kind of wave, made of `code` if there is none yet.
    pub fn program_or(
        &self,
        isa: &'static Isa,
        lanes: u32,
        code: impl Code + 'a,
    ) -> Rc<Program<'a>> {
        let rdna = isa.has_wave32;
        let make = || Rc::new(Program::new(code, Dialect { lanes, rdna }));
        Rc::clone(
            self.programs
                .borrow_mut()
                .entry((isa.name, lanes))
                .or_insert_with(make),
        )
    }
}
