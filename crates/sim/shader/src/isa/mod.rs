//! The one table of instruction semantics, keyed by mnemonic, that serves every family.
//!
//! Each module turns the [`Syntax`] of the instructions that it knows into a closure.

mod access;
mod action;
mod addressing;
mod approximation;
mod atomic;
mod column;
mod control;
mod convert;
mod cross_lane;
mod dot;
mod float;
mod grid_sync;
mod integer;
mod lanewise;
mod matrix;
mod matrix_layout;
mod memory;
mod minifloat;
mod scalar;
mod simd;
mod vector;

pub(crate) use access::Transfer;
pub(crate) use column::Columns;
pub(crate) use grid_sync::GridBarrier;

use crate::decode::{Operand, Place, Syntax};
use crate::target::Target;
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
    /// It cannot halt the wave or take its registers away.
    pub is_ordinary: bool,
    /// How many VGPRs and AGPRs a wave must have for it.
    pub registers: (usize, usize),
    pub operands: Vec<Operand>,
    pub text: String,
}

impl Instruction {
    pub fn new(target: Target, lanes: usize, text: String, bytes: &[u8]) -> Self {
        let immediate = u16::from_le_bytes([bytes[0], bytes[1]]);
        let halves = text.split(" :: ");
        let halves: Option<Vec<_>> = halves
            .map(|half| Syntax::parse(target, lanes, half, immediate))
            .collect();
        let halves = halves.unwrap_or_default();
        let known = match &halves[..] {
            [single] => look_up(single),
            [first, second] => vector::dual(first, second).map(|dual| (Class::Vector, dual)),
            _ => None,
        };
        let Some((class, execute)) = known else {
            return Self::lacking(text);
        };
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
            size: bytes.len() as u64,
            class,
            is_ordinary: !matches!(class, Class::Yield | Class::ReleaseVgprs)
                && !text.starts_with("s_setreg"),
            registers,
            operands,
            text,
        }
    }

    /// A legal instruction that the table has no entry for.
    pub fn lacking(text: String) -> Self {
        Self {
            execute: raise(Event::Unsupported),
            text,
            // An exception that is on its way arrives first.
            ..Self::illegal()
        }
    }

    pub fn illegal() -> Self {
        Self {
            execute: raise(Event::Illegal),
            size: 4,
            class: Class::Yield,
            is_ordinary: false,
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
    let known = control::look_up(syntax).or_else(|| grid_sync::look_up(syntax));
    let known = known.or_else(|| memory::look_up(syntax));
    known.or_else(|| match syntax.mnemonic.split_once('_')?.0 {
        "s" => Some((Class::Scalar, scalar::look_up(syntax)?)),
        "v" => {
            let known = matrix::look_up(syntax).or_else(|| cross_lane::look_up(syntax));
            let known = known.or_else(|| vector::look_up(syntax))?;
            syntax.is_fully_read().then_some((Class::Vector, known))
        }
        "ds" => Some((Class::Lds, cross_lane::look_up(syntax)?)),
        _ => None,
    })
}
