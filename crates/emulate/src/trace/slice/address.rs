//! The addresses of accesses, and the words that loads make.

use super::{Key, Slicer, Slot};
use crate::expression::{Load, Made, Number, Part, Word};
use crate::instruction::{
    Access, Addressing, Instruction, MemoryOp, Op, PRIVATE_APERTURE, Reg, SHARED_APERTURE,
};
use crate::memory::Space;
use crate::trace::{Id, Node, Point, Term};

impl Slicer<'_> {
    pub(super) fn traced_address(&mut self, step: usize, lane: u8) -> Option<Number> {
        let access = self.trace.access(step)?;
        let Node::Access {
            parts, descriptor, ..
        } = self.trace.steps[step].nodes.last()?
        else {
            return None;
        };
        let parts = parts.map(|term| term.map(Slot::Traced));
        let descriptor = descriptor.map(|[low, high, ..]| [low, high].map(Slot::Traced));
        let address = self.flat_address(access.op, parts, descriptor, access.is_local, lane);
        if let Some(known) = access.addresses.get(lane.into()) {
            for (half, part) in address.parts().enumerate() {
                self.expression.words[part].value = Some((known >> (32 * half)) as u32);
            }
        }
        Some(address)
    }

    /// The source of the `word`th word that a step loaded.
    pub(super) fn traced_load(&mut self, step: usize, id: Id, word: usize, key: Key) -> Made {
        let (trace, lane) = (self.trace, key.lane);
        let mut stored = trace.reloaded.get(&id).into_iter().flatten();
        if let Some(source) = stored.rfind(|source| source.1 >> lane & 1 != 0) {
            return Made::OneOf(vec![self.part(Slot::Traced(source.0), lane, key.is_bit)]);
        }
        let Some(access) = trace
            .access(step)
            .filter(|access| access.op.plain && !key.is_bit)
        else {
            return Made::Unknown;
        };
        if access.dropped >> lane & 1 != 0 {
            return Made::OneOf(vec![self.constant(0)]);
        }
        let space = access.addresses.get(lane.into()).map(Space::of);
        if access.is_local && access.op.addressing != Addressing::Shared
            || matches!(space, Some(Space::Private(_)))
        {
            return Made::Unknown;
        }
        let address = self.traced_address(step, lane);
        address.map_or(Made::Unknown, |address| loaded(access.op, address, word))
    }

    /// The same for a load that no trace covers.
    pub(super) fn untraced_load(
        &mut self,
        instruction: &Instruction,
        point: Point,
        register: Reg,
        key: Key,
    ) -> Made {
        let plain = instruction
            .memory
            .as_ref()
            .filter(|op| op.plain && !key.is_bit);
        let Some((op, (first, _))) = plain.and_then(|op| Some((op, op.result?))) else {
            return Made::Unknown;
        };
        let slot = |register| Slot::Before(point, register);
        let descriptor = match op.addressing {
            // The stack's descriptor stays where the launch puts it.
            Addressing::Scratch | Addressing::Buffer(Reg(0)) => return Made::Unknown,
            Addressing::Buffer(first) => Some([first, first.plus(1)].map(slot)),
            _ => None,
        };
        let parts = op.parts.map(|it| Term::bound(it, self.trace.dialect, slot));
        let address = self.flat_address(op, parts, descriptor, false, key.lane);
        loaded(op, address, usize::from(register.0 - first.0))
    }

    /// The source of a word that the launch loaded.
    pub(super) fn argument(&mut self, address: u64) -> Made {
        Made::Loaded(Load {
            address: self.number(Term::Constant(address), 0),
            distance: 0,
            size: 4,
            signed: false,
            is_atomic: false,
        })
    }

    /// As [`crate::trace::Trace::access`] computes it.
    fn flat_address(
        &mut self,
        op: &MemoryOp,
        parts: [Term<Slot>; 3],
        descriptor: Option<[Slot; 2]>,
        is_local: bool,
        lane: u8,
    ) -> Number {
        let [a, mut b, index] = parts.map(|it| self.number(it, lane));
        let [offset, zero] = [op.offset as u64, 0].map(|it| self.number(Term::Constant(it), lane));
        let word = |part| Number::new(part, None);
        let aperture = match (op.addressing, descriptor) {
            (Addressing::Shared, _) => SHARED_APERTURE,
            (Addressing::Scratch, _) => PRIVATE_APERTURE,
            (_, Some(_)) if is_local => {
                let lanes = word(self.constant(self.trace.dialect.lanes));
                b = word(self.computed(Op::Function(|a, b, _| a / b.max(1)), [b, lanes, zero], 0));
                PRIVATE_APERTURE
            }
            (_, Some(slots)) => {
                let [low, high] = slots.map(|slot| self.part(slot, lane, false));
                let mask = word(self.constant(0xffff));
                let top = self.computed(Op::Bitwise(0b1000), [word(high), mask, zero], 0);
                let row = Op::Accumulate(|index, high, _| index * (high >> 16 & 0x3fff));
                let row = self.wide(row, [index, word(high), Number::new(low, Some(top))]);
                let within = word(self.computed(Op::Add, [a, offset, zero], 0));
                return self.wide(Op::Add, [row, b, within]);
            }
            (_, None) => return self.wide(Op::Add, [a, b, offset]),
        };
        let high = self.push(Word::new(Some((aperture >> 32) as u32), Made::Constant));
        Number::new(self.computed(Op::Add, [a, b, offset], 0), Some(high))
    }

    fn computed(&mut self, op: Op, from: [Number; 3], half: u8) -> Part {
        let lane = self.lane;
        self.push(Word::new(
            None,
            Made::Computed {
                op,
                from,
                half,
                lane,
            },
        ))
    }

    fn wide(&mut self, op: Op, from: [Number; 3]) -> Number {
        Number::new(self.computed(op, from, 0), Some(self.computed(op, from, 1)))
    }
}

fn loaded(op: &MemoryOp, address: Number, word: usize) -> Made {
    Made::Loaded(Load {
        address,
        distance: op.distance(word as u32),
        size: op.size.min(4),
        signed: op.signed,
        is_atomic: op.access == Access::Atomic,
    })
}
