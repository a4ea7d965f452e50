//! Starts a process that the program does not notice.
//!
//! A child would send it SIGCHLD, could be reaped by its `wait`, and would make a debugger follow
//! or announce a fork. So an untraced child, which has no exit signal, starts the process and
//! exits at once. Neither copies the address space nor runs the program's `fork` handlers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_long, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::{io, ptr};

use libc::{CLONE_UNTRACED, CLONE_VFORK, CLONE_VM, syscall};
use rustix::process::{Resource, getrlimit};

const STACK_SIZE: usize = 32 << 10;
/// How many descriptors to close one by one, where Linux lacks `close_range`.
const MOST_DESCRIPTORS: u64 = 1 << 16;

/// All that the two children need. They share our memory, so they may not allocate or lock.
struct Plan {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    files: [c_long; 2],
    descriptor_limit: c_long,
    stack_tops: [*mut c_void; 2],
    /// Why the process did not start.
    errno: AtomicI32,
}

/// Runs `arguments`, with `files` as its descriptors 0 and 1 and with no others. Neither may be a
/// standard stream. The caller is a thread of ours, so that no signal handler runs in a child.
pub fn spawn(
    arguments: &[CString],
    environment: &[CString],
    files: [BorrowedFd; 2],
) -> io::Result<()> {
    let pointers = |strings: &[CString]| {
        let pointers = strings.iter().map(|string| string.as_ptr());
        pointers.chain([ptr::null()]).collect()
    };
    let mut stacks = [[0u128; STACK_SIZE / size_of::<u128>()]; 2];
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let plan = Plan {
        arguments: pointers(arguments),
        environment: pointers(environment),
        files: files.map(|file| file.as_raw_fd().into()),
        descriptor_limit: limit.min(MOST_DESCRIPTORS) as c_long,
        stack_tops: stacks.each_mut().map(|it| it.as_mut_ptr_range().end.cast()),
        errno: AtomicI32::new(0),
    };
    if let Some(child) = plan.vfork(0, go_between) {
        // SAFETY: no status is asked for. The child has exited, or `vfork` would not have returned.
        unsafe { libc::waitpid(child, ptr::null_mut(), libc::__WCLONE) };
    }
    match plan.errno.load(SeqCst) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

impl Plan {
    /// Returns the child's pid once it has exited or exec'ed.
    fn vfork(&self, stack: usize, child: extern "C" fn(*mut c_void) -> c_int) -> Option<c_int> {
        let (flags, plan) = (CLONE_VM | CLONE_VFORK | CLONE_UNTRACED, ptr::from_ref(self));
        // SAFETY: the caller stands still, and so keeps the plan and the stack, for as long as the
        // child uses them. Each child has a stack of its own.
        let pid =
            unsafe { libc::clone(child, self.stack_tops[stack], flags, plan.cast_mut().cast()) };
        if pid < 0 {
            self.note_failure();
        }
        (pid > 0).then_some(pid)
    }

    fn note_failure(&self) {
        let errno = io::Error::last_os_error().raw_os_error();
        self.errno.store(errno.unwrap_or(libc::EIO), SeqCst);
    }
}

extern "C" fn go_between(plan: *mut c_void) -> c_int {
    // SAFETY: `Plan::vfork` passes its plan.
    unsafe { &*plan.cast::<Plan>() }.vfork(1, exec);
    0
}

/// The calls go past libc's functions of those names, which another library may have replaced.
extern "C" fn exec(plan: *mut c_void) -> c_int {
    // SAFETY: `Plan::vfork` passes its plan, whose two arrays hold C strings and end with a null.
    // The descriptors that change are this process's own copies.
    unsafe {
        let plan = &*plan.cast::<Plan>();
        syscall(libc::SYS_dup2, plan.files[0], 0);
        syscall(libc::SYS_dup2, plan.files[1], 1);
        if syscall(libc::SYS_close_range, 2, u32::MAX, 0) != 0 {
            for descriptor in 2..plan.descriptor_limit {
                syscall(libc::SYS_close, descriptor);
            }
        }
        let (arguments, environment) = (plan.arguments.as_ptr(), plan.environment.as_ptr());
        syscall(libc::SYS_execve, *arguments, arguments, environment);
        plan.note_failure();
    }
    1
}
