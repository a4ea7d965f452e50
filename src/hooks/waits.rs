//! Hooks on the calls that wait for a signal.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicI64, Ordering};

use crate::hsa::sys::{hsa_signal_t, hsa_signal_value_t as Value};
use crate::hsa::table::core_slot;
use crate::hsa::{Hook, Table};
use crate::ledger::waits::waiting;

type Wait = unsafe extern "C" fn(hsa_signal_t, u32, Value, u64, u32) -> Value;

/// The call comes in two memory orders.
static WAITS: [Hook<Wait>; 2] = [const { Hook::new() }; 2];

pub fn install(table: &Table) {
    table.hook(core_slot!(hsa_signal_wait_relaxed_fn), &WAITS[0], wait::<0>);
    table.hook(
        core_slot!(hsa_signal_wait_scacquire_fn),
        &WAITS[1],
        wait::<1>,
    );
}

unsafe extern "C" fn wait<const ORDER: usize>(
    signal: hsa_signal_t,
    condition: u32,
    value: Value,
    timeout: u64,
    manner: u32,
) -> Value {
    // SAFETY: the hook is installed, and the arguments are the caller's.
    let forward = || unsafe { WAITS[ORDER].previous()(signal, condition, value, timeout, manner) };
    // SAFETY: the caller passes a signal, which the runtime is about to read too.
    match timeout == 0 || unsafe { is_satisfied(signal, condition, value) } {
        true => forward(),
        false => waiting(signal.handle, forward),
    }
}

/// Whether a wait will return at once, and so needs no stack.
///
/// # Safety
/// The handle is null, or the address of an `amd_signal_t`.
unsafe fn is_satisfied(signal: hsa_signal_t, condition: u32, wanted: Value) -> bool {
    if signal.handle == 0 {
        return false;
    }
    let words = std::ptr::with_exposed_provenance::<AtomicI64>(signal.handle as usize);
    // SAFETY: the caller's promise. The value is the second word, and is only changed atomically.
    let value = unsafe { &*words.add(1) }.load(Ordering::Relaxed);
    // In the order of `hsa_signal_condition_t`.
    let outcomes = [
        value == wanted,
        value != wanted,
        value < wanted,
        value >= wanted,
    ];
    outcomes.get(condition as usize) == Some(&true)
}
