//! Reads of the running thread's registers and stack that cannot fault.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;

use super::walks::{Check, Walk};

const PAGE: u64 = 4096;
/// How far a walk follows a stack whose bounds are unknown.
const MAX_FOREIGN_STACK: u64 = 1 << 20;
/// With no stack limit, glibc counts all the free space below the main stack as part of it.
const MAX_THREAD_STACK: u64 = 1 << 30;

/// Where a walk starts.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
}

impl Registers {
    /// Stores the registers of the function that this is inlined into.
    #[inline(always)]
    pub fn fill(&mut self) {
        // SAFETY: it writes the three words of `self`, which is `repr(C)` and borrowed mutably.
        unsafe {
            std::arch::asm!(
                "lea {scratch}, [rip]",
                "mov [{this}], {scratch}",
                "mov [{this} + 8], rsp",
                "mov [{this} + 16], rbp",
                this = in(reg) &raw mut *self,
                scratch = out(reg) _,
                options(nostack, preserves_flags),
            );
        }
    }
}

/// The part of the stack above the stack pointer.
pub struct StackMemory {
    thread_stack: Range<u64>,
    /// Mapped for as long as the current capture lasts.
    readable: Range<u64>,
    /// How far `readable` may grow.
    limit: u64,
}

impl StackMemory {
    pub fn of_this_thread() -> Self {
        Self {
            thread_stack: thread_stack().unwrap_or_default(),
            readable: 0..0,
            limit: 0,
        }
    }

    /// Starts a capture whose own frame is at `sp`.
    #[inline]
    pub fn enter(&mut self, sp: u64) {
        if self.thread_stack.contains(&sp) {
            self.readable = sp..self.thread_stack.end;
            self.limit = self.thread_stack.end;
        } else {
            // A coroutine or a signal stack: only the page that we stand on is certain.
            self.readable = sp..(sp + 1).next_multiple_of(PAGE);
            self.limit = sp + MAX_FOREIGN_STACK;
        }
    }

    /// The word at `address`, if that is on the stack.
    pub fn read(&mut self, address: u64) -> Option<u64> {
        let valid =
            address.is_multiple_of(8) && address >= self.readable.start && self.reaches(address);
        // SAFETY: the address is aligned and within `readable`.
        valid.then(|| unsafe { (address as *const u64).read_volatile() })
    }

    /// The first check of `walk`, from position `from` on, that does not hold, and the word found
    /// there if there is one.
    ///
    /// The checks must come from [`Self::read`] in a capture with the same stack pointer.
    #[inline(always)]
    pub fn first_difference(&mut self, walk: &Walk, from: usize) -> Option<(usize, Option<u64>)> {
        if !self.reaches(walk.highest_address) {
            return Some((from, None));
        }
        // SAFETY: `read` found each address aligned and above this stack pointer, and the highest
        // lies below the end of `readable`.
        let word = |check: &Check| unsafe { (check.address as *const u64).read_volatile() };
        // Testing in groups halves the instructions.
        let differs =
            |group: &[Check; 4]| group.iter().fold(0, |bits, it| bits | word(it) ^ it.value) != 0;
        let (groups, _) = walk.checks[from..].as_chunks();
        let agreed = from + 4 * groups.iter().position(differs).unwrap_or(groups.len());
        let rest = &walk.checks[agreed..];
        let offset = rest.iter().position(|check| word(check) != check.value)?;
        Some((agreed + offset, Some(word(&rest[offset]))))
    }

    #[inline]
    fn reaches(&mut self, address: u64) -> bool {
        address < self.readable.end || self.grow_to(address)
    }

    #[cold]
    fn grow_to(&mut self, address: u64) -> bool {
        while address < self.limit && address >= self.readable.end && can_read(self.readable.end) {
            self.readable.end += PAGE;
        }
        address < self.readable.end
    }
}

fn thread_stack() -> Option<Range<u64>> {
    let mut attributes = MaybeUninit::uninit();
    let (mut base, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after `pthread_getattr_np` has made them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut base, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let end = (base.addr() + size) as u64 & !7;
    Some((base.addr() as u64).max(end.saturating_sub(MAX_THREAD_STACK))..end)
}

/// Asks the kernel, through a call that no sandbox forbids. Linux `kernel/signal.c:
/// rt_sigprocmask` copies the set in before it rejects the invalid operation.
fn can_read(address: u64) -> bool {
    const NO_SUCH_OPERATION: libc::c_long = -1;
    // SAFETY: the call fails whatever the address holds, so it changes nothing but `errno`.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            NO_SUCH_OPERATION,
            address,
            0usize,
            8usize,
        )
    };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}
