//! Every slot that the agent uses outside the core table, with its function's signature.
//!
//! The indices are those of `hsa_api_trace.h` from ROCm 5.6 on, and the signatures those of
//! `hsa_ext_amd.h` and `hsa_ven_amd_pc_sampling.h`. Handles, addresses and sizes are `u64`s.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;

use super::sys::{hsa_agent_t as Agent, hsa_amd_memory_pool_t, hsa_queue_t, hsa_status_t};
use super::table::{Part, Slot, core_slot};

/// A pointer through which the runtime returns a value.
pub type Out<'a, T = u64> = Option<&'a Cell<T>>;
/// A pointer that is only passed on.
pub type Opaque = *mut c_void;
/// A list of agents.
pub type Agents = *const Agent;
/// An attribute of managed memory.
pub type SvmAttribute = super::sys::hsa_amd_svm_attribute_pair_t;
/// An array of rows and slices.
pub type Pitched<'a> = Option<&'a super::sys::hsa_pitched_ptr_t>;
/// A place or an extent in such an array: bytes, rows and slices.
pub type Triple<'a> = Option<&'a super::sys::hsa_dim3_t>;
/// What a queue calls on an error.
pub type QueueCallback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, Opaque)>;
/// What an iteration calls for each item.
pub type Visit<T> = unsafe extern "C" fn(T, Opaque) -> hsa_status_t;

macro_rules! slots {
    ($part:ident: $($index:literal $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub const $name: Slot<unsafe extern "C" fn($($argument: $type),*) -> hsa_status_t> = {
            // SAFETY: the table below gives each index with the signature that the headers give it.
            unsafe { Slot::new(Part::$part, $index) }
        };
    )*};
}

// Each is `hsa_amd_` and its name in lower case.
slots! { Amd:
    11 MEMORY_POOL_GET_INFO(pool: u64, attribute: u32, value: Opaque);
    12 AGENT_ITERATE_MEMORY_POOLS(agent: Agent, visit: Visit<hsa_amd_memory_pool_t>, data: Opaque);
    13 MEMORY_POOL_ALLOCATE(pool: u64, size: u64, flags: u32, address: Out);
    14 MEMORY_POOL_FREE(address: u64);
    15 MEMORY_ASYNC_COPY(
        to: u64, to_agent: u64, from: u64, from_agent: u64, size: u64, count: u32, after: Opaque,
        signal: u64
    );
    16 MEMORY_ASYNC_COPY_ON_ENGINE(
        to: u64, to_agent: u64, from: u64, from_agent: u64, size: u64, count: u32, after: Opaque,
        signal: u64, engine: u32, forced: bool
    );
    19 AGENTS_ALLOW_ACCESS(count: u32, agents: Agents, flags: Opaque, address: u64);
    22 MEMORY_LOCK(host: u64, size: u64, agents: Agents, count: u32, address: Out);
    23 MEMORY_UNLOCK(host: u64);
    24 MEMORY_FILL(address: u64, value: u32, words: u64);
    25 INTEROP_MAP_BUFFER(
        count: u32, agents: Agents, file: i32, flags: u32, size: Out, address: Out,
        metadata_size: Opaque, metadata: Opaque
    );
    26 INTEROP_UNMAP_BUFFER(address: u64);
    28 POINTER_INFO(address: u64, info: Out<PointerInfo>, allocator: Opaque, count: Opaque, agents: Opaque);
    29 POINTER_INFO_SET_USERDATA(address: u64, data: Opaque);
    30 IPC_MEMORY_CREATE(address: u64, size: u64, handle: Opaque);
    31 IPC_MEMORY_ATTACH(handle: Opaque, size: u64, count: u32, agents: Agents, address: Out);
    32 IPC_MEMORY_DETACH(address: u64);
    36 REGISTER_SYSTEM_EVENT_HANDLER(handler: Visit<*const Event>, data: Opaque);
    37 QUEUE_INTERCEPT_CREATE(
        agent: Agent, size: u32, kind: u32, callback: QueueCallback, data: Opaque,
        private_size: u32, group_size: u32, queue: *mut *mut hsa_queue_t
    );
    40 MEMORY_ASYNC_COPY_RECT(
        to: Pitched, to_offset: Triple, from: Pitched, from_offset: Triple, range: Triple,
        agent: u64, direction: u32, count: u32, after: Opaque, signal: u64
    );
    42 MEMORY_LOCK_TO_POOL(host: u64, size: u64, agents: Agents, count: u32, pool: u64, flags: u32, address: Out);
    46 SVM_ATTRIBUTES_SET(address: u64, size: u64, list: *const SvmAttribute, count: usize);
    55 VMEM_ADDRESS_RESERVE(address: Out, size: u64, hint: u64, flags: u64);
    56 VMEM_ADDRESS_FREE(address: u64, size: u64);
    57 VMEM_HANDLE_CREATE(pool: u64, size: u64, kind: u32, flags: u64, handle: Out);
    58 VMEM_HANDLE_RELEASE(handle: u64);
    59 VMEM_MAP(address: u64, size: u64, offset: u64, handle: u64, flags: u64);
    60 VMEM_UNMAP(address: u64, size: u64);
    61 VMEM_SET_ACCESS(address: u64, size: u64, list: *const MemoryAccess, count: usize);
    69 VMEM_ADDRESS_RESERVE_ALIGN(address: Out, size: u64, hint: u64, alignment: u64, flags: u64);
    // Known from no release, so nothing is called through it before it has been proved.
    86 QUEUE_CREATE(agent: Agent, descriptors: *mut QueueDescriptor, count: u32);
}

