//! A run of instructions that one wave executed, with a value for every write of a register.
//!
//! Values start unknown. Facts are put in at either end (the state at launch, or the saved
//! registers), and spread through each instruction forwards and, where it can be undone,
//! backwards. A value is never guessed. If two facts disagree, the wave did not run this way.

mod access;
mod demand;
mod estimate;
mod evaluate;
mod slice;
mod stack;
mod steering;
#[cfg(test)]
mod tests;
mod unsure;
mod untraced;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub use access::{ADD_THREAD_ID, AccessRecord};
pub use slice::{Slicer, Surroundings};
pub use untraced::{Definition, Point, Untraced};

use crate::instruction::{
    Addressing, Dialect, Flow, Instruction, Modifier, Op, Place, Reg, Source,
};
use crate::memory::Memory;
use crate::value::{Bits, Column, Learned, Value, lanes_of};
use stack::Stack;
use unsure::UnsureBlock;

/// Each sweep crosses the trace both ways; few traces need more than three.
const MAX_SWEEPS: usize = 8;

/// An index into [`Trace::values`]. Those below [`Reg::COUNT`] are the registers at the start.
type Id = usize;

/// A [`Source`] or a [`Place`], bound to the values that it named at the time.
#[derive(Clone, Copy, Debug)]
enum Term<T = Id> {
    Word(T),
    Pair([T; 2]),
    Mask([T; 2]),
    ModifiedWord(T, Modifier),
    ModifiedPair([T; 2], Modifier),
    Constant(u64),
    Unknown,
}

impl<T: Copy> Term<T> {
    fn bound(source: Source, dialect: Dialect, value: impl Fn(Reg) -> T) -> Self {
        let pair = |first: Reg| [value(first), value(first.plus(1))];
        match source {
            Source::Place(Place::Word(register)) => Self::Word(value(register)),
            Source::Place(Place::Pair(first)) => Self::Pair(pair(first)),
            Source::Place(Place::Mask(first)) if dialect.lanes == 32 => {
                Self::Mask([value(first); 2])
            }
            Source::Place(Place::Mask(first)) => Self::Mask(pair(first)),
            Source::Modified(Place::Word(register), how) => {
                Self::ModifiedWord(value(register), how)
            }
            Source::Modified(Place::Pair(first), how) => Self::ModifiedPair(pair(first), how),
            Source::Constant(value) => Self::Constant(value),
            Source::Modified(Place::Mask(_), _) | Source::Unknown => Self::Unknown,
        }
    }

    fn map<U>(self, change: impl Fn(T) -> U) -> Term<U> {
        match self {
            Self::Word(id) => Term::Word(change(id)),
            Self::Pair(ids) => Term::Pair(ids.map(change)),
            Self::Mask(ids) => Term::Mask(ids.map(change)),
            Self::ModifiedWord(id, how) => Term::ModifiedWord(change(id), how),
            Self::ModifiedPair(ids, how) => Term::ModifiedPair(ids.map(change), how),
            Self::Constant(value) => Term::Constant(value),
            Self::Unknown => Term::Unknown,
        }
    }

    fn ids(&self) -> &[T] {
        match self {
            Self::Word(id) | Self::ModifiedWord(id, _) => std::slice::from_ref(id),
            Self::Pair(ids) | Self::ModifiedPair(ids, _) | Self::Mask(ids) => ids,
            Self::Constant(_) | Self::Unknown => &[],
        }
    }
}

/// A relation between values.
#[derive(Clone, Debug)]
enum Node {
    Assign {
        op: Op,
        from: [Term; 3],
        to: Term,
        before: Term,
    },
    /// The access of this step: `result` is the first of consecutive ids.
    Access {
        parts: [Term; 3],
        descriptor: Option<[Id; 4]>,
        data: Vec<Id>,
        result: Id,
        before: Vec<Id>,
    },
    /// A branch went one way.
    Test { term: Term, is_set: bool },
}

/// One executed instruction.
#[derive(Clone)]
pub struct Step {
    /// The instruction.
    pub instruction: Rc<Instruction>,
    exec: Term,
    /// False inside a block that the wave may have jumped over.
    is_sure: bool,
    nodes: Vec<Node>,
    /// The lanes in which its results have been worked out.
    evaluated: u64,
}

