//! The one table of instruction semantics, keyed by mnemonic, that serves every family.
//!
//! Each module turns the [`Syntax`] of the instructions that it knows into a closure.

mod access;
mod addressing;
mod atomic;
mod control;
mod cross_lane;
mod float;
mod integer;
mod lanewise;
mod memory;
mod scalar;
mod vector;

pub(crate) use lanewise::Columns;

use crate::decode::{Operand, Place, Syntax};
use crate::target::Family;
use crate::unit::{Event, Unit};

/// What an instruction does.
pub(crate) type Semantics = Box<dyn Fn(&mut Unit) + Send>;

/// A queue of outstanding memory operations, which a wait instruction can drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    VectorLoad,
    /// From gfx10 on. Before, stores count with the loads.
    VectorStore,
    Scalar,
}

/// What the timing of faults, and the checks on handlers, need to know of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Scalar,
    Vector,
    Lds,
    /// `returns` says that the first operand is written when the operation completes.
    Memory {
        counter: Counter,
        stores: bool,
        returns: bool,
    },
    /// Waits until no more than so many operations are outstanding, for each [`Counter`].
    Wait([Option<u16>; 3]),
    /// Takes the wave off its compute unit, or into the trap handler.
    Yield,
    ReleaseVgprs,
    End,
}

pub(crate) struct Instruction {
    pub execute: Semantics,
    pub size: u64,
    pub class: Class,
    /// How many VGPRs and AGPRs a wave must have for it.
    pub registers: (usize, usize),
    pub operands: Vec<Operand>,
    pub text: String,
}

impl Instruction {
    pub fn new(family: Family, lanes: usize, text: String, size: usize, immediate: u16) -> Self {
        let halves = text.split(" :: ");
        let halves: Option<Vec<_>> = halves
            .map(|half| Syntax::parse(family, lanes, half, immediate))
            .collect();
        let halves = halves.unwrap_or_default();
        let known = match &halves[..] {
            [single] => look_up(single),
            [first, second] => vector::dual(first, second).map(|dual| (Class::Vector, dual)),
            _ => None,
        };
        let (class, execute) = known.unwrap_or_else(|| (Class::Scalar, raise(Event::Unsupported)));
        let operands: Vec<_> = halves.into_iter().flat_map(|half| half.operands).collect();
        let registers =
            operands
                .iter()
                .fold((0, 0), |(vgprs, agprs), operand| match operand.place {
                    Place::Vector(first) => (vgprs.max(first + operand.count), agprs),
                    Place::Accumulator(first) => (vgprs, agprs.max(first + operand.count)),
                    _ => (vgprs, agprs),
                });
        Self {
            execute,
            size: size as u64,
            class,
            registers,
            operands,
            text,
        }
    }

    pub fn illegal() -> Self {
        Self {
            execute: raise(Event::Illegal),
            size: 4,
            class: Class::Yield,
            registers: (0, 0),
            operands: Vec::new(),
            text: "an illegal instruction".to_owned(),
        }
    }
}

fn raise(event: Event) -> Semantics {
    Box::new(move |unit| unit.event = Some(event))
}

fn look_up(syntax: &Syntax) -> Option<(Class, Semantics)> {
    let known = control::look_up(syntax).or_else(|| memory::look_up(syntax));
    known.or_else(|| match syntax.mnemonic.split_once('_')?.0 {
        "s" => Some((Class::Scalar, scalar::look_up(syntax)?)),
        "v" => Some((
            Class::Vector,
            cross_lane::look_up(syntax).or_else(|| vector::look_up(syntax))?,
        )),
        "ds" => Some((Class::Lds, cross_lane::look_up(syntax)?)),
        _ => None,
    })
}
