//! Runs a kernel for one thread, whose ids may be variables, and lists the bytes that it touches.
//!
//! The thread runs as if it were the only active lane of its wave: a mask is its own bit, and both
//! ways of a branch that rests on its ids are taken and joined again. Whatever truly depends on
//! other lanes is unknown.

mod control;
mod inputs;
mod loops;
mod memory;
mod operations;
mod stack;
mod state;
mod turns;
mod values;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use rocr_debug_emulate::initial::Initial;
use rocr_debug_emulate::instruction::{Access, Reg};
use rocr_debug_emulate::program::Program;
use rocr_debug_emulate::trace::ADD_THREAD_ID;
use rustc_hash::FxHashMap;

pub use values::Tag;

use crate::algebra::{Algebra, Condition, Form, Table};
use crate::graph::Graph;
use crate::ids::{Ids, Position};
use crate::launch::{Launch, Words, World};
use crate::span::Int;
use crate::unknown::{Doubt, Reason};
use state::State;
use values::{CellId, Leaf, Values};

/// A pointer that addresses are computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// Where it points.
    pub value: u64,
    /// Where it was read from. A variable's address comes from the code.
    pub source: Option<u64>,
}

/// What a [`Tag`] stands for.
#[derive(Clone)]
pub enum Base {
    One(Pointer),
    /// `value` is the one of these at `index`.
    Listed {
        value: Form,
        index: Form,
        all: Rc<[Pointer]>,
    },
    /// The arguments or the packet, which the compiler keeps within.
    Own,
}

#[derive(Clone, Copy)]
pub enum Target {
    Global(Form, Tag),
    Shared(Form),
    Unknown(Doubt),
}

/// One instruction's access in every thread and turn in which its guard holds. Code that could not
/// be followed counts as a write to an unknown place.
#[derive(Clone)]
pub struct Touch {
    pub pc: u64,
    /// Return addresses, outermost first.
    pub callers: Rc<[u64]>,
    pub access: Access,
    pub size: u32,
    pub guard: Condition,
    pub target: Target,
    /// For a scalar load, the first of its results.
    loaded: Option<CellId>,
}

/// A kernel's code, with what has been made of it.
pub struct Code<'c> {
    /// Its instructions.
    pub program: Program<'c>,
    graphs: RefCell<FxHashMap<u64, Rc<Graph>>>,
}

impl<'c> Code<'c> {
    /// Reads nothing yet.
    pub fn new(program: Program<'c>) -> Self {
        Self {
            program,
            graphs: RefCell::default(),
        }
    }

    fn graph(&self, entry: u64) -> Rc<Graph> {
        let mut graphs = self.graphs.borrow_mut();
        Rc::clone(
            graphs
                .entry(entry)
                .or_insert_with(|| Rc::new(Graph::of(&self.program, entry))),
        )
    }
}

/// The instructions that take a value from other lanes, each with that if it was always one number.
pub type FirstLanes = FxHashMap<u64, Option<Int>>;

/// How to run.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub code: &'a Code<'a>,
    pub launch: &'a Launch,
    pub world: &'a dyn World,
    /// The sites to spend more work on.
    pub refined: Doubt,
    /// Memory that the launch itself may write.
    pub distrusted: &'a [Range<u64>],
    /// The one thread to run, and the values that it gets from its wave's first lane.
    pub replay: Option<(Position, &'a FirstLanes)>,
}

/// What a run has found.
pub struct Run {
    pub algebra: Algebra,
    pub ids: Ids,
    pub touches: Vec<Touch>,
    pub bases: FxHashMap<Tag, Base>,
    /// The arguments that addresses and branches rest on.
    pub matters: Words,
    /// What was read of memory that a kernel can write, each with the buffer that it lies in.
    pub trusted: Vec<(Range<u64>, Range<u64>)>,
    /// In a replay, all. Otherwise those that differ from the thread's own value.
    pub first_lanes: FirstLanes,
    /// The pointers that have been compared, or one taken from the other.
    pub related: Vec<[Tag; 2]>,
    /// Whether it ran out of steps.
    pub is_cut: bool,
}

struct Thread<'a> {
    plan: Plan<'a>,
    values: Values,
    ids: Ids,
    touches: Vec<Touch>,
    bases: FxHashMap<Tag, Base>,
    matters: Words,
    trusted: Vec<(Range<u64>, Range<u64>)>,
    first_lanes: FirstLanes,
    tables: FxHashMap<(Form, u32), Option<(Table, Form)>>,
    steps: usize,
    callers: Rc<[u64]>,
    /// The sites of the loops that it is in.
    loops: Doubt,
    /// Whether one of those carries a flat pointer to the stack.
    carries_stack_pointer: bool,
    /// The instruction that is being run.
    pc: u64,
    /// For a mask in which only active lanes can have their bits set, which those were.
    masks_of: FxHashMap<CellId, Condition>,
    /// Whether it has looked at what others write meanwhile, and so may have waited for more.
    has_acquired: bool,
    /// What `s_getpc` gave last.
    last_pc: u64,
}

