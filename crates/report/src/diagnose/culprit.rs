//! The wave, the thread and the instruction to blame.

use std::rc::Rc;

use rocr_debug_emulate::instruction::{self, Instruction};
use rocr_debug_emulate::memory::Space;
use rocr_debug_snapshot::Incident;

use super::access::{BadAccess, Suspect, is_misaligned};
use super::code_fault::BadCall;
use super::emulated_wave::EmulatedWave;
use super::hoisted;
use super::launch::Launches;
use super::scope::Scope;
use crate::missing::MissingLog;
use crate::model::{Access, Address, CandidateAccess, Confidence, Culprit, Frame, Kind, Missing};
use crate::wave::Reasons;

const MAX_CANDIDATES: usize = 8;

/// With no wave to go by, names the kernels that were pending. For a page fault it adds those that
/// ended last, whose store may have been in flight.
pub fn among_launches(
    scope: &Scope,
    launches: &Launches,
    kind: Kind,
    missing: &MissingLog,
) -> Option<Culprit> {
    let pending = scope.pending.iter();
    let mut candidates: Vec<_> = pending.map(|packet| launches.candidate(packet)).collect();
    let only = scope.only_suspect();
    if kind == Kind::MemoryFault
        && (only.is_none() && scope.is_page_fault() || candidates.is_empty())
    {
        candidates.extend(launches.last_finished(scope.gpu));
    }
    if !matches!(kind, Kind::QueueError | Kind::HardwareException) {
        let why = match scope.incident {
            Incident::MemoryFault { .. } => {
                "no faulted wave was found: it has ended or was not saved, or a copy engine faulted"
            }
            _ => "no wave that stopped for this reason was found",
        };
        missing.note(Missing::new("the guilty wave", why));
    }
    (!candidates.is_empty()).then(|| Culprit {
        kernel: only.and_then(|packet| launches.brief(&packet).kernel),
        confidence: Some(Confidence::Candidate),
        evidence: only.map(|_| "no other launch was pending".to_owned()),
        candidate_kernels: candidates,
        ..Culprit::default()
    })
}

fn access_kind(access: instruction::Access) -> Access {
    match access {
        instruction::Access::Read => Access::Read,
        instruction::Access::Write => Access::Write,
        instruction::Access::Atomic => Access::Atomic,
    }
}

/// Names the thread and the instruction of one wave.
pub struct Blame<'a> {
    emulated: &'a EmulatedWave<'a>,
    missing: &'a MissingLog,
}

impl<'a> Blame<'a> {
    pub fn new(emulated: &'a EmulatedWave<'a>, missing: &'a MissingLog) -> Self {
        Self { emulated, missing }
    }

    /// What any stopped wave tells.
    fn culprit(&self) -> Culprit {
        if self.emulated.wave.workgroup.is_none() {
            self.missing.note(self.emulated.wave.why_no_launch_ids());
        }
        Culprit {
            kernel: self
                .emulated
                .kernel
                .as_ref()
                .and_then(|kernel| kernel.name.clone()),
            block: self.emulated.wave.workgroup,
            wave: (!self.emulated.is_hypothetical()).then_some(self.emulated.wave.id.into()),
            ..Culprit::default()
        }
    }

    /// The first of some lanes, as a thread.
    fn thread(&self, lanes: u64) -> Option<[u32; 3]> {
        let thread = self
            .emulated
            .threads()
            .and_then(|threads| threads.in_lane(lanes.trailing_zeros() as usize))
            .filter(|_| lanes != 0);
        if thread.is_none() {
            self.missing.note(match self.emulated.wave.wave_in_group {
                _ if lanes == 0 => {
                    Missing::new("thread", "no lane of the wave is known to have been active")
                }
                None => Missing {
                    what: "thread".to_owned(),
                    ..self.emulated.wave.why_no_launch_ids()
                },
                Some(_) => Missing::new(
                    "thread",
                    "the wave's launch, and so the shape of its block, is not known",
                ),
            });
        }
        thread
    }

