//! Hooks on the calls that reserve packets and ring doorbells.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::checker;
use crate::hsa::sys::{hsa_queue_t, hsa_signal_t, hsa_signal_value_t};
use crate::hsa::table::core_slot;
use crate::hsa::{Hook, Table};
use crate::ledger::{launches, thread};
use crate::sys::boundary::contain;

type Store = unsafe extern "C" fn(hsa_signal_t, hsa_signal_value_t);
type Add = unsafe extern "C" fn(*const hsa_queue_t, u64) -> u64;
type Exchange = unsafe extern "C" fn(*const hsa_queue_t, u64, u64) -> u64;

/// Each call comes in several memory orders.
static STORES: [Hook<Store>; 2] = [const { Hook::new() }; 2];
static ADDS: [Hook<Add>; 4] = [const { Hook::new() }; 4];
static EXCHANGES: [Hook<Exchange>; 4] = [const { Hook::new() }; 4];

pub fn install(table: &Table) {
    macro_rules! hook {
        ($hooks:ident, $function:ident: $($order:literal $field:ident),+) => {
            $(table.hook(core_slot!($field), &$hooks[$order], $function::<$order>);)+
        };
    }
    hook!(STORES, store: 0 hsa_signal_store_relaxed_fn, 1 hsa_signal_store_screlease_fn);
    hook!(ADDS, add:
        0 hsa_queue_add_write_index_relaxed_fn,
        1 hsa_queue_add_write_index_scacquire_fn,
        2 hsa_queue_add_write_index_screlease_fn,
        3 hsa_queue_add_write_index_scacq_screl_fn);
    hook!(EXCHANGES, exchange:
        0 hsa_queue_cas_write_index_relaxed_fn,
        1 hsa_queue_cas_write_index_scacquire_fn,
        2 hsa_queue_cas_write_index_screlease_fn,
        3 hsa_queue_cas_write_index_scacq_screl_fn);
}

/// Kept this small so that a store to any other signal costs a test and a jump.
unsafe extern "C" fn store<const ORDER: usize>(signal: hsa_signal_t, value: hsa_signal_value_t) {
    // SAFETY: the hook is installed, and the arguments are the caller's.
    unsafe {
        let previous = STORES[ORDER].previous();
        if launches::may_be_doorbell(signal.handle) {
            ring(signal, value, previous);
        } else {
            previous(signal, value);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn ring(signal: hsa_signal_t, value: hsa_signal_value_t, previous: Store) {
    // SAFETY: the caller is storing to the signal, so it is valid.
    if let Some(log) = unsafe { launches::log_of(signal.handle) } {
        let check = |packets, thread: &_| {
            if checker::is_on() {
                checker::launched(log, packets, thread);
            }
        };
        contain(|| thread::with(|thread| log.ring(thread, value as u64, check)));
    }
    // SAFETY: the arguments are the caller's.
    unsafe { previous(signal, value) }
}

unsafe extern "C" fn add<const ORDER: usize>(queue: *const hsa_queue_t, count: u64) -> u64 {
    // SAFETY: the hook is installed, and the arguments are the caller's.
    let first = unsafe { ADDS[ORDER].previous()(queue, count) };
    reserved(queue, first..first.wrapping_add(count));
    first
}

unsafe extern "C" fn exchange<const ORDER: usize>(
    queue: *const hsa_queue_t,
    expected: u64,
    new: u64,
) -> u64 {
    // SAFETY: the hook is installed, and the arguments are the caller's.
    let found = unsafe { EXCHANGES[ORDER].previous()(queue, expected, new) };
    if found == expected {
        reserved(queue, expected..new);
    }
    found
}

#[inline(always)]
fn reserved(queue: *const hsa_queue_t, packets: Range<u64>) {
    contain(|| thread::with(|thread| thread.reservations.add(queue.addr(), packets)));
}
