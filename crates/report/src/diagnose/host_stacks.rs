//! Host stacks as the program's author thinks of them: without the runtime above or libc below.

use rocr_debug_snapshot::bytes::u32_at;
use rocr_debug_snapshot::{Allocation, HostAddress, HostEvent, HostModule, Span};

use super::buffers;
use crate::host_symbols::HostSymbols;
use crate::model::{Buffer, Frame};
use crate::process_memory::ProcessMemory;
use crate::stacks::HIP_HEADERS;

const RUNTIME_LIBRARIES: [&str; 5] = [
    "libamdhip64",
    "libhsa-runtime64",
    "libamdocl64",
    "librocprofiler",
    "libroctracer",
];

/// Names the frames of the ledger's stacks.
pub struct HostStacks<'a> {
    pub modules: &'a [HostModule],
    pub symbols: &'a HostSymbols<'a>,
    pub memory: &'a ProcessMemory<'a>,
    pub backward_calls: &'a [Span],
}

impl HostStacks<'_> {
    /// An allocation for the report, with its stacks.
    pub fn buffer(&self, allocation: &Allocation) -> Buffer {
        let freed = allocation.freed.as_ref();
        Buffer {
            allocation_stack: self.frames_of(&allocation.allocated),
            free_stack: freed.map(|it| self.frames_of(it)).unwrap_or_default(),
            ..buffers::summary(allocation)
        }
    }

    /// The host function at an address in the mapping of a file.
    pub fn function_at(&self, address: u64, path: &str) -> Option<String> {
        let is_it = |&index: &usize| self.modules[index].path == path.as_bytes();
        // Of a library that has been loaded at several addresses, the present one is not known.
        let [module] = (0..self.modules.len()).filter(is_it).collect::<Vec<_>>()[..] else {
            return None;
        };
        let returning = HostAddress {
            address: address.wrapping_add(1),
            module: Some(u16::try_from(module).ok()?),
        };
        self.symbols.stack(&[returning.pack()]).pop()?.function
    }

    fn library_name(&self, word: u64) -> &[u8] {
        let module = HostAddress::unpack(word)
            .module
            .and_then(|index| self.modules.get(usize::from(index)));
        module
            .and_then(|module| module.path.rsplit(|&byte| byte == b'/').next())
            .unwrap_or_default()
    }

    fn in_runtime(&self, word: u64) -> bool {
        RUNTIME_LIBRARIES
            .iter()
            .any(|name| self.library_name(word).starts_with(name.as_bytes()))
    }

    /// The program's own frames at an event. On a thread of PyTorch's autograd engine they go on
    /// with those of the thread that called `backward`, unless several threads were in such a call.
    pub fn frames_of(&self, event: &HostEvent) -> Vec<Frame> {
        let mut frames = self.user_frames(&event.stack);
        let calls = (self.backward_calls.iter()).filter(|it| it.covers(event.time_ns));
        let (own, others): (Vec<_>, Vec<_>) = calls.partition(|it| it.begun.thread == event.thread);
        let passes = |name: &str| {
            let mut functions = frames.iter().filter_map(|it| it.function.as_deref());
            functions.any(|it| it.starts_with(name))
        };
        let is_worker = passes("torch::autograd::Engine::thread_init")
            || own.is_empty() && passes("torch::autograd::Engine::");
        if let [call, rest @ ..] = &others[..]
            && is_worker
            && rest.iter().all(|it| it.begun.stack == call.begun.stack)
        {
            frames.extend(self.user_frames(&call.begun.stack));
        }
        frames
    }

    /// The program's own frames, innermost first.
    pub fn user_frames(&self, stack: &[u64]) -> Vec<Frame> {
        let in_libc = |word: u64| self.library_name(word).starts_with(b"libc.so");
        // The runtime reaches some of its own code through `pthread_once`.
        let is_own = |&word: &u64| !self.in_runtime(word) && !in_libc(word);
        let own: Vec<_> = stack.iter().copied().filter(is_own).collect();
        let mut frames = self.symbols.stack(&own);
        let is_main = |it: &Frame| it.language.is_none() && it.function.as_deref() == Some("main");
        if let Some(main) = frames.iter().position(is_main) {
            let beyond = frames.split_off(main + 1);
            frames.extend(beyond.into_iter().filter(|it| it.language.is_some()));
        }
        frames.retain(|frame| frame.function.as_deref() != Some("_start"));
        frames.drain(..frames.iter().take_while(|frame| is_glue(frame)).count());
        frames
    }

    /// Whether the program entered the runtime through `hipGraphLaunch`.
    pub fn is_graph_launch(&self, stack: &[u64]) -> bool {
        let depth = stack
            .iter()
            .take_while(|&&word| self.in_runtime(word))
            .count();
        let (Some(&entered), Some(&caller)) = (stack[..depth].last(), stack.get(depth)) else {
            return false;
        };
        // From HIP 6, the exported function jumps on and leaves no frame: ask what the program called.
        let module = HostAddress::unpack(entered).module;
        let called = self
            .callee(HostAddress::unpack(caller).address)
            .map(|address| {
                HostAddress {
                    address: address.wrapping_add(1),
                    module,
                }
                .pack()
            });
        let frames = self.symbols.stack(&[entered, called.unwrap_or(entered)]);
        frames.iter().any(|frame| {
            frame
                .function
                .as_deref()
                .is_some_and(|name| name.contains("hipGraphLaunch"))
        })
    }

    /// The function of another module that the x86-64 call before `return_address` reaches.
    fn callee(&self, return_address: u64) -> Option<u64> {
        let relative = |end: u64, bytes: &[u8], at| {
            Some(end.wrapping_add_signed((u32_at(bytes, at)? as i32).into()))
        };
        let call = self.memory.read(return_address.checked_sub(6)?, 6)?;
        let operand = relative(return_address, &call, 2)?;
        match call[..2] {
            [0xff, 0x15] => self.memory.read_u64(operand),
            [_, 0xe8] => {
                // A PLT entry: `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`.
                let entry = self.memory.read(operand, 12)?;
                let jump = entry.windows(2).position(|opcode| opcode == [0xff, 0x25])?;
                self.memory.read_u64(relative(
                    operand.wrapping_add(jump as u64 + 6),
                    &entry,
                    jump + 2,
                )?)
            }
            _ => None,
        }
    }
}