pub fn run(plan: Plan) -> Run {
    let (mut algebra, lanes) = (Algebra::new(), plan.code.program.dialect.lanes);
    let ids = match plan.replay {
        Some((position, _)) => Ids::of_one(&mut algebra, plan.launch, position),
        None => Ids::of_any(&mut algebra, plan.launch, lanes),
    };
    let mut thread = Thread {
        plan,
        values: Values::new(algebra),
        ids,
        touches: Vec::new(),
        bases: [(Tag::OWN, Base::Own)].into_iter().collect(),
        matters: Words::default(),
        trusted: Vec::new(),
        first_lanes: FirstLanes::default(),
        tables: FxHashMap::default(),
        steps: 0,
        callers: Rc::new([]),
        loops: Doubt::NONE,
        carries_stack_pointer: false,
        pc: 0,
        masks_of: FxHashMap::default(),
        has_acquired: false,
        last_pc: 0,
    };
    let state = thread.at_launch();
    thread.function(plan.launch.entry, state);
    thread.trim_scalar_loads();
    Run {
        is_cut: thread.is_spent(),
        algebra: thread.values.algebra,
        related: thread.values.related,
        ids: thread.ids,
        touches: thread.touches,
        bases: thread.bases,
        matters: thread.matters,
        trusted: thread.trusted,
        first_lanes: thread.first_lanes,
    }
}

impl Thread<'_> {
    fn lanes(&self) -> u32 {
        self.plan.code.program.dialect.lanes
    }

    /// LLVM's AMDGPU usage guide, "Initial Kernel Execution State".
    fn at_launch(&mut self) -> State {
        let mut state = State::new(self.ids.exists);
        let all = self.values.leaf(Leaf::Mask(Condition::TRUE));
        (0..2).for_each(|half| state.set(Reg::EXEC.plus(half), all));
        for &(register, initial) in &self.plan.launch.registers {
            let (
                lanes,
                algebra,
                Ids {
                    block,
                    thread,
                    number,
                    ..
                },
            ) = (self.lanes(), &mut self.values.algebra, &self.ids);
            let form = match initial {
                Initial::Address(address) => {
                    let [low, high] = self
                        .values
                        .halves(Leaf::Number(Form::constant(address.into()), Tag::OWN));
                    state.set(register, self.values.leaf(low));
                    state.set(register.plus(1), self.values.leaf(high));
                    continue;
                }
                Initial::Argument(address) => {
                    let word = self.word_at(address, 4, Doubt::NONE);
                    state.set(register, self.values.leaf(word));
                    self.values.rests_on = Words::default();
                    continue;
                }
                Initial::StackDescriptor => Some(Form::constant(ADD_THREAD_ID.into())),
                Initial::Block(axis) => Some(block[axis]),
                Initial::BlockYz => Some(algebra.add_times(block[1], block[2], 1 << 16)),
                Initial::Wave => number.map(|number| {
                    let wave = algebra.quotient(number, lanes.into());
                    algebra.times(wave, 1 << 25)
                }),
                Initial::Thread(axis) => Some(thread[axis]),
                Initial::Threads(axes) => Some((0..axes).fold(Form::ZERO, |word, axis| {
                    algebra.add_times(word, thread[axis], 1 << (10 * axis))
                })),
            };
            let leaf = form.map_or(Leaf::Unknown(Reason::OtherThreads.into()), Leaf::number);
            state.set(register, self.values.leaf(leaf));
        }
        state
    }

    fn touch(&mut self, pc: u64, access: Access, size: u32, guard: Condition, target: Target) {
        self.touches.push(Touch {
            pc,
            callers: Rc::clone(&self.callers),
            access,
            size,
            guard,
            target,
            loaded: None,
        });
    }

    /// Notes that the threads for which `guard` holds do things that are not known.
    fn lose(&mut self, pc: u64, guard: Condition, doubt: Doubt) {
        self.touch(pc, Access::Write, 0, guard, Target::Unknown(doubt));
    }

    /// The compiler widens an aligned scalar load, from a byte to a word and from three words to
    /// four. So only the first byte of the last word that is used is sure to be asked for.
    fn trim_scalar_loads(&mut self) {
        for touch in &mut self.touches {
            if let Some(first) = touch.loaded {
                let last = (0..touch.size.div_ceil(4))
                    .rfind(|&word| self.values.is_read(first.plus(word)));
                touch.size = 4 * last.unwrap_or(0) + 1;
            }
        }
    }
}
