//! One wave as the emulator sees it: its registers when it stopped and when it was launched, and its memory.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use rocr_debug_emulate::definitions::Definitions;
use rocr_debug_emulate::expression::Expression;
use rocr_debug_emulate::initial::Initial;
use rocr_debug_emulate::instruction::{Instruction, Reg};
use rocr_debug_emulate::memory::{Memory, Space};
use rocr_debug_emulate::program::Program;
use rocr_debug_emulate::trace::{ADD_THREAD_ID, Slicer, Surroundings, Trace};
use rocr_debug_emulate::unwind::{self, StoppedWave};
use rocr_debug_emulate::value::{Bits, Value};
use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::isa::LaunchIdLayout;
use rocr_debug_snapshot::packet::{DispatchPacket, PACKET_SIZE};

use super::grid::Threads;
use crate::code::{Kernel, LoadedCode};
use crate::process_memory::{PAGE_SIZE, ProcessMemory};
use crate::wave::{Reasons, Wave};

/// Each page read is kept for the core file, so a gather may not touch all of memory.
const MAX_PAGES: usize = 512;

pub struct EmulatedWave<'a> {
    pub snapshot: &'a Snapshot,
    pub code: &'a LoadedCode<'a>,
    memory: &'a ProcessMemory<'a>,
    pub program: Rc<Program<'a>>,
    pub wave: Wave<'a>,
    pub packet: Option<DispatchPacket>,
    pub kernel: Option<Rc<Kernel>>,
    /// A page that the wave could not read, whether or not we can.
    pub unreadable: Range<u64>,
    saved: OnceCell<Vec<(Reg, Value)>>,
    /// The global pages that have been read.
    pages: RefCell<HashSet<u64>>,
}

fn scalar(value: u32) -> Value {
    Value::Scalar(Bits::exactly(value.into()))
}

fn vector(lanes: u32, word: impl Fn(u32) -> Option<u32>) -> Value {
    let (mut known, mut words) = (0, vec![0; 64]);
    for (lane, value) in (0..lanes).filter_map(|lane| Some((lane, word(lane)?))) {
        words[lane as usize] = value;
        known |= 1 << lane;
    }
    Value::Vector { known, words }
}

fn halves(first: Reg, value: u64) -> [(Reg, Value); 2] {
    [
        (first, scalar(value as u32)),
        (first.plus(1), scalar((value >> 32) as u32)),
    ]
}

impl<'a> EmulatedWave<'a> {
    pub fn new(
        wave: &Wave<'a>,
        program: Rc<Program<'a>>,
        snapshot: &'a Snapshot,
        code: &'a LoadedCode<'a>,
        memory: &'a ProcessMemory<'a>,
    ) -> Self {
        Self {
            snapshot,
            code,
            memory,
            program,
            wave: wave.clone(),
            packet: wave.packet_in(snapshot),
            kernel: wave.kernel_in(snapshot, code),
            unreadable: 0..0,
            saved: OnceCell::new(),
            pages: RefCell::default(),
        }
    }

    /// Whether the wave was made up from a launch, and not seen on the GPU.
    pub fn is_hypothetical(&self) -> bool {
        self.wave.id == 0
    }

    pub fn threads(&self) -> Option<Threads> {
        Threads::of(&self.wave, self.packet.as_ref()?)
    }

    /// The access that the wave stopped on. With XNACK its pc goes back for a replay, and stays
    /// there when the driver gives up (ROCgdb's `precise-memory.exp`).
    pub fn replayed_access(&self) -> Option<Rc<Instruction>> {
        let has_xnack =
            (self.wave.registers).map_or(self.snapshot.has_xnack(), |it| it.allows_replay());
        let is_replayed = has_xnack && self.wave.reasons.intersects(Reasons::MEMORY_VIOLATION);
        let instruction = is_replayed.then(|| self.program.at(self.wave.pc))?;
        instruction.filter(|it| it.memory.is_some())
    }

    /// The first instruction that the wave has not begun.
    pub fn next_pc(&self) -> u64 {
        self.replayed_access()
            .map_or(self.wave.pc, |access| access.next)
    }

    /// The stack bytes that each thread has.
    pub fn stack_size(&self) -> Option<u64> {
        Some(self.wave.scratch?.size / u64::from(self.wave.lanes))
    }

    /// The stack bytes that each thread is using. Only inside a call is s32 sure to say.
    pub fn stack_depth(&self) -> Option<u64> {
        let site = self.wave.site();
        let in_call = self.code.function_at(site).is_some() && !self.is_in_kernel(site);
        let pointer = self.sgpr(Reg::STACK_POINTER.0.into()).filter(|_| in_call)?;
        Some((pointer / self.stack_scale()).into())
    }

