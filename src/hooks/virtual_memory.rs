//! Hooks on the virtual-memory calls of ROCm 6.0 and later.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Mutex;

use rocr_debug_snapshot::AllocationKind::{Managed, Mapped, Reserved};

use super::intercept::{array, intercept, result};
use crate::hsa::Table;
use crate::hsa::slots::{self, MemoryAccess, Out};
use crate::hsa::sys::{
    HSA_ACCESS_PERMISSION_RO, HSA_ACCESS_PERMISSION_WO, HSA_STATUS_SUCCESS, hsa_status_t as Status,
};
use crate::ledger::buffers::{acquired, releasing_all, update};
use crate::ledger::calls::allocating;
use crate::ledger::ranges::{Grant, Name};
use crate::sys::boundary::{aside, contain};
use crate::sys::wait::lock;

/// The pool of each handle. The runtime's own query searches a map without its lock (ROCr
/// `runtime.cpp: VMemoryGetAllocPropertiesFromHandle`).
static POOLS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// Each handler forwards its arguments unchanged.
pub fn install(table: &Table) {
    lock(&POOLS).clear();
    intercept!(table, slots::VMEM_ADDRESS_RESERVE, reserve(out: Out, size: u64, hint: u64, flags: u64));
    intercept!(table, slots::VMEM_ADDRESS_FREE, unreserve(address: u64, size: u64));
    intercept!(table, slots::VMEM_HANDLE_CREATE, create(pool: u64, size: u64, kind: u32, flags: u64, handle: Out));
    intercept!(table, slots::VMEM_HANDLE_RELEASE, release(handle: u64));
    intercept!(table, slots::VMEM_MAP, map(address: u64, size: u64, offset: u64, handle: u64, flags: u64));
    intercept!(table, slots::VMEM_UNMAP, unmap(address: u64, size: u64));
    intercept!(table, slots::VMEM_SET_ACCESS, set_access(address: u64, size: u64, list: *const MemoryAccess, count: usize));
    intercept!(table, slots::VMEM_ADDRESS_RESERVE_ALIGN, reserve_aligned(out: Out, size: u64, hint: u64, alignment: u64, flags: u64));
}

fn reserve(
    forward: impl Fn(Out, u64, u64, u64) -> Status,
    out: Out,
    size: u64,
    hint: u64,
    flags: u64,
) -> Status {
    let status = allocating(size, || forward(out, size, hint, flags));
    if let Some(address) = result(status, out) {
        acquired(Name::Other(Reserved, address), address, size, |_, _| {});
    }
    status
}

fn reserve_aligned(
    forward: impl Fn(Out, u64, u64, u64, u64) -> Status,
    out: Out,
    size: u64,
    hint: u64,
    alignment: u64,
    flags: u64,
) -> Status {
    reserve(
        |out, size, hint, flags| forward(out, size, hint, alignment, flags),
        out,
        size,
        hint,
        flags,
    )
}

/// HIP 7.2 makes managed memory of a reservation.
fn unreserve(forward: impl Fn(u64, u64) -> Status, address: u64, size: u64) -> Status {
    let names = [Reserved, Managed].map(|kind| Name::Other(kind, address));
    releasing_all(names.into_iter(), || forward(address, size))
}

fn create(
    forward: impl Fn(u64, u64, u32, u64, Out) -> Status,
    pool: u64,
    size: u64,
    kind: u32,
    flags: u64,
    handle: Out,
) -> Status {
    let status = allocating(size, || forward(pool, size, kind, flags, handle));
    if let Some(handle) = result(status, handle) {
        aside(|| lock(&POOLS).insert(handle, pool));
    }
    status
}

fn release(forward: impl Fn(u64) -> Status, handle: u64) -> Status {
    aside(|| lock(&POOLS).remove(&handle));
    forward(handle)
}

fn map(
    forward: impl Fn(u64, u64, u64, u64, u64) -> Status,
    address: u64,
    size: u64,
    offset: u64,
    handle: u64,
    flags: u64,
) -> Status {
    let status = forward(address, size, offset, handle, flags);
    if status == HSA_STATUS_SUCCESS {
        let pool = contain(|| lock(&POOLS).get(&handle).copied()).flatten();
        acquired(
            Name::Other(Mapped, address),
            address,
            size,
            |gpus, range| {
                range.gpu = pool.and_then(|pool| gpus.owner(pool));
            },
        );
    }
    status
}

/// One call may undo several adjacent mappings.
fn unmap(forward: impl Fn(u64, u64) -> Status, address: u64, size: u64) -> Status {
    let end = address.saturating_add(size);
    let mappings =
        update(|book| book.journal.ranges().addresses(Mapped, address..end)).unwrap_or_default();
    let names = mappings.into_iter().map(|start| Name::Other(Mapped, start));
    releasing_all(names, || forward(address, size))
}

unsafe fn set_access(
    forward: impl Fn(u64, u64, *const MemoryAccess, usize) -> Status,
    address: u64,
    size: u64,
    list: *const MemoryAccess,
    count: usize,
) -> Status {
    let status = forward(address, size, list, count);
    if status != HSA_STATUS_SUCCESS {
        return status;
    }
    // SAFETY: the runtime has just read this list.
    for access in unsafe { array(list, count) } {
        update(|book| {
            let gpus = book.gpus.bit(access.agent);
            let given = |permission| {
                if access.permissions & permission == 0 {
                    0
                } else {
                    gpus
                }
            };
            let (readable, writable) = (
                given(HSA_ACCESS_PERMISSION_RO),
                given(HSA_ACCESS_PERMISSION_WO),
            );
            let span = address..address.saturating_add(size);
            book.journal.ranges().grant(
                Mapped,
                span,
                Grant {
                    gpus,
                    readable,
                    writable,
                },
            );
        });
    }
    status
}
