//! Hooks on HIP itself, for what the runtime hears of late, in pieces or never.
#![allow(unsafe_code)]

mod graphs;
mod slot;

use std::ffi::{c_int, c_void};

use rocr_debug_snapshot::AllocationKind::Managed;
use rocr_debug_snapshot::{Rows, Transfer};

use super::intercept::result;
use super::pytorch::look_for_pytorch;
use crate::hip::{self, Table};
use crate::hsa::slots::{Opaque, Out};
use crate::ledger::buffers::{pool_block_acquired, releasing, releasing_pool_block};
use crate::ledger::calls::{allocating, making, transferring};
use crate::ledger::ranges::Name;
use crate::log::log;
use crate::sys::imports;
use slot::hook;

/// Hooks the copy of HIP that is starting the runtime. The call that does so is not seen.
pub fn install() {
    let mut has_table = false;
    for library in hip::libraries() {
        let replacement = (munmap as *const ()).expose_provenance();
        // SAFETY: HIP is not unloaded while the runtime starts; we never are; and the signature is
        // libc's.
        let table = unsafe {
            imports::redirect(library.base, c"munmap", replacement);
            Table::find(&library)
        };
        match table.filter(|_| !has_table) {
            Some(table) => {
                has_table = true;
                hook_allocations(&table);
                hook_copies(&table);
                hook_fills(&table);
                graphs::install(&table);
                hook! { &table; [103 c"hipGetDeviceCount"] (count: Opaque) => count_devices(); }
            }
            None => log!(Info, "cannot watch the calls of {}", library.path.display()),
        }
    }
}

/// This is the first call of a PyTorch that is imported after HIP has started.
fn count_devices(forward: impl FnOnce() -> u32) -> u32 {
    look_for_pytorch();
    forward()
}

/// This is how HIP 5 and 6 free managed memory (CLR `rocmemory.cpp: Buffer::destroy`).
unsafe extern "C" fn munmap(address: *mut c_void, size: usize) -> c_int {
    // SAFETY: HIP's own call, unchanged.
    let forward = || unsafe { libc::munmap(address, size) }.cast_unsigned();
    releasing(Name::Other(Managed, address.addr() as u64), forward).cast_signed()
}

/// HIP refuses more than the GPU has without asking the runtime, and keeps a pool's blocks.
fn hook_allocations(table: &Table) {
    hook! { table;
        [215 c"hipMalloc"] (out: Opaque, size: u64) => allocating(size);
        [86 c"hipExtMallocWithFlags", 197 c"hipHostMalloc", 222 c"hipMallocManaged"]
            (out: Opaque, size: u64, flags: u32) => allocating(size);
        [219 c"hipMallocAsync"] (out: Out, size: u64, stream: Opaque) => allocate_block(out, size);
        [220 c"hipMallocFromPoolAsync"]
            (out: Out, size: u64, pool: Opaque, stream: Opaque) => allocate_block(out, size);
        [90 c"hipFree"] (address: u64) => releasing_pool_block(address);
        [92 c"hipFreeAsync"] (address: u64, stream: Opaque) => releasing_pool_block(address);
    }
}

fn allocate_block(out: Out, size: u64, forward: impl FnOnce() -> u32) -> u32 {
    let status = allocating(size, forward);
    if let Some(address) = result(status, out).filter(|_| size != 0) {
        pool_block_acquired(address, size);
    }
    status
}

/// HIP copies with a kernel, through a staging buffer or on the CPU, as it sees fit.
fn hook_copies(table: &Table) {
    hook! { table;
        [270 c"hipMemcpyDtoD", 272 c"hipMemcpyDtoH", 278 c"hipMemcpyHtoD"]
            (to: u64, from: u64, size: u64) => transferring(to, Some(from), size);
        [271 c"hipMemcpyDtoDAsync", 273 c"hipMemcpyDtoHAsync", 279 c"hipMemcpyHtoDAsync"]
            (to: u64, from: u64, size: u64, stream: Opaque) => transferring(to, Some(from), size);
        [259 c"hipMemcpy", 390 c"hipMemcpy_spt"]
            (to: u64, from: u64, size: u64, kind: u32) => transferring(to, Some(from), size);
        [268 c"hipMemcpyAsync", 287 c"hipMemcpyWithStream", 402 c"hipMemcpyAsync_spt"]
            (to: u64, from: u64, size: u64, kind: u32, stream: Opaque)
            => transferring(to, Some(from), size);
        [282 c"hipMemcpyPeer"] (to: u64, to_gpu: u32, from: u64, from_gpu: u32, size: u64)
            => transferring(to, Some(from), size);
        [283 c"hipMemcpyPeerAsync"]
            (to: u64, to_gpu: u32, from: u64, from_gpu: u32, size: u64, stream: Opaque)
            => transferring(to, Some(from), size);
        [260 c"hipMemcpy2D", 393 c"hipMemcpy2D_spt"]
            (to: u64, pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32)
            => by_rows(to, Some(from), pitch, width, rows);
        [261 c"hipMemcpy2DAsync", 404 c"hipMemcpy2DAsync_spt"] (
            to: u64, pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32,
            stream: Opaque
        ) => by_rows(to, Some(from), pitch, width, rows);
    }
}

fn hook_fills(table: &Table) {
    hook! { table;
        [288 c"hipMemset", 298 c"hipMemsetD8", 396 c"hipMemset_spt"]
            (to: u64, value: u32, size: u64) => transferring(to, None, size);
        [293 c"hipMemsetAsync", 299 c"hipMemsetD8Async", 397 c"hipMemsetAsync_spt"]
            (to: u64, value: u32, size: u64, stream: Opaque) => transferring(to, None, size);
        [294 c"hipMemsetD16"] (to: u64, value: u32, count: u64)
            => transferring(to, None, count.saturating_mul(2));
        [295 c"hipMemsetD16Async"] (to: u64, value: u32, count: u64, stream: Opaque)
            => transferring(to, None, count.saturating_mul(2));
        [296 c"hipMemsetD32"] (to: u64, value: u32, count: u64)
            => transferring(to, None, count.saturating_mul(4));
        [297 c"hipMemsetD32Async"] (to: u64, value: u32, count: u64, stream: Opaque)
            => transferring(to, None, count.saturating_mul(4));
        [289 c"hipMemset2D", 398 c"hipMemset2D_spt"]
            (to: u64, pitch: u64, value: u32, width: u64, rows: u64)
            => by_rows(to, None, pitch, width, rows);
        [290 c"hipMemset2DAsync", 399 c"hipMemset2DAsync_spt"]
            (to: u64, pitch: u64, value: u32, width: u64, rows: u64, stream: Opaque)
            => by_rows(to, None, pitch, width, rows);
    }
}

fn by_rows(
    destination: u64,
    source: Option<u64>,
    pitch: u64,
    width: u64,
    rows: u64,
    forward: impl FnOnce() -> u32,
) -> u32 {
    let transfer = Transfer {
        destination,
        source,
        size: extent(pitch, width, rows),
        rows: Some(Rows {
            counts: [width, rows, 1],
            pitch,
            slice_pitch: 0,
        }),
        ..Transfer::default()
    };
    making(transfer, forward)
}

/// The bytes from the first of some rows to the last.
fn extent(pitch: u64, width: u64, rows: u64) -> u64 {
    match (width, rows) {
        (0, _) | (_, 0) => 0,
        _ => pitch.saturating_mul(rows - 1).saturating_add(width),
    }
}
