//! Hooks on PyTorch, for its tensors and its backward passes.
//!
//! None of these is an interface of PyTorch's, so each is found by its mangled name, which spells
//! out its parameters. One that is not there is left alone.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::ledger::blocks::{self, Owner};
use crate::ledger::spans::{AUTOGRAD_NODES, BACKWARD_CALLS};
use crate::ledger::thread;
use crate::log::log;
use crate::stack;
use crate::sys::boundary::contain;
use crate::sys::loader::Library;
use crate::sys::{environment, imports, symbols};

/// The caching allocator calls this under its lock, for each block that it gives or gets back.
const REPORT_USAGE: &CStr = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
/// The end of the name of the method that makes a tensor's storage.
const ALLOCATE: &[u8] = b"22NativeCachingAllocator8allocateEm";
/// `torch::autograd::Engine::execute`
const EXECUTE: &CStr = c"_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_\
    IN2at6TensorESaIS9_EEbbbS7_";

/// `torch::autograd::Engine::evaluate_function`, which runs a node and passes its gradients on.
const EVALUATE: &CStr = c"_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_\
    9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE";

/// Any argument that is passed in one register or one word of the stack.
type Word = usize;
type ReportUsage = unsafe extern "C-unwind" fn(u64, i64, Word, Word, Word);
type Allocate = unsafe extern "C-unwind" fn(Word, Word, u64) -> Word;
type Execute = unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, Word, Word) -> Word;
type Evaluate = unsafe extern "C-unwind" fn(Word, Word, Node, Word, Word);
/// A C++ object starts with its virtual table.
type Node = *const *const *const u64;

/// Whether `--guard` is on, and the allocator in its way.
static IS_GUARDING: AtomicBool = AtomicBool::new(false);
static PYTORCH_EVALUATE: AtomicUsize = AtomicUsize::new(0);
static PYTORCH_REPORT_USAGE: AtomicUsize = AtomicUsize::new(0);
static PYTORCH_ALLOCATE: AtomicUsize = AtomicUsize::new(0);
static PYTORCH_EXECUTE: AtomicUsize = AtomicUsize::new(0);

/// PyTorch may be imported before or after HIP starts. Either way its libraries turn up in stacks.
pub fn install(is_guarding: bool) {
    let is_uncached = [
        "PYTORCH_NO_HIP_MEMORY_CACHING",
        "PYTORCH_NO_CUDA_MEMORY_CACHING",
    ]
    .map(environment::get);
    let is_uncached = is_uncached.iter().flatten().any(|it| it != b"0");
    IS_GUARDING.store(is_guarding && !is_uncached, Ordering::Relaxed);
    stack::watch_modules(hook_if_pytorch);
}

/// Takes a stack, in case that the caller is PyTorch.
pub fn look_for_pytorch() {
    contain(thread::event);
}

fn is_named(library: &Library, stem: &str) -> bool {
    let name = library.path.file_name().unwrap_or_default().as_bytes();
    // A wheel's copy may have a hash after its name.
    (name.strip_prefix(stem.as_bytes())).is_some_and(|rest| matches!(rest, [b'.' | b'-', ..]))
}

fn hook_if_pytorch(library: &Library) {
    static SEEN: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let is_first = |stems: &[&str], seen: &AtomicBool| {
        stems.iter().any(|stem| is_named(library, stem)) && !seen.swap(true, Ordering::Relaxed)
    };
    if is_first(&["libc10_hip", "libc10_cuda"], &SEEN[0]) {
        if IS_GUARDING.load(Ordering::Relaxed) {
            log!(
                Warning,
                "--guard cannot see inside PyTorch's caching allocator; use --check, or set PYTORCH_NO_HIP_MEMORY_CACHING=1"
            );
        }
        if hook_blocks(library).is_none() {
            log!(Info, "cannot watch PyTorch's tensors");
        } else if hook_sizes(library).is_none() {
            log!(Info, "cannot learn the exact sizes of PyTorch's tensors");
        }
    } else if is_first(&["libtorch_python"], &SEEN[1]) && hook_backward(library).is_none() {
        log!(Info, "cannot watch PyTorch's calls of backward()");
    } else if is_first(&["libtorch_cpu"], &SEEN[2]) && hook_nodes(library).is_none() {
        log!(Info, "cannot watch PyTorch's autograd nodes");
    }
}

