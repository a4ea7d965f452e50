//! Exact integer expressions over a thread's ids and its loops' turns.
//!
//! A value is a sum of multiples of atoms. Wrapping, carries and bit fields are all written with
//! one kind of atom, a rounded quotient, so that the halves of an address cancel when they are put
//! together. Every node has a range, by which most such atoms never come to be.

mod bits;
mod bounds;
mod conditions;
mod division;
mod node;
mod substitution;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;

use num_integer::Integer;
use rocr_debug_emulate::instruction::Op;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use bits::{AND, OR, XOR};
pub use conditions::{Condition, Facts};
pub use node::{Form, Id, Kind, Linear, Node, Operation, Table, Uses};
pub use substitution::Substitution;

use crate::span::{Int, Span};
use crate::unknown::Doubt;
use conditions::Diagram;

/// No product of this and a small number overflows an [`Int`].
const MAX_MAGNITUDE: f64 = 1.3e30;
const MAX_NODES: usize = 1 << 19;

type Terms = SmallVec<[(Id, Int); 12]>;

/// All the expressions of one launch. Equal ones are one node.
pub struct Algebra {
    nodes: Vec<Node>,
    known: FxHashMap<Kind, Id>,
    diagram: Diagram,
    /// What holds wherever the next results are used. They may be wrong elsewhere.
    assumed: (Condition, Facts),
    /// How often that has narrowed a range.
    narrowings: Cell<u64>,
    /// Whether a limit has been passed, so that results mean nothing.
    pub is_spent: bool,
    /// Whether that was the limit on numbers, which concerns only the work since the last [`Self::attempt`].
    has_overflowed: bool,
}

impl std::ops::Index<Id> for Algebra {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Algebra {
    pub fn new() -> Self {
        let mut algebra = Self {
            nodes: Vec::new(),
            known: FxHashMap::default(),
            diagram: Diagram::new(),
            assumed: (Condition::TRUE, Facts::default()),
            narrowings: Cell::new(0),
            is_spent: false,
            has_overflowed: false,
        };
        algebra.push(Kind::Sum(Rc::new([])), Span::only(0), Uses::default());
        algebra
    }

    /// The id of the next node. Those from here on are newer than all that exist.
    pub fn mark(&self) -> Id {
        Id(self.nodes.len() as u32)
    }

    fn overflow(&mut self) -> Form {
        self.has_overflowed |= !self.is_spent;
        self.is_spent = true;
        Form::ZERO
    }

    /// The result of some work, unless its numbers grow too large.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.has_overflowed = false;
        let result = work(self);
        self.is_spent &= !self.has_overflowed;
        result.filter(|_| !self.has_overflowed)
    }

    fn push(&mut self, kind: Kind, span: Span, uses: Uses) -> Id {
        self.is_spent |= self.nodes.len() > MAX_NODES;
        self.nodes.push(Node {
            kind,
            span,
            uses,
            magnitude: span.magnitude(),
            fields: None,
        });
        Id(self.nodes.len() as u32 - 1)
    }

    fn leaf(&mut self, kind: Kind, span: Span, varies_by_lane: bool, doubt: Doubt) -> Form {
        let uses = Uses {
            newest: self.mark(),
            varies_by_lane,
            doubt,
        };
        Form::of(self.push(kind, span, uses))
    }

    /// A number that takes every value of a range, in some thread or turn.
    pub fn variable(&mut self, span: Span, varies_by_lane: bool) -> Form {
        self.leaf(Kind::Variable, span, varies_by_lane, Doubt::NONE)
    }

    /// A number of which only a range is known.
    pub fn unknown(&mut self, span: Span, doubt: Doubt) -> Form {
        self.leaf(Kind::Unknown, span, true, doubt)
    }

    /// The node of a kind that is no leaf. `within` is what its maker knows of its range.
    fn node(&mut self, kind: Kind, within: Span) -> Id {
        let id = self.known.get(&kind).copied().unwrap_or_else(|| {
            let mut uses = Uses::default();
            kind.operands(|id| uses = uses.and(self[id].uses));
            if let Kind::Select(condition, ..) = kind {
                uses = uses.and(self.uses_of(condition));
            }
            let span = kind.span(&|id| self[id].span, &|_| None);
            let span = span.and_then(|it| it.meet(within)).unwrap_or(within);
            let id = self.push(kind.clone(), span, uses);
            self.known.insert(kind, id);
            id
        });
        self.narrow(id, within);
        id
    }

