//! The wave, the thread and the instruction to blame.

use std::rc::Rc;

use super::code::Instruction;
use super::search::{BadAccess, Finding};
use super::subject::Subject;
use crate::Context;
use crate::model::{Address, CandidateAccess, Confidence, Culprit, Frame, Missing};
use crate::wave::{Reasons, Wave};

const MAX_CANDIDATES: usize = 8;
const STOPPED_JUST_AFTER: &str = "in precise mode, the wave stopped just after it";

/// Sorts waves as their threads are numbered.
pub fn thread_order(wave: &Wave) -> impl Ord + use<> {
    let block = wave.workgroup.map(|[x, y, z]| [z, y, x]);
    (
        wave.gpu,
        wave.queue,
        wave.packet_index,
        block,
        wave.wave_in_group,
        wave.id,
    )
}

/// The frames at `pc` and at each call that led there.
pub fn call_stack(cx: &Context, pc: u64, callers: &[u64]) -> Vec<Frame> {
    let calls = callers.iter().map(|address| address.wrapping_sub(4));
    std::iter::once(pc)
        .chain(calls)
        .flat_map(|pc| cx.device_frames(pc))
        .collect()
}

impl Subject<'_, '_> {
    /// What any stopped wave tells.
    fn culprit(&self) -> Culprit {
        if self.wave.workgroup.is_none() {
            self.cx.missing(self.wave.why_no_launch_ids());
        }
        Culprit {
            kernel: self.kernel.as_ref().and_then(|kernel| kernel.name.clone()),
            block: self.wave.workgroup,
            wave: (!self.is_hypothetical()).then_some(self.wave.id.into()),
            ..Culprit::default()
        }
    }

