//! Answers the questions of `--check`, and keeps what it has read of each kernel for the next.

mod places;
mod surroundings;

use std::collections::HashMap;
use std::rc::Rc;

use rocr_debug_check::{Code, Finding, Launch, Reason, Verdict};
use rocr_debug_emulate::instruction::{Access, Dialect};
use rocr_debug_emulate::program::Program;
use rocr_debug_snapshot::check::{Answer, BadAccess, Coverage, Question, Site};
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::target::{SharedBytes, Target};
use rocr_debug_snapshot::{CodeObject, Snapshot};

use crate::answers::Answers;
use crate::code::{Depth, Disassembling, Kernel, LoadedCode};
use crate::missing::MissingLog;
use crate::process_memory::ProcessMemory;
use crate::stacks::short_name;
use surroundings::Surroundings;

/// The most threads in a block of any GPU.
const MAX_BLOCK: u64 = 1024;

/// The process whose launch is being checked.
pub trait Process: Target {
    /// All its buffers as they were at the launch, with that launch as the only one.
    fn snapshot(&self) -> Option<Snapshot>;

    /// Whether the runtime has given a GPU the memory at an address.
    fn is_gpus(&self, address: u64) -> bool;
}

/// Gives code from its files alone: by now other code may be loaded in its place.
struct Files<'p>(&'p dyn Process);

impl Target for Files<'_> {
    fn read_memory(&self, _: u64, _: &mut [u8]) -> usize {
        0
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        self.0.code_object_bytes(object)
    }
}

struct Opened<'p> {
    loaded: Rc<LoadedCode<'p>>,
    missing: Rc<MissingLog>,
    /// By the size of a wave.
    programs: HashMap<u32, Code<'p>>,
}

/// It keeps every code object that it has opened, so its process is to end after some.
pub struct Checker<'p> {
    process: &'p dyn Process,
    opened: HashMap<u64, Opened<'p>>,
}

impl<'p> Checker<'p> {
    /// Reads nothing yet.
    pub fn new(process: &'p dyn Process) -> Self {
        Self {
            process,
            opened: HashMap::new(),
        }
    }

    /// Checks a launch.
    pub fn answer(&mut self, question: &Question) -> Answer {
        let process = self.process;
        let opened = (self.opened.entry(question.object.id))
            .or_insert_with(|| Opened::new(&question.object, process));
        let packet = DispatchPacket::parse(&question.packet);
        let kernel = packet.and_then(|it| opened.loaded.kernel(it.kernel_object));
        let name = kernel.as_ref().and_then(|it| it.name.as_deref());
        let answer = match (packet.zip(kernel.as_deref()), Isa::named(&question.isa)) {
            _ if name.is_some_and(|it| it.starts_with("__amd_rocclr_")) => Ok(Answer {
                coverage: Coverage::Exempt,
                ..Answer::default()
            }),
            (Some((packet, kernel)), Some(isa)) => {
                opened.answer(question, &packet, kernel, isa, process)
            }
            (None, _) => Err(opened.why_unread()),
            (_, None) => Err(format!("{} is not supported", question.isa)),
        };
        Answer {
            kernel: name.map_or("a kernel without a name".into(), short_name),
            ..answer.unwrap_or_else(Answer::unchecked)
        }
    }
}

impl<'p> Opened<'p> {
    fn new(object: &CodeObject, process: &'p dyn Process) -> Self {
        let (objects, files) = (
            Vec::leak(vec![object.clone()]),
            Box::leak(Box::new(Files(process))),
        );
        let (memory, missing) = (
            Rc::new(ProcessMemory::live(files)),
            Rc::new(MissingLog::default()),
        );
        let loaded = LoadedCode::new(
            objects,
            files,
            &memory,
            &missing,
            Answers::default(),
            Depth::Everything,
        );
        Self {
            loaded: Rc::new(loaded),
            missing,
            programs: HashMap::new(),
        }
    }

    fn why_unread(&self) -> String {
        let first = self.missing.lines().into_iter().next();
        let said = first.map(|it| {
            [it.why]
                .into_iter()
                .chain(it.remedy)
                .collect::<Vec<_>>()
                .join("; ")
        });
        said.unwrap_or("the kernel's code cannot be read".into())
    }

