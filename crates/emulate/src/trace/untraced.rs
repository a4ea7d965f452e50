//! What a slice asks of the code where its trace does not reach.

use std::rc::Rc;

use crate::instruction::{Instruction, Reg};

/// A place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// The start of an instruction.
    pub pc: u64,
    /// How many of the calls that are known lie between there and the trace's start.
    pub returns: usize,
}

/// What can have given a register its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// The instruction there.
    Instruction(Point),
    /// The launch.
    Launch,
    /// A call, or code that cannot be read.
    Unknown,
}

/// See the module's description.
pub trait Untraced {
    /// The instruction at `pc`.
    fn instruction(&self, pc: u64) -> Option<Rc<Instruction>>;

    /// The definitions of a lane of a register that reach a point.
    fn reaching(&self, point: Point, register: Reg, lane: u8) -> Vec<Definition>;
}