    /// The return addresses at the stop, innermost first, as far out as they can be found.
    pub fn callers(&self) -> Vec<u64> {
        unwind::callers(&self.program, self, self.wave.site())
    }

    /// The registers at the stop.
    pub fn saved(&self) -> &[(Reg, Value)] {
        self.saved.get_or_init(|| {
            let lanes = self.wave.lanes;
            let mut saved = halves(Reg::EXEC, self.wave.exec)[..lanes as usize / 32].to_vec();
            let Some(registers) = &self.wave.registers else {
                return saved;
            };
            let scalars =
                (0..Reg::VCC.0).filter_map(|n| Some((Reg(n), scalar(registers.sgpr(n.into())?))));
            saved.extend(scalars.chain(halves(Reg::VCC, registers.vcc_pair())));
            saved.extend([
                (Reg::SCC, scalar(registers.scc().into())),
                (Reg::M0, scalar(registers.m0())),
            ]);
            for n in 0..registers.vgpr_count().min(256) {
                saved.push((
                    Reg::V0.plus(n as u16),
                    vector(lanes, |lane| registers.vgpr(n, lane)),
                ));
            }
            for n in 0..registers.agpr_count().min(256) {
                saved.push((
                    Reg::A0.plus(n as u16),
                    vector(lanes, |lane| registers.agpr(n, lane)),
                ));
            }
            saved
        })
    }

    /// The registers that keep their launch values: on gfx12, the block's ids and the wave's number
    /// in it, which is all that code reads of ttmp8 (LLVM's `lowerWaveID`).
    pub fn invariant(&self) -> Vec<(Reg, Value)> {
        let (LaunchIdLayout::Architected, Some([x, y, z])) =
            (self.wave.isa.launch_ids, self.wave.workgroup)
        else {
            return Vec::new();
        };
        let number = self.wave.wave_in_group.map(|number| (8, number << 25));
        let words = [(9, x), (7, y | z << 16)].into_iter().chain(number);
        words
            .map(|(n, word)| (Reg::TTMP0.plus(n), scalar(word)))
            .collect()
    }

    fn packet_address(&self) -> Option<u64> {
        let state = &self.wave.queue_in(self.snapshot)?.state;
        Some(
            state
                .ring
                .address
                .wrapping_add(self.wave.packet_index?.checked_rem(state.slots())? * PACKET_SIZE),
        )
    }

    fn initial_registers(&self) -> Vec<(Reg, Initial)> {
        let arguments = self.packet.map(|it| it.kernarg_address);
        let of = |kernel: &Kernel| {
            kernel.initial_registers(self.wave.isa, arguments, self.packet_address())
        };
        self.kernel.as_deref().map(of).unwrap_or_default()
    }

    /// The SGPRs that the launch put arguments in, and the address of each one's word.
    fn preloaded_arguments(&self) -> Vec<(Reg, u64)> {
        let preloaded = self
            .initial_registers()
            .into_iter()
            .filter_map(|it| match it {
                (register, Initial::Argument(address)) => Some((register, address)),
                _ => None,
            });
        preloaded.collect()
    }

    /// Another wave of the same block, of which only the launch is known.
    pub fn sibling(&self, wave_in_group: u32) -> Self {
        let wave = Wave {
            id: 0,
            wave_in_group: Some(wave_in_group),
            reasons: Default::default(),
            scratch: None,
            ..self.wave.clone()
        };
        let program = Rc::clone(&self.program);
        Self::new(&wave, program, self.snapshot, self.code, self.memory)
    }

    /// Adds slices of one of this wave's traces to an expression. `callers` are the return
    /// addresses before the trace's first step.
    pub fn slice<T>(
        &self,
        (trace, callers): (&Trace, &[u64]),
        lane: usize,
        expression: &mut Expression,
        cut: impl FnOnce(&mut Slicer) -> T,
    ) -> T {
        let surroundings = Surroundings {
            code: &Definitions::new(&self.program, self.entry(), callers),
            at_launch: &self.at_launch(),
            preloaded: &self.preloaded_arguments(),
        };
        let result = cut(&mut Slicer::new(trace, &surroundings, lane, expression));
        expression.settle(self);
        result
    }

    /// The first of the SGPRs that hold the block's ids, before gfx12.
    pub fn block_id_register(&self) -> Option<Reg> {
        Some(self.kernel.as_ref()?.block_id_register())
    }

    /// The wave's first instruction.
    pub fn entry(&self) -> Option<u64> {
        Some(self.kernel.as_ref()?.first_instruction())
    }