    fn narrow(&mut self, id: Id, within: Span) {
        let span = &mut self.nodes[id.index()].span;
        *span = span.meet(within).unwrap_or(*span);
    }

    /// Notes a new form's range, unless something assumed has gone into it since `narrowings` was
    /// read: a node's range must hold everywhere.
    fn learn(&mut self, form: Form, span: Span, narrowings: u64) {
        if self.narrowings.get() == narrowings && !self.is_spent && form.scale != 0 {
            let within = span.plus(Span::only(-form.offset)).over(form.scale);
            self.narrow(form.node, within);
        }
    }

    fn atom(&mut self, kind: Kind, within: Span) -> Form {
        let id = self.node(kind, within);
        (self[id].span.point()).map_or(Form::of(id), Form::constant)
    }

    fn magnitude(&self, form: Form) -> f64 {
        self[form.node].magnitude.max(1.0) * form.scale.abs() as f64 + form.offset.abs() as f64
    }

    /// Whether a product of the two can be kept exactly.
    pub fn can_multiply(&self, a: Form, b: Form) -> bool {
        self.magnitude(a) * self.magnitude(b) < MAX_MAGNITUDE / 16.0
    }

    /// The atoms of a form, oldest first, with their coefficients.
    pub fn terms(&self, form: Form) -> Terms {
        match &self[form.node].kind {
            Kind::Sum(terms) => terms.iter().map(|it| (it.0, it.1 * form.scale)).collect(),
            _ => Terms::from_slice(&[(form.node, form.scale)]),
        }
    }

    pub fn coefficient(&self, form: Form, atom: Id) -> Int {
        coefficient(&self.terms(form), atom)
    }

    /// `terms` are in order, and each atom occurs once.
    fn sum(&mut self, mut terms: Terms, offset: Int) -> Form {
        terms.retain(|term| term.1 != 0);
        let Some(&(newest, leading)) = terms.last() else {
            return Form::constant(offset);
        };
        let size = |&(id, times): &(Id, Int)| self[id].magnitude.max(1.0) * times.abs() as f64;
        let magnitude: f64 = terms.iter().map(size).sum();
        if magnitude + offset.abs() as f64 > MAX_MAGNITUDE {
            return self.overflow();
        }
        let divisor = (terms.iter()).fold(0, |divisor: Int, term| divisor.gcd(&term.1));
        let scale = divisor * leading.signum();
        let node = match terms.len() {
            1 => newest,
            _ => {
                if scale != 1 {
                    terms.iter_mut().for_each(|term| term.1 /= scale);
                }
                let mark = self.mark();
                let kind = Kind::Sum(terms[..].into());
                let fields = (!self.known.contains_key(&kind)).then(|| self.in_fields(&terms));
                let fields = fields.flatten();
                let within = (fields.as_ref()).map_or(Span::ALL, |it| it.span(&|id| self[id].span));
                let id = self.node(kind, within);
                if id >= mark {
                    let node = &mut self.nodes[id.index()];
                    (node.magnitude, node.fields) = (magnitude / divisor as f64, fields);
                }
                id
            }
        };
        Form {
            node,
            scale,
            offset,
        }
    }

    pub fn add(&mut self, a: Form, b: Form) -> Form {
        match (a.value(), b.value()) {
            (Some(value), _) => b.plus(value),
            (_, Some(value)) => a.plus(value),
            _ => {
                let terms = combine(&self.terms(a), &self.terms(b), 1);
                self.sum(terms, a.offset + b.offset)
            }
        }
    }

    pub fn subtract(&mut self, a: Form, b: Form) -> Form {
        self.add_times(a, b, -1)
    }

    /// `a + b * factor`
    pub fn add_times(&mut self, a: Form, b: Form, factor: Int) -> Form {
        let scaled = self.times(b, factor);
        self.add(a, scaled)
    }

    pub fn times(&mut self, form: Form, factor: Int) -> Form {
        if factor == 0 {
            return Form::ZERO;
        } else if self.magnitude(form) * factor.abs() as f64 > MAX_MAGNITUDE {
            return self.overflow();
        }
        Form {
            scale: form.scale * factor,
            offset: form.offset * factor,
            ..form
        }
    }

