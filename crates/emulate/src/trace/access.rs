//! The addresses that a trace's memory instructions used, and what its loads returned.

use std::collections::HashSet;

use super::stack::Contents;
use super::{Bits, Column, Id, Node, Term, Trace, lanes_of};
use crate::instruction::{
    Access, Addressing, Counter, Dialect, MemoryOp, PRIVATE_APERTURE, Reg, SHARED_APERTURE,
    extended,
};
use crate::memory::Space;

/// In a buffer descriptor's last word: lanes are interleaved, as in the stack (ROCr `registers.h`).
pub const ADD_THREAD_ID: u64 = 1 << 23;

/// One execution of a memory instruction.
pub struct AccessRecord<'t> {
    /// Its index among the steps.
    pub step: usize,
    /// The instruction's address.
    pub pc: u64,
    /// What the instruction does.
    pub op: &'t MemoryOp,
    /// The lanes that took part. A scalar access counts as one of every lane.
    pub exec: Bits,
    /// Flat addresses.
    pub addresses: Column,
    /// The lanes that a descriptor's limit kept from memory. They have no address, and load zero.
    pub dropped: u64,
    /// Whether the instruction can reach nothing but the stack or shared memory.
    pub is_local: bool,
}

impl AccessRecord<'_> {
    /// The lanes that took part, or may have, grouped by their offset in the stack.
    fn stack_offsets(&self) -> Vec<(u32, u64)> {
        let mut groups: Vec<(u32, u64)> = Vec::new();
        for lane in lanes_of(!self.exec.zeros & self.addresses.known) {
            match (Space::of(self.addresses.values[lane]), groups.last_mut()) {
                (Space::Private(offset), Some(group)) if group.0 == offset => group.1 |= 1 << lane,
                (Space::Private(offset), _) => groups.push((offset, 1 << lane)),
                _ => {}
            }
        }
        groups
    }

    /// The lanes that may have taken part, at an address that is not known.
    pub fn unknown_lanes(&self) -> u64 {
        !self.exec.zeros & !self.addresses.known & !self.dropped
    }

    /// The aligned words of global memory that it may have touched.
    fn global_words(&self) -> impl Iterator<Item = u64> {
        lanes_of(!self.exec.zeros & self.addresses.known).flat_map(|lane| {
            let address = self.addresses.values[lane];
            let words = address / 4..=address.saturating_add(u64::from(self.op.size) - 1) / 4;
            words.filter(move |_| matches!(Space::of(address), Space::Global(_)))
        })
    }
}

