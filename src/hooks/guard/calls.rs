//! Hooks that move buffers, and that translate wherever the runtime needs a buffer's true base.
//! Copies and fills take any address within a mapping, and so need none.
#![allow(unsafe_code)]

use std::fs;
use std::sync::Once;

use super::packing::{Packing, Request};
use super::placement::Placement;
use super::with;
use crate::hooks::intercept::intercept;
use crate::hsa::Table;
use crate::hsa::slots::{self, Agents, Opaque, Out, PointerInfo};
use crate::hsa::sys::{
    HSA_STATUS_ERROR_INVALID_ARGUMENT, HSA_STATUS_SUCCESS, hsa_status_t as Status,
};
use crate::log::log;
use crate::sys::allocator;
use crate::sys::boundary::aside;

/// The handlers replace only sizes, flags, and addresses by their bases.
pub fn install(table: &Table) {
    intercept!(table, slots::MEMORY_ALLOCATE, allocate(region: u64, size: u64, out: Out));
    intercept!(table, slots::MEMORY_FREE, free(address: u64));
    intercept!(table, slots::MEMORY_POOL_ALLOCATE, pool_allocate(pool: u64, size: u64, flags: u32, out: Out));
    intercept!(table, slots::MEMORY_POOL_FREE, free(address: u64));
    intercept!(table, slots::AGENTS_ALLOW_ACCESS, allow(count: u32, agents: Agents, flags: Opaque, address: u64));
    intercept!(table, slots::POINTER_INFO, pointer_info(
        address: u64, info: Out<PointerInfo>, allocator: Opaque, count: Opaque, agents: Opaque
    ));
    intercept!(table, slots::POINTER_INFO_SET_USERDATA, set_user_data(address: u64, data: Opaque));
    intercept!(table, slots::IPC_MEMORY_CREATE, export(address: u64, size: u64, handle: Opaque));
}

fn packing_of(pool: u64) -> Option<Packing> {
    allocator::check().ok()?;
    with(|guard| {
        if guard.device_pools.contains(&pool) {
            guard.packing
        } else {
            Packing::Off
        }
    })
}

fn allocate(forward: impl Fn(u64, u64, Out) -> Status, region: u64, size: u64, out: Out) -> Status {
    // This call takes no flags.
    let packing = packing_of(region).map(|it| if it == Packing::Off { it } else { Packing::On });
    place(packing, size, out, |request| {
        forward(region, request.mapped, out)
    })
}

fn pool_allocate(
    forward: impl Fn(u64, u64, u32, Out) -> Status,
    pool: u64,
    size: u64,
    flags: u32,
    out: Out,
) -> Status {
    place(packing_of(pool), size, out, |request| {
        forward(pool, request.mapped, flags | request.extra_flags, out)
    })
}

fn place(
    packing: Option<Packing>,
    size: u64,
    out: Out,
    allocate: impl Fn(Request) -> Status,
) -> Status {
    let unchanged = Request {
        mapped: size,
        extra_flags: 0,
    };
    let Some((request, out)) = packing.and_then(|packing| packing.request(size)).zip(out) else {
        return allocate(unchanged);
    };
    let mut status = allocate(request);
    if status != HSA_STATUS_SUCCESS && with(|guard| guard.quarantine.empty()) == Some(true) {
        status = allocate(request);
    }
    if status != HSA_STATUS_SUCCESS {
        aside(explain_lack_of_mappings);
        return allocate(unchanged);
    }
    let buffer = Placement {
        base: out.get(),
        mapped: request.mapped,
        size,
    };
    if with(|guard| guard.buffers.insert(buffer.base, buffer)).is_some() {
        out.set(buffer.address());
    }
    status
}

/// A guarded buffer takes up to three of the mappings that Linux allows a process.
fn explain_lack_of_mappings() {
    static EXPLAINED: Once = Once::new();
    let (Some(live), Some(limit)) = (with(|guard| guard.buffers.len()), max_map_count()) else {
        return;
    };
    if live > limit / 4 {
        EXPLAINED.call_once(|| {
            log!(
                Warning,
                "an allocation failed with {live} buffers under --guard, which may have used up \
                 the {limit} mappings of vm.max_map_count; raise it with sysctl"
            );
        });
    }
}

fn max_map_count() -> Option<usize> {
    let text = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
    text.trim().parse().ok()
}

fn free(forward: impl Fn(u64) -> Status, address: u64) -> Status {
    // It leaves the list first, since another thread may be given its base at once.
    let buffer = with(|guard| guard.buffers.remove(&guard.at(address)?.base)).flatten();
    let Some(buffer) = buffer else {
        return forward(address);
    };
    let status = forward(buffer.base);
    with(|guard| match status {
        HSA_STATUS_SUCCESS => guard.quarantine.admit(buffer.mapping()),
        _ => drop(guard.buffers.insert(buffer.base, buffer)),
    });
    status
}

fn buffer_at(address: u64) -> Option<Placement> {
    with(|guard| guard.at(address)).flatten()
}

fn base_of(address: u64) -> u64 {
    buffer_at(address).map_or(address, |buffer| buffer.base)
}

fn allow(
    forward: impl Fn(u32, Agents, Opaque, u64) -> Status,
    count: u32,
    agents: Agents,
    flags: Opaque,
    address: u64,
) -> Status {
    forward(count, agents, flags, base_of(address))
}

fn set_user_data(forward: impl Fn(u64, Opaque) -> Status, address: u64, data: Opaque) -> Status {
    forward(base_of(address), data)
}

fn pointer_info(
    forward: impl Fn(u64, Out<PointerInfo>, Opaque, Opaque, Opaque) -> Status,
    address: u64,
    info: Out<PointerInfo>,
    allocator: Opaque,
    count: Opaque,
    agents: Opaque,
) -> Status {
    let status = forward(address, info, allocator, count, agents);
    if let Some(info) = info.filter(|_| status == HSA_STATUS_SUCCESS)
        && let Some(buffer) = with(|guard| guard.around(address)).flatten()
        && info.get().struct_size as usize >= size_of::<PointerInfo>()
    {
        let moved = |base| {
            if base == buffer.base {
                buffer.address()
            } else {
                base
            }
        };
        info.update(|info| PointerInfo {
            agent_base: moved(info.agent_base),
            host_base: moved(info.host_base),
            size: buffer.size,
            ..info
        });
    }
    status
}

/// An IPC handle names a mapping and has no room for an offset. The importer, which need not have
/// the agent, would take the mapping's start for the buffer's.
fn export(
    forward: impl Fn(u64, u64, Opaque) -> Status,
    address: u64,
    size: u64,
    handle: Opaque,
) -> Status {
    match buffer_at(address) {
        Some(buffer) if buffer.base != address => {
            log!(
                Warning,
                "--guard refuses to share the {} byte buffer at {address:#x} with another \
                 process, which would read the wrong bytes; allocate {} bytes instead, or run \
                 without --guard",
                buffer.size,
                buffer.mapped
            );
            HSA_STATUS_ERROR_INVALID_ARGUMENT
        }
        Some(buffer) if (buffer.size..=buffer.mapped).contains(&size) => {
            forward(address, buffer.mapped, handle)
        }
        _ => forward(address, size, handle),
    }
}
