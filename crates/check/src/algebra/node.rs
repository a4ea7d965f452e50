//! The kinds of expression, and the range of each given those of its operands.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use num_integer::Integer;
use rocr_debug_emulate::instruction::Op;

use super::conditions::Condition;
use crate::span::{Int, Span, ones_up_to};
use crate::unknown::Doubt;

/// A node. Its operands have lower ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(super) u32);

impl Id {
    /// The empty sum, which is older than any leaf.
    pub const FIRST: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// `node * scale + offset`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub node: Id,
    pub scale: Int,
    pub offset: Int,
}

impl Form {
    pub const ZERO: Self = Self::constant(0);

    pub const fn constant(offset: Int) -> Self {
        Self {
            node: Id::FIRST,
            scale: 0,
            offset,
        }
    }

    pub const fn of(node: Id) -> Self {
        Self {
            node,
            scale: 1,
            offset: 0,
        }
    }

    pub fn value(self) -> Option<Int> {
        (self.scale == 0).then_some(self.offset)
    }

    pub fn plus(self, value: Int) -> Self {
        Self {
            offset: self.offset + value,
            ..self
        }
    }

    /// Its range, given its node's.
    pub fn span(self, of_node: Span) -> Span {
        of_node.times(self.scale).plus(Span::only(self.offset))
    }

    /// It without its greatest constant factor, and that factor.
    pub(super) fn factored(self) -> (Self, Int) {
        let factor = self.scale.gcd(&self.offset) * self.scale.signum();
        let form = Self {
            scale: self.scale / factor,
            offset: self.offset / factor,
            ..self
        };
        (form, factor)
    }
}

/// Multiples of nodes, and a constant.
#[derive(Clone, Debug)]
pub struct Linear {
    pub terms: Vec<(Id, Int)>,
    pub offset: Int,
}

impl Linear {
    pub fn span(&self, of: &impl Fn(Id) -> Span) -> Span {
        span_of_terms(&self.terms, of).plus(Span::only(self.offset))
    }
}

pub(super) fn span_of_terms(terms: &[(Id, Int)], of: &impl Fn(Id) -> Span) -> Span {
    (terms.iter()).fold(Span::only(0), |sum, &(id, times)| {
        sum.plus(of(id).times(times))
    })
}

/// What a node rests on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    /// The newest leaf.
    pub newest: Id,
    pub varies_by_lane: bool,
    pub doubt: Doubt,
}

impl Uses {
    pub fn and(self, other: Self) -> Self {
        Self {
            newest: self.newest.max(other.newest),
            varies_by_lane: self.varies_by_lane | other.varies_by_lane,
            doubt: self.doubt | other.doubt,
        }
    }
}

pub struct Node {
    pub kind: Kind,
    pub span: Span,
    pub uses: Uses,
    /// No partial sum of it is larger.
    pub(super) magnitude: f64,
    /// A sum once more, with remainders in place of the quotients that cancel most of it.
    pub fields: Option<Linear>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Variable,
    Unknown,
    /// Of atoms, which are all the other kinds. The coefficients have no common factor.
    Sum(Rc<[(Id, Int)]>),
    /// Rounded down.
    Quotient(Form, Int),
    Remainder(Form, Int),
    /// 1 if a node is at least so much, else 0.
    Step(Id, Int),
    /// A form cut off to 0 or 1: by how much a division through a reciprocal falls short.
    Shortfall(Form),
    Product(Form, Form),
    Select(Condition, Form, Form),
    /// With the width of its result.
    Function(Operation, Box<[Form; 3]>, u32),
    Entry(Table, Form),
}

impl Kind {
    /// Leaves out what a selection tests.
    pub fn operands(&self, mut visit: impl FnMut(Id)) {
        match self {
            Self::Variable | Self::Unknown => {}
            Self::Sum(terms) => terms.iter().for_each(|term| visit(term.0)),
            Self::Step(id, _) => visit(*id),
            Self::Quotient(a, _)
            | Self::Remainder(a, _)
            | Self::Shortfall(a)
            | Self::Entry(_, a) => {
                visit(a.node);
            }
            Self::Product(a, b) | Self::Select(_, a, b) => {
                [a.node, b.node].into_iter().for_each(visit)
            }
            Self::Function(_, inputs, _) => inputs.iter().for_each(|it| visit(it.node)),
        }
    }

