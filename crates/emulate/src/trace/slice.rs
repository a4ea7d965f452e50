//! Cuts out of a trace what one lane's value rests on, as an [`Expression`].
//!
//! Where the trace does not reach, before its start or in steps that it left out, the slice goes
//! on through every instruction that can have written the register.

mod address;
mod operation;

use std::collections::{HashMap, VecDeque};

use super::{Definition, Id, Node, Point, Term, Trace, Untraced};
use crate::expression::{Expression, Made, Number, Part, Word};
use crate::instruction::{Op, Reg};
use crate::value::Value;

/// After so many words of one slice the trace is left for the code, where a loop is only one cycle.
const MAX_TRACED_WORDS: usize = 10_000;
const MAX_WORDS: usize = 13_000;
/// For all the slices of an expression.
const MAX_EXPRESSION_WORDS: usize = 80_000;

/// What a slice needs to know beyond its trace.
pub struct Surroundings<'s> {
    /// The code.
    pub code: &'s dyn Untraced,
    /// The registers at the launch.
    pub at_launch: &'s [(Reg, Value)],
    /// The SGPRs that the launch filled with arguments, and each one's address.
    pub preloaded: &'s [(Reg, u64)],
}

/// A register's contents at some time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot {
    Traced(Id),
    Before(Point, Reg),
    WrittenAt(Point, Reg),
    AtLaunch(Reg),
}

/// One lane's word of a slot, or its bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    slot: Slot,
    lane: u8,
    is_bit: bool,
}

/// Adds slices of one trace to an expression.
pub struct Slicer<'s> {
    trace: &'s Trace<'s>,
    surroundings: &'s Surroundings<'s>,
    expression: &'s mut Expression,
    /// The lane that stands for all where a scalar is concerned.
    lane: u8,
    first_word: Part,
    slice_start: Part,
    parts: HashMap<Key, Part>,
    constants: HashMap<u32, Part>,
    /// The words that have yet to be given their source.
    open: HashMap<Part, Key>,
}

impl<'s> Slicer<'s> {
    /// A slicer for one lane.
    pub fn new(
        trace: &'s Trace<'s>,
        surroundings: &'s Surroundings<'s>,
        lane: usize,
        expression: &'s mut Expression,
    ) -> Self {
        Self {
            trace,
            surroundings,
            lane: lane as u8,
            first_word: expression.words.len(),
            slice_start: 0,
            expression,
            parts: HashMap::new(),
            constants: HashMap::new(),
            open: HashMap::new(),
        }
    }

    /// The flat address of a step's access.
    pub fn address(&mut self, step: usize) -> Option<Number> {
        let address = self.traced_address(step, self.lane)?;
        self.complete(address);
        Some(address)
    }

    /// One of the words that a step stores.
    pub fn stored(&mut self, step: usize, word: usize) -> Option<Part> {
        let Node::Access { data, .. } = self.trace.steps[step].nodes.last()? else {
            return None;
        };
        let stored = self.number(Term::Word(Slot::Traced(*data.get(word)?)), self.lane);
        self.complete(stored);
        Some(stored.low)
    }

    /// Whether the lane was active at a step.
    pub fn exec(&mut self, step: usize) -> Part {
        let bit = self.number(self.trace.steps[step].exec.map(Slot::Traced), self.lane);
        self.complete(bit);
        bit.low
    }

    /// What a step's branch tested, if the lane was active and the branch went as the lane would.
    pub fn test(&mut self, step: usize) -> Option<Part> {
        let (trace, at) = (self.trace, &self.trace.steps[step]);
        let Some(&Node::Test { term, is_set }) = at.nodes.first() else {
            return None;
        };
        if trace.bits(at.exec).ones >> self.lane & 1 == 0 {
            return None;
        }
        let tested = self.number(term.map(Slot::Traced), self.lane);
        self.complete(tested);
        (self.expression[tested.low].value == Some(is_set.into())).then_some(tested.low)
    }

    /// Finds the sources of all open words. Those that may lead to a pointer go first, since the
    /// limits may cut the others off.
    fn complete(&mut self, root: Number) {
        self.slice_start = self.expression.words.len();
        let mut summands: VecDeque<Part> = root.parts().collect();
        let mut seen = std::collections::HashSet::new();
        while let Some(part) = summands.pop_front() {
            if seen.insert(part) {
                self.expand(part);
                summands.extend(self.expression.added_into(part).0);
            }
        }
        let mut part = self.first_word;
        while !self.open.is_empty() && part < self.expression.words.len() {
            self.expand(part);
            part += 1;
        }
    }

