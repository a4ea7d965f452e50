//! Gives a wave its turn.

use crate::decode::Code;
use crate::device::{Device, FailedAccess, PageFault};
use crate::errata::HandlerWatch;
use crate::isa::{Columns, GridBarrier, Instruction, Transfer};
use crate::registers::STATUS_ALLOW_REPLAY;
use crate::target::Target;
use crate::unit::{Event, Unit};
use crate::unknowns::{FailedLoad, Unknowns};
use crate::wave::Wave;

/// Why a wave's turn is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It has ended.
    Ended,
    /// It waits for its workgroup: see [`Wave::release_barrier`].
    Barrier,
    /// It is halted.
    Halted,
    /// It executed `s_sleep`, so it is probably polling.
    Sleeping,
    /// It used up its budget.
    Budget,
}

/// Why the simulation cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no decoder.
    #[error(
        "cannot load LLVM {release}, which decodes this GPU's code (install libllvm{release}): {reason}"
    )]
    NoDecoder {
        /// The major version that the GPU needs.
        release: u32,
        /// What the loader said.
        reason: String,
    },
    /// The instruction is legal, but the simulator lacks it.
    #[error("the simulated {target} lacks the instruction `{instruction}` at {pc:#x}")]
    Unsupported {
        /// The GPU's name.
        target: &'static str,
        /// The disassembly.
        instruction: String,
        /// Its address.
        pc: u64,
    },
    /// The code would misbehave on hardware.
    #[error("refused `{instruction}` at {pc:#x} in a {place} on {target}: {reason}")]
    Refused {
        /// The GPU's name.
        target: &'static str,
        /// `kernel` or `trap handler`.
        place: &'static str,
        /// The disassembly.
        instruction: String,
        /// Its address.
        pc: u64,
        /// What is wrong.
        reason: &'static str,
    },
}

/// Executes waves of one GPU, and caches their decoded code.
pub struct Shader {
    /// For wave32 and wave64.
    code: [Code; 2],
    columns: Box<Columns>,
    transfer: Box<Transfer>,
    grid_barriers: [GridBarrier; 64],
    unknowns: Unknowns,
    executed: u64,
    failed: Vec<FailedAccess>,
}

impl Shader {
    /// A shader with nothing cached. LLVM is loaded when the first instruction is decoded.
    pub fn new(target: Target, unknowns: Unknowns) -> Self {
        Self {
            code: [32, 64].map(|lanes| Code::new(target, lanes)),
            columns: Box::new(Columns::new()),
            transfer: Box::new(Transfer::new()),
            grid_barriers: [GridBarrier::default(); 64],
            unknowns,
            executed: 0,
            failed: Vec::new(),
        }
    }

    /// Forgets decoded code, as an instruction cache invalidation does.
    pub fn invalidate_code(&mut self) {
        self.code.iter_mut().for_each(Code::invalidate);
    }

    /// How many instructions have been executed.
    pub fn executed(&self) -> u64 {
        self.executed
    }

    /// The accesses that failed in the last turn.
    pub fn failed_accesses(&self) -> &[FailedAccess] {
        &self.failed
    }

    /// Runs `wave` for about `budget` instructions. `lds` is its workgroup's.
    ///
    /// A turn never ends inside a trap handler or with a fault undelivered, so the wave can be
    /// saved between any two turns.
    pub fn run(
        &mut self,
        wave: &mut Wave,
        lds: &mut [u8],
        device: &mut dyn Device,
        budget: u32,
    ) -> Result<Stop, Error> {
        let setup = device.trap_setup();
        wave.hardware.traps_off = setup.traps_off;
        let mut unknowns = self.unknowns;
        if setup.xnack {
            wave.hardware.status |= 1 << STATUS_ALLOW_REPLAY;
            // A lane that may be replayed must still have its address.
            unknowns.failed_load = FailedLoad::Keep;
        }
        let code = &mut self.code[usize::from(wave.lanes == 64)];
        self.failed.clear();
        let mut unit = Unit {
            pc: wave.pc,
            failed: &mut self.failed,
            wave,
            lds,
            device,
            columns: &mut self.columns,
            grid_barriers: &mut self.grid_barriers,
            unknowns,
            setup,
            event: None,
            pending: None,
            transfer: Some(&mut self.transfer),
        };
        let mut watch = HandlerWatch::default();
        let limit = self.executed + u64::from(budget);
        loop {
            let in_handler = unit.wave.hardware.in_handler;
            if !in_handler && unit.pending.is_none() {
                let interrupted = unit.run_ordinary(code, &mut self.executed, limit);
                if let Some((event, pc, instruction)) = interrupted {
                    match unit.handle(event, pc, instruction)? {
                        Some(stop) => return Ok(stop),
                        None => continue,
                    }
                }
            }
            if !in_handler && unit.pending.is_none() {
                if unit.wave.is_halted() {
                    return Ok(Stop::Halted);
                } else if self.executed >= limit {
                    return Ok(Stop::Budget);
                }
            }
            let pc = unit.wave.pc;
            let instruction = match code.fetch(pc, unit.device)? {
                Ok(instruction) => instruction,
                Err(PageFault) if in_handler => {
                    return Err(unit.refusal(pc, "an instruction fetch", "the page is not mapped"));
                }
                Err(PageFault) => {
                    unit.fetch_fault();
                    continue;
                }
            };
            if unit.pending.is_some() && unit.deliver_before(instruction.class) {
                continue;
            }
            let mut verdict = unit.check_registers(instruction);
            // Without a first-level handler the runtime's own restores STATUS from garbage.
            if in_handler && !setup.is_first_level && verdict.is_ok() {
                verdict = watch.check(&mut unit, instruction);
            }
            if let Err(reason) = verdict {
                return Err(unit.refusal(pc, &instruction.text, reason));
            }

            (unit.pc, unit.wave.pc) = (pc, pc + instruction.size);
            (instruction.execute)(&mut unit);
            self.executed += 1;
            if let Some(event) = unit.event.take() {
                if event == Event::Return {
                    watch = HandlerWatch::default();
                }
                if let Some(stop) = unit.handle(event, pc, instruction)? {
                    return Ok(stop);
                }
            }
        }
    }
}

