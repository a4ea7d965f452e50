//! Follows launches into graphs, and graphs to their replays.
#![allow(unsafe_code)]

use std::array;
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering;

use once_cell::sync::OnceCell;
use rocr_debug_snapshot::LaunchShape;

use super::slot::hook;
use crate::hip::Table;
use crate::hooks::intercept::result;
use crate::hsa::slots::{Opaque, Out};
use crate::ledger::graphs::{self, Handle};

/// `hipKernelNameRefByPtr`, and `hipKernelNameRef`, which ignores the stream. Neither touches the
/// thread's last error.
type NameOf = unsafe extern "C" fn(kernel: Opaque, stream: u64) -> *const c_char;

static NAME_OF: OnceCell<[NameOf; 2]> = OnceCell::new();

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

enum Kernel {
    /// The host's function, as in `<<<...>>>`.
    Stub(Opaque),
    /// A `hipFunction_t`.
    Loaded(Opaque),
}

enum Grid {
    Blocks([u32; 3]),
    Threads([u32; 3]),
}

pub fn install(table: &Table) {
    use Grid::{Blocks, Threads};
    use Kernel::{Loaded, Stub};

    let name_of = |name, index| {
        let function = table.slot(name, index)?.load(Ordering::Relaxed);
        // SAFETY: the export of that name jumps there.
        Some(unsafe { std::mem::transmute::<Opaque, NameOf>(function) })
    };
    let by_stub = name_of(c"hipKernelNameRefByPtr", 209);
    let Some(both) = by_stub.zip(name_of(c"hipKernelNameRef", 208)) else {
        return;
    };
    NAME_OF.get_or_init(|| both.into());
    hook! { table;
        [214 c"hipLaunchKernel", 419 c"hipLaunchKernel_spt"]
            (kernel: Opaque, grid: Dim3, block: Dim3, arguments: Opaque, shared: u64, stream: u64)
            => launch(Stub(kernel), Blocks(grid.0), block.0, stream);
        [84 c"hipExtLaunchKernel"] (
            kernel: Opaque, grid: Dim3, block: Dim3, arguments: Opaque, shared: u64, stream: u64,
            start: Opaque, stop: Opaque, flags: u32
        ) => launch(Stub(kernel), Blocks(grid.0), block.0, stream);
        [308 c"hipModuleLaunchKernel"] (
            kernel: Opaque, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32,
            shared: u32, stream: u64, arguments: Opaque, extra: Opaque
        ) => launch(Loaded(kernel), Blocks([x, y, z]), [width, height, depth], stream);
        [388 c"hipExtModuleLaunchKernel"] (
            kernel: Opaque, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32,
            shared: u64, stream: u64, arguments: Opaque, extra: Opaque, start: Opaque,
            stop: Opaque, flags: u32
        ) => launch(Loaded(kernel), Threads([x, y, z]), [width, height, depth], stream);

        [333 c"hipStreamBeginCapture", 421 c"hipStreamBeginCapture_spt"]
            (stream: u64, mode: u32) => begin_capture(stream);
        [338 c"hipStreamEndCapture", 422 c"hipStreamEndCapture_spt"]
            (stream: u64, graph: Out) => end_capture(stream, graph);
        [159 c"hipGraphInstantiate"] (out: Out, graph: u64, node: Opaque, log: Opaque, size: u64)
            => instantiate(out, graph);
        [160 c"hipGraphInstantiateWithFlags", 438 c"hipGraphInstantiateWithParams"]
            (out: Out, graph: u64, how: u64) => instantiate(out, graph);
        [166 c"hipGraphLaunch", 420 c"hipGraphLaunch_spt"]
            (executable: u64, stream: u64) => replay(executable);
        [153 c"hipGraphExecUpdate"] (executable: u64, graph: u64, node: Opaque, outcome: Opaque)
            => update(executable, graph);
        [
            147 c"hipGraphExecKernelNodeSetParams", 142 c"hipGraphExecChildGraphNodeSetParams",
            457 c"hipGraphExecNodeSetParams"
        ] (executable: u64, node: Opaque, to: Opaque) => forget(Handle::Executable(executable));
        [181 c"hipGraphNodeSetEnabled"] (executable: u64, node: Opaque, is_enabled: u32)
            => forget(Handle::Executable(executable));
        [124 c"hipGraphAddKernelNode", 118 c"hipGraphAddChildGraphNode", 437 c"hipGraphAddNode"]
            (node: Opaque, graph: u64, after: Opaque, count: u64, what: Opaque)
            => forget(Handle::Graph(graph));
        [137 c"hipGraphDestroyNode"] (node: Opaque) => edit_node();
        [165 c"hipGraphKernelNodeSetParams"] (node: Opaque, launch: Opaque) => edit_node();
        [143 c"hipGraphExecDestroy"] (executable: u64) => forget(Handle::Executable(executable));
        [136 c"hipGraphDestroy"] (graph: u64) => forget(Handle::Graph(graph));
    }
}

#[inline(always)]
fn launch(
    kernel: Kernel,
    grid: Grid,
    block: [u32; 3],
    stream: u64,
    forward: impl FnOnce() -> u32,
) -> u32 {
    if !graphs::is_capturing() {
        return forward();
    }
    launch_in_capture(kernel, grid, block, stream, forward)
}

#[cold]
fn launch_in_capture(
    kernel: Kernel,
    grid: Grid,
    block: [u32; 3],
    stream: u64,
    forward: impl FnOnce() -> u32,
) -> u32 {
    let status = forward();
    if status == 0 {
        graphs::launched(stream, || shape(kernel, grid, block, stream));
    }
    status
}

#[cold]
fn shape(kernel: Kernel, grid: Grid, block: [u32; 3], stream: u64) -> Option<LaunchShape> {
    let [by_stub, by_function] = NAME_OF.get()?;
    // SAFETY: HIP has just accepted the kernel, and keeps its name for as long as it is loaded.
    let name = unsafe {
        let name = match kernel {
            Kernel::Stub(stub) => by_stub(stub, stream),
            Kernel::Loaded(function) => by_function(function, stream),
        };
        CStr::from_ptr(name.as_ref()?)
    };
    let threads = match grid {
        Grid::Blocks(blocks) => array::from_fn(|axis| blocks[axis].wrapping_mul(block[axis])),
        Grid::Threads(threads) => threads,
    };
    Some(LaunchShape::new(name.to_bytes(), threads, block))
}

fn begin_capture(stream: u64, forward: impl FnOnce() -> u32) -> u32 {
    let status = forward();
    if status == 0 {
        graphs::capture_begun(stream);
    }
    status
}

fn end_capture(stream: u64, graph: Out, forward: impl FnOnce() -> u32) -> u32 {
    let status = forward();
    graphs::capture_ended(stream, result(status, graph));
    status
}

fn instantiate(out: Out, graph: u64, forward: impl FnOnce() -> u32) -> u32 {
    let status = forward();
    if let Some(executable) = result(status, out) {
        graphs::instantiated(executable, graph);
    }
    status
}

fn update(executable: u64, graph: u64, forward: impl FnOnce() -> u32) -> u32 {
    let status = forget(Handle::Executable(executable), forward);
    if status == 0 {
        graphs::instantiated(executable, graph);
    }
    status
}

fn replay(executable: u64, forward: impl FnOnce() -> u32) -> u32 {
    let _replay = graphs::replay(executable);
    forward()
}

fn forget(handle: Handle, forward: impl FnOnce() -> u32) -> u32 {
    graphs::forget(handle);
    forward()
}

fn edit_node(forward: impl FnOnce() -> u32) -> u32 {
    graphs::node_edited();
    forward()
}