/// Where a value came to be.
#[derive(Clone, Copy)]
struct Birth {
    register: Reg,
    /// The step that writes it; or for one that stands for skipped steps, the step after those.
    step: usize,
    /// The address that follows that instruction, or those steps.
    pc: u64,
    is_skipped: bool,
}

/// What the stack held when the trace began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackAtStart {
    /// Nothing is known.
    Unknown,
    /// What it holds now: the trace looks ahead from the stop.
    Current,
    /// What it holds now, but for the slots that the trace writes: the trace ends at the stop.
    CurrentUnlessWritten,
}

/// See the module's description.
#[derive(Clone)]
pub struct Trace<'m> {
    dialect: Dialect,
    memory: &'m dyn Memory,
    values: Vec<Value>,
    /// Of each value from [`Reg::COUNT`] on.
    births: Vec<Birth>,
    /// For a value that rests on an approximation, what it is if that errs down, not at all, or up.
    estimates: HashMap<Id, [Value; 3]>,
    /// While those are worked out, which way approximations err.
    error: Option<i64>,
    /// How many steps have been evaluated.
    evaluations: usize,
    /// The value now in each register.
    registers: Vec<Id>,
    steps: Vec<Step>,
    unsure: Vec<UnsureBlock>,
    has_gaps: bool,
    starts_at_launch: bool,
    stack: Stack,
    /// For a value loaded from the stack, those that were stored there, each with its lanes.
    reloaded: HashMap<Id, Vec<(Id, u64)>>,
    /// Whether global memory is taken to hold what it held at the time, but for these words.
    reread_except: Option<HashSet<u64>>,
    progress: Learned,
}

impl<'m> Trace<'m> {
    /// An empty trace, in which no register is known.
    pub fn new(dialect: Dialect, memory: &'m dyn Memory, stack: StackAtStart) -> Self {
        Self {
            dialect,
            memory,
            values: (0..Reg::COUNT)
                .map(|n| Value::unknown(Reg(n as u16).is_vector()))
                .collect(),
            births: Vec::new(),
            estimates: HashMap::new(),
            error: None,
            evaluations: 0,
            registers: (0..Reg::COUNT).collect(),
            steps: Vec::new(),
            unsure: Vec::new(),
            has_gaps: false,
            starts_at_launch: false,
            stack: Stack::new(stack),
            reloaded: HashMap::new(),
            reread_except: None,
            progress: Learned::Nothing,
        }
    }

    /// An empty trace at a wave's launch, which sets these registers and no other VGPR.
    pub fn at_launch(dialect: Dialect, memory: &'m dyn Memory, registers: &[(Reg, Value)]) -> Self {
        let mut trace = Self::new(dialect, memory, StackAtStart::Unknown);
        trace.starts_at_launch = true;
        (registers.iter()).for_each(|(register, value)| trace.assume_at_start(*register, value));
        trace
    }

    /// Lets loads take what memory holds now, unless it is one of the `changed` words.
    pub fn reread_memory(&mut self, changed: HashSet<u64>) {
        self.reread_except = Some(changed);
    }

    /// Whether [`Self::reread_memory`] was called.
    pub fn rereads(&self) -> bool {
        self.reread_except.is_some()
    }

    /// The instructions so far.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether two facts have disagreed.
    pub fn is_contradicted(&self) -> bool {
        self.progress == Learned::Conflict
    }

    /// How many times a step has been evaluated, which is most of a trace's cost.
    pub fn evaluations(&self) -> usize {
        self.evaluations
    }

    /// What a register holds after the last step, as far as that has been worked out.
    pub fn register(&self, register: Reg) -> &Value {
        &self.values[self.registers[usize::from(register.0)]]
    }

    /// The step that last wrote a register.
    pub fn writer(&self, register: Reg) -> Option<usize> {
        self.writer_of(self.registers[usize::from(register.0)])
    }

    fn writer_of(&self, id: Id) -> Option<usize> {
        Some(self.births[id.checked_sub(Reg::COUNT)?].step)
    }

    /// States what a register held before the first step.
    pub fn assume_at_start(&mut self, register: Reg, value: &Value) {
        self.assume(usize::from(register.0), value);
    }

    /// States what a register holds after the last step.
    pub fn assume_at_end(&mut self, register: Reg, value: &Value) {
        self.assume(self.registers[usize::from(register.0)], value);
    }

    fn assume(&mut self, id: Id, value: &Value) {
        let learned = self.values[id].merge(value);
        self.note(learned);
    }

