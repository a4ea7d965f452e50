//! Host stacks as the program's author thinks of them: without the runtime above or libc below.

use rocr_debug_snapshot::HostAddress;
use rocr_debug_snapshot::bytes::u32_at;

use crate::Context;
use crate::model::Frame;

const RUNTIME_LIBRARIES: [&str; 5] = [
    "libamdhip64",
    "libhsa-runtime64",
    "libamdocl64",
    "librocprofiler",
    "libroctracer",
];

fn library_name<'s>(cx: &Context<'s>, word: u64) -> &'s [u8] {
    let module = HostAddress::unpack(word)
        .module
        .and_then(|index| cx.snapshot().host_modules.get(usize::from(index)));
    module
        .and_then(|module| module.path.rsplit(|&byte| byte == b'/').next())
        .unwrap_or_default()
}

fn in_runtime(cx: &Context, word: u64) -> bool {
    RUNTIME_LIBRARIES
        .iter()
        .any(|name| library_name(cx, word).starts_with(name.as_bytes()))
}

/// The stub that the compiler makes for `<<<...>>>`, or a wrapper from HIP's headers.
fn is_glue(frame: &Frame) -> bool {
    frame
        .function
        .as_deref()
        .is_some_and(|name| name.contains("__device_stub__"))
        || frame
            .file
            .as_deref()
            .is_some_and(|file| file.contains("/include/hip/"))
}

/// The program's own frames, innermost first.
pub fn user_frames(cx: &Context, stack: &[u64]) -> Vec<Frame> {
    let in_libc = |word: u64| library_name(cx, word).starts_with(b"libc.so");
    // The runtime reaches some of its own code through `pthread_once`.
    let start = stack
        .iter()
        .position(|&word| !in_runtime(cx, word) && !in_libc(word))
        .unwrap_or(stack.len());
    let mut frames: Vec<Frame> = Vec::new();
    for &word in stack[start..]
        .iter()
        .filter(|&&word| !in_runtime(cx, word) && !in_libc(word))
    {
        frames.extend(cx.host_frames(&[word]));
        if frames
            .last()
            .is_some_and(|frame| frame.function.as_deref() == Some("main"))
        {
            break;
        }
    }
    frames.retain(|frame| frame.function.as_deref() != Some("_start"));
    frames.drain(..frames.iter().take_while(|frame| is_glue(frame)).count());
    frames
}

/// Whether the program entered the runtime through `hipGraphLaunch`.
pub fn is_graph_launch(cx: &Context, stack: &[u64]) -> bool {
    let depth = stack
        .iter()
        .take_while(|&&word| in_runtime(cx, word))
        .count();
    let (Some(&entered), Some(&caller)) = (stack[..depth].last(), stack.get(depth)) else {
        return false;
    };
    // From HIP 6, the exported function jumps on and leaves no frame: ask what the program called.
    let module = HostAddress::unpack(entered).module;
    let called = callee(cx, HostAddress::unpack(caller).address).map(|address| {
        HostAddress {
            address: address.wrapping_add(1),
            module,
        }
        .pack()
    });
    let frames = cx.host_frames(&[entered, called.unwrap_or(entered)]);
    frames.iter().any(|frame| {
        frame
            .function
            .as_deref()
            .is_some_and(|name| name.contains("hipGraphLaunch"))
    })
}

/// The function of another module that the x86-64 call before `return_address` reaches.
fn callee(cx: &Context, return_address: u64) -> Option<u64> {
    let relative = |end: u64, bytes: &[u8], at| {
        Some(end.wrapping_add_signed((u32_at(bytes, at)? as i32).into()))
    };
    let call = cx.read(return_address.checked_sub(6)?, 6)?;
    let operand = relative(return_address, &call, 2)?;
    match call[..2] {
        [0xff, 0x15] => cx.read_u64(operand),
        [_, 0xe8] => {
            // A PLT entry: `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`.
            let entry = cx.read(operand, 12)?;
            let jump = entry.windows(2).position(|opcode| opcode == [0xff, 0x25])?;
            cx.read_u64(relative(
                operand.wrapping_add(jump as u64 + 6),
                &entry,
                jump + 2,
            )?)
        }
        _ => None,
    }
}
