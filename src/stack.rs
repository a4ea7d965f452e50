//! Host stacks of code built without frame pointers, cheap enough to take at every launch.
//!
//! Each thread has an [`Unwinder`] of its own. A stack that the thread has been on before is
//! recognised by rereading a few of its words, with no lock, allocation or system call. A new one
//! is walked with unwind rules that are cached by return address. That takes more stack than the
//! thread may have, and so runs on one of ours.

mod image;
mod module_list;
mod modules;
mod python;
mod reader;
mod rules;
#[cfg(test)]
mod tests;
mod walks;

use rocr_debug_snapshot::{HostAddress, HostStack};
use rustc_hash::FxHashMap;

use crate::sys::allocator;
use crate::sys::boundary::aside;
pub use module_list::modules;
pub use modules::watch_modules;
use modules::{KnownModules, ModuleKey};
use python::PythonStacks;
pub use python::lines as python_lines;
use reader::{Registers, StackMemory};
use rules::{Base, Rule};
use walks::{Check, Walk, Walks};

/// The innermost frames are kept. HIP's own take about ten, and PyTorch's up to sixty.
const MAX_FRAMES: usize = 96;
/// Our own frames, which are walked and not kept, are few unless the build is unoptimised.
const MAX_OWN_FRAMES: usize = 32;
const MAX_SITES: usize = 8192;

/// Does the lookups that a hook must not. Without it stacks are slower, and lack Python's frames.
pub fn prepare() {
    modules::prepare();
    python::prepare();
}

/// What is known of one return address.
#[derive(Clone, Copy)]
struct Site {
    module: ModuleKey,
    /// `None` in the outermost frame, and in code without unwind tables.
    rule: Option<Rule>,
}

/// One thread's means of taking its stack.
pub struct Unwinder {
    memory: StackMemory,
    modules: KnownModules,
    sites: FxHashMap<u64, Site>,
    walks: Walks,
    python: PythonStacks,
}

impl Unwinder {
    /// An unwinder for the calling thread, and for no other.
    pub fn new() -> Self {
        Self {
            memory: StackMemory::of_this_thread(),
            modules: KnownModules::new(),
            sites: FxHashMap::default(),
            walks: Walks::default(),
            python: PythonStacks::default(),
        }
    }

    /// The calling thread's stack, without this library's frames; `None` after a bug.
    #[inline(never)]
    pub fn capture(&mut self) -> Option<&HostStack> {
        // The frame pointer is left on the stack, where a walk can check it like any saved one.
        let mut registers = Registers::default();
        registers.fill();
        self.memory.enter(registers.sp);
        let known = self.walks.find(registers.sp, &mut self.memory);
        let index = match known {
            Some(index) if self.modules.still_loaded(&self.walks[index].unloadable) => index,
            _ => self.learn_aside(&registers, known.is_some())?,
        };
        let native = &self.walks[index].stack;
        Some(self.python.capture(Some(native)).unwrap_or(native))
    }

    /// The calling thread's Python frames alone, if it has any. They cost a part of a whole stack.
    #[inline]
    pub fn capture_python(&mut self) -> Option<&HostStack> {
        self.python.capture(None)
    }

    #[cold]
    #[inline(never)]
    fn learn_aside(&mut self, registers: &Registers, stale: bool) -> Option<usize> {
        aside(|| self.learn(registers, stale))
    }

    fn learn(&mut self, registers: &Registers, stale: bool) -> usize {
        if stale || self.modules.is_cluttered() || allocator::check().is_err() {
            self.forget();
        }
        let mut walk = self.walk(registers);
        if !self.modules.still_loaded(&walk.unloadable) {
            self.forget();
            walk = self.walk(registers);
        }
        module_list::keep_for(&walk.stack);
        self.walks.insert(walk)
    }

    /// Drops all that was learned of code, because some of it has been unloaded, or to save memory.
    fn forget(&mut self) {
        self.modules.clear();
        self.sites.clear();
        self.walks.clear();
        self.python = PythonStacks::default();
    }

