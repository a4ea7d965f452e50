//! The unwinder against glibc's `backtrace`, on this test's own stacks and on compiled C.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, mem, ptr};

use rocr_debug_report::host_symbols::HostSymbols;

use super::*;

type Work<'a> = &'a mut dyn FnMut();

/// Calls `work` at the end of a path that each bit of `route` picks a step of.
#[inline(never)]
fn descend(route: u32, steps: u32, work: Work) {
    match (steps, route & 1) {
        (0, _) => work(),
        (_, 0) => descend(route >> 1, steps - 1, work),
        _ => descend(black_box(route) >> 1, steps - 1, work),
    }
    black_box(route);
}

/// Takes the stack, and checks it against glibc's from this function's caller outwards.
#[inline(never)]
fn checked_capture(unwinder: &mut Unwinder) -> HostStack {
    let mut expected = [ptr::null_mut::<c_void>(); MAX_FRAMES - 1];
    // SAFETY: the array has room for that many frames.
    let count = unsafe { libc::backtrace(expected.as_mut_ptr(), expected.len() as i32) };
    let expected: Vec<_> = expected[1..count as usize]
        .iter()
        .map(|pc| pc.addr() as u64)
        .collect();
    let stack = unwinder.capture().unwrap().clone();
    let found: Vec<_> = stack[2..]
        .iter()
        .map(|&word| HostAddress::unpack(word).address)
        .collect();
    assert_eq!(found, expected);
    stack
}

#[test]
fn many_call_sites_in_any_order_give_glibcs_stacks_and_are_each_walked_once() {
    let mut unwinder = Unwinder::new();
    let mut first_seen = FxHashMap::default();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let steps = random.u32(0..4);
        let route = random.u32(0..1 << steps);
        descend(route, steps, &mut || {
            let stack = checked_capture(&mut unwinder);
            let first = first_seen
                .entry((route, steps))
                .or_insert_with(|| stack.clone());
            assert!(HostStack::ptr_eq(first, &stack));
        });
    }
    assert_eq!(first_seen.len(), 15);
}

#[test]
fn endless_new_stacks_take_bounded_memory_and_deep_ones_are_cut() {
    let mut unwinder = Unwinder::new();
    for route in 0..6000 {
        descend(route, 13, &mut || drop(checked_capture(&mut unwinder)));
        assert!(unwinder.walks.bytes() <= walks::SHARED_BUDGET + walks::THREAD_ALLOWANCE);
    }
    descend(5, 200, &mut || {
        assert_eq!(checked_capture(&mut unwinder).len(), MAX_FRAMES)
    });
}

/// A library whose function `NAME` calls back from a frame that `locals` shapes.
struct Plugin {
    path: PathBuf,
}

impl Plugin {
    fn build(path: &Path, name: &str, locals: &str, flags: &[&str]) -> Self {
        let source = path.with_extension("c");
        let text = format!(
            "static __attribute__((noinline)) int {name}(void (*back)(void *), void *data, int n) {{\n\
             {locals}; a[0] = n; back(data); return a[0]; }}\n\
             int enter(void (*back)(void *), void *data, int n) {{ return {name}(back, data, n) + 1; }}\n"
        );
        fs::write(&source, text).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-O2", "-g"]).args(flags);
        assert!(
            compiler
                .arg("-o")
                .arg(path)
                .arg(source)
                .status()
                .unwrap()
                .success()
        );
        Self { path: path.into() }
    }

    /// Loads the library, runs `work` below it, and unloads it.
    fn call(&self, size: i32, mut work: Work) {
        type Back = extern "C" fn(&mut Work);
        extern "C" fn back(work: &mut Work) {
            work();
        }
        // SAFETY: the library is the one built above.
        unsafe {
            let library = libloading::Library::new(&self.path).unwrap();
            let enter = library.get::<extern "C" fn(Back, &mut Work, i32) -> i32>(b"enter");
            enter.unwrap()(back, &mut work, size);
        }
    }

    /// The names that a report would give its frames in `stack`.
    fn names_in(&self, stack: &HostStack) -> Vec<Option<String>> {
        let modules = modules();
        let symbols = HostSymbols::new(&modules);
        let own = stack.iter().filter(|&&word| {
            let module = HostAddress::unpack(word).module;
            module
                .is_some_and(|it| modules[usize::from(it)].path == self.path.as_os_str().as_bytes())
        });
        own.flat_map(|&word| symbols.frames(word))
            .map(|frame| frame.function)
            .collect()
    }
}

#[test]
fn frames_of_varying_size_and_alignment_are_crossed() {
    let directory = tempfile::tempdir().unwrap();
    let shapes = [
        "volatile char a[n]",
        "volatile char a[64] __attribute__((aligned(64)))",
        "volatile char a[64] __attribute__((aligned(64))), b[n]; b[0] = 1",
    ];
    let mut unwinder = Unwinder::new();
    for (number, shape) in shapes.into_iter().enumerate() {
        let plugin = Plugin::build(
            &directory.path().join(format!("{number}.so")),
            "f",
            shape,
            &[],
        );
        for size in [1, 100, 5000, 100, 1] {
            plugin.call(size, &mut || drop(checked_capture(&mut unwinder)));
        }
    }
}