    fn stack(&self, pc: u64, callers: &[u64]) -> Vec<Frame> {
        let outermost = callers.last().map_or(pc, |address| address.wrapping_sub(4));
        if self.emulated.code.function_at(outermost).is_some()
            && self.emulated.code.kernel_containing(outermost).is_none()
        {
            let why = format!("no return address was found beyond {} calls", callers.len());
            self.missing.note(Missing::new("outer device frames", why));
        }
        let (frames, lacks_line) = hoisted::frames(self.emulated, pc, callers);
        if lacks_line {
            let why = "the compiler recorded none for this instruction, as when it moves a load out of a loop or merges two";
            self.missing.note(Missing::new("source line", why));
        } else if hoisted::has_line_of_clause(self.emulated, pc) == Some(true) {
            let why = "the compiler records one line for a group of accesses, and this is not its first; it may belong to a line nearby";
            self.missing
                .note(Missing::new("certainty of the line", why));
        }
        frames
    }

    /// The device call stack where the wave stopped.
    fn stack_at_stop(&self) -> Vec<Frame> {
        self.stack(self.emulated.wave.site(), &self.emulated.callers())
    }

    fn text_at(&self, pc: u64) -> Option<String> {
        self.emulated
            .program
            .at(pc)
            .map(|instruction| instruction.text.clone())
            .filter(|text| !text.is_empty())
    }

    /// The instruction before the stop. In a precise mode, the wave has gone no further.
    fn just_executed(&self) -> Option<Rc<Instruction>> {
        self.emulated
            .program
            .body(self.emulated.wave.pc)?
            .before(self.emulated.wave.pc)
    }

    /// The access that precise memory reporting stopped the wave after, or with XNACK on.
    fn precise_access(&self) -> Option<Rc<Instruction>> {
        let applies = self.emulated.snapshot.runtime.precise_memory
            && self.emulated.wave.reasons.intersects(Reasons::MEMORY);
        let stopped_on = || {
            self.emulated
                .replayed_access()
                .or_else(|| self.just_executed())
        };
        applies
            .then(stopped_on)?
            .filter(|last| last.memory.is_some())
    }

