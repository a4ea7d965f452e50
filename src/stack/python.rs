//! Python stacks, cheap enough to take at every launch and for every tensor.
//!
//! A stack is recognised by a hash of its frames' instructions. A new one is put into words at
//! once, while its code objects are sure to be alive.

mod interpreter;
mod layout;
mod lines;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::sync::OnceCell;
use rocr_debug_snapshot::{HostStack, Missing, PythonFrame, PythonLines};
use rustc_hash::FxHashMap;

use super::module_list;
use super::walks::{SHARED_BUDGET, THREAD_ALLOWANCE};
use crate::sys::allocator;
use crate::sys::boundary::aside;
use interpreter::{Frame, Grave, Interpreter};

/// A stack's share of the containers, and an instruction's.
const OVERHEAD: [usize; 2] = [160, 32];

static INTERPRETER: OnceCell<Interpreter> = OnceCell::new();
static REFUSAL: OnceCell<String> = OnceCell::new();
static BYTES_IN_ALL_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Looks for an interpreter, which a hook must not.
pub fn prepare() {
    if INTERPRETER.get().is_none() {
        match Interpreter::find() {
            Some(Ok(found)) => _ = INTERPRETER.set(found),
            Some(Err(why)) => _ = REFUSAL.set(why),
            None => {}
        }
    }
}

/// The lines that the stacks taken so far refer to.
pub fn lines(missing: &mut Vec<Missing>) -> PythonLines {
    missing.extend(REFUSAL.get().map(|why| Missing::new("Python stacks", why)));
    let (lines, gap) = INTERPRETER.get().map(|_| lines::all()).unwrap_or_default();
    missing.extend(gap);
    lines
}

struct Known {
    /// None if there was no room for its lines.
    stack: Option<HostStack>,
    /// Its address is part of the hash, and so must not go to another.
    _native: Option<HostStack>,
    graves: Box<[Grave]>,
    /// The sum of their deaths.
    deaths: u32,
    /// [`Grave::all_deaths`] when that sum was last compared.
    checked: u64,
}

impl Known {
    #[inline]
    fn still_holds(&mut self) -> bool {
        let now = Grave::all_deaths();
        let holds = self.checked == now || deaths(&self.graves) == self.deaths;
        if holds {
            self.checked = now;
        }
        holds
    }
}

fn deaths(graves: &[Grave]) -> u32 {
    (graves.iter()).fold(0, |sum, it| sum.wrapping_add(it.deaths()))
}

/// The Python stacks that one thread has been on.
#[derive(Default)]
pub struct PythonStacks {
    known: FxHashMap<u64, Known>,
    /// For an instruction, its code's grave, the deaths there, and its line, which is slow to find.
    lines: FxHashMap<u64, (Grave, u32, u32)>,
    bytes: usize,
}

impl PythonStacks {
    /// The native stack, if one is given, followed by the thread's Python frames. None without any.
    #[inline]
    pub fn capture(&mut self, native: Option<&HostStack>) -> Option<&HostStack> {
        self.read(INTERPRETER.get()?, native)
    }

    /// Not inlined, so that a program without Python does not pay for saving its registers.
    #[inline(never)]
    fn read(&mut self, python: &Interpreter, native: Option<&HostStack>) -> Option<&HostStack> {
        let frames = python.frames()?;
        let seed = native.map_or(0, |it| Arc::as_ptr(it).addr() as u64);
        let hash = (frames.clone()).fold(mix(0, seed), |hash, it| mix(hash, it.key()));
        if !self.known.get_mut(&hash).is_some_and(Known::still_holds) {
            aside(|| self.learn(hash, native, &frames.collect::<Vec<_>>()))?;
        }
        self.known.get(&hash)?.stack.as_ref()
    }

    #[cold]
    fn learn(&mut self, hash: u64, native: Option<&HostStack>, frames: &[Frame]) {
        let is_over_budget = BYTES_IN_ALL_THREADS.load(Ordering::Relaxed) > SHARED_BUDGET;
        if is_over_budget && self.bytes > THREAD_ALLOWANCE || allocator::check().is_err() {
            *self = Self::default();
        }
        let (checked, lines_before) = (Grave::all_deaths(), self.lines.len());
        let graves: Box<[_]> = frames.iter().filter_map(|it| it.grave()).collect();
        let stack: Option<HostStack> = self.words(frames).map(|words| {
            let native = native.map_or(&[][..], |it| it);
            native.iter().copied().chain(words).collect()
        });
        (stack.iter().filter(|_| native.is_some())).for_each(module_list::keep_for);
        let bytes = OVERHEAD[0]
            + stack.as_deref().map_or(0, size_of_val)
            + OVERHEAD[1] * (self.lines.len() - lines_before);
        self.bytes += bytes;
        BYTES_IN_ALL_THREADS.fetch_add(bytes, Ordering::Relaxed);
        let known = Known {
            stack,
            _native: native.cloned(),
            deaths: deaths(&graves),
            graves,
            checked,
        };
        self.known.insert(hash, known);
    }

    fn words(&mut self, frames: &[Frame]) -> Option<impl Iterator<Item = u64> + use<>> {
        let mut found: Vec<PythonFrame> = Vec::new();
        for frame in frames {
            if let Some(grave) = frame.grave() {
                let line = self.line(*frame, grave)?;
                let is_entry = frame.is_entry();
                found.push(PythonFrame { line, is_entry });
            } else if let Some(last) = found.last_mut() {
                last.is_entry |= frame.is_marker() || frame.is_entry();
            }
        }
        (!found.is_empty()).then(|| found.into_iter().map(PythonFrame::pack))
    }

    fn line(&mut self, frame: Frame, grave: Grave) -> Option<u32> {
        let deaths = grave.deaths();
        match self.lines.get(&frame.key()) {
            // Code that starts at another address may have an instruction at the same one.
            Some(&(known, then, line)) if (known, then) == (grave, deaths) => Some(line),
            _ => {
                let line = lines::number(&frame.place()?)?;
                self.lines.insert(frame.key(), (grave, deaths, line));
                Some(line)
            }
        }
    }
}

impl Drop for PythonStacks {
    fn drop(&mut self) {
        BYTES_IN_ALL_THREADS.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A folded multiplication, under which changes in two frames do not cancel out.
#[inline]
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}