    /// None if the operands say nothing of it.
    pub fn span(
        &self,
        of: &impl Fn(Id) -> Span,
        holds: &impl Fn(Condition) -> Option<bool>,
    ) -> Option<Span> {
        let form = |form: &Form| form.span(of(form.node));
        Some(match self {
            Self::Variable | Self::Unknown => return None,
            Self::Sum(terms) => span_of_terms(terms, of),
            Self::Quotient(a, divisor) => form(a).floor(*divisor),
            Self::Remainder(a, divisor) => form(a).remainder(*divisor),
            Self::Step(id, threshold) => {
                (of(*id).reaches(*threshold)).map_or(Span::BIT, |it| Span::only(it.into()))
            }
            Self::Shortfall(a) => Span::new(form(a).low.clamp(0, 1), form(a).high.clamp(0, 1)),
            Self::Product(a, b) => form(a).product(form(b)),
            Self::Select(condition, a, b) => match holds(*condition) {
                Some(true) => form(a),
                Some(false) => form(b),
                None => form(a).hull(form(b)),
            },
            Self::Function(operation, inputs, bits) => {
                let spans = inputs.each_ref().map(form);
                let ([a, b, c], both) = (spans.map(Span::point), spans[0].hull(spans[1]));
                if matches!(operation.0, Op::Bitwise(_)) && a.zip(b).is_none() && both.low >= 0 {
                    return Some(Span::new(0, ones_up_to(both.high)));
                }
                let result = operation.0.apply(0, [a? as u64, b? as u64, c? as u64])?;
                Span::only(Int::from(result) & Span::unsigned(*bits).high)
            }
            Self::Entry(table, index) => table.within(form(index))?,
        })
    }
}

/// An [`Op`] that can be told from others.
#[derive(Clone, Copy)]
pub struct Operation(pub Op);

impl Operation {
    fn identity(self) -> (u8, usize) {
        match self.0 {
            Op::Bitwise(table) => (0, table.into()),
            Op::Compare(it) => (
                1,
                usize::from_le_bytes([it.outcomes, it.kind as u8, it.bits, 0, 0, 0, 0, 0]),
            ),
            Op::Accumulate(function) => (2, function as usize),
            Op::Product(function) | Op::Function(function) => (3, function as usize),
            Op::Partial(function) | Op::Approximate(function, _) => (4, function as usize),
            other => unreachable!("{other:?} has an algebra"),
        }
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Operation {}

impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// How many entries share a range in a table's summary.
const CHUNK: usize = 256;

/// Numbers that were read from memory.
#[derive(Clone)]
pub struct Table(Rc<(Vec<i32>, Vec<Span>)>);

fn span_of_entries(entries: &[i32]) -> Option<Span> {
    let (low, high) = (entries.iter().min()?, entries.iter().max()?);
    Some(Span::new((*low).into(), (*high).into()))
}

impl Table {
    pub fn new(entries: Vec<i32>) -> Self {
        let summary = entries.chunks(CHUNK).filter_map(span_of_entries).collect();
        Self(Rc::new((entries, summary)))
    }

    pub fn all(&self) -> Span {
        let all = self.0.1.iter().copied().reduce(Span::hull);
        all.unwrap_or(Span::only(0))
    }

    /// The range of the entries at some indices. One outside the table is a bad access of its own.
    fn within(&self, indices: Span) -> Option<Span> {
        let (entries, summary) = &*self.0;
        let indices = indices.meet(Span::new(0, entries.len() as Int - 1))?;
        let (start, end) = (indices.low as usize, indices.high as usize + 1);
        let (first, last) = (start.div_ceil(CHUNK), end / CHUNK);
        if first >= last {
            return span_of_entries(&entries[start..end]);
        }
        let edges = [&entries[start..first * CHUNK], &entries[last * CHUNK..end]];
        (edges.into_iter().filter_map(span_of_entries))
            .chain(summary[first..last].iter().copied())
            .reduce(Span::hull)
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Table {}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.0.len().hash(state);
    }
}
