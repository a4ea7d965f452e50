//! The device call stack. Upstream clang emits no call frame information for AMD GPUs, so each
//! function's code is read from its entry to find where it keeps its caller's registers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use crate::instruction::{
    Access, Addressing, Assign, Dialect, Flow, Instruction, MemoryOp, Op, Place, Reg, Source,
};
use crate::memory::{Memory, Space};
use crate::program::{Body, Program};

/// Deeper recursion says nothing new.
const MAX_DEPTH: usize = 64;

/// What unwinding asks of a stopped wave, beside its memory.
pub trait StoppedWave: Memory {
    /// A saved SGPR.
    fn sgpr(&self, number: u32) -> Option<u32>;

    /// One lane of a saved VGPR.
    fn vgpr(&self, number: u32, lane: u32) -> Option<u32>;

    /// How far the stack pointer moves for each byte of a thread's stack.
    fn stack_scale(&self) -> u32;

    /// Whether a pc lies in a kernel's own code, which nothing calls.
    fn is_in_kernel(&self, pc: u64) -> bool;
}

/// What a scalar register held at the function's entry, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry(Reg, u32);

/// A vector register's contents, in a register or on the stack.
#[derive(Clone, Debug, Default)]
struct Spill {
    /// The register whose entry value it holds, in the lanes not listed.
    of: Option<Reg>,
    /// Scalars kept in single lanes.
    lanes: BTreeMap<u32, Entry>,
}

/// Where the entry values are at one pc.
struct Layout {
    scalars: BTreeMap<Reg, Entry>,
    vectors: BTreeMap<Reg, Spill>,
    /// By bytes from the stack pointer at entry.
    slots: BTreeMap<u32, Spill>,
    /// How far the stack pointer moves for each byte of a thread's stack.
    scale: u32,
}

impl Layout {
    /// The compiler keeps these values in the same places whichever way a pc is reached.
    fn at(body: &Body, pc: u64, dialect: Dialect, scale: u32) -> Option<Self> {
        let own = |register| Spill {
            of: Some(register),
            lanes: BTreeMap::new(),
        };
        let mut layout = Self {
            scalars: (0..Reg::VCC.0)
                .map(|n| (Reg(n), Entry(Reg(n), 0)))
                .collect(),
            vectors: (Reg::V0.0..Reg::A0.0)
                .map(|n| (Reg(n), own(Reg(n))))
                .collect(),
            slots: BTreeMap::new(),
            scale,
        };
        shortest_path(body, pc)?
            .iter()
            .for_each(|instruction| layout.execute(instruction, dialect));
        Some(layout)
    }

    fn execute(&mut self, instruction: &Instruction, dialect: Dialect) {
        let scalars: Vec<_> = instruction
            .assigns
            .iter()
            .filter_map(|assign| self.scalar_result(assign))
            .collect();
        let mut vectors: Vec<_> = instruction
            .assigns
            .iter()
            .filter_map(|assign| self.vector_result(assign))
            .collect();
        if let Some((memory, offset)) = instruction
            .memory
            .as_ref()
            .and_then(|memory| Some((memory, self.slot(memory)?)))
        {
            for word in 0..memory.size / 4 {
                let offset = offset.wrapping_add(4 * word);
                match (memory.access, memory.data, memory.result) {
                    (Access::Write, Some(data), _) => {
                        let contents = self.vectors.get(&data.plus(word as u16)).cloned();
                        self.slots.insert(offset, contents.unwrap_or_default());
                    }
                    (Access::Read, _, Some((first, _))) => {
                        vectors.extend(
                            self.slots
                                .get(&offset)
                                .map(|slot| (first.plus(word as u16), slot.clone())),
                        );
                    }
                    _ => {}
                }
            }
        }
        for register in instruction.writes(dialect) {
            self.scalars.remove(&register);
            self.vectors.remove(&register);
        }
        if let Flow::Call(_) = instruction.flow {
            self.scalars
                .retain(|&register, _| register >= Reg::STACK_POINTER);
        }
        self.scalars.extend(scalars);
        self.vectors.extend(vectors);
    }

