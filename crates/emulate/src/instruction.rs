//! What machine code does, as far as addresses depend on it, read from the disassembler's text.
//!
//! Integer arithmetic and the common operations on 32- and 64-bit floats are modelled. Any other
//! instruction makes what it writes unknown.

mod arithmetic;
mod comparison;
mod floating;
mod halves;
mod logic;
mod lower;
mod memory_op;
mod narrow;
mod op;
mod operand;
mod packed;
mod recipe;

pub use halves::with_halves_shown;
pub use memory_op::{Access, Addressing, Counter, MemoryOp, extended};
pub use op::{Comparison, Function, Modifier, NumberKind, Op, PartialFunction};
pub use operand::Reg;

/// KFD gives every gfx9 or later GPU these flat apertures (`kfd_flat_memory.c`).
pub const SHARED_APERTURE: u64 = 1 << 48;
/// See [`SHARED_APERTURE`].
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// What the meaning of an instruction depends on, beside its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dialect {
    /// 32 or 64.
    pub lanes: u32,
    /// From gfx10, stores have a counter of their own, and `v_cmpx` writes only exec.
    pub rdna: bool,
}

impl Dialect {
    /// The mask of every lane.
    pub fn all_lanes(self) -> u64 {
        if self.lanes == 32 {
            u64::from(u32::MAX)
        } else {
            u64::MAX
        }
    }
}

/// Where an instruction puts a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// One register.
    Word(Reg),
    /// A register and the next, low half first.
    Pair(Reg),
    /// One bit for each lane, in scalar registers.
    Mask(Reg),
}

impl Place {
    /// The first of its registers, and how many they are.
    pub fn registers(self, dialect: Dialect) -> (Reg, u16) {
        match self {
            Self::Word(first) => (first, 1),
            Self::Pair(first) => (first, 2),
            Self::Mask(first) => (first, dialect.lanes as u16 / 32),
        }
    }
}

/// Where an instruction takes an input from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Registers.
    Place(Place),
    /// A word or a pair, with a modifier.
    Modified(Place, Modifier),
    /// A constant.
    Constant(u64),
    /// Something that is not modelled.
    Unknown,
}

impl Source {
    /// An absent operand.
    pub const ZERO: Self = Self::Constant(0);

    fn word(register: Reg) -> Self {
        Self::Place(Place::Word(register))
    }
}

/// One result of an instruction. All of an instruction's inputs are read before any is written.
#[derive(Clone, Copy, Debug)]
pub struct Assign {
    /// The destination.
    pub to: Place,
    /// The operation.
    pub op: Op,
    /// Its inputs; unused ones are zero.
    pub from: [Source; 3],
}

/// What a conditional branch tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// scc, vcc or exec.
    pub place: Place,
    /// Whether it is taken on a value other than zero.
    pub taken_if_set: bool,
}

/// Where execution goes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To `target`, if the condition holds or there is none.
    Branch {
        /// Where it leads.
        target: u64,
        /// What it tests.
        condition: Option<Condition>,
    },
    /// To the function whose address is in a register pair.
    Call(Reg),
    /// To the address in a register pair: a return, a tail call or a long branch.
    Jump(Reg),
    /// The wave ends.
    End,
    /// Its effects cannot be bounded, so no analysis crosses it.
    Opaque,
}

/// One instruction's meaning.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Its loaded address.
    pub address: u64,
    /// The address after it.
    pub next: u64,
    /// The disassembler's text; empty if it could not be decoded.
    pub text: String,
    /// Its results, other than those of a load.
    pub assigns: Vec<Assign>,
    /// Its memory access.
    pub memory: Option<MemoryOp>,
    /// Its successors.
    pub flow: Flow,
    /// For each [`Counter`], how many operations it lets stay outstanding.
    pub waits: [Option<u32>; Counter::COUNT],
}

impl Instruction {
    /// Whether a wave waits here for the rest of its block.
    pub fn is_barrier(&self) -> bool {
        self.text == "s_barrier" || self.text.starts_with("s_barrier_wait")
    }

    /// Every register that its results or its address are known to rest on.
    pub fn reads(&self, dialect: Dialect) -> impl Iterator<Item = Reg> {
        let inputs = self.assigns.iter().flat_map(|assign| assign.from);
        let parts = self.memory.iter().flat_map(|memory| memory.parts);
        let places = inputs.chain(parts).filter_map(|source| match source {
            Source::Place(place) | Source::Modified(place, _) => Some(place),
            Source::Constant(_) | Source::Unknown => None,
        });
        places.flat_map(move |place| {
            let (first, count) = place.registers(dialect);
            (0..count).map(move |n| first.plus(n))
        })
    }

    /// Every register that it writes.
    pub fn writes(&self, dialect: Dialect) -> impl Iterator<Item = Reg> {
        let assigned = (self.assigns.iter()).map(move |assign| assign.to.registers(dialect));
        let loaded = self.memory.iter().filter_map(|memory| memory.result);
        assigned
            .chain(loaded)
            .flat_map(|(first, count)| (0..count).map(move |n| first.plus(n)))
    }
}
