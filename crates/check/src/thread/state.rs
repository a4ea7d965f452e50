//! A thread's registers and stack at one place in the code.

use std::collections::BTreeMap;

use rocr_debug_emulate::instruction::Reg;

use super::values::{CellId, Values};
use crate::algebra::Condition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    Register(Reg),
    /// By its offset.
    Stack(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The thread's own, of so many bytes.
    Own(u32),
    /// A lane of a vector register, into which the compiler has spilt a scalar one.
    Lane(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location(pub Home, pub Part);

impl Location {
    pub fn register(register: Reg) -> Self {
        Self(Home::Register(register), Part::Own(4))
    }

    /// Whether only an active lane writes it.
    pub fn is_per_lane(self) -> bool {
        match self {
            Self(_, Part::Lane(_)) => false,
            Self(Home::Register(register), _) => register.is_vector(),
            Self(Home::Stack(_), _) => true,
        }
    }
}

#[derive(Clone)]
pub struct State {
    /// For which threads and turns it is the state.
    pub path: Condition,
    pub registers: Box<[CellId; Reg::COUNT]>,
    pub others: BTreeMap<Location, CellId>,
}

impl State {
    pub fn new(path: Condition) -> Self {
        Self {
            path,
            registers: Box::new([CellId::UNSET; Reg::COUNT]),
            others: BTreeMap::new(),
        }
    }

    pub fn get(&self, register: Reg) -> CellId {
        self.registers[usize::from(register.0)]
    }

    pub fn set(&mut self, register: Reg, cell: CellId) {
        self.registers[usize::from(register.0)] = cell;
    }

    pub fn at(&self, location: Location) -> CellId {
        match location {
            Location(Home::Register(register), Part::Own(_)) => self.get(register),
            _ => self.others.get(&location).copied().unwrap_or(CellId::UNSET),
        }
    }

    pub fn put(&mut self, location: Location, cell: CellId) {
        match location {
            Location(Home::Register(register), Part::Own(_)) => self.set(register, cell),
            _ => _ = self.others.insert(location, cell),
        }
    }

    /// Where two states differ.
    pub fn differences(&self, other: &Self) -> Vec<Location> {
        let registers = (0..Reg::COUNT as u16)
            .map(Reg)
            .filter(|&it| self.get(it) != other.get(it));
        let own = self
            .others
            .iter()
            .filter(|&(location, cell)| other.others.get(location) != Some(cell));
        let others = other
            .others
            .iter()
            .filter(|it| !self.others.contains_key(it.0));
        (registers.map(Location::register))
            .chain(own.chain(others).map(|it| *it.0))
            .collect()
    }

    /// The spilt lanes of a register or of a word of the stack.
    pub fn lanes(&self, home: Home) -> Vec<(Part, CellId)> {
        let lanes = Location(home, Part::Lane(0))..=Location(home, Part::Lane(u8::MAX));
        self.others
            .range(lanes)
            .map(|(location, &cell)| (location.1, cell))
            .collect()
    }

    pub fn replace_lanes(&mut self, home: Home, lanes: Vec<(Part, CellId)>) {
        for (part, _) in self.lanes(home) {
            self.others.remove(&Location(home, part));
        }
        self.others.extend(
            lanes
                .into_iter()
                .map(|(part, cell)| (Location(home, part), cell)),
        );
    }

    /// Joins a state that other threads or turns have at the same place.
    pub fn join(&mut self, other: &Self, values: &mut Values) {
        let either = values.algebra.or(self.path, other.path);
        let is_own = values.algebra.given(self.path, either);
        let mut last = None;
        for location in self.differences(other) {
            let cells = (self.at(location), other.at(location));
            // The halves of a mask stay one cell.
            let known = last.filter(|(its, _)| *its == cells).map(|(_, cell)| cell);
            let cell = known.unwrap_or_else(|| values.choice(is_own, cells.0, cells.1));
            self.put(location, cell);
            last = Some((cells, cell));
        }
        self.path = either;
    }
}