    fn scalar(&self, source: Source) -> Option<Entry> {
        let Source::Place(Place::Word(register)) = source else {
            return None;
        };
        self.scalars.get(&register).copied()
    }

    fn scalar_result(&self, assign: &Assign) -> Option<(Reg, Entry)> {
        let Place::Word(to) = assign.to else {
            return None;
        };
        let moved = |by: u32| {
            self.scalar(assign.from[0])
                .map(|Entry(base, offset)| Entry(base, offset.wrapping_add(by)))
        };
        let value = match (assign.op, assign.from) {
            (Op::Copy, _) => moved(0),
            (Op::Add, [_, Source::Constant(by), Source::ZERO]) => moved(by as u32),
            (Op::Subtract, [_, Source::Constant(by), Source::ZERO]) => {
                moved((by as u32).wrapping_neg())
            }
            (
                Op::ReadLane,
                [
                    Source::Place(Place::Word(vector)),
                    Source::Constant(lane),
                    _,
                ],
            ) => self
                .vectors
                .get(&vector)?
                .lanes
                .get(&(lane as u32))
                .copied(),
            _ => None,
        };
        Some((to, value?)).filter(|_| !to.is_vector())
    }

    fn vector_result(&self, assign: &Assign) -> Option<(Reg, Spill)> {
        let (Op::WriteLane, Place::Word(to), Source::Constant(lane)) =
            (assign.op, assign.to, assign.from[1])
        else {
            return None;
        };
        let mut spill = Spill {
            of: None,
            ..self.vectors.get(&to).cloned().unwrap_or_default()
        };
        match self.scalar(assign.from[0]) {
            Some(value) => spill.lanes.insert(lane as u32, value),
            None => spill.lanes.remove(&(lane as u32)),
        };
        Some((to, spill))
    }

    /// The slot that an instruction addresses from the stack or frame pointer.
    fn slot(&self, memory: &MemoryOp) -> Option<u32> {
        let on_stack = matches!(
            memory.addressing,
            Addressing::Scratch | Addressing::Buffer(_)
        );
        let Entry(base, offset) = self.scalar(memory.parts[1])?;
        (on_stack && base == Reg::STACK_POINTER && memory.parts[0] == Source::ZERO)
            .then(|| (offset / self.scale).wrapping_add(memory.offset as u32))
    }
}

/// The instructions from a function's entry up to, but without, `pc`.
fn shortest_path(body: &Body, pc: u64) -> Option<Vec<Rc<Instruction>>> {
    let mut successors = HashMap::from([(pc, pc)]);
    let mut open = VecDeque::from([pc]);
    while !successors.contains_key(&body.range.start) {
        let next = open.pop_front()?;
        for before in body.predecessors(next) {
            successors.entry(before.address).or_insert_with(|| {
                open.push_back(before.address);
                next
            });
        }
    }
    let addresses = std::iter::successors(Some(body.range.start), |address| {
        successors.get(address).copied()
    });
    addresses
        .take_while(|&address| address != pc)
        .map(|address| body.at(address))
        .collect()
}

/// The state of the frame being unwound.
struct Unwinder<'u, 'c> {
    program: &'u Program<'c>,
    wave: &'u dyn StoppedWave,
    /// The stack pointer; the saved SGPRs belong to the innermost frame alone.
    stack_pointer: u32,
    innermost: bool,
    /// The stack offsets where inner frames put this frame's vector registers.
    saved: HashMap<Reg, u32>,
}

impl Unwinder<'_, '_> {
    fn on_stack(&self, offset: u32, lane: u32) -> Option<u32> {
        Some(self.wave.read(Space::Private(offset), 4, lane as usize)? as u32)
    }

