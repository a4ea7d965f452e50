//! The threads' stacks along a trace, where unoptimised code keeps everything.

use std::collections::BTreeMap;

use super::{Column, Id, StackAtStart, lanes_of};

/// The last store to one offset.
#[derive(Clone)]
struct Slot {
    size: u32,
    /// The lanes that have stored here, or may have.
    written: u64,
    contents: Column,
    /// The values stored, each with the lanes that still hold it.
    sources: Vec<(Id, u64)>,
}

/// What a load finds in one lane.
pub(super) enum Contents {
    Stored(u64),
    /// Whatever memory holds now.
    Current,
    Unknown,
}

#[derive(Clone)]
pub(super) struct Stack {
    at_start: StackAtStart,
    slots: BTreeMap<u32, Slot>,
    /// The lanes that have stored to an offset that is not known.
    scrambled: u64,
    /// For each word that the whole trace may write, the lanes.
    written_ever: BTreeMap<u32, u64>,
    scrambled_ever: u64,
}

impl Stack {
    pub fn new(at_start: StackAtStart) -> Self {
        Self {
            at_start,
            slots: BTreeMap::new(),
            scrambled: 0,
            written_ever: BTreeMap::new(),
            scrambled_ever: 0,
        }
    }

    /// Whether memory, as it is now, is where the trace starts from.
    pub fn looks_ahead(&self) -> bool {
        self.at_start == StackAtStart::Current
    }

    /// Forgets all stores, before a sweep.
    pub fn restart(&mut self) {
        *self = Self::new(self.at_start);
    }

    /// Notes, before a sweep, that some step may write these bytes; anywhere if `offset` is none.
    pub fn foresee(&mut self, offset: Option<u32>, size: u32, lanes: u64) {
        let Some(offset) = offset else {
            self.scrambled_ever |= lanes;
            return;
        };
        for word in offset / 4..=offset.saturating_add(size - 1) / 4 {
            *self.written_ever.entry(word).or_default() |= lanes;
        }
    }

    /// A store to an unknown offset.
    pub fn scramble(&mut self, lanes: u64) {
        if lanes != 0 {
            self.scrambled |= lanes;
            self.slots
                .values_mut()
                .for_each(|slot| slot.contents.known &= !lanes);
        }
    }

    /// A store of at most a word. Of `lanes`, those unknown in `contents` lose what they held.
    pub fn store(&mut self, offset: u32, size: u32, lanes: u64, contents: &Column, source: Id) {
        for (&start, slot) in self
            .slots
            .range_mut(offset.saturating_sub(3)..=offset.saturating_add(size - 1))
        {
            if start.saturating_add(slot.size) > offset {
                slot.contents.known &= !lanes;
            }
        }
        let empty = || Slot {
            size,
            written: 0,
            contents: Column::UNKNOWN,
            sources: Vec::new(),
        };
        let slot = self.slots.entry(offset).or_insert_with(empty);
        if slot.size != size {
            slot.contents.known = 0;
            slot.size = slot.size.max(size);
        }
        slot.written |= lanes;
        slot.sources.retain_mut(|(_, its)| {
            *its &= !lanes;
            *its != 0
        });
        slot.sources.push((source, lanes));
        if slot.size == size {
            lanes_of(lanes & contents.known)
                .for_each(|lane| slot.contents.set(lane, contents.values[lane]));
        }
    }

    /// The values last stored at an offset, each with its lanes.
    pub fn sources(&self, offset: u32) -> &[(Id, u64)] {
        self.slots.get(&offset).map_or(&[], |slot| &slot.sources)
    }

    /// A load of at most a word.
    pub fn load(&self, offset: u32, size: u32, lane: usize) -> Contents {
        if let Some(value) = self
            .slots
            .get(&offset)
            .filter(|slot| slot.size >= size)
            .and_then(|slot| slot.contents.get(lane))
        {
            return Contents::Stored(value);
        }
        let last = offset.saturating_add(size - 1);
        let changed = match self.at_start {
            StackAtStart::Unknown => u64::MAX,
            StackAtStart::Current => {
                let nearby = self.slots.range(offset.saturating_sub(3)..=last);
                let overlapping =
                    nearby.filter(|(start, slot)| start.saturating_add(slot.size) > offset);
                overlapping.fold(self.scrambled, |lanes, (_, slot)| lanes | slot.written)
            }
            StackAtStart::CurrentUnlessWritten => self
                .written_ever
                .range(offset / 4..=last / 4)
                .fold(self.scrambled_ever, |lanes, word| lanes | word.1),
        };
        if changed >> lane & 1 == 0 {
            Contents::Current
        } else {
            Contents::Unknown
        }
    }
}
