//! What a load from global memory gives, where that memory can be trusted.

use std::ops::Range;

use rocr_debug_emulate::instruction::{Access, Instruction, MemoryOp};

use crate::algebra::{Form, Table};
use crate::formula::Number;
use crate::launch::Readable;
use crate::span::{Int, Span};
use crate::thread::values::{CellId, Leaf, Tag};
use crate::thread::{Base, Pointer, Thread};
use crate::unknown::{Doubt, Reason};

const MAX_TABLE_BYTES: Int = 64 << 20;
const MAX_LISTED_POINTERS: usize = 4096;

fn little_endian(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Whether a load asks for what other threads or the host write meanwhile.
fn is_volatile(text: &str) -> bool {
    let has = |flag| text.split(' ').any(|it| it == flag);
    has("glc") && !has("slc") || has("sc0") || has("sc1") || text.contains("scope:")
}

impl Thread<'_> {
    /// The words in their order. One stands for all that are unknown.
    pub(super) fn load(
        &mut self,
        instruction: &Instruction,
        op: &MemoryOp,
        address: Form,
        tag: Tag,
    ) -> Vec<CellId> {
        let site = Doubt::site(instruction.address);
        if op.result.is_none() {
            return Vec::new();
        } else if op.access == Access::Atomic || is_volatile(&instruction.text) {
            self.has_acquired = true;
            return vec![self.values.unknown(Reason::OtherThreads)];
        }
        let (rests_on, size) = (self.values.rests_on, op.size.min(4));
        let word = |word: u32| {
            let address = address.plus(4 * Int::from(word));
            self.values.rests_on = rests_on;
            let leaf = match address.value() {
                Some(address) => self.word_at(address as u64, size, site),
                None => self.entry_at(address, tag, size, site),
            };
            let leaf = match leaf {
                Leaf::Number(..) if !op.plain => Leaf::Unknown(Reason::Instruction.into()),
                Leaf::Number(form, _) if size < 4 => {
                    Leaf::number(Number(8 * size, op.signed).of(&mut self.values.algebra, form))
                }
                _ => leaf,
            };
            self.values.leaf(leaf)
        };
        (0..op.size.div_ceil(4)).map(word).collect()
    }

    /// Memory that kernels can write is read only for a site that has turned out to matter.
    fn readable(&self, address: u64, is_fixed: bool, site: Doubt) -> Result<Readable, Doubt> {
        let readable = self.plan.world.readable(address).ok_or(Reason::Data)?;
        if self.plan.distrusted.contains(&readable.range)
            || self.has_acquired && !readable.is_constant
        {
            Err(Reason::OtherThreads.into())
        } else if readable.is_constant && is_fixed || self.plan.refined.covers(site) {
            Ok(readable)
        } else {
            Err(site)
        }
    }

    fn read(&mut self, readable: &Readable, range: Range<u64>) -> Option<Vec<u8>> {
        (range.start >= readable.range.start && range.end <= readable.range.end).then_some(())?;
        let read = (range.clone(), readable.range.clone());
        if !readable.is_constant && !self.trusted.contains(&read) {
            self.trusted.push(read);
        }
        self.plan.world.read(range)
    }

    pub(in crate::thread) fn word_at(&mut self, address: u64, size: u32, site: Doubt) -> Leaf {
        let readable = match self.readable(address, true, site) {
            Ok(readable) => readable,
            Err(doubt) => return Leaf::Unknown(doubt),
        };
        let Some(bytes) = self.read(&readable, address..address + u64::from(size)) else {
            return Leaf::Unknown(Reason::Data.into());
        };
        self.note_argument(address);
        let whole = (size == 4 && address + 8 <= readable.range.end)
            .then(|| self.plan.world.read(address..address + 8));
        let pointer = whole.flatten().map(|it| little_endian(&it));
        let tag = match pointer.filter(|&it| self.plan.world.is_pointer(address, it)) {
            Some(value) => {
                self.bases.insert(
                    Tag::of(address),
                    Base::One(Pointer {
                        value,
                        source: Some(address),
                    }),
                );
                Tag::of(address)
            }
            None => Tag::NONE,
        };
        let word = Form::constant(little_endian(&bytes).into());
        Leaf::Number(self.values.algebra.congruent(word, 32), tag)
    }

    /// A word of a table, at an index that rests on the thread or the turn.
    fn entry_at(&mut self, address: Form, tag: Tag, size: u32, site: Doubt) -> Leaf {
        let within = match self.bases.get(&tag) {
            Some(Base::One(pointer)) => pointer.value,
            Some(Base::Own) => self.plan.launch.arguments.start,
            // In a loop that is being surveyed, the pointer is not known yet.
            _ => return Leaf::Unknown(site | self.loops),
        };
        // A shifted pointer lies outside its table.
        let span = self.values.algebra.span(address);
        let is_reached = |it: Readable| {
            span.meet(Span::new(
                it.range.start.into(),
                Int::from(it.range.end) - 1,
            ))
            .is_some()
        };
        let within = if self.plan.world.readable(within).is_some_and(is_reached) {
            within
        } else {
            span.low as u64
        };
        let readable = match self.readable(within, false, site) {
            Ok(readable) => readable,
            Err(doubt) => return Leaf::Unknown(doubt),
        };
        let doubt = self.values.algebra.uses(address).doubt;
        if doubt != Doubt::NONE {
            return Leaf::Unknown(doubt);
        }
        let Some((table, index)) = self.table(&readable, address, size) else {
            return Leaf::Unknown(Reason::Data.into());
        };
        if tag == Tag::OWN {
            let arguments = self.plan.launch.arguments.clone();
            arguments.step_by(4).for_each(|it| self.note_argument(it));
        }
        let entry = self.values.algebra.entry(table, index);
        let tag = (size == 4)
            .then(|| self.listed(&readable, address, entry))
            .flatten();
        Leaf::Number(entry, tag.unwrap_or_default())
    }

    /// The first and the last value of an address's node at which so many bytes can be read, and
    /// the bytes from the lower of those addresses on.
    fn reach(
        &mut self,
        readable: &Readable,
        address: Form,
        size: u32,
    ) -> Option<(Span, Range<u64>)> {
        let starts = Span::new(
            readable.range.start.into(),
            Int::from(readable.range.end) - Int::from(size),
        );
        let nodes = starts.plus(Span::only(-address.offset)).over(address.scale);
        let nodes = nodes.meet(self.values.algebra[address.node].span)?;
        let span = Some(address.span(nodes)).filter(|it| it.width() < MAX_TABLE_BYTES)?;
        Some((nodes, span.low as u64..span.high as u64 + u64::from(size)))
    }

    /// The values at each address that can be read, in the order of its node.
    fn column(
        &mut self,
        readable: &Readable,
        address: Form,
        size: u32,
    ) -> Option<(Form, Vec<(u64, u64)>)> {
        let (nodes, range) = self.reach(readable, address, size)?;
        let bytes = self.read(readable, range.clone())?;
        let value = |node: Int| {
            let at = (address.scale * node + address.offset) as u64;
            (
                at,
                little_endian(&bytes[(at - range.start) as usize..][..size as usize]),
            )
        };
        Some((
            Form::of(address.node).plus(-nodes.low),
            (nodes.low..=nodes.high).map(value).collect(),
        ))
    }

    fn table(&mut self, readable: &Readable, address: Form, size: u32) -> Option<(Table, Form)> {
        if let Some(known) = self.tables.get(&(address, size)) {
            return known.clone();
        }
        let table = self.column(readable, address, size).map(|(index, column)| {
            self.steps += column.len() / 64;
            (
                Table::new(column.iter().map(|it| it.1 as i32).collect()),
                index,
            )
        });
        self.tables.insert((address, size), table.clone());
        table
    }

    /// The tag for the low words of a table of pointers.
    fn listed(&mut self, readable: &Readable, address: Form, low: Form) -> Option<Tag> {
        let (nodes, _) = self.reach(readable, address, 8)?;
        (address.scale % 8 == 0 && nodes.width() < MAX_LISTED_POINTERS as Int).then_some(())?;
        let (index, column) = self.column(readable, address, 8)?;
        column
            .iter()
            .find(|it| self.plan.world.is_pointer(it.0, it.1))?;
        let (table, at) = self.table(readable, address.plus(4), 4)?;
        let high = Leaf::number(self.values.algebra.entry(table, at));
        let (value, _) = self
            .values
            .pair([Leaf::number(low), high])
            .as_number()
            .ok()?;
        let all = column
            .iter()
            .map(|&(source, value)| Pointer {
                value,
                source: Some(source),
            })
            .collect();
        let tag = Tag::of(self.bases.len() as u64 + 16);
        self.bases.insert(tag, Base::Listed { value, index, all });
        Some(tag)
    }
}
