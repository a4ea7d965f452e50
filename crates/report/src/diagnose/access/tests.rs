//! The search, on a launch of `out[blockIdx.x * 64 + threadIdx.x] = 0` of which no wave is left.

use rocr_debug_snapshot::{Gpu, Snapshot};

use super::{BadAccess, Fault, in_launch};
use crate::diagnose::buffers::Buffers;
use crate::diagnose::emulator::Emulator;
use crate::diagnose::fixtures::{Assembly, buffer, gfx908, launch, memory_and_code, queue};
use crate::fake_process::FakeProcess;

const DESCRIPTOR: u64 = 0x1000;
const ENTRY: u64 = 0x1100;
const KERNARGS: u64 = 0x2000;
/// It ends 40 bytes into the part of block 100.
const OUT: u64 = PAGE - 100 * 256 - 40;
const PAGE: u64 = 0x7000_0010_0000;

const KERNEL: &[&str] = &[
    "s_load_dwordx2 s[0:1], s[0:1], 0x0",
    "v_lshl_add_u32 v0, s2, 6, v0",
    "v_lshlrev_b32_e32 v0, 2, v0",
    "s_waitcnt lgkmcnt(0)",
    "global_store_dword v0, v1, s[0:1]",
    "s_endpgm",
];

/// The block, and its access.
fn search(blocks: u32) -> Option<([u32; 3], BadAccess)> {
    // Eight bytes of arguments, whose address is in s[0:1]; the block's x is in s2.
    let descriptor = [
        0,
        8,
        ENTRY - DESCRIPTOR,
        0,
        0,
        0,
        (2 << 1 | 1 << 7) << 32,
        1 << 3,
    ];
    let process = FakeProcess::default()
        .with(DESCRIPTOR, &descriptor)
        .with(KERNARGS, &[OUT]);
    let snapshot = Snapshot {
        gpus: vec![Gpu {
            isa: "gfx908".into(),
            ..Gpu::default()
        }],
        queues: vec![queue(1, &[launch(blocks * 64, DESCRIPTOR, KERNARGS)])],
        allocations: vec![buffer(OUT, PAGE - OUT)],
        ..Snapshot::default()
    };
    let (memory, code) = memory_and_code(&process);
    let emulator = Emulator::new(&snapshot, &code, &memory);
    emulator.program_or(gfx908(), 64, Assembly(ENTRY, KERNEL));
    let fault = Fault {
        page: Some(PAGE),
        writes_only: false,
        recent_only: false,
        buffers: &Buffers::new(&snapshot),
    };
    let suspect = in_launch(&emulator, &fault, 0, 0)?;
    Some((suspect.emulated.wave.workgroup?, suspect.verdict.hit?))
}

#[test]
fn the_first_thread_on_the_page_is_found_among_a_million_blocks() {
    let (block, access) = search(1 << 20).unwrap();
    assert_eq!((block, access.lanes), ([100, 0, 0], u64::MAX << 10));
    assert_eq!((access.pc, access.address), (ENTRY + 16, PAGE));
}

#[test]
fn a_launch_that_stays_in_its_buffer_is_not_blamed() {
    assert!(search(100).is_none());
}