    /// The places that may hold an entry value, the safest first. A callee saves only the lanes
    /// that it changes, so a lane may be on the stack or still in its register.
    fn candidates(&self, layout: &Layout, frame: u32, register: Reg) -> Vec<u32> {
        let wanted = Entry(register, 0);
        let lane_of = |spill: &Spill| {
            spill
                .lanes
                .iter()
                .find(|lane| *lane.1 == wanted)
                .map(|lane| *lane.0)
        };
        let mut found = Vec::new();
        for (offset, spill) in &layout.slots {
            found.extend(
                lane_of(spill).and_then(|lane| self.on_stack(frame.wrapping_add(*offset), lane)),
            );
        }
        for (vector, lane) in layout
            .vectors
            .iter()
            .filter_map(|(vector, spill)| Some((vector, lane_of(spill)?)))
        {
            found.extend(
                self.saved
                    .get(vector)
                    .and_then(|&offset| self.on_stack(offset, lane)),
            );
            found.extend(self.wave.vgpr((vector.0 - Reg::V0.0).into(), lane));
        }
        if self.innermost {
            let holders = layout.scalars.iter().filter(|scalar| *scalar.1 == wanted);
            found.extend(holders.filter_map(|scalar| self.wave.sgpr(scalar.0.0.into())));
        }
        found
    }

    /// Steps out of `body`, and gives the return address.
    fn step(&mut self, body: &Body, layout: &Layout) -> Option<u64> {
        let Entry(Reg::STACK_POINTER, growth) = *layout.scalars.get(&Reg::STACK_POINTER)? else {
            return None;
        };
        let entry_pointer = self.stack_pointer.checked_sub(growth)?;
        let frame = entry_pointer / layout.scale;
        let [low, high] =
            [0, 1].map(|half| self.candidates(layout, frame, Reg::RETURN_ADDRESS.plus(half)));
        let mut addresses = low.iter().flat_map(|&low| {
            high.iter()
                .map(move |&high| u64::from(high) << 32 | u64::from(low))
        });
        let address = addresses.find(|&address| self.returns_from(address, body))?;
        for (offset, spill) in &layout.slots {
            self.saved.extend(
                spill
                    .of
                    .map(|register| (register, frame.wrapping_add(*offset))),
            );
        }
        (self.stack_pointer, self.innermost) = (entry_pointer, false);
        Some(address)
    }

    /// Whether a call before `address` can have led to `callee`, directly or by a tail call.
    fn returns_from(&self, address: u64, callee: &Body) -> bool {
        let program = self.program;
        let Some(call) = program.call_before(address) else {
            return false;
        };
        let target = program
            .body(call.address)
            .and_then(|caller| caller.target(&call, self.wave));
        target.is_none_or(|target| {
            let jumps_on = |body: Rc<Body>| {
                body.exits()
                    .iter()
                    .any(|exit| exit.flow != Flow::Jump(Reg::RETURN_ADDRESS))
            };
            target == callee.range.start || program.body(target).is_some_and(jumps_on)
        })
    }
}

/// The return addresses of a wave that stands at `pc`, innermost first, as far out as they can be
/// found.
pub fn callers(program: &Program, wave: &dyn StoppedWave, mut pc: u64) -> Vec<u64> {
    let mut callers = Vec::new();
    let Some(stack_pointer) = wave.sgpr(Reg::STACK_POINTER.0.into()) else {
        return callers;
    };
    let mut unwinder = Unwinder {
        program,
        wave,
        stack_pointer,
        innermost: true,
        saved: HashMap::new(),
    };
    let mut layouts = HashMap::new();

    while callers.len() < MAX_DEPTH && !wave.is_in_kernel(pc) {
        let Some(body) = program.body(pc) else {
            break;
        };
        let layout = layouts
            .entry(pc)
            .or_insert_with(|| Layout::at(&body, pc, program.dialect, wave.stack_scale()));
        let Some(address) = layout
            .as_ref()
            .and_then(|layout| unwinder.step(&body, layout))
        else {
            break;
        };
        callers.push(address);
        pc = address - 4;
    }
    callers
}

#[cfg(test)]
mod tests;
