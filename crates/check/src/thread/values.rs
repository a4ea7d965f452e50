//! What registers hold: numbers, masks and unknowns, and choices between them.

use smallvec::{SmallVec, smallvec};

use crate::algebra::{Algebra, Condition, Form};
use crate::launch::Words;
use crate::span::Span;
use crate::unknown::{Doubt, Reason};

/// A value with more cases becomes one number, whose pointer is no longer known.
const MAX_CASES: usize = 4;
/// How many choices are followed to read one register.
const MAX_CHOICES: u32 = 48;

/// Which pointer a number is an offset from. Tags add and subtract as the numbers do, so that
/// `q + (p - q)` has the tag of `p`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(pub u64);

impl Tag {
    pub const NONE: Self = Self(0);
    pub const OWN: Self = Self::of(1);
    /// That of what `s_getpc` gives.
    pub const CODE: Self = Self::of(2);

    /// Marks an unknown number as an offset from this pointer.
    pub fn as_doubt(self) -> Doubt {
        Doubt::OFFSET | Doubt::site(self.0)
    }

    /// SplitMix64's finaliser, so that no sum of a few tags is another.
    pub const fn of(seed: u64) -> Self {
        let mixed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(mixed ^ mixed >> 31)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaf {
    Unknown(Doubt),
    /// Only the bits that fit its registers count.
    Number(Form, Tag),
    /// The thread's own bit of a mask, or scc.
    Mask(Condition),
    /// The same, as a number.
    Carry(Form),
}

impl Leaf {
    pub fn number(form: Form) -> Self {
        Self::Number(form, Tag::NONE)
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Self::Mask(_) | Self::Carry(_))
    }

    /// A whole mask is made of other lanes' bits too.
    pub fn as_number(self) -> Result<(Form, Tag), Doubt> {
        match self {
            Self::Number(form, tag) => Ok((form, tag)),
            Self::Unknown(doubt) => Err(doubt),
            Self::Mask(_) | Self::Carry(_) => Err(Reason::OtherThreads.into()),
        }
    }
}

/// What a value is under each of some conditions, of which just one holds.
pub type Cases<T = Leaf> = SmallVec<[(Condition, T); 1]>;

pub fn only<T>(value: T) -> Cases<T> {
    smallvec![(Condition::TRUE, value)]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CellId(u32);

impl CellId {
    /// What nothing has written.
    pub const UNSET: Self = Self(0);

    pub fn plus(self, count: u32) -> Self {
        Self(self.0 + count)
    }
}

#[derive(Clone, Copy)]
enum Value {
    Leaf(Leaf),
    Choice(Condition, CellId, CellId),
}

struct Cell {
    value: Value,
    rests_on: Words,
    is_read: bool,
}

pub struct Values {
    pub algebra: Algebra,
    cells: Vec<Cell>,
    /// The arguments behind all that has been read since this was cleared. New cells get them.
    pub rests_on: Words,
    /// The pointers that have been compared, or one taken from the other.
    pub related: Vec<[Tag; 2]>,
}

impl Values {
    pub fn new(algebra: Algebra) -> Self {
        let mut values = Self {
            algebra,
            cells: Vec::new(),
            related: Vec::new(),
            rests_on: Words::default(),
        };
        values.leaf(Leaf::Unknown(Reason::Instruction.into()));
        values
    }

    fn cell(&mut self, value: Value, rests_on: Words) -> CellId {
        self.cells.push(Cell {
            value,
            rests_on,
            is_read: false,
        });
        CellId(self.cells.len() as u32 - 1)
    }

    pub fn leaf(&mut self, leaf: Leaf) -> CellId {
        let is_known = !matches!(leaf, Leaf::Unknown(_));
        self.cell(
            Value::Leaf(leaf),
            if is_known {
                self.rests_on
            } else {
                Words::default()
            },
        )
    }

    pub fn unknown(&mut self, doubt: impl Into<Doubt>) -> CellId {
        self.leaf(Leaf::Unknown(doubt.into()))
    }

    pub fn is_read(&self, id: CellId) -> bool {
        self.cells[id.0 as usize].is_read
    }

    pub fn as_leaf(&self, id: CellId) -> Option<Leaf> {
        match self.cells[id.0 as usize].value {
            Value::Leaf(leaf) => Some(leaf),
            Value::Choice(..) => None,
        }
    }

    /// A choice that the program makes by a value, which rests on what has been read.
    pub fn selection(&mut self, condition: Condition, then: CellId, otherwise: CellId) -> CellId {
        self.cell(Value::Choice(condition, then, otherwise), self.rests_on)
    }

    /// A choice by the way that the thread has come.
    pub fn choice(&mut self, condition: Condition, then: CellId, otherwise: CellId) -> CellId {
        match (
            condition.value(),
            self.as_leaf(then),
            self.as_leaf(otherwise),
        ) {
            (Some(holds), ..) => [otherwise, then][usize::from(holds)],
            _ if then == otherwise => then,
            (_, Some(Leaf::Unknown(_)), _) if otherwise == CellId::UNSET => then,
            (_, _, Some(Leaf::Unknown(_))) if then == CellId::UNSET => otherwise,
            (_, Some(Leaf::Unknown(a)), Some(Leaf::Unknown(b))) if a == b => then,
            _ => self.cell(Value::Choice(condition, then, otherwise), Words::default()),
        }
    }

    pub fn store(&mut self, cases: &[(Condition, Leaf)]) -> CellId {
        let Some((&(_, last), others)) = cases.split_last() else {
            return CellId::UNSET;
        };
        let last = self.leaf(last);
        others.iter().fold(last, |rest, &(condition, leaf)| {
            let then = self.leaf(leaf);
            self.selection(condition, then, rest)
        })
    }

    /// What a cell may hold where `care` does.
    pub fn read(&mut self, id: CellId, care: Condition) -> Cases {
        let (mut cases, mut left) = (Cases::new(), MAX_CHOICES);
        match self.gather(id, care, Condition::TRUE, &mut cases, &mut left) {
            Some(()) if cases.len() == 1 => only(cases[0].1),
            Some(()) if !cases.is_empty() => self.limited(cases),
            _ => only(Leaf::Unknown(Reason::Effort.into())),
        }
    }

    fn gather(
        &mut self,
        id: CellId,
        care: Condition,
        within: Condition,
        cases: &mut Cases,
        left: &mut u32,
    ) -> Option<()> {
        let cell = &mut self.cells[id.0 as usize];
        cell.is_read = true;
        self.rests_on |= cell.rests_on;
        let (condition, then, otherwise) = match cell.value {
            Value::Leaf(leaf) => {
                self.add_case(cases, within, leaf);
                return Some(());
            }
            Value::Choice(condition, then, otherwise) => (condition, then, otherwise),
        };
        *left = left.checked_sub(1)?;
        let condition = self.algebra.given(condition, care);
        let sides = [condition, self.algebra.not(condition)];
        let cares = sides.map(|side| self.algebra.and(care, side));
        match cares.map(|care| self.algebra.may_hold(care)) {
            [true, true] => {
                [then, otherwise]
                    .into_iter()
                    .enumerate()
                    .try_for_each(|(side, arm)| {
                        let within = self.algebra.and(within, sides[side]);
                        self.gather(arm, cares[side], within, cases, left)
                    })
            }
            [is_then, _] => self.gather(
                if is_then { then } else { otherwise },
                care,
                within,
                cases,
                left,
            ),
        }
    }

    pub fn add_case(&mut self, cases: &mut Cases, condition: Condition, leaf: Leaf) {
        for (known, same) in cases.iter_mut() {
            match (*same, leaf) {
                (Leaf::Unknown(a), Leaf::Unknown(b)) => *same = Leaf::Unknown(a | b),
                (a, b) if a == b => {}
                _ => continue,
            }
            return *known = self.algebra.or(*known, condition);
        }
        cases.push((condition, leaf));
    }

    pub fn limited(&mut self, cases: Cases) -> Cases {
        match cases.len() > MAX_CASES && !cases.iter().any(|it| it.1.is_mask()) {
            true => only(self.joined(&cases)),
            false => cases,
        }
    }

    /// The cases as one number.
    pub fn joined(&mut self, cases: &[(Condition, Leaf)]) -> Leaf {
        let doubts = cases.iter().map(|&(condition, leaf)| {
            self.algebra.uses_of(condition).doubt | leaf.as_number().err().unwrap_or_default()
        });
        let doubt = doubts.fold(Doubt::NONE, |all, it| all | it);
        let mut numbers = cases
            .iter()
            .filter_map(|it| Some((it.0, it.1.as_number().ok()?)));
        let Some((_, last)) = numbers.next_back().filter(|_| doubt == Doubt::NONE) else {
            return Leaf::Unknown(doubt);
        };
        let (form, tag) = numbers.fold(last, |(rest, tag), (condition, (form, its))| {
            (
                self.algebra.select(condition, form, rest),
                if tag == its { tag } else { Tag::NONE },
            )
        });
        Leaf::Number(form, tag)
    }

    /// The combinations of some values' cases that can occur together.
    pub fn together<const N: usize>(
        &mut self,
        values: [&Cases; N],
        care: Condition,
    ) -> Cases<[Leaf; N]> {
        let mut all = only(values.map(|it| it[0].1));
        for (index, cases) in values.into_iter().enumerate().filter(|it| it.1.len() > 1) {
            for (within, mut leaves) in std::mem::take(&mut all) {
                for &(condition, leaf) in cases {
                    let both = self.algebra.and(within, condition);
                    let here = self.algebra.and(care, both);
                    leaves[index] = leaf;
                    all.extend(self.algebra.may_hold(here).then_some((both, leaves)));
                }
            }
        }
        all
    }

    /// `work`'s result for each such combination, made under its conditions.
    pub fn each<const N: usize>(
        &mut self,
        values: [&Cases; N],
        care: Condition,
        mut work: impl FnMut(&mut Self, [Leaf; N]) -> Leaf,
    ) -> Cases {
        let mut results = Cases::new();
        for (condition, leaves) in self.together(values, care) {
            let here = self.algebra.and(care, condition);
            self.algebra.assume(here);
            let result = work(self, leaves);
            self.add_case(&mut results, condition, result);
        }
        self.algebra.assume(care);
        match results.len() {
            0 => only(Leaf::Unknown(Reason::Effort.into())),
            1 => only(results[0].1),
            _ => self.limited(results),
        }
    }

    pub fn pair(&mut self, [low, high]: [Leaf; 2]) -> Leaf {
        match (low.as_number(), high.as_number()) {
            (Ok((low, tag)), Ok((high, _))) => {
                let low = self.algebra.unsigned(low, 32);
                let whole = self.algebra.add_times(low, high, 1 << 32);
                Leaf::Number(self.algebra.congruent(whole, 64), tag)
            }
            (low, high) => {
                Leaf::Unknown(low.err().unwrap_or_default() | high.err().unwrap_or_default())
            }
        }
    }

    pub fn halves(&mut self, leaf: Leaf) -> [Leaf; 2] {
        let Leaf::Number(form, tag) = leaf else {
            return [leaf; 2];
        };
        let high = self.algebra.quotient(form, 1 << 32);
        let [low, high] = [form, high].map(|it| self.algebra.congruent(it, 32));
        [(low, tag), (high, Tag::NONE)].map(|(form, tag)| match self.algebra.uses(form).doubt {
            Doubt::NONE => Leaf::Number(form, tag),
            doubt => Leaf::Unknown(doubt),
        })
    }

    /// A condition of which nothing is known.
    pub fn either(&mut self, doubt: Doubt) -> Condition {
        let bit = self.algebra.unknown(Span::BIT, doubt);
        self.algebra.test(bit.node, 1)
    }

    /// The thread's own bit. `unknown` is the one to use if that is not known, and is made if need be.
    pub fn bit(&mut self, cases: &Cases, unknown: &mut Option<Condition>) -> Condition {
        cases
            .iter()
            .fold(Condition::FALSE, |all, &(condition, leaf)| {
                let mut either =
                    |values: &mut Self, doubt| *unknown.get_or_insert_with(|| values.either(doubt));
                let is_set = match leaf {
                    Leaf::Mask(is_set) => is_set,
                    Leaf::Carry(form) => self.algebra.at_least_zero(form.plus(-1)),
                    Leaf::Unknown(doubt) => either(self, doubt),
                    Leaf::Number(form, _) => {
                        let form = self.algebra.signed(form, 32);
                        match self.algebra.span(form).is_within(Span::new(-1, 0)) {
                            true => self.algebra.at_least(Form::constant(-1), form),
                            false => either(self, Doubt::from(Reason::Instruction)),
                        }
                    }
                };
                self.algebra.choose(condition, is_set, all)
            })
    }
}