    /// The words of this slice so far.
    fn size(&self) -> usize {
        match self.expression.words.len() {
            MAX_EXPRESSION_WORDS.. => usize::MAX,
            count => count - self.slice_start,
        }
    }

    fn push(&mut self, word: Word) -> Part {
        self.expression.words.push(word);
        self.expression.words.len() - 1
    }

    fn constant(&mut self, value: u32) -> Part {
        if let Some(&part) = self.constants.get(&value) {
            return part;
        }
        let part = self.push(Word::new(Some(value), Made::Constant));
        self.constants.insert(value, part);
        part
    }

    fn part(&mut self, slot: Slot, lane: u8, is_bit: bool) -> Part {
        let (is_vector, known) = match slot {
            Slot::Traced(id) => (
                self.trace.values[id].is_vector(),
                Some(&self.trace.values[id]),
            ),
            Slot::AtLaunch(register) => {
                let mut known = self.surroundings.at_launch.iter();
                let known = known.find(|it| it.0 == register).map(|it| &it.1);
                (register.is_vector(), known)
            }
            Slot::Before(_, register) | Slot::WrittenAt(_, register) => {
                (register.is_vector(), None)
            }
        };
        let lane = if is_vector || is_bit { lane } else { self.lane };
        let key = Key { slot, lane, is_bit };
        if let Some(&part) = self.parts.get(&key) {
            return part;
        }
        let value = known.and_then(|known| match is_bit {
            // A mask that was spilled to one lane of a VGPR.
            true if is_vector => Some(known.in_lane(lane.into())? >> (self.lane % 32) & 1),
            true => {
                let (bits, at) = (known.bits(), lane % 32);
                ((bits.ones | bits.zeros) >> at & 1 != 0).then_some(bits.ones >> at & 1)
            }
            false => known.in_lane(lane.into()),
        });
        let part = self.push(Word {
            is_bit,
            ..Word::new(value.map(|it| it as u32), Made::Unknown)
        });
        self.parts.insert(key, part);
        self.open.insert(part, key);
        part
    }

    fn number(&mut self, term: Term<Slot>, lane: u8) -> Number {
        let mut word = |slot| self.part(slot, lane, false);
        match term {
            Term::Word(slot) => Number::new(word(slot), None),
            Term::Pair([low, high]) => Number::new(word(low), Some(word(high))),
            Term::ModifiedWord(slot, modifier) => Number {
                modifier: Some(modifier),
                ..Number::new(word(slot), None)
            },
            Term::ModifiedPair([low, high], modifier) => Number {
                modifier: Some(modifier),
                ..Number::new(word(low), Some(word(high)))
            },
            Term::Mask(slots) => {
                Number::new(self.part(slots[usize::from(lane / 32)], lane, true), None)
            }
            Term::Constant(value) => {
                let high = (value >> 32 != 0).then(|| self.constant((value >> 32) as u32));
                Number::new(self.constant(value as u32), high)
            }
            Term::Unknown => Number::new(self.push(Word::new(None, Made::Unknown)), None),
        }
    }

    fn expand(&mut self, part: Part) {
        let Some(key) = self.open.remove(&part).filter(|_| self.size() < MAX_WORDS) else {
            return;
        };
        let made = match key.slot {
            Slot::Traced(id) => self.traced(part, id, key),
            Slot::Before(point, register) => self.reaching(point, register, key),
            Slot::WrittenAt(_, register) if key.is_bit && register.is_vector() => Made::Unknown,
            Slot::WrittenAt(point, register) => {
                self.expression.words[part].pc = Some(point.pc);
                self.written_at(point, register, key)
            }
            Slot::AtLaunch(register) => self.at_launch(register),
        };
        self.expression.words[part].made = made;
    }

    fn reaching(&mut self, point: Point, register: Reg, key: Key) -> Made {
        let definitions = self.surroundings.code.reaching(point, register, key.lane);
        let part = |definition| match definition {
            Definition::Instruction(point) => {
                self.part(Slot::WrittenAt(point, register), key.lane, key.is_bit)
            }
            Definition::Launch => self.part(Slot::AtLaunch(register), key.lane, key.is_bit),
            Definition::Unknown => self.push(Word::new(None, Made::Unknown)),
        };
        match definitions[..] {
            [] | [Definition::Unknown] => Made::Unknown,
            _ => Made::OneOf(definitions.into_iter().map(part).collect()),
        }
    }

