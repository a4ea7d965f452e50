//! The process's list of the modules that stacks refer to by number.
//!
//! A stack may outlive its modules, and a library that is loaded again at another address is
//! another module. So a number is given out again once no thread and no living stack has it.

use std::sync::{Arc, Mutex, Weak};

use once_cell::sync::Lazy;
use rocr_debug_snapshot::{HostAddress, HostModule, HostStack};
use rustc_hash::FxHashMap;

use crate::sys::allocator;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};

/// Frames in modules beyond this many are given as bare addresses.
const MAX_MODULES: usize = 65_000;
/// The least growth between two searches for what is no longer used.
const STEP: usize = 128;

static LIST: Lazy<Mutex<List>> = Lazy::new(Mutex::default);

/// A module's place in [`modules`], which stays its own while this is held.
pub type Number = Arc<u16>;

#[derive(Default)]
struct List {
    numbers: FxHashMap<HostModule, Number>,
    free: Vec<u16>,
    /// How many more modules may come before the next sweep.
    until_sweep: usize,
    stacks: Vec<Weak<[u64]>>,
    /// The count of `stacks` at which the dead ones are dropped.
    prune_at: usize,
}

impl List {
    fn places(&self) -> usize {
        self.numbers.len() + self.free.len()
    }

    fn number(&mut self, module: HostModule) -> Option<Number> {
        if let Some(known) = self.numbers.get(&module) {
            return Some(Arc::clone(known));
        }
        if self.until_sweep == 0 {
            self.sweep();
        }
        self.until_sweep -= 1;
        self.numbers.try_reserve(1).ok()?;
        let next = Some(self.places()).filter(|&it| it < MAX_MODULES);
        let number = Arc::new(self.free.pop().or(next.map(|it| it as u16))?);
        self.numbers.insert(module, Arc::clone(&number));
        Some(number)
    }

    fn sweep(&mut self) {
        let mut in_stacks = vec![false; self.places()];
        for stack in self.stacks.iter().filter_map(Weak::upgrade) {
            for module in stack
                .iter()
                .filter_map(|&it| HostAddress::unpack(it).module)
            {
                // Python's frames have a number beyond all modules.
                if let Some(is_used) = in_stacks.get_mut(usize::from(module)) {
                    *is_used = true;
                }
            }
        }
        let is_unused = |_: &_, number: &mut Number| {
            Arc::strong_count(number) == 1 && !in_stacks[usize::from(**number)]
        };
        let unused = self.numbers.extract_if(is_unused);
        self.free.extend(unused.map(|(_, number)| *number));
        self.until_sweep = STEP.max(self.numbers.len() / 8);
    }

    fn watch(&mut self, stack: &HostStack) {
        if self.stacks.len() >= self.prune_at {
            self.stacks.retain(|it| it.strong_count() != 0);
            self.prune_at = self.stacks.len() + STEP.max(self.stacks.len() / 8);
        }
        self.stacks.push(Arc::downgrade(stack));
    }
}

/// None once the list is full.
pub fn number(module: HostModule) -> Option<Number> {
    lock(&LIST).number(module)
}

/// Keeps the numbers of a new stack's modules for as long as it lives. The caller still holds them,
/// or a stack that has them.
pub fn keep_for(stack: &HostStack) {
    lock(&LIST).watch(stack);
}

/// The modules by their numbers, for the stacks that the caller holds.
pub fn modules() -> Vec<HostModule> {
    let copy = || {
        let list = lock_within(&LIST, HOOK_LOCK_LIMIT)?;
        let mut all = allocator::collect((0..list.places()).map(|_| HostModule::default())).ok()?;
        for (module, number) in &list.numbers {
            allocator::check().ok()?;
            all[usize::from(**number)] = module.clone();
        }
        Some(all)
    };
    copy().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_module_while_it_is_used_and_the_list_stays_short() {
        let (mut list, mut random) = (List::default(), fastrand::Rng::with_seed(1));
        let module = |load_bias| HostModule {
            load_bias,
            ..HostModule::default()
        };
        let held = list.number(module(u64::MAX)).unwrap();
        let mut alive: Vec<HostStack> = Vec::new();
        for address in 0..2 * MAX_MODULES as u64 {
            let number = list.number(module(address)).unwrap();
            let module = Some(*number);
            alive.push([HostAddress { address, module }.pack()].into());
            list.watch(&alive[alive.len() - 1]);
            if alive.len() > 300 {
                alive.swap_remove(random.usize(10..300));
            }
        }
        for HostAddress {
            address,
            module: number,
        } in alive.iter().map(|it| HostAddress::unpack(it[0]))
        {
            assert_eq!(Some(*list.numbers[&module(address)]), number);
        }
        assert_eq!(list.numbers[&module(u64::MAX)], held);
        assert!(list.places().max(list.stacks.len()) < 300 + 2 * STEP);
    }
}