// Each is `hsa_ven_amd_` and its name in lower case.
slots! { PcSampling:
    0 PCS_ITERATE_CONFIGURATION(agent: Agent, visit: Visit<*const c_void>, data: Opaque);
    1 PCS_CREATE(
        agent: Agent, method: u32, units: u32, interval: u64, latency: u64, buffer_size: u64,
        callback: Opaque, data: Opaque, session: Opaque
    );
    2 PCS_CREATE_FROM_ID(
        id: u32, agent: Agent, method: u32, units: u32, interval: u64, latency: u64,
        buffer_size: u64, callback: Opaque, data: Opaque, session: Opaque
    );
}

/// `hsa_memory_allocate`, of the core table.
pub const MEMORY_ALLOCATE: Slot<unsafe extern "C" fn(u64, u64, Out) -> hsa_status_t> = {
    let slot = core_slot!(hsa_memory_allocate_fn);
    // SAFETY: a region is one `u64`, and the result is an address.
    unsafe { slot.retyped() }
};

/// `hsa_memory_free`, of the core table.
pub const MEMORY_FREE: Slot<unsafe extern "C" fn(u64) -> hsa_status_t> = {
    let slot = core_slot!(hsa_memory_free_fn);
    // SAFETY: the argument is an address.
    unsafe { slot.retyped() }
};

/// `hsa_memory_copy`, of the core table.
pub const MEMORY_COPY: Slot<unsafe extern "C" fn(u64, u64, u64) -> hsa_status_t> = {
    let slot = core_slot!(hsa_memory_copy_fn);
    // SAFETY: the arguments are two addresses and a size.
    unsafe { slot.retyped() }
};

/// `HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG`. Runtimes that refuse it make all memory executable.
pub const POOL_EXECUTABLE: u32 = 4;

// The structures that the headers of ROCm 5 lack, wholly or in part.

/// `hsa_amd_event_t`.
#[repr(C)]
pub struct Event {
    pub kind: u32,
    pub agent: u64,
    /// A fault's address; or a reset's type, and above it its cause.
    pub detail: u64,
    pub fault_reasons: u32,
}

/// `hsa_amd_memory_access_desc_t`.
#[repr(C)]
pub struct MemoryAccess {
    pub permissions: u32,
    pub agent: u64,
}

/// The head of `hsa_amd_pointer_info_t`, which every version has.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PointerInfo {
    pub struct_size: u32,
    pub kind: u32,
    pub agent_base: u64,
    pub host_base: u64,
    pub size: u64,
}

/// Version 1 of `hsa_amd_queue_create_desc_t`.
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    pub flags: u16,
    pub engine: u8,
    pub sizes: [u8; 11],
    pub callback: QueueCallback,
    pub data: Opaque,
    pub queue: *mut hsa_queue_t,
    pub rest: [u8; 56],
}