    fn note(&mut self, learned: Learned) {
        self.progress = self.progress.max(learned);
    }

    /// Appends an instruction without evaluating it. `next` is where the wave went from there.
    pub fn append(&mut self, instruction: &Rc<Instruction>, next: Option<u64>) {
        let write =
            |trace: &mut Self, first, count| trace.write(first, count, instruction.next, false);
        let mut nodes = Vec::with_capacity(instruction.assigns.len());
        if let (
            Flow::Branch {
                target,
                condition: Some(condition),
            },
            Some(next),
        ) = (instruction.flow, next)
            && target != instruction.next
        {
            let is_set = (next == target) == condition.taken_if_set;
            nodes.push(Node::Test {
                term: self.place(condition.place),
                is_set,
            });
        }
        let exec = self.place(Place::Mask(Reg::EXEC));
        let inputs: Vec<_> = instruction
            .assigns
            .iter()
            .map(|assign| assign.from.map(|from| self.term(from)))
            .collect();
        for (assign, mut from) in instruction.assigns.iter().zip(inputs) {
            if matches!(assign.op, Op::NonZero) {
                from[0] = self.term(assign.from[0]);
            }
            let before = self.place(assign.to);
            let (first, count) = assign.to.registers(self.dialect);
            write(self, first, count);
            let (op, to) = (assign.op, self.place(assign.to));
            nodes.push(Node::Assign {
                op,
                from,
                to,
                before,
            });
            // Clang uses a 64-bit multiply-add for 32-bit sums too, with garbage in the high half.
            if let (
                Op::Accumulate(_),
                [a, b, Term::Pair([c, _])],
                Term::Pair([to, _]),
                Term::Pair([before, _]),
            ) = (op, from, to, before)
            {
                nodes.push(Node::Assign {
                    op,
                    from: [a, b, Term::Word(c)],
                    to: Term::Word(to),
                    before: Term::Word(before),
                });
            }
        }
        if let Some(memory) = &instruction.memory {
            let parts = memory.parts.map(|part| self.term(part));
            let descriptor = match memory.addressing {
                Addressing::Buffer(first) => Some([0, 1, 2, 3].map(|n| self.id(first.plus(n)))),
                _ => None,
            };
            let data = memory.stored().map(|register| self.id(register)).collect();
            let before = self.ids(memory.result);
            let result = memory
                .result
                .map_or(0, |(first, count)| write(self, first, count));
            nodes.push(Node::Access {
                parts,
                descriptor,
                data,
                result,
                before,
            });
        }
        self.steps.push(Step {
            instruction: Rc::clone(instruction),
            exec,
            is_sure: self.unsure.is_empty(),
            nodes,
            evaluated: 0,
        });
    }

    /// Spreads what is known until nothing more follows. Returns the number of sweeps.
    pub fn solve(&mut self) -> usize {
        for sweep in 1..=MAX_SWEEPS {
            if self.is_contradicted() {
                return sweep;
            }
            self.progress = Learned::Nothing;
            (0..self.steps.len())
                .rev()
                .for_each(|step| self.backward(step));
            self.restart_stack();
            for step in 0..self.steps.len() {
                self.forward(step);
                self.steps[step].evaluated = u64::MAX;
            }
            if self.progress == Learned::Nothing {
                return sweep;
            }
        }
        MAX_SWEEPS
    }

    fn id(&self, register: Reg) -> Id {
        self.registers[usize::from(register.0)]
    }

    fn ids(&self, registers: Option<(Reg, u16)>) -> Vec<Id> {
        registers
            .iter()
            .flat_map(|&(first, count)| (0..count).map(move |n| self.id(first.plus(n))))
            .collect()
    }

    /// Gives registers new, unknown values, and returns the first one's id.
    fn write(&mut self, first: Reg, count: u16, pc: u64, is_skipped: bool) -> Id {
        let id = self.values.len();
        for n in 0..count {
            self.registers[usize::from(first.plus(n).0)] = self.values.len();
            self.values.push(Value::unknown(first.is_vector()));
            self.births.push(Birth {
                register: first.plus(n),
                step: self.steps.len(),
                pc,
                is_skipped,
            });
        }
        id
    }

    fn place(&self, place: Place) -> Term {
        self.term(Source::Place(place))
    }

    fn term(&self, source: Source) -> Term {
        Term::bound(source, self.dialect, |register| self.id(register))
    }
}
