//! Hooks on the calls that allocate, pin, import and free memory.
#![allow(unsafe_code)]

use std::cell::Cell;

use rocr_debug_snapshot::AllocationKind::{Device, Ipc, Managed, Pinned};

use super::intercept::{array, intercept, result};
use crate::hsa::Table;
use crate::hsa::slots::{self, Agents, Opaque, Out, SvmAttribute};
use crate::hsa::sys::{
    HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, HSA_STATUS_SUCCESS, hsa_status_t as Status,
};
use crate::ledger::buffers::{acquired, releasing, update};
use crate::ledger::calls::{allocating, note_stray_unmap};
use crate::ledger::host_buffers;
use crate::ledger::ranges::{Name, bit};

/// Each handler forwards its arguments unchanged.
pub fn install(table: &Table) {
    intercept!(table, slots::MEMORY_ALLOCATE, allocate(region: u64, size: u64, out: Out));
    intercept!(table, slots::MEMORY_FREE, free(address: u64));
    intercept!(table, slots::MEMORY_POOL_ALLOCATE, pool_allocate(pool: u64, size: u64, flags: u32, out: Out));
    intercept!(table, slots::MEMORY_POOL_FREE, free(address: u64));
    intercept!(table, slots::AGENTS_ALLOW_ACCESS, allow(count: u32, agents: Agents, flags: Opaque, address: u64));
    intercept!(table, slots::MEMORY_LOCK, pin(host: u64, size: u64, agents: Agents, count: u32, out: Out));
    intercept!(table, slots::MEMORY_UNLOCK, unpin(host: u64));
    intercept!(table, slots::INTEROP_MAP_BUFFER, import_graphics(
        count: u32, agents: Agents, file: i32, flags: u32, size: Out, out: Out,
        metadata_size: Opaque, metadata: Opaque
    ));
    intercept!(table, slots::INTEROP_UNMAP_BUFFER, detach(address: u64));
    intercept!(table, slots::IPC_MEMORY_ATTACH, attach(handle: Opaque, size: u64, count: u32, agents: Agents, out: Out));
    intercept!(table, slots::IPC_MEMORY_DETACH, detach(address: u64));
    intercept!(table, slots::MEMORY_LOCK_TO_POOL, pin_to_pool(
        host: u64, size: u64, agents: Agents, count: u32, pool: u64, flags: u32, out: Out
    ));
    intercept!(table, slots::SVM_ATTRIBUTES_SET, set_attributes(address: u64, size: u64, list: *const SvmAttribute, count: usize));
}

fn allocate(forward: impl Fn(u64, u64, Out) -> Status, region: u64, size: u64, out: Out) -> Status {
    let status = allocating(size, || forward(region, size, out));
    note_buffer(result(status, out), size, region, true);
    status
}

fn pool_allocate(
    forward: impl Fn(u64, u64, u32, Out) -> Status,
    pool: u64,
    size: u64,
    flags: u32,
    out: Out,
) -> Status {
    let status = allocating(size, || forward(pool, size, flags, out));
    note_buffer(result(status, out), size, pool, false);
    status
}

/// Host memory from a region is open to all GPUs at once; that from a pool, to none.
#[inline]
fn note_buffer(address: Option<u64>, size: u64, pool: u64, host_is_open: bool) {
    let Some(address) = address else {
        return;
    };
    let is_hosts = Cell::new(false);
    acquired(Name::Buffer(address), address, size, |gpus, range| {
        match gpus.owner(pool) {
            Some(gpu) => {
                (range.kind, range.gpu, range.accessible_by) = (Device, Some(gpu), bit(gpu))
            }
            None if host_is_open => range.accessible_by = gpus.all(),
            None => {}
        }
        is_hosts.set(range.gpu.is_none() && gpus.has_all_pools());
    });
    if is_hosts.get() {
        host_buffers::add(address, size);
    }
}

fn free(forward: impl Fn(u64) -> Status, address: u64) -> Status {
    host_buffers::remove(address);
    releasing(Name::Buffer(address), || forward(address))
}

unsafe fn allow(
    forward: impl Fn(u32, Agents, Opaque, u64) -> Status,
    count: u32,
    agents: Agents,
    flags: Opaque,
    address: u64,
) -> Status {
    let status = forward(count, agents, flags, address);
    if status == HSA_STATUS_SUCCESS {
        // SAFETY: the runtime has just read this list.
        let agents = unsafe { array(agents, count as usize) };
        update(|book| {
            book.journal
                .ranges()
                .allow(address, book.gpus.among(agents))
        });
    }
    status
}