    /// The registers at launch.
    pub fn at_launch(&self) -> Vec<(Reg, Value)> {
        let (mut state, lanes) = (self.invariant(), self.wave.lanes);
        let threads = self.threads().filter(|_| self.kernel.is_some());
        let id = |lane: u32| threads?.in_lane(lane as usize);
        let of_ids = |word: &dyn Fn([u32; 3]) -> u32| {
            threads.map(|_| vector(lanes, |lane| id(lane).map(word)))
        };
        for (register, initial) in self.initial_registers() {
            let value = match initial {
                Initial::Address(address) => {
                    state.extend(halves(register, address));
                    continue;
                }
                Initial::Argument(address) => self.memory.read_u32(address).map(scalar),
                Initial::StackDescriptor => Some(Value::Scalar(Bits {
                    ones: ADD_THREAD_ID,
                    zeros: 0,
                })),
                Initial::Block(axis) if register < Reg::TTMP0 => {
                    self.wave.workgroup.map(|it| scalar(it[axis]))
                }
                // They are among the invariant ones.
                Initial::Block(_) | Initial::BlockYz | Initial::Wave => None,
                Initial::Thread(axis) => of_ids(&|id| id[axis]),
                Initial::Threads(axes) => {
                    of_ids(&|id| (0..axes).fold(0, |word, axis| word | id[axis] << (10 * axis)))
                }
            };
            state.extend(value.map(|it| (register, it)));
        }
        if threads.is_some() {
            let exec = (0..lanes)
                .filter(|&lane| id(lane).is_some())
                .fold(0, |exec, lane| exec | 1 << lane);
            state.extend(
                halves(Reg::EXEC, exec)
                    .into_iter()
                    .take(lanes as usize / 32),
            );
        }
        state
    }

    /// Where the kernel's arguments are.
    pub fn arguments(&self) -> Option<Range<u64>> {
        let (start, kernel) = (self.packet?.kernarg_address, self.kernel.as_ref()?);
        let size = self.code.kernarg_size(kernel)?;
        // The compiler may widen its last load.
        Some(start..start.saturating_add(u64::from(size).next_multiple_of(16)))
    }

    fn read_global(&self, address: u64, size: u32) -> Option<Vec<u8>> {
        if !self.is_constant(address) {
            let mut pages = self.pages.borrow_mut();
            if pages.len() < MAX_PAGES {
                pages.insert(address / PAGE_SIZE);
            }
            if !pages.contains(&(address / PAGE_SIZE)) || self.unreadable.contains(&address) {
                return None;
            }
        }
        self.memory.read(address, size as usize)
    }
}

impl Memory for EmulatedWave<'_> {
    fn is_constant(&self, address: u64) -> bool {
        // The packet's first word is its header, which the packet processor changes.
        let in_packet = |packet: u64| (4..PACKET_SIZE).contains(&address.wrapping_sub(packet));
        self.arguments()
            .is_some_and(|arguments| arguments.contains(&address))
            || self.packet_address().is_some_and(in_packet)
            || self.code.is_read_only(address)
    }

    fn read(&self, space: Space, size: u32, lane: usize) -> Option<u64> {
        let bytes = match space {
            Space::Global(address) => self.read_global(address, size)?,
            // Beyond its own stack, a thread shares memory with other waves.
            Space::Private(offset)
                if offset % 4 + size <= 4 && u64::from(offset) < self.stack_size()? =>
            {
                self.memory.read(
                    self.wave.private_address(lane as u32, offset)?,
                    size as usize,
                )?
            }
            Space::Private(_) => return None,
            // Past a block's share, which is rounded up by less than this, LDS reads as zero (the
            // ISA manuals, "Out-of-Range Behavior").
            Space::Shared(offset)
                if (self.packet.map(|it| it.group_segment_size))
                    .is_some_and(|size| size == 0 || offset >= size.saturating_add(2048)) =>
            {
                return Some(0);
            }
            Space::Shared(offset) => self
                .wave
                .registers?
                .lds()
                .get(offset as usize..)?
                .get(..size as usize)?
                .to_vec(),
        };
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }
}

impl StoppedWave for EmulatedWave<'_> {
    fn sgpr(&self, number: u32) -> Option<u32> {
        self.wave.sgpr(number)
    }

    fn vgpr(&self, number: u32, lane: u32) -> Option<u32> {
        self.wave.vgpr(number, lane)
    }

    fn stack_scale(&self) -> u32 {
        let uses_buffer = self
            .kernel
            .as_ref()
            .is_none_or(|kernel| kernel.descriptor.properties & 1 != 0);
        if uses_buffer && !self.wave.isa.has_architected_scratch {
            self.wave.lanes
        } else {
            1
        }
    }

    fn is_in_kernel(&self, pc: u64) -> bool {
        self.code.kernel_containing(pc).is_some()
    }
}
