//! The process's list of the lines of Python that stacks have passed through.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use once_cell::sync::Lazy;
use rocr_debug_snapshot::{Missing, PythonLine, PythonLines};

use super::interpreter::Place;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};
use crate::sys::{allocator, clock};

/// Entries are never removed, since a stack may outlive its code. This holds some 200,000 lines.
const MAX_BYTES: usize = 16 << 20;
/// An entry's share of the containers.
const OVERHEAD: usize = 72;

static LINES: Lazy<Mutex<Lines>> = Lazy::new(Mutex::default);

#[derive(Default)]
struct Lines {
    names: Numbered<Arc<str>>,
    lines: Numbered<PythonLine>,
    bytes: usize,
    has_refused: bool,
}

#[derive(Default)]
struct Numbered<T> {
    all: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn number(&mut self, item: T, size: usize, bytes: &mut usize) -> Option<u32> {
        if let Some(&number) = self.numbers.get(&item) {
            return Some(number);
        }
        *bytes = Some(*bytes + size + OVERHEAD).filter(|&total| total <= MAX_BYTES)?;
        allocator::check().ok()?;
        self.all.try_reserve(1).ok()?;
        self.numbers.try_reserve(1).ok()?;
        let number = self.all.len() as u32;
        self.all.push(item.clone());
        self.numbers.insert(item, number);
        Some(number)
    }
}

impl Lines {
    fn number(&mut self, place: &Place) -> Option<u32> {
        let mut name = |text: &str| self.names.number(text.into(), text.len(), &mut self.bytes);
        let line = PythonLine {
            function: name(&place.function)?,
            file: name(&place.file)?,
            line: place.line,
            definition: place.definition,
        };
        self.lines.number(line, 0, &mut self.bytes)
    }
}

/// A place's index in the list; none once that is full.
pub fn number(place: &Place) -> Option<u32> {
    let mut lines = lock(&LINES);
    let number = lines.number(place);
    lines.has_refused |= number.is_none();
    number
}

/// The list so far, and why it lacks lines, if it does.
pub fn all() -> (PythonLines, Option<Missing>) {
    let Some(lines) = lock_within(&LINES, HOOK_LOCK_LIMIT) else {
        return Default::default();
    };
    let names = allocator::collect(lines.names.all.iter().map(|it| it.to_string()));
    let all = PythonLines {
        names: names.unwrap_or_default(),
        lines: allocator::collect(lines.lines.all.iter().copied()).unwrap_or_default(),
        started_ns: clock::process_start().map_or(0, |it| it.as_nanos() as u64),
    };
    let why = "the program has used the GPU from more lines than the agent has room for";
    let full = (lines.has_refused).then(|| Missing::new("the newest Python stacks", why));
    (all, full)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_still_finds_what_it_has() {
        let place = |line| Place {
            function: "step".into(),
            file: format!("<generated {line:4000}>"),
            line: Some(line),
            definition: None,
        };
        let mut lines = Lines::default();
        let count = (0..).take_while(|&it| lines.number(&place(it)) == Some(it));
        let count = count.count();
        assert!((MAX_BYTES / 4300..MAX_BYTES / 4000).contains(&count));
        assert_eq!(lines.number(&place(7)), Some(7));
    }
}
