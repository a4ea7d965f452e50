//! The probes on the hot paths. `probes/rocm_gdb_agent.d` describes their arguments.
#![allow(unsafe_code)]

use std::ffi::CString;

use probe::probe_lazy;
use rocr_debug_report::elf::demangle;
use rocr_debug_snapshot::{Allocation, AllocationKind};

use super::aql_queue::{Packet, Queue};
use super::code_objects::kernel_name;
use crate::sys::boundary::aside;

#[repr(align(4096))]
struct PageAligned(#[expect(dead_code)] u8);

/// The kernel finds a semaphore by its place in the file, and takes the first writable mapping of
/// that page. Were the page shared with the relocated data before it, that would be the wrong one.
#[used]
#[unsafe(link_section = ".probes")]
static mut SEMAPHORES_START_A_PAGE: PageAligned = PageAligned(0);

/// A tracer cannot page memory in, nor read a ring in VRAM, so it gets fresh copies.
struct Launch {
    name: CString,
    symbol: CString,
    packet: Packet,
}

/// Fires `dispatch`, if the packet launches a kernel.
#[inline]
pub fn dispatch(queue: &Queue, queue_id: u64, packet_index: u64) {
    let launch;
    probe_lazy!(
        rocm_gdb_agent,
        dispatch,
        {
            let Some(described) = aside(|| describe(queue, packet_index)).flatten() else {
                return;
            };
            launch = described;
            launch.name.as_ptr()
        },
        queue_id,
        packet_index,
        launch.packet.0.as_ptr(),
        launch.symbol.as_ptr()
    );
}

#[cold]
fn describe(queue: &Queue, packet_index: u64) -> Option<Box<Launch>> {
    let packet = queue.packet(packet_index).filter(Packet::is_launch)?;
    let kernel = packet.kernel_object();
    let symbol = kernel_name(kernel).unwrap_or_else(|| format!("{kernel:#x}"));
    Some(Box::new(Launch {
        name: CString::new(demangle(&symbol)).ok()?,
        symbol: CString::new(symbol).ok()?,
        packet,
    }))
}

/// The arguments of the memory probes, which fire with no lock held.
#[derive(Clone, Copy)]
pub struct Range {
    address: u64,
    size: u64,
    kind: AllocationKind,
    gpu: i64,
}

impl Range {
    pub fn of(range: &Allocation) -> Self {
        let &Allocation {
            address,
            size,
            kind,
            gpu,
            ..
        } = range;
        Self {
            address,
            size,
            kind,
            gpu: gpu.map_or(-1, i64::from),
        }
    }
}

/// Fires `memory_allocate`.
#[inline(never)]
pub fn memory_allocate(range: Range) {
    probe_lazy!(
        rocm_gdb_agent,
        memory_allocate,
        range.address,
        range.size,
        range.kind,
        range.gpu
    );
}

/// Fires `memory_free`, if the range is known.
#[inline]
pub fn memory_free(look_up: impl FnOnce() -> Option<Range>) {
    let range;
    probe_lazy!(
        rocm_gdb_agent,
        memory_free,
        {
            let Some(found) = look_up() else {
                return;
            };
            range = found;
            range.address
        },
        range.size,
        range.kind,
        range.gpu
    );
}
