//! Starts a process that the program does not notice.
//!
//! A child would send it SIGCHLD, could be reaped by its `wait`, and would make a debugger follow
//! or announce a fork. So an untraced go-between, which has no exit signal, starts the process and
//! exits. Neither copies the address space nor runs the program's `fork` handlers.
//!
//! Both share the program's memory, so they call nothing in libc: a sanitizer would take them for
//! a fork, and a debugger's breakpoint would kill them.
#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::{CString, c_char, c_int, c_long};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{__WALL, CLONE_UNTRACED, CLONE_VFORK, CLONE_VM, WNOHANG};
use rustix::process::{Resource, child_subreaper, getpid, getrlimit};

use super::wait;

const STACK_SIZE: usize = 16 << 10;
/// How many descriptors to close one by one, where Linux lacks `close_range`.
const MOST_DESCRIPTORS: u64 = 1 << 16;
const EXIT_LIMIT: Duration = Duration::from_secs(1);

/// All that the two children need, since they may not allocate.
struct Plan {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    files: [usize; 2],
    descriptor_limit: usize,
    /// An orphan would come back to a program that is a subreaper, or a container's first process.
    /// There the go-between stays to be its parent; Valgrind would not allow that everywhere.
    stays: bool,
    stack_tops: [*mut u128; 2],
    /// Why the process did not start.
    errno: AtomicI32,
    /// What the pointers lead to.
    _storage: ([Vec<CString>; 2], [Vec<u128>; 2]),
}

/// A process that is being started. Tell it to end before dropping this.
pub struct Orphan {
    plan: Option<Box<Plan>>,
    go_between: usize,
}

/// Runs `arguments`, with `files` as its descriptors 0 and 1 and with no others. Neither may be a
/// standard stream. The caller is a thread of ours, so that no signal handler runs in a child.
pub fn spawn(
    arguments: Vec<CString>,
    environment: Vec<CString>,
    files: [BorrowedFd; 2],
) -> io::Result<Orphan> {
    let pointers = |strings: &[CString]| {
        let pointers = strings.iter().map(|string| string.as_ptr());
        pointers.chain([ptr::null()]).collect()
    };
    let mut stacks = [(); 2].map(|()| vec![0u128; STACK_SIZE / size_of::<u128>()]);
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let plan = Box::new(Plan {
        arguments: pointers(&arguments),
        environment: pointers(&environment),
        files: files.map(|file| file.as_raw_fd() as usize),
        descriptor_limit: limit.min(MOST_DESCRIPTORS) as usize,
        stays: getpid().is_init() || matches!(child_subreaper(), Ok(Some(_))),
        stack_tops: stacks.each_mut().map(|it| it.as_mut_ptr_range().end),
        errno: AtomicI32::new(0),
        _storage: ([arguments, environment], stacks),
    });
    let flags = if plan.stays { 0 } else { CLONE_VFORK };
    // SAFETY: the first stack is the go-between's, and `Orphan` keeps the plan until it has exited.
    match unsafe { clone(flags, plan.stack_tops[0], go_between, &plan) } {
        pid @ 1.. => Ok(Orphan {
            plan: Some(plan),
            go_between: pid as usize,
        }),
        errno => Err(io::Error::from_raw_os_error(-errno as i32)),
    }
}

impl Orphan {
    /// Why it never ran, if that is known by now.
    pub fn failure(&self) -> Option<io::Error> {
        let errno = self.plan.as_ref()?.errno.load(SeqCst);
        (errno != 0).then(|| io::Error::from_raw_os_error(errno))
    }
}

impl Drop for Orphan {
    fn drop(&mut self) {
        let options = (__WALL | WNOHANG) as usize;
        // SAFETY: neither a status nor the use of resources is asked for.
        let is_gone = || unsafe { call(libc::SYS_wait4, [self.go_between, 0, options]) } != 0;
        if !wait::until(EXIT_LIMIT, is_gone) {
            mem::forget(self.plan.take());
        }
    }
}

/// A system call whose further arguments are zero. Returns the negated errno on failure.
///
/// # Safety
/// That of the call.
unsafe fn call(number: c_long, [first, second, third]: [usize; 3]) -> isize {
    let result;
    // SAFETY: the kernel changes only the registers that are named here.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") first, in("rsi") second, in("rdx") third, in("r10") 0usize,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Runs `child` in a new process that shares our memory, and returns its pid or the negated errno.
///
/// # Safety
/// The stack and the plan are the child's until it has exited or exec'ed.
unsafe fn clone(
    flags: c_int,
    stack_top: *mut u128,
    child: extern "C" fn(&Plan),
    plan: &Plan,
) -> isize {
    let result;
    // SAFETY: in the parent this is one system call. The child never leaves the block.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r12",
            "call r13",
            "xor edi, edi",
            "mov eax, {exit}",
            "syscall",
            "2:",
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone as isize => result,
            in("rdi") (flags | CLONE_VM | CLONE_UNTRACED) as usize, in("rsi") stack_top,
            in("rdx") 0usize, in("r10") 0usize, in("r8") 0usize,
            in("r12") plan, in("r13") child,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    result
}

extern "C" fn go_between(plan: &Plan) {
    // SAFETY: the descriptors that change are this process's own copies. The second stack is the
    // child's, and this process stands still until the child is done with it.
    unsafe {
        call(libc::SYS_dup2, [plan.files[0], 0, 0]);
        call(libc::SYS_dup2, [plan.files[1], 1, 0]);
        if call(libc::SYS_close_range, [2, u32::MAX as usize, 0]) != 0 {
            for descriptor in 2..plan.descriptor_limit {
                call(libc::SYS_close, [descriptor, 0, 0]);
            }
        }
        let child = clone(CLONE_VFORK, plan.stack_tops[1], exec, plan);
        if child < 0 {
            return plan.errno.store(-child as i32, SeqCst);
        }
        if plan.stays {
            call(libc::SYS_close, [0, 0, 0]);
            call(libc::SYS_wait4, [child as usize, 0, __WALL as usize]);
        }
    }
}

extern "C" fn exec(plan: &Plan) {
    let lists = [&plan.arguments, &plan.environment].map(|it| it.as_ptr().expose_provenance());
    // SAFETY: both arrays hold C strings, and end with a null.
    let errno = unsafe {
        call(
            libc::SYS_execve,
            [plan.arguments[0].expose_provenance(), lists[0], lists[1]],
        )
    };
    plan.errno.store(-errno as i32, SeqCst);
}
