//! `--touched`: how far waves have reached into each buffer, for tests to hold `--check` against.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::json;

use super::bus::Bus;
use super::truth::{append, hex};

struct Reach {
    /// The byte after the last that was touched, by the start of its mapping.
    ends: BTreeMap<u64, u64>,
    unwritten: BTreeSet<u64>,
}

fn reach() -> MutexGuard<'static, Reach> {
    static REACH: Mutex<Reach> = Mutex::new(Reach {
        ends: BTreeMap::new(),
        unwritten: BTreeSet::new(),
    });
    REACH.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub fn note(bus: &Bus, address: u64, size: usize) {
    if bus.machine.touched.is_some()
        && let Some((mapping, _)) = bus.memory.mapping(address)
    {
        let (mut reach, end) = (reach(), address + size as u64);
        if reach
            .ends
            .get(&mapping.start)
            .is_none_or(|&known| known < end)
        {
            reach.ends.insert(mapping.start, end);
            reach.unwritten.insert(mapping.start);
        }
    }
}

/// Lists the mappings into which waves have reached further since the last call.
pub fn write(bus: &Bus) {
    if let Some(path) = &bus.machine.touched {
        let mut reach = reach();
        let starts = std::mem::take(&mut reach.unwritten).into_iter();
        append(
            bus,
            path,
            starts.map(|start| json!({"start": hex(start), "end": hex(reach.ends[&start])})),
        );
    }
}