    fn how_stopped(&self) -> &'static str {
        match self.emulated.replayed_access() {
            Some(_) => "with XNACK on, the wave stopped at it",
            None => "in precise mode, the wave stopped just after it",
        }
    }

    fn blame_precisely(&self, instruction: &Instruction) -> Culprit {
        Culprit {
            frames: self.stack(instruction.address, &self.emulated.callers()),
            pc: Some(Address(instruction.address)),
            instruction: Some(instruction.text.clone()),
            access: instruction
                .memory
                .as_ref()
                .map(|memory| access_kind(memory.access)),
            confidence: Some(Confidence::Exact),
            evidence: Some(self.how_stopped().to_owned()),
            ..self.culprit()
        }
    }

    /// The culprit of a trap, an illegal instruction or an ALU exception.
    pub fn stop(&self) -> Culprit {
        let (wave, pc) = (&self.emulated.wave, self.emulated.wave.site());
        if !wave
            .reasons
            .intersects(Reasons::ANY_TRAP.union(Reasons::ILLEGAL_INSTRUCTION))
        {
            if let Some(last) = self
                .just_executed()
                .filter(|_| self.emulated.snapshot.runtime.precise_alu)
            {
                return self.blame_precisely(&last);
            }
            self.missing.note(Missing::new(
                "the guilty instruction",
                "a wave runs on past an ALU exception",
            ));
            return Culprit {
                stopped_at: self.stack_at_stop(),
                confidence: Some(Confidence::Candidate),
                ..self.culprit()
            };
        }
        let undefined = || Some(format!(".long {:#010x}", self.emulated.code.code_word(pc)?));
        Culprit {
            thread: self.thread(wave.exec),
            frames: self.stack_at_stop(),
            pc: Some(Address(pc)),
            instruction: self.text_at(pc).or_else(undefined),
            confidence: Some(Confidence::Exact),
            evidence: Some("the wave stopped at it".to_owned()),
            lanes: Some(wave.exec.count_ones()),
            ..self.culprit()
        }
    }

    /// The culprit of a call to where no code is.
    pub fn call(&self, call: &BadCall) -> Culprit {
        let exec = self.emulated.wave.exec;
        Culprit {
            thread: self.thread(exec),
            frames: self.stack(call.pc, &[]),
            pc: Some(Address(call.pc)),
            instruction: self.text_at(call.pc),
            address: Some(Address(call.target)),
            confidence: Some(Confidence::Exact),
            evidence: Some("the wave stopped where this call leads".to_owned()),
            lanes: Some(exec.count_ones()),
            ..self.culprit()
        }
    }

    /// The culprit of an access that is known.
    pub fn access(&self, access: &BadAccess) -> Culprit {
        let memory = self
            .emulated
            .program
            .at(access.pc)
            .and_then(|instruction| instruction.memory.clone());
        Culprit {
            thread: self.thread(access.lanes),
            frames: self.stack(access.pc, &access.callers),
            pc: Some(Address(access.pc)),
            instruction: self.text_at(access.pc),
            access: memory.as_ref().map(|memory| access_kind(memory.access)),
            access_size: memory.map(|memory| memory.size),
            address: Some(Address(access.address)),
            lanes: Some(access.lanes.count_ones()).filter(|&count| count != 0),
            ..self.culprit()
        }
    }

    /// The culprit of a memory fault.
    pub fn fault(&self, suspect: &Suspect, has_page: bool) -> Culprit {
        let Some(access) = suspect.access() else {
            return self.blame_candidates(suspect);
        };
        let instruction = self.emulated.program.at(access.pc);
        let op = instruction.as_ref().and_then(|it| it.memory.as_ref());
        let place = match op.is_some_and(|op| is_misaligned(op, access.address)) {
            _ if has_page => "on the faulting page",
            true => "off its alignment",
            false if Space::of(access.flat) != access.space => {
                "in shared memory or the stack, and its base address outside"
            }
            false => "outside the GPU's address space",
        };
        let stopped_at = (self.emulated.replayed_access()).or_else(|| self.precise_access());
        let is_precise = stopped_at.is_some_and(|it| it.address == access.pc);
        let (confidence, mut evidence) = match &suspect.verdict.hit {
            _ if is_precise => (Confidence::Exact, self.how_stopped().to_owned()),
            None => (
                Confidence::Candidate,
                "its wave faulted, and no buffer holds its address".to_owned(),
            ),
            Some(_) if self.emulated.is_hypothetical() => (
                Confidence::Candidate,
                format!(
                    "no wave of it was left, but emulating this launch puts its address {place}"
                ),
            ),
            Some(_) => (Confidence::Matched, format!("its address lies {place}")),
        };
        if access.reread {
            evidence += ", if memory has not changed since";
        }
        Culprit {
            confidence: Some(confidence),
            evidence: Some(evidence),
            ..self.access(access)
        }
    }

    fn blame_candidates(&self, suspect: &Suspect) -> Culprit {
        if let Some(last) = self.precise_access() {
            self.missing.note(Missing::new(
                "thread and address",
                "the access overwrote its own address",
            ));
            return self.blame_precisely(&last);
        }
        let candidate = |&pc: &u64| {
            let instruction = self.emulated.program.at(pc)?;
            let access = access_kind(instruction.memory.as_ref()?.access);
            Some(CandidateAccess {
                pc: Address(pc),
                instruction: instruction.text.clone(),
                access,
                frames: self.emulated.code.device_frames(pc),
            })
        };
        let missing = if self.emulated.program.at(self.emulated.wave.pc).is_none() {
            Missing::new(
                "the guilty access",
                "the code where the wave stopped cannot be read",
            )
        } else if self.emulated.wave.registers.is_none() {
            Missing::new("the guilty access", "the wave's registers were not saved")
        } else {
            Missing::new(
                "the guilty access",
                "the wave ran on, and its address or active lanes cannot be recovered",
            )
        };
        self.missing.note(missing);
        Culprit {
            stopped_at: self.stack_at_stop(),
            confidence: Some(Confidence::Candidate),
            evidence: Some("this wave faulted, at some earlier access".to_owned()),
            candidate_accesses: suspect
                .verdict
                .doubts
                .iter()
                .rev()
                .take(MAX_CANDIDATES)
                .rev()
                .filter_map(candidate)
                .collect(),
            ..self.culprit()
        }
    }
}