    fn at_launch(&mut self, register: Reg) -> Made {
        let mut preloaded = self.surroundings.preloaded.iter();
        match preloaded.find(|it| it.0 == register) {
            Some(&(_, address)) => self.argument(address),
            None => Made::Launch(register),
        }
    }

    fn traced(&mut self, part: Part, id: Id, key: Key) -> Made {
        let trace = self.trace;
        let Some(birth) = id.checked_sub(Reg::COUNT).map(|index| trace.births[index]) else {
            let Some(pc) = trace.steps.first().map(|step| step.instruction.address) else {
                return Made::Unknown;
            };
            return self.reaching(Point { pc, returns: 0 }, Reg(id as u16), key);
        };
        if birth.is_skipped || self.size() > MAX_TRACED_WORDS {
            let point = Point {
                pc: birth.pc,
                // The calls that were under way at that time are not known.
                returns: usize::MAX,
            };
            return self.reaching(point, birth.register, key);
        }
        let step = &trace.steps[birth.step];
        let word = &mut self.expression.words[part];
        (word.pc, word.step) = (Some(step.instruction.address), birth.step + 1);
        let mut nodes = step.nodes.iter().rev();
        let found = nodes.find_map(|node| match *node {
            Node::Assign {
                op,
                from,
                to,
                before,
            } => {
                let half = to.ids().iter().position(|&it| it == id)?;
                let written = trace.written(birth.step, op, &from);
                Some((node, half, *before.ids().get(half)?, written))
            }
            Node::Access {
                result, ref before, ..
            } => {
                let word = id.checked_sub(result)?;
                Some((node, word, *before.get(word)?, trace.bits(step.exec)))
            }
            Node::Test { .. } => None,
        });
        let Some((node, index, before, written)) = found else {
            return Made::Unknown;
        };
        let is_mask = matches!(
            node,
            Node::Assign {
                to: Term::Mask(_),
                ..
            }
        );
        let has = |lanes: u64| lanes >> key.lane & 1 != 0;
        let kept = |slicer: &mut Self| slicer.part(Slot::Traced(before), key.lane, key.is_bit);
        let is_vector = birth.register.is_vector();
        if has(written.zeros) && is_vector {
            return Made::OneOf(vec![kept(self)]);
        } else if has(written.zeros) && is_mask && key.is_bit {
            return Made::OneOf(vec![self.constant(0)]);
        }
        let made = match *node {
            Node::Assign { op, from, .. }
                if key.is_bit && is_vector && !moves_word(op, from[0]) =>
            {
                Made::Unknown
            }
            Node::Assign { op, from, .. } => {
                let source = self.source_lane(birth.step, op, &from, key.lane);
                let from = from.map(|term| term.map(Slot::Traced));
                self.operation(&step.instruction, op, from, (is_mask, index), source, key)
            }
            _ => self.traced_load(birth.step, id, index, key),
        };
        if has(written.ones) || !is_vector {
            return made;
        }
        let new = self.push(Word {
            value: None,
            made,
            ..self.expression[part].clone()
        });
        Made::OneOf(vec![new, kept(self)])
    }

    /// The lane that an operation across lanes reads.
    fn source_lane(&self, step: usize, op: Op, from: &[Term; 3], lane: u8) -> Option<u8> {
        let trace = self.trace;
        let input = |index: usize| trace.column(from[index]).get(lane.into());
        let source = match op {
            Op::ReadLane => input(1)?,
            Op::Gather => input(1)?.wrapping_add(input(2)?) / 4,
            Op::ReadFirstLane => (trace.bits(trace.steps[step].exec).value())
                .map_or(lane.into(), |exec| exec.trailing_zeros().into()),
            _ => return None,
        };
        Some((source % u64::from(trace.dialect.lanes)) as u8)
    }
}

/// Whether an operation can be a part of spilling a mask.
fn moves_word(op: Op, from: Term) -> bool {
    matches!((op, from), (Op::WriteLane, _) | (Op::Copy, Term::Word(_)))
}