    /// The first of some lanes, as a thread.
    fn thread(&self, lanes: u64) -> Option<[u32; 3]> {
        let thread = self
            .threads()
            .and_then(|threads| threads.in_lane(lanes.trailing_zeros() as usize))
            .filter(|_| lanes != 0);
        if thread.is_none() {
            self.cx.missing(match self.wave.wave_in_group {
                _ if lanes == 0 => {
                    Missing::new("thread", "no lane of the wave is known to have been active")
                }
                None => Missing {
                    what: "thread".to_owned(),
                    ..self.wave.why_no_launch_ids()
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
        if self.cx.function_at(outermost).is_some()
            && self.cx.kernel_containing(outermost).is_none()
        {
            let why = format!("no return address was found beyond {} calls", callers.len());
            self.cx.missing(Missing::new("outer device frames", why));
        }
        call_stack(self.cx, pc, callers)
    }

    /// The device call stack where the wave stopped.
    pub fn stack_at_stop(&self) -> Vec<Frame> {
        self.stack(self.wave.site(), &self.callers())
    }

    fn text_at(&self, pc: u64) -> Option<String> {
        self.program
            .at(pc)
            .map(|instruction| instruction.text.clone())
            .filter(|text| !text.is_empty())
    }

    /// The instruction before the stop. In a precise mode, the wave has gone no further.
    fn just_executed(&self) -> Option<Rc<Instruction>> {
        self.program.body(self.wave.pc)?.before(self.wave.pc)
    }

    /// The access that precise memory reporting stopped the wave after.
    fn precise_access(&self) -> Option<Rc<Instruction>> {
        let applies = self.cx.snapshot().runtime.precise_memory
            && self.wave.reasons.intersects(Reasons::MEMORY);
        applies
            .then(|| self.just_executed())?
            .filter(|last| last.memory.is_some())
    }

    fn blame_precisely(&self, instruction: &Instruction) -> Culprit {
        Culprit {
            frames: self.stack(instruction.address, &self.callers()),
            pc: Some(Address(instruction.address)),
            instruction: Some(instruction.text.clone()),
            access: instruction.memory.as_ref().map(|memory| memory.access),
            confidence: Some(Confidence::Exact),
            evidence: Some(STOPPED_JUST_AFTER.to_owned()),
            ..self.culprit()
        }
    }

    /// The culprit of a trap, an illegal instruction or an ALU exception.
    pub fn blame_stop(&self) -> Culprit {
        let (wave, pc) = (&self.wave, self.wave.site());
        if !wave
            .reasons
            .intersects(Reasons::ANY_TRAP.with(Reasons::ILLEGAL_INSTRUCTION))
        {
            if let Some(last) = self
                .just_executed()
                .filter(|_| self.cx.snapshot().runtime.precise_alu)
            {
                return self.blame_precisely(&last);
            }
            self.cx.missing(Missing::new(
                "the guilty instruction",
                "a wave runs on past an ALU exception",
            ));
            return Culprit {
                stopped_at: self.stack_at_stop(),
                confidence: Some(Confidence::Candidate),
                ..self.culprit()
            };
        }
        let undefined = || Some(format!(".long {:#010x}", self.cx.code_word(pc)?));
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

    fn blame_access(&self, access: &BadAccess) -> Culprit {
        let memory = self
            .program
            .at(access.pc)
            .and_then(|instruction| instruction.memory.clone());
        Culprit {
            thread: self.thread(access.lanes),
            frames: self.stack(access.pc, &access.callers),
            pc: Some(Address(access.pc)),
            instruction: self.text_at(access.pc),
            access: memory.as_ref().map(|memory| memory.access),
            access_size: memory.map(|memory| memory.size),
            address: Some(Address(access.address)),
            lanes: Some(access.lanes.count_ones()).filter(|&count| count != 0),
            ..self.culprit()
        }
    }
}

impl Finding<'_, '_> {
    /// The access to describe, if any is known to the byte.
    pub fn access(&self) -> Option<&BadAccess> {
        let faulted = self.subject.wave.reasons.intersects(Reasons::MEMORY);
        self.verdict.hit.as_ref().or(self
            .verdict
            .stray
            .as_ref()
            .filter(|_| faulted && self.verdict.doubts.is_empty()))
    }

    /// The culprit of a memory fault.
    pub fn blame(&self, has_page: bool) -> Culprit {
        let subject = &self.subject;
        let Some(access) = self.access() else {
            return self.blame_candidates();
        };
        let place = if has_page {
            "on the faulting page"
        } else {
            "outside every aperture"
        };
        let is_precise = subject
            .precise_access()
            .is_some_and(|last| last.address == access.pc);
        let (confidence, mut evidence) = match &self.verdict.hit {
            _ if is_precise => (Confidence::Exact, STOPPED_JUST_AFTER.to_owned()),
            None => (
                Confidence::Candidate,
                "its wave faulted, and no buffer holds its address".to_owned(),
            ),
            Some(_) if subject.is_hypothetical() => (
                Confidence::Candidate,
                format!(
                    "no wave of it was left, but a replay of this launch puts its address {place}"
                ),
            ),
            Some(_) => (Confidence::Matched, format!("its address lies {place}")),
        };
        if access.reread {
            evidence += ", going by memory as it is now";
        }
        Culprit {
            confidence: Some(confidence),
            evidence: Some(evidence),
            ..subject.blame_access(access)
        }
    }

    fn blame_candidates(&self) -> Culprit {
        let subject = &self.subject;
        if let Some(last) = subject.precise_access() {
            subject.cx.missing(Missing::new(
                "thread and address",
                "the access overwrote its own address",
            ));
            return subject.blame_precisely(&last);
        }
        let candidate = |&pc: &u64| {
            let instruction = subject.program.at(pc)?;
            let access = instruction.memory.as_ref()?.access;
            Some(CandidateAccess {
                pc: Address(pc),
                instruction: instruction.text.clone(),
                access,
                frames: subject.cx.device_frames(pc),
            })
        };
        let missing = if subject.program.at(subject.wave.pc).is_none() {
            Missing::new(
                "the guilty access",
                "the code where the wave stopped cannot be read",
            )
        } else if subject.wave.registers.is_none() {
            Missing::new("the guilty access", "the wave's registers were not saved")
        } else {
            Missing::new(
                "the guilty access",
                "the wave ran on, and its address or active lanes cannot be recovered",
            )
            .remedy("compile with -mamdgpu-precise-memory-op")
        };
        subject.cx.missing(missing);
        Culprit {
            stopped_at: subject.stack_at_stop(),
            confidence: Some(Confidence::Candidate),
            evidence: Some("this wave faulted, at some earlier access".to_owned()),
            candidate_accesses: self
                .verdict
                .doubts
                .iter()
                .rev()
                .take(MAX_CANDIDATES)
                .rev()
                .filter_map(candidate)
                .collect(),
            ..subject.culprit()
        }
    }
}