    fn walk(&mut self, registers: &Registers) -> Walk {
        let mut frames = Vec::with_capacity(MAX_FRAMES);
        let mut unloadable = Vec::new();
        let mut cursor = Cursor {
            pc: registers.pc,
            sp: registers.sp,
            fp: FramePointer::SavedAt((&raw const registers.fp).addr() as u64),
            checks: Vec::with_capacity(2 * MAX_FRAMES),
        };
        let mut own_module = None;
        for _ in 0..MAX_OWN_FRAMES + MAX_FRAMES {
            let site = self.site(cursor.pc);
            let key = site.map(|site| site.module);
            let own = *own_module.get_or_insert(key) == key && !cfg!(test);
            if !own {
                let module = key.and_then(|key| self.modules[key].number.as_deref().copied());
                let address = cursor.pc;
                frames.push(HostAddress { address, module }.pack());
                unloadable
                    .extend(key.filter(|&key| !self.modules[key].image.library.loaded_at_start));
            }
            let rule = site.and_then(|site| site.rule);
            let stepped = rule.and_then(|rule| cursor.step(rule, &mut self.memory));
            if stepped.is_none() || frames.len() == MAX_FRAMES {
                break;
            }
        }
        unloadable.sort_unstable();
        unloadable.dedup();
        let addresses = cursor.checks.iter().map(|check| check.address);
        Walk {
            sp: registers.sp,
            checks: cursor.checks.as_slice().into(),
            highest_address: addresses.max().unwrap_or(0),
            unloadable: unloadable.as_slice().into(),
            stack: frames.into(),
        }
    }

    fn site(&mut self, return_address: u64) -> Option<Site> {
        if let Some(site) = self.sites.get(&return_address) {
            return Some(*site);
        }
        // A call that never returns can be the last instruction of its function.
        let call = return_address - 1;
        let module = self.modules.containing(call)?;
        let rule = self.modules[module].image.rule_at(call);
        if self.sites.len() == MAX_SITES {
            self.sites.clear();
        }
        let site = Site { module, rule };
        self.sites.insert(return_address, site);
        Some(site)
    }
}

/// Most functions use `rbp` for ordinary data, so it is read only once a frame is based on it.
/// Otherwise every loop counter would make a stack look new.
#[derive(Clone, Copy)]
enum FramePointer {
    SavedAt(u64),
    Known(u64),
}

/// A position in a walk, and the words of the stack that led there.
struct Cursor {
    pc: u64,
    sp: u64,
    fp: FramePointer,
    checks: Vec<Check>,
}

impl Cursor {
    /// Moves to the caller. Each step goes up the stack, so a walk cannot loop.
    fn step(&mut self, rule: Rule, memory: &mut StackMemory) -> Option<()> {
        let base = match rule.base {
            Base::StackPointer => self.sp,
            Base::FramePointer | Base::Realigned => self.frame_pointer(memory)?,
        };
        let mut cfa = base.checked_add_signed(rule.offset.into())?;
        if rule.base == Base::Realigned {
            cfa = self.read(cfa, memory)?;
            self.fp = FramePointer::SavedAt(base);
        } else if let Some(offset) = rule.saved_frame_pointer {
            self.fp = FramePointer::SavedAt(cfa.checked_add_signed(offset.into())?);
        }
        if cfa <= self.sp {
            return None;
        }
        self.sp = cfa;
        self.pc = self.read(cfa - 8, memory)?;
        (self.pc != 0).then_some(())
    }

    fn frame_pointer(&mut self, memory: &mut StackMemory) -> Option<u64> {
        let value = match self.fp {
            FramePointer::SavedAt(address) => self.read(address, memory)?,
            FramePointer::Known(value) => value,
        };
        self.fp = FramePointer::Known(value);
        Some(value)
    }

    fn read(&mut self, address: u64, memory: &mut StackMemory) -> Option<u64> {
        let value = memory.read(address)?;
        self.checks.push(Check { address, value });
        Some(value)
    }
}