impl Unit<'_> {
    /// The short loop for the usual case: decoded code on one page, outside any handler, with no
    /// exception on its way. Returns the event that ended it, if one did, and what raised that.
    #[inline(never)]
    fn run_ordinary<'a>(
        &mut self,
        code: &'a Code,
        executed: &mut u64,
        limit: u64,
    ) -> Option<(Event, u64, &'a Instruction)> {
        let decoded = code.last_page()?;
        if self.wave.is_halted() || self.wave.hardware.vgprs_released {
            return None;
        }
        let (vgprs, agprs) = (self.wave.vgprs.len(), self.wave.agprs.len());
        while *executed < limit {
            let pc = self.wave.pc;
            let instruction = decoded(pc)?;
            let (needed_vgprs, needed_agprs) = instruction.registers;
            if !instruction.is_ordinary || needed_vgprs > vgprs || needed_agprs > agprs {
                break;
            }
            (self.pc, self.wave.pc) = (pc, pc + instruction.size);
            *executed += 1;
            (instruction.execute)(self);
            if self.event.is_some() || self.pending.is_some() {
                return Some((self.event.take()?, pc, instruction));
            }
        }
        None
    }

    #[inline]
    fn check_registers(&self, instruction: &Instruction) -> Result<(), &'static str> {
        let (vgprs, agprs) = instruction.registers;
        if vgprs > self.wave.vgprs.len() || agprs > self.wave.agprs.len() {
            Err("the wave was not allocated that register")
        } else if self.wave.hardware.vgprs_released && vgprs > 0 {
            Err("the wave has released its VGPRs")
        } else {
            Ok(())
        }
    }

    /// Acts on what the instruction at `pc` has asked for.
    #[inline(never)]
    fn handle(
        &mut self,
        event: Event,
        pc: u64,
        instruction: &Instruction,
    ) -> Result<Option<Stop>, Error> {
        let in_handler = self.wave.hardware.in_handler;
        match event {
            Event::Stop(Stop::Sleeping) if in_handler || self.pending.is_some() => {}
            Event::Trap(_) | Event::Illegal | Event::Stop(Stop::Barrier) if in_handler => {
                return Err(self.refusal(pc, &instruction.text, "a handler cannot trap or wait"));
            }
            Event::Stop(Stop::Barrier) => {
                self.wave.pc = pc;
                self.wave.hardware.at_barrier = true;
                return Ok(Some(Stop::Barrier));
            }
            Event::Stop(stop) => return Ok(Some(stop)),
            Event::Trap(id) => {
                self.wave.pc = pc;
                self.trap(id);
            }
            Event::Illegal => {
                self.wave.pc = pc;
                self.illegal_instruction();
            }
            Event::Return => self.wave.hardware.in_handler = false,
            Event::Erratum(reason) => return Err(self.refusal(pc, &instruction.text, reason)),
            Event::Unsupported => {
                return Err(Error::Unsupported {
                    target: self.wave.target.name,
                    instruction: instruction.text.clone(),
                    pc,
                });
            }
        }
        Ok(None)
    }

    #[cold]
    fn refusal(&self, pc: u64, instruction: &str, reason: &'static str) -> Error {
        Error::Refused {
            target: self.wave.target.name,
            place: if self.wave.hardware.in_handler {
                "trap handler"
            } else {
                "kernel"
            },
            instruction: instruction.to_owned(),
            pc,
            reason,
        }
    }
}
