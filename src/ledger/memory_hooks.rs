//! Hooks on the calls that allocate, pin, import and free memory.
#![allow(unsafe_code)]

use std::ffi::c_void;

use rocr_debug_report::snapshot::AllocationKind::{Device, Ipc, Managed, Pinned};

use super::intercept::{Out, array, intercept};
use super::memory_book::{acquired, releasing, update};
use super::ranges::{Name, bit};
use crate::hsa::sys::{
    HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, HSA_STATUS_SUCCESS, hsa_agent_t,
    hsa_amd_svm_attribute_pair_t as Attribute, hsa_status_t as Status,
};
use crate::hsa::table::core_slot;
use crate::hsa::{Slot, Table};

type Agents = *const hsa_agent_t;
type Opaque = *const c_void;

pub fn install(table: &Table) {
    let (allocation, release) = (
        core_slot!(hsa_memory_allocate_fn),
        core_slot!(hsa_memory_free_fn),
    );
    // SAFETY: the signatures are those of `hsa.h` and `hsa_ext_amd.h`, at the indices of
    // `hsa_api_trace.h`, and each handler forwards its arguments unchanged.
    unsafe {
        intercept!(table, allocation.retyped(), allocate(region: u64, size: usize, out: Out));
        intercept!(table, release.retyped(), free(address: u64));
        intercept!(table, Slot::amd(13), pool_allocate(pool: u64, size: usize, flags: u32, out: Out));
        intercept!(table, Slot::amd(14), free(address: u64));
        intercept!(table, Slot::amd(19), allow(count: u32, agents: Agents, flags: Opaque, address: u64));
        intercept!(table, Slot::amd(22), pin(host: u64, size: usize, agents: Agents, count: u32, out: Out));
        intercept!(table, Slot::amd(23), unpin(host: u64));
        intercept!(table, Slot::amd(25), import_graphics(
            count: u32, agents: Agents, file: i32, flags: u32, size: Out<usize>, out: Out,
            metadata_size: Opaque, metadata: Opaque
        ));
        intercept!(table, Slot::amd(26), detach(address: u64));
        intercept!(table, Slot::amd(31), attach(handle: Opaque, size: usize, count: u32, agents: Agents, out: Out));
        intercept!(table, Slot::amd(32), detach(address: u64));
        intercept!(table, Slot::amd(42), pin_to_pool(
            host: u64, size: usize, agents: Agents, count: u32, pool: u64, flags: u32, out: Out
        ));
        intercept!(table, Slot::amd(46), set_attributes(address: u64, size: usize, list: *const Attribute, count: usize));
    }
}

/// What a successful call has returned through `out`.
pub fn result<T: Copy>(status: Status, out: Out<T>) -> Option<T> {
    out.filter(|_| status == HSA_STATUS_SUCCESS)
        .map(|out| out.get())
}

fn allocate(
    forward: impl Fn(u64, usize, Out) -> Status,
    region: u64,
    size: usize,
    out: Out,
) -> Status {
    let status = forward(region, size, out);
    note_buffer(result(status, out), size, region, true);
    status
}

fn pool_allocate(
    forward: impl Fn(u64, usize, u32, Out) -> Status,
    pool: u64,
    size: usize,
    flags: u32,
    out: Out,
) -> Status {
    let status = forward(pool, size, flags, out);
    note_buffer(result(status, out), size, pool, false);
    status
}

/// Host memory from a region is open to all GPUs at once; that from a pool, to none.
#[inline]
fn note_buffer(address: Option<u64>, size: usize, pool: u64, host_is_open: bool) {
    let Some(address) = address else {
        return;
    };
    acquired(
        Name::Buffer(address),
        address,
        size,
        |gpus, range| match gpus.owner(pool) {
            Some(gpu) => {
                (range.kind, range.gpu, range.accessible_by) = (Device, Some(gpu), bit(gpu))
            }
            None if host_is_open => range.accessible_by = gpus.all(),
            None => {}
        },
    );
}

fn free(forward: impl Fn(u64) -> Status, address: u64) -> Status {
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
unsafe fn note_shared(name: Name, address: u64, size: usize, agents: Agents, count: u32) {
    // SAFETY: the caller's promise.
    let agents = unsafe { array(agents, count as usize) };
    acquired(name, address, size, |gpus, range| {
        range.accessible_by = gpus.among_or_all(agents)
    });
}

unsafe fn pin(
    forward: impl Fn(u64, usize, Agents, u32, Out) -> Status,
    host: u64,
    size: usize,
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
    forward: impl Fn(u64, usize, Agents, u32, u64, u32, Out) -> Status,
    host: u64,
    size: usize,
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
    releasing(Name::Other(Pinned, host), || forward(host))
}

unsafe fn attach(
    forward: impl Fn(Opaque, usize, u32, Agents, Out) -> Status,
    handle: Opaque,
    size: usize,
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
    forward: impl Fn(u32, Agents, i32, u32, Out<usize>, Out, Opaque, Opaque) -> Status,
    count: u32,
    agents: Agents,
    file: i32,
    flags: u32,
    size: Out<usize>,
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
    releasing(Name::Other(Ipc, address), || forward(address))
}

/// Managed memory is an `mmap` that HIP then opens to every GPU in one call (CLR
/// `rocdevice.cpp: SvmAllocInit`). Other calls are advice on part of a range.
unsafe fn set_attributes(
    forward: impl Fn(u64, usize, *const Attribute, usize) -> Status,
    address: u64,
    size: usize,
    list: *const Attribute,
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
    let to_all = update(|book| {
        opened.fold(0, |gpus, pair| gpus | book.gpus.bit(pair.value)) == book.gpus.all()
    });
    if to_all == Some(true) {
        let name = Name::Other(Managed, address);
        acquired(name, address, size, |gpus, range| {
            range.accessible_by = gpus.all()
        });
    }
    status
}