/// The stub that the compiler makes for `<<<...>>>`, or a wrapper from HIP's headers or ours.
fn is_glue(frame: &Frame) -> bool {
    const NAMES: [&str; 3] = [
        "__device_stub__",
        "rocr_debug_declare_block",
        "rocr_debug_release_block",
    ];
    frame
        .function
        .as_deref()
        .is_some_and(|name| NAMES.iter().any(|it| name.contains(it)))
        || frame
            .file
            .as_deref()
            .is_some_and(|file| HIP_HEADERS.iter().any(|it| file.contains(it)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_process::FakeProcess;

    /// The program's own functions in a stack of modules and functions, and whether a graph made it.
    fn read(stack: &[(&str, &str)]) -> (Vec<String>, bool) {
        let module = |it: &(&str, &str)| HostModule {
            path: it.0.into(),
            ..HostModule::default()
        };
        let modules: Vec<_> = stack.iter().map(module).collect();
        let word = |index| {
            HostAddress {
                address: 0x1000,
                module: Some(index as u16),
            }
            .pack()
        };
        let words: Vec<_> = (0..stack.len()).map(word).collect();
        let frames = stack.iter().map(|it| {
            vec![Frame {
                function: Some(it.1.into()),
                ..Frame::default()
            }]
        });
        let symbols = HostSymbols::new(&[]).knowing(words.iter().copied().zip(frames).collect());
        let process = FakeProcess::default();
        let stacks = HostStacks {
            modules: &modules,
            symbols: &symbols,
            memory: &ProcessMemory::live(&process),
            backward_calls: &[],
        };
        let own = stacks.user_frames(&words).into_iter();
        (
            own.filter_map(|frame| frame.function).collect(),
            stacks.is_graph_launch(&words),
        )
    }

    #[test]
    fn only_the_programs_own_frames_are_kept() {
        let (own, is_graph) = read(&[
            ("/lib/libhsa-runtime64.so.1", "ring"),
            ("/lib/libc.so.6", "pthread_once"),
            ("/lib/libamdhip64.so.6", "hipLaunchKernel"),
            ("/app", "__device_stub__add"),
            ("/app", "step"),
            ("/app", "main"),
            ("/app", "before_main"),
        ]);
        assert_eq!((own, is_graph), (vec!["step".into(), "main".into()], false));
    }

    #[test]
    fn a_graph_is_known_by_the_call_that_entered_the_runtime() {
        assert!(
            read(&[
                ("/lib/libamdhip64.so.5", "hipGraphLaunch"),
                ("/app", "main")
            ])
            .1
        );
    }
}