    pub fn multiply(&mut self, a: Form, b: Form) -> Form {
        match (self.span(a).point(), self.span(b).point()) {
            (Some(value), _) => self.times(b, value),
            (_, Some(value)) => self.times(a, value),
            _ if !self.can_multiply(a, b) => self.overflow(),
            _ => {
                let [(a, outer_a), (b, outer_b)] = [a, b].map(Form::factored);
                let (a, b) = if a.node <= b.node { (a, b) } else { (b, a) };
                let product = self.atom(Kind::Product(a, b), Span::ALL);
                self.times(product, outer_a * outer_b)
            }
        }
    }

    pub fn select(&mut self, condition: Condition, then: Form, otherwise: Form) -> Form {
        match condition.value() {
            Some(true) => return then,
            Some(false) => return otherwise,
            None if then == otherwise => return then,
            None => {}
        }
        let difference = self.subtract(then, otherwise).value();
        if let Some((step, bit)) = difference.zip(self.as_bit(condition)) {
            return self.add_times(otherwise, bit, step);
        }
        let opposite = self.not(condition);
        let [a, b] = [(condition, then), (opposite, otherwise)]
            .map(|(holds, form)| Some(self.facts(holds)?.span(self, form)));
        match a.zip(b) {
            Some((a, b)) => self.atom(Kind::Select(condition, then, otherwise), a.hull(b)),
            None if a.is_some() => then,
            None => otherwise,
        }
    }

    /// An operation that has no algebra. Its inputs are unsigned.
    pub fn function(&mut self, op: Op, inputs: [Form; 3], bits: u32) -> Form {
        self.atom(
            Kind::Function(Operation(op), Box::new(inputs), bits),
            Span::unsigned(bits),
        )
    }

    pub fn entry(&mut self, table: Table, index: Form) -> Form {
        let all = table.all();
        let id = self.node(Kind::Entry(table, index), all);
        (self[id].span.point()).map_or(Form::of(id), Form::constant)
    }

    /// Its range, given what is assumed.
    pub fn span(&self, form: Form) -> Span {
        let span = self.assumed.1.span(self, form);
        self.narrowings
            .set(self.narrowings.get() + u64::from(span != self.whole_span(form)));
        span
    }

    /// Its range, whatever holds.
    fn whole_span(&self, form: Form) -> Span {
        form.span(self[form.node].span)
    }

    pub fn uses(&self, form: Form) -> Uses {
        self[form.node].uses
    }

    /// The nodes from `oldest` on that some forms and conditions rest on, oldest first. A node
    /// counts as old if its leaves are.
    pub fn below(&self, forms: &[Form], conditions: &[Condition], oldest: Id) -> Vec<Id> {
        let mut open: Vec<Id> = forms.iter().map(|it| it.node).collect();
        (conditions.iter()).for_each(|&it| open.extend(self.tested(it).iter().map(|it| it.0)));
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some(id) = open.pop() {
            let node = &self[id];
            if node.uses.newest >= oldest && seen.insert(id) {
                node.kind.operands(|id| open.push(id));
                open.extend(node.fields.iter().flat_map(|it| &it.terms).map(|it| it.0));
                if let Kind::Select(condition, ..) = node.kind {
                    open.extend(self.tested(condition).iter().map(|it| it.0));
                }
            }
        }
        let mut ids: Vec<_> = seen.into_iter().collect();
        ids.sort_unstable();
        ids
    }
}

fn coefficient(terms: &[(Id, Int)], atom: Id) -> Int {
    let term = terms.iter().find(|term| term.0 == atom);
    term.map_or(0, |term| term.1)
}

/// `a + b * factor`
fn combine(a: &[(Id, Int)], b: &[(Id, Int)], factor: Int) -> Terms {
    let mut terms = Terms::from_slice(a);
    for &(id, times) in b {
        match terms.binary_search_by_key(&id, |term| term.0) {
            Ok(place) => terms[place].1 += times * factor,
            Err(place) => terms.insert(place, (id, times * factor)),
        }
    }
    terms.retain(|term| term.1 != 0);
    terms
}