#[test]
fn a_library_loaded_in_anothers_place_is_not_taken_for_it() {
    prepare();
    let directory = tempfile::tempdir().unwrap();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        // The first two differ in nothing but a name; the third has a larger frame.
        let plugins = [("one", 200), ("two", 200), ("big", 900)].map(|(name, size)| {
            let path = directory.path().join(format!("{name} {build_id}.so"));
            (
                name,
                Plugin::build(
                    &path,
                    name,
                    &format!("volatile char a[{size}]"),
                    &[build_id],
                ),
            )
        });
        for modules in [KnownModules::new(), KnownModules::without_finder()] {
            let mut unwinder = Unwinder {
                modules,
                ..Unwinder::new()
            };
            let mut stacks = Vec::new();
            for (_, plugin) in plugins.iter().cycle().take(9) {
                plugin.call(1, &mut || stacks.push(checked_capture(&mut unwinder)));
            }
            for ((name, plugin), stack) in plugins.iter().cycle().zip(&stacks) {
                let names = plugin.names_in(stack);
                assert_eq!(names, [Some((*name).into()), Some("enter".into())]);
            }
        }
    }
}

#[test]
fn a_library_that_is_loaded_at_ever_new_addresses_leaves_only_what_stacks_need() {
    const LOADS: usize = 2000;
    prepare();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("moving.so");
    let plugin = Plugin::build(&path, "moving", "volatile char a[8]", &[]);
    for known in [KnownModules::new(), KnownModules::without_finder()] {
        let mut unwinder = Unwinder {
            modules: known,
            ..Unwinder::new()
        };
        let (mut kept, mut addresses) = (Vec::new(), std::collections::BTreeSet::new());
        for round in 0..LOADS {
            let mut stack = HostStack::default();
            plugin.call(1, &mut || stack = unwinder.capture().unwrap().clone());
            addresses.extend(stack.iter().map(|&it| HostAddress::unpack(it).address));
            kept.extend((round % 100 == 0).then_some(stack));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: a new mapping, which takes up the room that the library has left.
            unsafe { libc::mmap(ptr::null_mut(), 5 * 4096, libc::PROT_NONE, flags, -1, 0) };
        }
        assert!(addresses.len() > LOADS && modules().len() < LOADS / 4);
        assert!(unwinder.walks.bytes() < 200 << 10);
        for stack in &kept {
            let names = plugin.names_in(stack);
            assert_eq!(names, [Some("moving".into()), Some("enter".into())]);
        }
    }
}

#[test]
fn a_library_whose_file_was_replaced_gets_no_names() {
    let directory = tempfile::tempdir().unwrap();
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let path = directory.path().join(format!("{build_id}.so"));
        let plugin = Plugin::build(&path, "old", "volatile char a[8]", &[build_id]);
        let mut stack = HostStack::default();
        plugin.call(1, &mut || {
            stack = Unwinder::new().capture().unwrap().clone()
        });
        Plugin::build(&path, "new", "volatile char a[8]", &[build_id]);
        assert_eq!(plugin.names_in(&stack), [None, None]);
    }
}

#[test]
fn a_walk_ends_in_code_without_unwind_tables() {
    let directory = tempfile::tempdir().unwrap();
    let flags = ["-fno-asynchronous-unwind-tables"];
    let plugin = Plugin::build(
        &directory.path().join("bare.so"),
        "bare",
        "volatile char a[8]",
        &flags,
    );
    let mut stack = HostStack::default();
    plugin.call(1, &mut || {
        stack = Unwinder::new().capture().unwrap().clone()
    });
    assert_eq!(
        plugin.names_in(&stack[stack.len() - 1..].into()),
        [Some("bare".into())]
    );
}

#[test]
fn a_coroutines_stack_is_walked_and_nothing_beyond_it_is_read() {
    const SIZE: usize = 256 << 10;
    extern "C" fn coroutine() {
        let mut unwinder = Unwinder::new();
        for _ in 0..2 {
            descend(3, 2, &mut || {
                assert!(checked_capture(&mut unwinder).len() > 5)
            });
        }
        let here = (&raw const unwinder).addr() as u64;
        unwinder.memory.enter(here);
        let readable = (here..)
            .step_by(4096)
            .take_while(|&at| unwinder.memory.read(at).is_some());
        assert!((1..SIZE / 4096).contains(&readable.count()));
    }
    // SAFETY: the stack is a fresh mapping below an inaccessible page, and outlives the coroutine.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let stack = libc::mmap(ptr::null_mut(), SIZE + 4096, libc::PROT_NONE, flags, -1, 0);
        assert_eq!(
            libc::mprotect(stack, SIZE, libc::PROT_READ | libc::PROT_WRITE),
            0
        );
        let (mut outer, mut inner): (libc::ucontext_t, libc::ucontext_t) = mem::zeroed();
        libc::getcontext(&mut inner);
        (inner.uc_stack.ss_sp, inner.uc_stack.ss_size, inner.uc_link) = (stack, SIZE, &mut outer);
        libc::makecontext(&mut inner, coroutine, 0);
        assert_eq!(libc::swapcontext(&mut outer, &inner), 0);
        libc::munmap(stack, SIZE + 4096);
    }
}