    fn answer(
        &mut self,
        question: &Question,
        packet: &DispatchPacket,
        kernel: &Kernel,
        isa: &'static Isa,
        process: &dyn Process,
    ) -> Result<Answer, String> {
        let threads: u64 = packet
            .workgroup_size
            .iter()
            .copied()
            .map(u64::from)
            .product();
        if !(1..=MAX_BLOCK).contains(&threads) || packet.grid_size.contains(&0) {
            return Err("its grid or its block has no valid size".into());
        }
        let (code, lanes) = (Rc::clone(&self.loaded), kernel.lanes(isa));
        let dialect = Dialect {
            lanes,
            rdna: isa.has_wave32,
        };
        self.programs.entry(lanes).or_insert_with(|| {
            Code::new(Program::new(Disassembling { code, isa, lanes }, dialect))
        });
        let (code, start) = (&self.programs[&lanes], packet.kernarg_address);
        let launch = Launch {
            entry: kernel.first_instruction(),
            block: packet.workgroup_size,
            grid: packet.grid_size,
            shared_bytes: packet.group_segment_size,
            arguments: start..start + question.arguments.len() as u64,
            registers: kernel.initial_registers(isa, Some(start), Some(question.packet_address)),
        };
        code.program
            .at(launch.entry)
            .ok_or_else(|| self.why_unread())?;
        let world = Surroundings::new(question, &launch, &self.loaded, kernel, process);
        let mut verdict = rocr_debug_check::check(code, &launch, &world);
        if !verdict.findings.is_empty() && world.learns_better() {
            verdict = rocr_debug_check::check(code, &launch, &world);
        }
        let finding = |it: &Finding| (self.site(kernel, &launch, it), bad_access(it));
        Ok(Answer {
            kernel: String::new(),
            findings: verdict.findings.iter().map(finding).collect(),
            coverage: coverage(&verdict, question.is_held),
            matters: verdict.matters.0,
            rests_on_data: verdict.rests_on_data,
            looked_up: Some(world.looked_up())
                .filter(|it| !it.is_empty() || verdict.rests_on_distances),
        })
    }

    fn site(&self, kernel: &Kernel, launch: &Launch, finding: &Finding) -> Site {
        let frames = self
            .loaded
            .call_stack(finding.pc, &finding.callers)
            .into_iter();
        let source = finding.pointer.and_then(|it| it.source);
        let access = match finding.access {
            Access::Read => "read",
            Access::Write => "write",
            Access::Atomic => "atomic",
        };
        Site {
            kernel: kernel.name.clone().unwrap_or_default(),
            lines: frames.filter_map(|it| it.file.zip(it.line)).collect(),
            access: access.into(),
            argument: source
                .filter(|it| launch.arguments.contains(it))
                .map(|it| it - launch.arguments.start),
        }
    }
}

fn coverage(verdict: &Verdict, is_held: bool) -> Coverage {
    let why = match verdict.unchecked {
        None => return Coverage::Whole,
        Some(Reason::Data) if !is_held => return Coverage::WithoutData,
        Some(Reason::Data) => "some addresses depend on memory that the host cannot read",
        Some(Reason::OtherThreads) => "some addresses depend on what other threads write or hold",
        Some(Reason::Instruction) => "some addresses depend on instructions that are not modelled",
        Some(Reason::Bounds) => "a pointer leads to memory whose bounds are not known",
        Some(Reason::Effort) => "the addresses are too complex to work out",
    };
    match verdict.is_void {
        true => Coverage::Nothing(why.into()),
        false => Coverage::Part(why.into()),
    }
}

fn bad_access(finding: &Finding) -> BadAccess {
    BadAccess {
        pc: finding.pc,
        callers: finding.callers.clone(),
        block: finding.position.block,
        thread: finding.position.thread,
        is_first: finding.is_first,
        address: finding.address,
        pointer: finding.pointer.map(|it| (it.value, it.source)),
        wrong: finding.wrong.clone(),
    }
}