impl Trace<'_> {
    /// The access of one step.
    pub fn access(&self, step: usize) -> Option<AccessRecord<'_>> {
        let instruction = &self.steps[step].instruction;
        let op = instruction.memory.as_ref()?;
        let Some(Node::Access {
            parts, descriptor, ..
        }) = self.steps[step].nodes.last()
        else {
            return None;
        };
        let lanes = self.dialect.all_lanes();
        let exec = match (op.counter, self.steps[step].is_sure) {
            (Counter::Scalar, true) => Bits::exactly(lanes),
            (Counter::Scalar, false) => Bits {
                ones: 0,
                zeros: !lanes,
            },
            _ => self.bits(self.steps[step].exec),
        };
        let [a, b, index] = parts.map(|part| self.column(part));
        let words = descriptor.map(|ids| ids.map(|id| self.values[id].bits()));
        let is_stack = words.is_some_and(|words| words[3].ones & ADD_THREAD_ID != 0);
        let mut dropped_lanes = 0;
        if let (Some(words), false) = (words, is_stack) {
            let dropped = lanes_of(a.known & lanes).filter(|&lane| {
                let offset = a.values[lane].wrapping_add_signed(op.offset);
                is_dropped(words, offset, self.dialect) == Some(true)
            });
            dropped_lanes = dropped.fold(0, |lanes, lane| lanes | 1 << lane);
        }
        let addresses = Column::collect(
            !dropped_lanes & !exec.zeros & a.known & b.known & index.known,
            |lane| {
                let (a, b) = (
                    a.values[lane].wrapping_add_signed(op.offset),
                    b.values[lane],
                );
                let within = |aperture: u64, offset: u64| Some(aperture | offset & 0xffff_ffff);
                match op.addressing {
                    Addressing::Flat | Addressing::Global => Some(a.wrapping_add(b)),
                    Addressing::Scalar => Some(a.wrapping_add(b) & !u64::from(op.size.min(4) - 1)),
                    Addressing::Scratch => within(PRIVATE_APERTURE, a.wrapping_add(b)),
                    Addressing::Shared => within(SHARED_APERTURE, a),
                    // The scalar offset is not interleaved, so it counts the bytes of all lanes.
                    Addressing::Buffer(_) if is_stack => within(
                        PRIVATE_APERTURE,
                        a.wrapping_add(b / u64::from(self.dialect.lanes)),
                    ),
                    Addressing::Buffer(_) => buffer_address(words?, a, b, index.values[lane]),
                }
            },
        );
        let is_local =
            is_stack || matches!(op.addressing, Addressing::Scratch | Addressing::Shared);
        Some(AccessRecord {
            step,
            pc: instruction.address,
            op,
            exec,
            addresses,
            dropped: dropped_lanes,
            is_local,
        })
    }

    /// The access of the last step.
    pub fn last_access(&self) -> Option<AccessRecord<'_>> {
        self.access(self.steps.len().checked_sub(1)?)
    }

    /// The threads that an access was made for, given the lanes that made it. A scalar access serves
    /// all that are active, and a spill of a whole register those that were before it.
    pub fn threads_behind(&self, access: &AccessRecord, lanes: u64) -> u64 {
        match access.op.counter {
            Counter::Scalar => self.bits(self.steps[access.step].exec).ones,
            _ if access.is_local => self.exec_before_spill(access.step).unwrap_or(lanes),
            _ => lanes,
        }
    }

    /// For such a spill the compiler turns on every lane, or exactly the idle ones.
    fn exec_before_spill(&self, step: usize) -> Option<u64> {
        let mut forces_all = false;
        for earlier in self.steps[..step].iter().rev() {
            if earlier
                .instruction
                .writes(self.dialect)
                .any(|register| register == Reg::EXEC)
            {
                forces_all = earlier.instruction.text.ends_with(", -1");
                if !forces_all {
                    return None;
                } else if earlier.instruction.text.contains("saveexec") {
                    return Some(self.bits(earlier.exec).ones);
                }
            }
        }
        forces_all.then_some(0)
    }

    /// Every access but those of the instructions for shared memory, in order.
    pub fn accesses(&self) -> impl DoubleEndedIterator<Item = AccessRecord<'_>> {
        let steps = (0..self.steps.len()).filter(|&step| {
            let op = self.steps[step].instruction.memory.as_ref();
            op.is_some_and(|op| op.addressing != Addressing::Shared)
        });
        steps.filter_map(|step| self.access(step))
    }

    /// For each step, whether it is an access that no wait among the first `waits` steps covers.
    pub fn in_flight(&self, waits: usize) -> Vec<bool> {
        // How many more accesses, going backwards, may still be outstanding.
        let mut allowed = [u32::MAX; Counter::COUNT];
        let mut in_flight = vec![false; self.steps.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            let counts = step
                .instruction
                .waits
                .iter()
                .enumerate()
                .filter(|_| index < waits);
            for (counter, count) in counts.filter_map(|(counter, count)| Some((counter, (*count)?)))
            {
                // Scalar loads return in any order.
                if count == 0 || counter != Counter::Scalar as usize {
                    allowed[counter] = allowed[counter].min(count);
                }
            }
            if let Some(op) = &step.instruction.memory {
                let allowed = &mut allowed[op.counter as usize];
                in_flight[index] = *allowed > 0;
                *allowed = allowed.saturating_sub(1);
            }
        }
        in_flight
    }

    /// The words that the trace both reads and writes, which therefore cannot be read again.
    pub fn rewritten_words(&self) -> HashSet<u64> {
        let words = |reads: bool| {
            let accesses = self
                .accesses()
                .filter(|access| !access.is_local && (access.op.access == Access::Read) == reads);
            accesses
                .flat_map(|access| access.global_words().collect::<Vec<_>>())
                .collect::<HashSet<_>>()
        };
        &words(true) & &words(false)
    }

    /// The lanes of a store that may have written anywhere in the stack.
    fn scrambled_lanes(&self, access: &AccessRecord) -> u64 {
        match access.op.addressing {
            Addressing::Global | Addressing::Scalar | Addressing::Shared => 0,
            // Rereading already assumes that what is not known to have changed has not.
            Addressing::Flat if self.rereads() && !self.stack.looks_ahead() => 0,
            _ => access.unknown_lanes(),
        }
    }

    pub(super) fn restart_stack(&mut self) {
        let mut stack = self.stack.clone();
        stack.restart();
        for access in self
            .accesses()
            .filter(|access| access.op.access != Access::Read)
        {
            stack.foresee(None, 0, self.scrambled_lanes(&access));
            for (offset, lanes) in access.stack_offsets() {
                stack.foresee(Some(offset), access.op.size, lanes);
            }
        }
        self.stack = stack;
    }

    pub(super) fn perform_access(&mut self, step: usize) {
        let Some(access) = self.access(step) else {
            return;
        };
        let Some(Node::Access {
            data,
            result,
            before,
            ..
        }) = self.steps[step].nodes.last().cloned()
        else {
            return;
        };
        let loaded: Vec<_> = (0..before.len() as u32)
            .map(|word| self.load(&access, word, &data))
            .collect();
        let (exec, op, offsets) = (access.exec, access.op.clone(), access.stack_offsets());
        if op.access != Access::Read {
            self.stack.scramble(self.scrambled_lanes(&access));
            offsets
                .iter()
                .for_each(|&(offset, lanes)| self.store(&op, offset, lanes, exec, &data));
        }
        for (word, (column, before)) in loaded.iter().zip(before).enumerate() {
            let to = Term::Word(result + word);
            self.learn(to, column, exec.ones);
            self.keep(Term::Word(before), to, exec.zeros);
            let sources = offsets.iter().flat_map(|&(offset, lanes)| {
                let stored = self.stack.sources(offset.wrapping_add(4 * word as u32));
                stored.iter().map(move |&(id, its)| (id, its & lanes))
            });
            let sources: Vec<_> = sources.filter(|source| source.1 != 0).collect();
            if !sources.is_empty() {
                self.reloaded.insert(result + word, sources);
            }
        }
    }

    fn store(&mut self, op: &MemoryOp, offset: u32, lanes: u64, exec: Bits, data: &[Id]) {
        for (word, &source) in data.iter().enumerate() {
            let mut contents = self.values[source].column();
            contents.known &= if op.plain && op.access == Access::Write {
                exec.ones
            } else {
                0
            };
            self.stack.store(
                offset.wrapping_add(4 * word as u32),
                op.size.min(4),
                lanes,
                &contents,
                source,
            );
        }
    }

    /// One word of what a load returned.
    fn load(&self, access: &AccessRecord, word: u32, data: &[Id]) -> Column {
        let op = access.op;
        let looks_ahead = self.stack.looks_ahead();
        let adds_zero = || {
            data.iter().all(|&id| {
                access.exec.ones & !self.values[id].column().matching(|value| value == 0) == 0
            })
        };
        let repeatable = op.access == Access::Read || looks_ahead && (op.idempotent || adds_zero());
        if !op.plain || !repeatable {
            return Column::UNKNOWN;
        }
        let size = op.size.min(4);
        let mut last = None;
        let lanes = access.addresses.known | access.dropped;
        Column::collect(access.exec.ones & lanes, |lane| {
            if access.dropped >> lane & 1 != 0 {
                return Some(0);
            }
            let space =
                Space::of(access.addresses.values[lane].wrapping_add_signed(op.distance(word)));
            let value = match space {
                Space::Private(offset) => match self.stack.load(offset, size, lane) {
                    Contents::Stored(value) => Some(value),
                    Contents::Current => self.memory.read(space, size, lane),
                    Contents::Unknown => None,
                },
                Space::Shared(_) if self.rereads() => self.memory.read(space, size, lane),
                Space::Shared(_) => None,
                Space::Global(address) => match last {
                    Some((same, value)) if same == address => value,
                    _ => last.insert((address, self.load_global(address, size))).1,
                },
            }?;
            Some(extended(value, op.size, op.signed))
        })
    }

    fn load_global(&self, address: u64, size: u32) -> Option<u64> {
        let reread = self
            .reread_except
            .as_ref()
            .is_some_and(|changed| !changed.contains(&(address / 4)));
        (reread || self.memory.is_constant(address))
            .then(|| self.memory.read(Space::Global(address), size, 0))?
    }
}

