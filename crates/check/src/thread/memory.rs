//! Memory instructions: where each goes, and what it loads.

mod contents;

use rocr_debug_emulate::instruction::{
    Access, Addressing, Counter, Instruction, MemoryOp, PRIVATE_APERTURE, Place, Reg,
    SHARED_APERTURE, Source,
};
use rocr_debug_emulate::trace::ADD_THREAD_ID;

use super::operations::Lanes;
use super::state::{Home, State};
use super::values::{Cases, CellId, Leaf, Tag, only};
use super::{Target, Thread};
use crate::algebra::{Condition, Form};
use crate::launch::Words;
use crate::span::{Int, Span};
use crate::unknown::{Doubt, Reason};

const FAR_PAST_SHARED: Int = 1 << 20;

/// Where an access goes.
#[derive(Clone, Copy)]
enum Address {
    Global(Form, Tag),
    /// The same, through a descriptor that has so many bytes left from there.
    Limited(Form, Tag, Form),
    Shared(Form),
    Stack(Result<Form, Doubt>),
    Unknown(Doubt),
}

fn aperture(base: u64) -> Span {
    Span::new(Int::from(base) - (1 << 31), Int::from(base) + (1 << 33))
}

impl Thread<'_> {
    pub(super) fn access(
        &mut self,
        instruction: &Instruction,
        op: &MemoryOp,
        state: &mut State,
        lanes: Lanes,
    ) {
        let is_scalar = op.counter == Counter::Scalar;
        let care = if is_scalar { lanes.path } else { lanes.active };
        self.values.algebra.assume(care);
        // A spill of scalars is made whatever exec says.
        let addresses = self.addresses(
            op,
            state,
            if care == Condition::FALSE {
                lanes.path
            } else {
                care
            },
        );
        let rests_on = self.values.rests_on;
        op.stored()
            .for_each(|register| _ = self.values.read(state.get(register), care));
        let (first, count) = op.result.unwrap_or((Reg::V0, 0));
        let (mut results, mut reaches_stack) = (vec![CellId::UNSET; count.into()], false);
        for (number, (case, address)) in addresses.into_iter().enumerate() {
            let guard = self.values.algebra.and(lanes.active, case);
            let here = self.values.algebra.and(care, case);
            self.values.algebra.assume(here);
            self.values.rests_on = rests_on;
            let touches = self.touches.len();
            let loaded = match address {
                Address::Stack(offset) => {
                    reaches_stack = true;
                    self.access_stack(op, offset, case, state, lanes)
                }
                _ => self.access_memory(instruction, op, address, guard),
            };
            self.matters |= rests_on;
            if let (true, [touch]) = (
                is_scalar && op.access == Access::Read,
                &mut self.touches[touches..],
            ) {
                touch.loaded = loaded.first().copied();
            }
            for (word, result) in results.iter_mut().enumerate() {
                let cell = loaded
                    .get(word)
                    .or(loaded.last())
                    .copied()
                    .unwrap_or(CellId::UNSET);
                *result = if number == 0 {
                    cell
                } else {
                    self.values.selection(case, cell, *result)
                };
            }
        }
        for (register, cell) in (0..count).map(|it| first.plus(it)).zip(results) {
            let exec = if is_scalar {
                Condition::TRUE
            } else {
                lanes.exec
            };
            state.set(
                register,
                self.values.choice(exec, cell, state.get(register)),
            );
            if !reaches_stack && !state.others.is_empty() {
                state.replace_lanes(Home::Register(register), Vec::new());
            }
        }
    }

    /// Lists an access, and gives the words that it loads. The last stands for any more.
    fn access_memory(
        &mut self,
        instruction: &Instruction,
        op: &MemoryOp,
        address: Address,
        guard: Condition,
    ) -> Vec<CellId> {
        let pc = instruction.address;
        let note = |thread: &mut Self, size, guard, target| {
            if guard != Condition::FALSE && !matches!(target, Target::Global(_, Tag::OWN)) {
                thread.touch(pc, op.access, size, guard, target);
            }
        };
        match address {
            Address::Global(address, tag) => {
                note(self, op.size, guard, Target::Global(address, tag));
                self.load(instruction, op, address, tag)
            }
            // The descriptor drops each word that reaches past its limit.
            Address::Limited(address, tag, room) => {
                let (mut fits, size) = (Vec::new(), op.size.min(4));
                for end in (size..=op.size).step_by(4) {
                    fits.push(
                        self.values
                            .algebra
                            .at_least_zero(room.plus(-Int::from(end))),
                    );
                }
                for (word, &condition) in (0..).zip(&fits) {
                    if fits.get(word as usize + 1) != Some(&condition) {
                        let guard = self.values.algebra.and(guard, condition);
                        note(self, 4 * word + size, guard, Target::Global(address, tag));
                    }
                }
                let (loaded, zero) = (
                    self.load(instruction, op, address, tag),
                    self.values.leaf(Leaf::number(Form::ZERO)),
                );
                let word = |(word, &fits): (usize, &Condition)| {
                    let cell = loaded
                        .get(word)
                        .or(loaded.last())
                        .copied()
                        .unwrap_or(CellId::UNSET);
                    match self.values.as_leaf(cell) {
                        Some(Leaf::Unknown(_)) if fits != Condition::FALSE => cell,
                        _ => self.values.selection(fits, cell, zero),
                    }
                };
                fits.iter().enumerate().map(word).collect()
            }
            // Tensile clears registers so: far past a block's share, a read gives zero.
            Address::Shared(offset)
                if op.access == Access::Read
                    && offset.value().is_some_and(|it| it >= FAR_PAST_SHARED) =>
            {
                vec![self.values.unknown(Reason::OtherThreads)]
            }
            Address::Shared(offset) => {
                for distance in [0].into_iter().chain(op.second.map(|it| it.0)) {
                    note(
                        self,
                        op.size,
                        guard,
                        Target::Shared(offset.plus(distance.into())),
                    );
                }
                vec![self.values.unknown(Reason::OtherThreads)]
            }
            Address::Unknown(doubt) => {
                let access = if op.addressing == Addressing::Shared {
                    Access::Read
                } else {
                    op.access
                };
                self.touch(pc, access, op.size, guard, Target::Unknown(doubt));
                let own = if op.addressing == Addressing::Shared {
                    Reason::OtherThreads.into()
                } else {
                    Doubt::site(pc)
                };
                vec![self.values.unknown(doubt.of_contents() | own)]
            }
            Address::Stack(_) => Vec::new(),
        }
    }

    fn addresses(&mut self, op: &MemoryOp, state: &State, care: Condition) -> Cases<Address> {
        let [a, b, index] = op.parts.map(|part| self.input(state, part, care));
        let descriptor =
            match op.addressing {
                Addressing::Buffer(first) => Some([0, 1, 2, 3].map(|word| {
                    self.input(state, Source::Place(Place::Word(first.plus(word))), care)
                })),
                _ => None,
            };
        let flags = descriptor
            .as_ref()
            .and_then(|it| self.values.joined(&it[3]).as_number().ok()?.0.value());
        let is_stack = op.addressing == Addressing::Scratch
            || flags.is_some_and(|it| it as u64 & ADD_THREAD_ID != 0);
        let zero = only(Leaf::number(Form::ZERO));
        let [low, high, records] = match &descriptor {
            Some([low, high, records, _]) if !is_stack => [low, high, records],
            _ => [&zero; 3],
        };
        let mut addresses = Cases::new();
        for (case, leaves) in self
            .values
            .together([&a, &b, &index, low, high, records], care)
        {
            let here = self.values.algebra.and(care, case);
            self.values.algebra.assume(here);
            let numbers = leaves.map(Leaf::as_number);
            let doubt = numbers
                .iter()
                .filter_map(|it| it.err())
                .reduce(|a, b| a | b);
            let tags = numbers
                .iter()
                .flatten()
                .map(|it| it.1)
                .filter(|&it| it != Tag::NONE);
            let doubt = doubt.map(|doubt| tags.fold(doubt, |all, it| all | it.as_doubt()));

            let address = match (
                doubt,
                numbers.map(|it| it.unwrap_or((Form::ZERO, Tag::NONE))),
            ) {
                (Some(doubt), _)
                    if is_stack
                        || op.addressing == Addressing::Flat && doubt.covers(Doubt::STACK) =>
                {
                    Address::Stack(Err(doubt))
                }
                (Some(doubt), _) => Address::Unknown(doubt),
                (None, [a, b, ..]) if is_stack => self.in_stack(op, a.0, b.0),
                (None, [a, b, index, low, high, records]) if descriptor.is_some() => {
                    let through = self.through_descriptor(
                        op,
                        [a.0, b.0, index.0],
                        (low, high.0, records.0, flags),
                    );
                    through.unwrap_or(Address::Unknown(Reason::Instruction.into()))
                }
                (None, [a, b, ..]) => self.plain(op, a, b),
            };
            addresses.push((case, address));
        }
        addresses
    }

    fn in_stack(&mut self, op: &MemoryOp, offset: Form, scalar: Form) -> Address {
        // A descriptor's scalar offset counts the bytes of all lanes.
        let lanes = if op.addressing == Addressing::Scratch {
            1
        } else {
            self.lanes()
        };
        let algebra = &mut self.values.algebra;
        let scalar = algebra.signed(scalar, 32);
        let own = algebra.quotient(scalar, lanes.into());
        let sum = algebra.add(offset, own).plus(op.offset.into());
        Address::Stack(Ok(algebra.signed(sum, 32)))
    }

    fn plain(
        &mut self,
        op: &MemoryOp,
        (base, tag): (Form, Tag),
        (offset, _): (Form, Tag),
    ) -> Address {
        let algebra = &mut self.values.algebra;
        let base = base.plus(op.offset.into());
        if op.addressing == Addressing::Shared {
            return Address::Shared(algebra.signed(base, 32));
        }
        let offset = algebra.unsigned(offset, 32);
        let address = algebra.add(base, offset);
        if op.addressing != Addressing::Flat || self.bases.contains_key(&tag) {
            return Address::Global(address, tag);
        }
        let span = algebra.span(address);
        if span.is_within(aperture(SHARED_APERTURE)) {
            Address::Shared(algebra.signed(address, 32))
        } else if span.is_within(aperture(PRIVATE_APERTURE)) {
            Address::Stack(Ok(algebra.signed(address, 32)))
        } else if self.carries_stack_pointer && span.meet(aperture(PRIVATE_APERTURE)).is_some() {
            Address::Stack(Err(self.loops))
        } else {
            Address::Global(address, tag)
        }
    }

    /// For a descriptor that counts bytes. The scalar offset does not count towards its limit (the
    /// ISA manuals, "Range Checking").
    fn through_descriptor(
        &mut self,
        op: &MemoryOp,
        [offset, scalar, index]: [Form; 3],
        ((low, tag), high, records, flags): ((Form, Tag), Form, Form, Option<Int>),
    ) -> Option<Address> {
        let counts_bytes = !self.plan.code.program.dialect.rdna
            || flags? >> 28 & 3 == 3
            || op.counter == Counter::Scalar;
        let algebra = &mut self.values.algebra;
        let [offset, scalar, low, high, records] =
            [offset.plus(op.offset.into()), scalar, low, high, records]
                .map(|it| algebra.unsigned(it, 32));
        let has_no_stride = algebra.quotient(high, 1 << 16) == Form::ZERO;
        (counts_bytes && has_no_stride && index == Form::ZERO && flags.is_some()).then(|| {
            let (base, distance) = (
                algebra.add_times(low, high, 1 << 32),
                algebra.add(offset, scalar),
            );
            let counted = if op.counter == Counter::Scalar {
                distance
            } else {
                offset
            };
            Address::Limited(
                algebra.add(base, distance),
                tag,
                algebra.subtract(records, counted),
            )
        })
    }

    /// Notes that a word of the arguments has been read.
    fn note_argument(&mut self, address: u64) {
        let arguments = &self.plan.launch.arguments;
        if arguments.contains(&address) {
            self.values.rests_on |= Words::at(address - arguments.start);
        }
    }
}