/// Notes a range that is open to the listed agents.
///
/// # Safety
/// The runtime has just accepted the list.
unsafe fn note_shared(name: Name, address: u64, size: u64, agents: Agents, count: u32) {
    // SAFETY: the caller's promise.
    let agents = unsafe { array(agents, count as usize) };
    acquired(name, address, size, |gpus, range| {
        range.accessible_by = gpus.among_or_all(agents)
    });
}

unsafe fn pin(
    forward: impl Fn(u64, u64, Agents, u32, Out) -> Status,
    host: u64,
    size: u64,
    agents: Agents,
    count: u32,
    out: Out,
) -> Status {
    let status = forward(host, size, agents, count, out);
    if let Some(address) = result(status, out) {
        // SAFETY: the call succeeded.
        unsafe { note_shared(Name::Other(Pinned, host), address, size, agents, count) };
    }
    status
}

#[expect(clippy::too_many_arguments, reason = "the runtime's signature")]
unsafe fn pin_to_pool(
    forward: impl Fn(u64, u64, Agents, u32, u64, u32, Out) -> Status,
    host: u64,
    size: u64,
    agents: Agents,
    count: u32,
    pool: u64,
    flags: u32,
    out: Out,
) -> Status {
    let forward =
        |host, size, agents, count, out: Out| forward(host, size, agents, count, pool, flags, out);
    // SAFETY: the arguments mean the same in both calls.
    unsafe { pin(forward, host, size, agents, count, out) }
}

fn unpin(forward: impl Fn(u64) -> Status, host: u64) -> Status {
    unmapping(Name::Other(Pinned, host), host, forward)
}

/// The runtime does not check that the address is of a pin or an import, and unmaps a buffer too.
fn unmapping(name: Name, address: u64, forward: impl Fn(u64) -> Status) -> Status {
    let is_stray = update(|book| {
        let ranges = book.journal.ranges();
        ranges.get(name).is_none() || ranges.get(Name::Buffer(address)).is_some()
    });
    if is_stray == Some(true) {
        note_stray_unmap(address);
    }
    releasing(name, || forward(address))
}

unsafe fn attach(
    forward: impl Fn(Opaque, u64, u32, Agents, Out) -> Status,
    handle: Opaque,
    size: u64,
    count: u32,
    agents: Agents,
    out: Out,
) -> Status {
    let status = forward(handle, size, count, agents, out);
    if let Some(address) = result(status, out) {
        // SAFETY: the call succeeded.
        unsafe { note_shared(Name::Other(Ipc, address), address, size, agents, count) };
    }
    status
}

#[expect(clippy::too_many_arguments, reason = "the runtime's signature")]
unsafe fn import_graphics(
    forward: impl Fn(u32, Agents, i32, u32, Out, Out, Opaque, Opaque) -> Status,
    count: u32,
    agents: Agents,
    file: i32,
    flags: u32,
    size: Out,
    out: Out,
    metadata_size: Opaque,
    metadata: Opaque,
) -> Status {
    let status = forward(
        count,
        agents,
        file,
        flags,
        size,
        out,
        metadata_size,
        metadata,
    );
    if let Some((address, size)) = result(status, out).zip(result(status, size)) {
        // SAFETY: the call succeeded.
        unsafe { note_shared(Name::Other(Ipc, address), address, size, agents, count) };
    }
    status
}

fn detach(forward: impl Fn(u64) -> Status, address: u64) -> Status {
    unmapping(Name::Other(Ipc, address), address, forward)
}

/// Managed memory is an `mmap` that HIP then opens in one call to every GPU that it shows (CLR
/// `rocdevice.cpp: SvmAllocInit`). Other calls are advice on a range that is known already.
unsafe fn set_attributes(
    forward: impl Fn(u64, u64, *const SvmAttribute, usize) -> Status,
    address: u64,
    size: u64,
    list: *const SvmAttribute,
    count: usize,
) -> Status {
    let status = forward(address, size, list, count);
    if status != HSA_STATUS_SUCCESS {
        return status;
    }
    // SAFETY: the runtime has just read this list.
    let opened = unsafe { array(list, count) }
        .iter()
        .filter(|pair| pair.attribute == u64::from(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE));
    let gpus = update(|book| {
        let gpus = opened.fold(0, |gpus, pair| gpus | book.gpus.bit(pair.value));
        // `hipMemAdviseUnsetAccessedBy` gives one GPU the same attribute.
        let is_advice =
            gpus.is_power_of_two() && book.journal.ranges().is_within(Managed, address, size);
        if is_advice { 0 } else { gpus }
    });
    if let Some(gpus @ 1..) = gpus {
        let name = Name::Other(Managed, address);
        acquired(name, address, size, |_, range| range.accessible_by = gpus);
    }
    status
}
