//! Puts forms in the place of leaves.

use rustc_hash::FxHashMap;

use super::{Algebra, Condition, Form, Id, Kind};

/// Remembers its results, which are right only under what was assumed when they were made.
pub struct Substitution {
    oldest: Id,
    nodes: FxHashMap<Id, Form>,
    conditions: FxHashMap<Condition, Condition>,
}

impl Substitution {
    pub fn of(leaves: impl IntoIterator<Item = (Id, Form)>) -> Self {
        let nodes: FxHashMap<_, _> = leaves.into_iter().collect();
        Self {
            oldest: nodes.keys().copied().min().unwrap_or(Id(u32::MAX)),
            nodes,
            conditions: FxHashMap::default(),
        }
    }

    pub fn form(&mut self, algebra: &mut Algebra, form: Form) -> Form {
        let node = self.node(algebra, form.node);
        algebra.times(node, form.scale).plus(form.offset)
    }

    pub fn condition(&mut self, algebra: &mut Algebra, condition: Condition) -> Condition {
        let Some(((id, threshold), outcomes)) = algebra.first_test(condition) else {
            return condition;
        };
        if algebra.uses_of(condition).newest < self.oldest {
            return condition;
        } else if let Some(&known) = self.conditions.get(&condition) {
            return known;
        }
        let tested = self.node(algebra, id).plus(-threshold);
        let test = algebra.at_least_zero(tested);
        let [below, above] = outcomes.map(|it| self.condition(algebra, it));
        let result = algebra.choose(test, above, below);
        self.conditions.insert(condition, result);
        result
    }

    fn node(&mut self, algebra: &mut Algebra, id: Id) -> Form {
        if id == Id::FIRST {
            return Form::ZERO;
        } else if algebra[id].uses.newest < self.oldest {
            return Form::of(id);
        } else if let Some(&known) = self.nodes.get(&id) {
            return known;
        }
        let result = match algebra[id].kind.clone() {
            Kind::Variable | Kind::Unknown => Form::of(id),
            Kind::Sum(terms) => terms.iter().fold(Form::ZERO, |sum, &(atom, times)| {
                let atom = self.node(algebra, atom);
                algebra.add_times(sum, atom, times)
            }),
            Kind::Quotient(form, divisor) => {
                let form = self.form(algebra, form);
                algebra.quotient(form, divisor)
            }
            Kind::Remainder(form, divisor) => {
                let form = self.form(algebra, form);
                algebra.remainder(form, divisor)
            }
            Kind::Step(node, threshold) => {
                let form = self.node(algebra, node).plus(-threshold);
                algebra.step(form)
            }
            Kind::Shortfall(form) => {
                let form = self.form(algebra, form);
                algebra.shortfall(form)
            }
            Kind::Product(a, b) => {
                let [a, b] = [a, b].map(|it| self.form(algebra, it));
                algebra.multiply(a, b)
            }
            Kind::Select(condition, a, b) => {
                let condition = self.condition(algebra, condition);
                let [a, b] = [a, b].map(|it| self.form(algebra, it));
                algebra.select(condition, a, b)
            }
            Kind::Function(operation, inputs, bits) => {
                let inputs = inputs.map(|it| self.form(algebra, it));
                algebra.function(operation.0, inputs, bits)
            }
            Kind::Entry(table, index) => {
                let index = self.form(algebra, index);
                algebra.entry(table, index)
            }
        };
        self.nodes.insert(id, result);
        result
    }
}