fn hook_blocks(library: &Library) -> Option<()> {
    // Python binds imports at once, but a C++ program only at their first call.
    let unbound = || {
        let core = Library::all()
            .into_iter()
            .find(|it| is_named(it, "libc10"))?;
        symbols::function(&core, |name| name == REPORT_USAGE.to_bytes())
    };
    let previous = imports::bound(library, REPORT_USAGE).or_else(unbound)?;
    PYTORCH_REPORT_USAGE.store(previous, Ordering::Relaxed);
    let ours = report_usage as ReportUsage as usize;
    // SAFETY: this thread has a frame in the library, and the name gives the signature.
    unsafe { imports::redirect(library.code().next()?.start, REPORT_USAGE, ours) }.then_some(())
}

fn hook_sizes(library: &Library) -> Option<()> {
    let previous = symbols::function(library, |name| name.ends_with(ALLOCATE))?;
    PYTORCH_ALLOCATE.store(previous, Ordering::Relaxed);
    let ours = allocate as Allocate as usize;
    // SAFETY: as in `hook_blocks`. The result is a `DataPtr`, which the first argument makes room for.
    unsafe { imports::redirect_method(library, previous, ours) }.then_some(())
}

fn hook_backward(library: &Library) -> Option<()> {
    PYTORCH_EXECUTE.store(imports::bound(library, EXECUTE)?, Ordering::Relaxed);
    let ours = execute as Execute as usize;
    // SAFETY: as in `hook_sizes`, with a vector for a result.
    unsafe { imports::redirect(library.code().next()?.start, EXECUTE, ours) }.then_some(())
}

fn hook_nodes(library: &Library) -> Option<()> {
    PYTORCH_EVALUATE.store(imports::bound(library, EVALUATE)?, Ordering::Relaxed);
    let ours = evaluate as Evaluate as usize;
    // SAFETY: as in `hook_blocks`.
    unsafe { imports::redirect(library.code().next()?.start, EVALUATE, ours) }.then_some(())
}

unsafe extern "C-unwind" fn report_usage(
    address: u64,
    size: i64,
    allocated: Word,
    reserved: Word,
    device: Word,
) {
    match u64::try_from(size) {
        Ok(size) => blocks::tensor_allocated(address, size),
        Err(_) => blocks::freed(address, Owner::PyTorch),
    }
    // SAFETY: PyTorch's own call, unchanged, of the function that was stored before the hook went in.
    unsafe {
        let previous: ReportUsage = transmute(PYTORCH_REPORT_USAGE.load(Ordering::Relaxed));
        previous(address, size, allocated, reserved, device);
    }
}

unsafe extern "C-unwind" fn allocate(result: Word, allocator: Word, size: u64) -> Word {
    /// A lack of memory is thrown.
    struct Asking;
    impl Drop for Asking {
        fn drop(&mut self) {
            contain(|| thread::with(|thread| thread.tensor_size = None));
        }
    }
    contain(|| thread::with(|thread| thread.tensor_size = Some(size)));
    let _asking = Asking;
    // SAFETY: as in `report_usage`.
    unsafe {
        let previous: Allocate = transmute(PYTORCH_ALLOCATE.load(Ordering::Relaxed));
        previous(result, allocator, size)
    }
}

unsafe extern "C-unwind" fn execute(
    result: Word,
    engine: Word,
    roots: Word,
    inputs: Word,
    keeps_graph: Word,
    creates_graph: Word,
    accumulates: Word,
    outputs: Word,
) -> Word {
    let _call = BACKWARD_CALLS.begin(thread::event, ());
    // SAFETY: as in `report_usage`.
    unsafe {
        let previous: Execute = transmute(PYTORCH_EXECUTE.load(Ordering::Relaxed));
        previous(
            result,
            engine,
            roots,
            inputs,
            keeps_graph,
            creates_graph,
            accumulates,
            outputs,
        )
    }
}

unsafe extern "C-unwind" fn evaluate(
    engine: Word,
    task: Word,
    node: Node,
    inputs: Word,
    queue: Word,
) {
    // SAFETY: the node is alive. Before its virtual functions stands its `type_info`, or null, and
    // the second word of that is its name (Itanium C++ ABI, 2.5.2 and 2.9.5).
    let name = unsafe {
        let type_info = node.read().sub(1).read();
        (!type_info.is_null()).then(|| type_info.add(1).read())
    };
    let _call = name.and_then(|name| AUTOGRAD_NODES.begin(thread::moment, name));
    // SAFETY: as in `report_usage`.
    unsafe {
        let previous: Evaluate = transmute(PYTORCH_EVALUATE.load(Ordering::Relaxed));
        previous(engine, task, node, inputs, queue);
    }
}
