//! Hooks on the calls that wait for a signal.
#![allow(unsafe_code)]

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
    match timeout {
        0 => forward(),
        _ => waiting(signal.handle, forward),
    }
}