/// Whether an offset is past the limit of a descriptor of plain bytes, by which Triton and rocBLAS
/// mask their lanes. From gfx10, the top of the last word chooses that check (ROCr `registers.h`).
fn is_dropped(descriptor: [Bits; 4], offset: u64, dialect: Dialect) -> Option<bool> {
    let [_, high, records, flags] = descriptor.map(Bits::value);
    let counts_bytes = high? >> 16 == 0 && (!dialect.rdna || flags? >> 28 & 3 == 3);
    Some(counts_bytes && offset & 0xffff_ffff >= records?)
}

/// The address through a descriptor that is not swizzled. Past its records it counts as unknown,
/// since the rule for that differs between families.
fn buffer_address(
    descriptor: [Bits; 4],
    offset: u64,
    scalar_offset: u64,
    index: u64,
) -> Option<u64> {
    let [low, high, records, flags] = descriptor.map(Bits::value);
    let (high, stride) = (high?, high? >> 16 & 0x3fff);
    let position = if stride == 0 {
        offset & 0xffff_ffff
    } else {
        index
    };
    let plain = high >> 30 == 0 && flags? & ADD_THREAD_ID == 0;
    let base = low? | (high & 0xffff) << 32;
    (plain && position < records?)
        .then(|| base + scalar_offset + index * stride + (offset & 0xffff_ffff))
}
